"""Test metrics: means over seeds, with intervals that resample groups."""

from typing import Any

import numpy as np
import polars as pl

from ambiguity_nlu.stats import bootstrap
from ambiguity_nlu.stats.bootstrap import weighted_auroc
from ambiguity_nlu.stats.calibration import calibration_error, sigmoid


def entropy(shares: np.ndarray) -> np.ndarray:
    """In nats, along the last axis, of counts or probabilities."""
    p = shares / shares.sum(-1, keepdims=True)
    # Sorted, so that the same votes for other labels give the very same number, and tie.
    return -np.sort(p * np.log(np.where(p > 0, p, 1))).sum(-1)


class Tested:
    """The labelled test rows of one dataset."""

    def __init__(self, examples: pl.DataFrame, name: str) -> None:
        rows = examples.with_row_index().filter(config=name, split="test").drop_nulls("label")
        self.rows = rows["index"].to_numpy()
        self.labels = rows["label"].to_numpy().astype(np.int64)
        self.groups = rows["group"].rank("dense").to_numpy()
        self.voted = rows["votes"].list.sum().fill_null(0).to_numpy() > 0
        self.vote_entropy = np.array([entropy(np.array(votes)) for votes in rows.filter(self.voted)["votes"].to_list()])

    def metrics(self, log_odds: np.ndarray, vote_interval: bool) -> dict[str, Any]:
        """Of one method's log-odds [seeds, examples]."""
        if not len(self.rows):
            return {}
        scores = log_odds[:, self.rows].astype(np.float64)
        flagged, probabilities = scores > 0, sigmoid(scores)
        right = flagged == self.labels
        row = {
            **_bounds("accuracy", bootstrap.mean(right.mean(0), self.groups)),
            **_bounds("auroc", bootstrap.interval(weighted_auroc(scores, self.labels), self.groups)),
            "accuracy_sd": right.mean(1).std(ddof=1) if len(right) > 1 else None,
            "balanced_accuracy": np.mean([right[:, self.labels == label].mean() for label in (0, 1)]),
            "ece": np.mean([calibration_error(seed, self.labels) for seed in probabilities]),
            "brier": np.square(probabilities - self.labels).mean(),
            "constant": bool((flagged.all(1) | ~flagged.any(1)).any()),
        }
        if len(set(self.vote_entropy)) > 1:
            seeds = [bootstrap.weighted_spearman(seed[self.voted], self.vote_entropy) for seed in scores]
            # With one group there is no resampling, and so no interval.
            groups = self.groups[self.voted] * vote_interval
            found = bootstrap.interval(lambda weights: np.mean([seed(weights) for seed in seeds], axis=0), groups)
            row |= _bounds("vote_spearman", found)
        return row

    def difference(self, first: np.ndarray, second: np.ndarray) -> dict[str, Any]:
        """The first method's accuracy and AUROC less the second's, on the same resamples."""
        if not len(self.rows):
            return {}
        pair = first[:, self.rows], second[:, self.rows]
        right = [((scores > 0) == self.labels).mean(0) for scores in pair]
        area = [weighted_auroc(scores, self.labels) for scores in pair]
        return {
            **_bounds("accuracy", bootstrap.mean(right[0] - right[1], self.groups)),
            **_bounds("auroc", bootstrap.interval(lambda weights: area[0](weights) - area[1](weights), self.groups)),
        }


def _bounds(name: str, found: bootstrap.Interval) -> dict[str, float | None]:
    ends = zip(("", "_low", "_high"), found, strict=True)
    return {name + end: None if np.isnan(value) else float(value) for end, value in ends}
