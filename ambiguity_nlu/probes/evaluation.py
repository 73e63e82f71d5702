"""Test metrics: means over seeds, with intervals that resample groups."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ambiguity_nlu.probes.study import Study
from ambiguity_nlu.probes.targets import Votes
from ambiguity_nlu.stats import bootstrap, distributions, resampled
from ambiguity_nlu.stats.bootstrap import Statistic, weighted_auroc
from ambiguity_nlu.stats.calibration import calibration_error, logit, sigmoid

HALVES = 20
"""Random splits of the voters behind the human control."""
CONTROL_VOTES = 4
"""What the usual item needs for that control: two votes in each half."""


class Answers(NamedTuple):
    """What one method says of each example."""

    values: np.ndarray
    """[seeds, examples, the target's width]"""
    log_odds: np.ndarray | None
    """Of ambiguity [seeds, examples], where the target gives any."""


class Tested:
    """The test rows of one dataset that have the target."""

    def __init__(self, study: Study, name: str) -> None:
        self.target, self.tuned = study.target, study.tuned
        rows = study.examples.with_row_index().filter(config=name, split="test").drop_nulls(self.target.column)
        self.examples, self.rows = rows, rows["index"].to_numpy()
        self.truth = self.target.truth(rows[self.target.column])
        self.groups = rows["group"].rank("dense").to_numpy()
        self.folds = rows["fold"].to_numpy() if study.folds else np.zeros(len(rows))
        self.labelled = np.flatnonzero(rows["label"].is_not_null())
        self.labels = rows["label"].fill_null(0).to_numpy().astype(np.int64)
        self.usual = _usual_log_odds(study)[self.rows]
        self.voted = np.flatnonzero(rows["votes"].list.sum().fill_null(0) > 0)
        self.vote_entropy = np.zeros(len(rows))
        self.vote_entropy[self.voted] = [
            distributions.entropy(np.array(v)) for v in rows["votes"][self.voted].to_list()
        ]

    def metrics(self, method: Answers, vote_interval: bool) -> dict[str, Any]:
        answers, log_odds = method
        if not len(self.rows):
            return {}
        row: dict[str, Any] = self._intervals(self._statistics(answers, log_odds))
        if self.target.kind == "class":
            decided = answers[:, self.rows].argmax(-1)
            row |= _by_seed(decided == self.truth.argmax(-1), decided)
        if log_odds is None:
            return row
        scores = log_odds[:, self.rows].astype(np.float64)
        if self.tuned and len(self.labelled):
            probabilities, labels = sigmoid(scores[:, self.labelled]), self.labels[self.labelled]
            row |= _by_seed((scores[:, self.labelled] > 0) == labels, (scores > self.usual)[:, self.labelled])
            row["ece"] = np.mean([calibration_error(seed, labels) for seed in probabilities])
            row["brier"] = np.square(probabilities - labels).mean()
        if len(set(self.vote_entropy[self.voted])) > 1:
            spearman = self._ranked(resampled.mean_spearman, scores, self.vote_entropy, self.voted)
            row |= self._intervals({"vote_spearman": spearman}, bounded=vote_interval)
        return row

    def difference(self, first: Answers, second: Answers) -> dict[str, Any]:
        """The first method's metrics less the second's, on the same resamples."""
        if not len(self.rows):
            return {}
        ours, theirs = self._statistics(*first), self._statistics(*second)
        return self._intervals(
            {name: partial(resampled.less, ours[name], theirs[name]) for name in ours if name in theirs}
        )

    def human_control(self) -> dict[str, Any]:
        """Half of each item's voters against the others. A half can miss a label, so KL would be infinite."""
        votes = np.array(self.examples["votes"].to_list()).round().astype(np.int64)
        if np.median(votes.sum(1)) < CONTROL_VOTES:
            return {}
        enough = np.flatnonzero(votes.sum(1) > 1)
        distances = self._distances(*distributions.split_halves(votes[enough], HALVES))
        finite = {name: values for name, values in distances.items() if name not in ("kl", "cross_entropy")}
        return self._intervals({name: resampled.mean_over(values, enough) for name, values in finite.items()})

    def _statistics(self, answers: np.ndarray, log_odds: np.ndarray | None) -> dict[str, Statistic]:
        answers, every, found = answers[:, self.rows].astype(np.float64), np.arange(len(self.rows)), {}
        if self.target.kind == "number":
            found["spearman"] = self._ranked(resampled.mean_spearman, answers[..., 0], self.truth[:, 0], every)
            found["r2"] = partial(resampled.r2, np.square(answers - self.truth)[..., 0].mean(0), self.truth[:, 0])
        elif self.target.kind == "class":
            right = answers.argmax(-1) == self.truth.argmax(-1)
            found["accuracy"] = resampled.mean_over(right, every)
            found["balanced_accuracy"] = resampled.mean_of_classes(right, self.truth.argmax(-1), every)
            found["cross_entropy"] = resampled.mean_over(
                distributions.cross_entropy(self.truth, distributions.softmax(answers)), every
            )
        elif isinstance(self.target, Votes):
            distances = self._distances(self.truth, distributions.softmax(answers))
            found |= {name: resampled.mean_over(values, every) for name, values in distances.items()}
        if log_odds is not None and len(set(self.labels[self.labelled])) == 2:
            scores = log_odds[:, self.rows].astype(np.float64)
            found["auroc"] = self._ranked(weighted_auroc, scores, self.labels, self.labelled)
            if self.tuned:
                found["accuracy"] = resampled.mean_over(((scores > 0) == self.labels)[:, self.labelled], self.labelled)
                right = (scores > self.usual) == self.labels
                found["balanced_accuracy"] = resampled.mean_of_classes(right, self.labels, self.labelled)
        return found

    def _distances(self, human: np.ndarray, model: np.ndarray) -> dict[str, np.ndarray]:
        measures = distributions.jsd, distributions.kl, distributions.total_variation, distributions.cross_entropy
        found = {measure.__name__: measure(human, model) for measure in measures}
        if self.target.positions:
            found["wasserstein"] = distributions.scale_distance(human, model, np.array(self.target.positions))
        return found

    def _ranked(
        self,
        make: Callable[[np.ndarray, np.ndarray], Statistic],
        scores: np.ndarray,
        truth: np.ndarray,
        rows: np.ndarray,
    ) -> Statistic:
        """A statistic of ranks, as its mean over folds: each fold's probe is calibrated apart from the others."""
        parts = [rows[self.folds[rows] == fold] for fold in np.unique(self.folds[rows])]
        made = [(make(scores[:, part], truth[part]), part) for part in parts]
        return lambda weights: resampled.defined_mean(
            [statistic(weights.take(part, axis=1)) for statistic, part in made]
        )

    def _intervals(self, statistics: dict[str, Statistic], bounded: bool = True) -> dict[str, float | None]:
        if not statistics:
            return {}
        # With one group there is no resampling, and so no interval.
        found = bootstrap.interval(
            lambda weights: np.stack([each(weights) for each in statistics.values()], axis=1), self.groups * bounded
        )
        return {
            name + end: float(value) if np.isfinite(value) else None
            for end, values in zip(("", "_low", "_high"), found, strict=True)
            for name, value in zip(statistics, values, strict=True)
        }


def _usual_log_odds(study: Study) -> np.ndarray:
    """For each example, those of ambiguity among the rows that calibrated its probe.

    Where ambiguity is rare, hardly any row is above even odds, and this threshold treats both classes alike.
    """
    if study.folds:
        return np.concatenate([_usual_log_odds(fold)[fold.rows("test")] for fold in study.folds])
    labels = study.labelled("validation")[1]
    # Rounded as stored answers are, so that the majority baseline lies exactly on it.
    return np.full(len(study.examples), logit(labels.mean()) if len(set(labels)) == 2 else 0, dtype=np.float32)


def _by_seed(right: np.ndarray, decided: np.ndarray) -> dict[str, Any]:
    return {
        "accuracy_sd": right.mean(1).std(ddof=1) if len(right) > 1 else None,
        "constant": bool((decided == decided[:, :1]).all(1).any()),
    }
