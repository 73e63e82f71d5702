"""How well the ambiguity label can be guessed without understanding the item."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from ambiguity_nlu.builders.tfidf import word_classifier

MOST_ROWS = 20_000
"""Of each of train and test. More would narrow an interval of under one point."""


class Shortcut(NamedTuple):
    name: str
    accuracy: float
    """Balanced, so that chance is 0.5 whatever the share of ambiguous rows."""
    margin: float
    """Half the width of its 95% interval."""
    whole_input: bool = False
    """It reads everything that a model does, so a high score is a strong baseline and no flaw."""


def shortcuts(rows: pl.DataFrame, fields: Sequence[str]) -> list[Shortcut]:
    """Fit on train and score on test. Empty where either lacks a class."""
    train, test = (rows.filter(pl.col("split") == split).drop_nulls("label") for split in ("train", "test"))
    train, test = (part.sample(MOST_ROWS, seed=0) if part.height > MOST_ROWS else part for part in (train, test))
    if train["label"].n_unique() < 2 or test["label"].n_unique() < 2:
        return []
    guesses = {"source": _by_source(train, test), "length": _by_length(train, test, fields)}
    guesses |= {f"tfidf:{field}": _by_words(train, test, pl.col(field)) for field in fields}
    if len(fields) > 1:
        guesses["tfidf:all"] = _by_words(train, test, pl.concat_str(fields, separator=" "))
    whole = list(guesses)[-1]
    return [Shortcut(name, *_score(guess, test), name == whole) for name, guess in guesses.items()]


def _score(guess: np.ndarray, test: pl.DataFrame) -> tuple[float, float]:
    labels = test["label"].to_numpy()
    hits = [guess[labels == label] == label for label in (0, 1)]
    # Two added hits and misses (Agresti and Coull) keep a few lucky rows from having no margin at all.
    smoothed = [((part.sum() + 2) / (part.size + 4), part.size + 4) for part in hits]
    error = sum(rate * (1 - rate) / size for rate, size in smoothed) ** 0.5 / 2
    return round(float(np.mean([part.mean() for part in hits])), 4), round(float(1.96 * error), 4)


def _by_source(train: pl.DataFrame, test: pl.DataFrame) -> np.ndarray:
    rates = train.group_by("source").agg(pl.col("label").mean()).filter(pl.col("label") > train["label"].mean())
    return test["source"].is_in(rates["source"].implode()).fill_null(False).to_numpy()


def _by_length(train: pl.DataFrame, test: pl.DataFrame, fields: Sequence[str]) -> np.ndarray:
    from sklearn.linear_model import LogisticRegression

    known, unknown = (part.select(pl.col(fields).str.len_chars().log1p()).to_numpy() for part in (train, test))
    model = LogisticRegression(class_weight="balanced", max_iter=1000)
    return np.asarray(model.fit(known, train["label"].to_numpy()).predict(unknown))


def _by_words(train: pl.DataFrame, test: pl.DataFrame, text: pl.Expr) -> np.ndarray:
    model = word_classifier(train.select(text).to_series(), train["label"], balanced=True)
    return np.asarray(model.predict(test.select(text).to_series().to_list()) if model else np.zeros(test.height))
