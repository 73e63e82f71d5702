"""Metrics of several seeds' predictions, as statistics for `bootstrap.interval`."""

import numpy as np

from ambiguity_nlu.stats.bootstrap import Statistic, weighted_spearman


def mean_over(values: np.ndarray, rows: np.ndarray) -> Statistic:
    """Of values [seeds, these rows]."""
    each = values.mean(0)

    def mean(weights: np.ndarray) -> np.ndarray:
        own = weights.take(rows, axis=1)
        return np.asarray(own @ each / own.sum(1))

    return mean


def mean_spearman(scores: np.ndarray, truth: np.ndarray) -> Statistic:
    """The mean over seeds, where one answer for every row counts as no correlation."""
    seeds = [weighted_spearman(seed, truth) for seed in scores if np.ptp(seed)]
    return lambda weights: sum((seed(weights) for seed in seeds), np.zeros(len(weights))) / len(scores)


def r2(squared_errors: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
    apart = truth - truth.mean()
    return np.asarray(1 - weights @ squared_errors / (weights @ apart**2 - (weights @ apart) ** 2 / weights.sum(1)))


def less(first: Statistic, second: Statistic, weights: np.ndarray) -> np.ndarray:
    return np.asarray(first(weights) - second(weights))


def mean_of_classes(right: np.ndarray, classes: np.ndarray, rows: np.ndarray) -> Statistic:
    parts = [rows[classes[rows] == each] for each in np.unique(classes[rows])]
    means = [mean_over(right[:, part], part) for part in parts]
    return lambda weights: defined_mean([mean(weights) for mean in means])


def defined_mean(values: list[np.ndarray]) -> np.ndarray:
    """A resample can miss a rare class, or one class of a small fold."""
    return np.asarray(np.nansum(values, axis=0) / np.isfinite(values).sum(0))
