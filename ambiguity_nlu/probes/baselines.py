"""What can be said of ambiguity without a probe. Each baseline is chosen and calibrated on validation too."""

import numpy as np
import polars as pl

from ambiguity_nlu.builders.tfidf import word_classifier
from ambiguity_nlu.probes.evaluation import entropy
from ambiguity_nlu.probes.features import Features
from ambiguity_nlu.probes.scores import Scores, calibrated
from ambiguity_nlu.probes.study import Study
from ambiguity_nlu.stats.calibration import logit

MAX_SCORED_LABELS = 30
"""With more task labels than this, prompts do not list them, and scoring each would outweigh the probe itself."""


def majority(study: Study) -> Scores:
    labels = study.labels("validation")
    return Scores(np.full((1, len(study.examples)), 0 if labels is None else logit(labels.mean()), dtype=np.float32))


def text_only(study: Study, select: str) -> Scores:
    """TF-IDF of words and word pairs with logistic regression, on all fields or on the one that validates best."""
    texts = study.examples["texts"]
    views = [texts.list.join(" ")]
    fields = int(texts.list.len().to_numpy().max())
    if fields > 1:
        views += [texts.list.get(field, null_on_oob=True).fill_null("") for field in range(fields)]
    candidates = (calibrated(_by_words(view, study)[None], study, select) for view in views)
    return max(candidates, key=lambda scores: scores.validation_score or 0)


def _by_words(texts: pl.Series, study: Study) -> np.ndarray:
    """Where the training rows have no ambiguity labels, the doubt of a classifier of their task labels stands in."""
    train = study.examples.with_columns(text=texts)[study.rows("train")]
    target = "label" if train["label"].drop_nulls().n_unique() == 2 else "gold"
    train, every = train.drop_nulls(target), texts.to_list()
    if (model := word_classifier(train["text"], train[target])) is None:
        return np.zeros(len(texts))
    return np.asarray(model.decision_function(every)) if target == "label" else entropy(model.predict_proba(every))


def why_no_label_entropy(features: Features) -> str | None:
    if features.model.kind == "encoder":
        return "an encoder gives no probabilities to labels"
    for name, prompts, labels in _held_out(features.study):
        if not 2 <= len(labels) <= MAX_SCORED_LABELS:
            return f"it needs 2 to {MAX_SCORED_LABELS} task labels, and {name} has {len(labels)}"
        if not features.has_label_logprobs(prompts, labels):
            if not features.store.on_disk(features.model):
                return "the store lacks the label probabilities, and the model's files are not on this machine"
            if not features.store.writable:
                return "the store lacks the label probabilities, and is read-only"
    return None


def label_entropy(features: Features, select: str) -> Scores:
    """The entropy of the model's own answer among the whole label strings. Training rows are not scored."""
    study = features.study
    total = np.zeros(len(study.examples))
    for _, prompts, labels in _held_out(study):
        logprobs = features.label_logprobs(prompts, labels).astype(np.float64)
        doubt = entropy(np.exp(logprobs - logprobs.max(1, keepdims=True))) / np.log(len(labels))
        np.add.at(total, prompts["example"].to_numpy(), doubt)
    return calibrated((total / np.bincount(study.prompts["example"].to_numpy()))[None], study, select)


def _held_out(study: Study) -> list[tuple[str, pl.DataFrame, list[str]]]:
    """Each dataset's validation and test prompts, and its task's labels."""
    prompts = study.prompts.filter(pl.col("example") >= study.rows("validation").start)
    prompts = prompts.with_columns(study.examples["config"].gather(prompts["example"]))
    groups = prompts.group_by("config", maintain_order=True)
    return [(name, rows, list(study.datasets[name].task_labels)) for (name,), rows in groups]
