"""What can be said of the target with no hidden state. Each baseline is chosen and calibrated on validation too."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from ambiguity_nlu.builders.tfidf import word_classifier
from ambiguity_nlu.probes.scores import Scores, calibrated
from ambiguity_nlu.probes.study import Study
from ambiguity_nlu.stats.calibration import logit, pearson
from ambiguity_nlu.stats.distributions import entropy

WORD_PENALTIES = (1, 10)
LEAST_SHARE = 0.05
"""A linear fit can give a label a share below 0, so each gets at least this part of an even share."""


def untrained(study: Study) -> dict[str, Scores]:
    """The baselines that take no time."""

    def always(answer: np.ndarray | float) -> Scores:
        return Scores(np.tile(np.float32(answer), (1, len(study.examples), 1)))

    if study.target.kind == "ambiguity":
        return {"majority": always(logit(study.truth("validation").mean()) if study.tuned else 0)}
    truth = study.truth("train")
    if study.target.kind != "number":
        # One more vote, spread over the labels, leaves room for a label that training never saw.
        prior = np.log(truth.sum(0) + 1 / truth.shape[1])
        uniform = {"uniform": always(np.zeros_like(prior))} if study.target.kind == "votes" else {}
        return uniform | {"training prior": always(prior)}
    words = study.examples["texts"].list.join(" ").str.count_matches(r"\p{Han}|[^\s\p{Han}]+").to_numpy()
    direction = np.sign(pearson(words[study.rows("train")], truth[:, 0]))
    found = {"training mean": always(truth.mean()), "length": calibrated(direction * words[None, :, None], study, "")}
    if "sampled" in study.examples.columns:
        sampled = study.examples["sampled"]
        usual = sampled[study.rows("validation")].mean() or 0
        found["own samples"] = calibrated(sampled.fill_null(usual).to_numpy()[None, :, None], study, "")
    return found


def text_only(study: Study, select: str) -> Scores:
    """A linear model on TF-IDF of words and word pairs, in all fields or in the one that validates best."""
    texts = study.examples["texts"]
    views = [texts.list.join(" ")]
    fields = int(texts.list.len().to_numpy().max())
    if fields > 1:
        views += [texts.list.get(field, null_on_oob=True).fill_null("") for field in range(fields)]
    fits = _classified if study.target.kind == "ambiguity" else _regressed
    candidates = (
        calibrated(raw.reshape(1, len(view), -1), study, select) for view in views for raw in fits(view, study)
    )
    return max(candidates, key=lambda scores: scores.validation_score or 0)


def _classified(texts: pl.Series, study: Study) -> Iterator[np.ndarray]:
    """Where the training rows have no ambiguity labels, the doubt of a classifier of their task labels stands in."""
    train = study.examples.with_columns(text=texts)[study.rows("train")]
    target = "label" if train["label"].drop_nulls().n_unique() == 2 else "gold"
    train, every = train.drop_nulls(target), texts.to_list()
    if (model := word_classifier(train["text"], train[target])) is None:
        yield np.zeros(len(texts))
    else:
        yield np.asarray(model.decision_function(every)) if target == "label" else entropy(model.predict_proba(every))


def _regressed(texts: pl.Series, study: Study) -> Iterator[np.ndarray]:
    """Ridge regression on the number, or on the labels' shares."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import Ridge

    words, train, truth = TfidfVectorizer(ngram_range=(1, 2)), study.rows("train"), study.truth("train")
    if not any(map(words.build_analyzer(), texts[train])):
        fits = [np.tile(truth.mean(0), (len(texts), 1))]
    else:
        counts = words.fit(texts[train].to_list()).transform(texts.to_list())
        fits = [Ridge(penalty).fit(counts[train], truth).predict(counts) for penalty in WORD_PENALTIES]
    for fitted in fits:
        yield fitted if study.target.kind == "number" else np.log(np.maximum(fitted, LEAST_SHARE / truth.shape[1]))
