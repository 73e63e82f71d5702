"""95% intervals that resample whole groups, since rows that share a premise or a context are not independent.

A resample is a row of weights: how often each row's group was drawn. The same groups and seed give the same
resamples, so the interval of a difference between two statistics is paired.
"""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

DRAWS = 1000
CHUNK_WEIGHTS = 1 << 18
"""Weights made at a time, so that memory does not grow with draws x rows."""


Statistic = Callable[[np.ndarray], np.ndarray]


class Interval(NamedTuple):
    """Floats, or arrays for a statistic with several values. With fewer than two groups the bounds are NaN."""

    estimate: Any
    low: Any
    high: Any


def resamples(groups: ArrayLike, draws: int = DRAWS, seed: int = 0) -> Iterator[np.ndarray]:
    """Weights [some draws, rows], in chunks."""
    names, group_of_row = np.unique(np.asarray(groups), return_inverse=True)
    count, random = len(names), np.random.default_rng(seed)
    step = max(1, CHUNK_WEIGHTS // len(group_of_row))
    for start in range(0, draws, step):
        size = min(step, draws - start)
        drawn = random.integers(count, size=(size, count)) + count * np.arange(size)[:, None]
        times = np.bincount(drawn.ravel(), minlength=size * count).reshape(size, count)
        yield times.astype(np.float64).take(group_of_row, axis=1)


def interval(statistic: Statistic, groups: ArrayLike, draws: int = DRAWS, seed: int = 0) -> Interval:
    """The percentile interval of `statistic`, which maps weights [draws, rows] to values [draws, ...].

    Resamples on which the statistic is undefined (NaN) are left out.
    """
    groups = np.asarray(groups)
    with warnings.catch_warnings(), np.errstate(invalid="ignore", divide="ignore"):
        warnings.filterwarnings("ignore", "All-NaN")
        estimate = statistic(np.ones((1, len(groups))))[0]
        if len(np.unique(groups)) < 2:
            return Interval(estimate, estimate * np.nan, estimate * np.nan)
        values = np.concatenate([statistic(weights) for weights in resamples(groups, draws, seed)])
        low, high = np.nanpercentile(values, [2.5, 97.5], axis=0)
    return Interval(estimate, low, high)


def mean(values: ArrayLike, groups: ArrayLike, draws: int = DRAWS, seed: int = 0) -> Interval:
    """The mean over rows of values [rows] or [rows, columns], leaving out NaN."""
    array = np.asarray(values, dtype=np.float64)
    known, filled = (~np.isnan(array)).astype(np.float64), np.nan_to_num(array)
    return interval(lambda weights: weights @ filled / (weights @ known), groups, draws, seed)


def spearman(x: ArrayLike, y: ArrayLike, groups: ArrayLike, draws: int = DRAWS, seed: int = 0) -> Interval:
    """The rank correlation of x and y [rows], which hold no NaN."""
    return interval(weighted_spearman(x, y), groups, draws, seed)


def weighted_spearman(x: ArrayLike, y: ArrayLike) -> Statistic:
    """Spearman's correlation as a statistic for `interval`."""
    rank_x, rank_y = weighted_ranks(x), weighted_ranks(y)

    def correlation(weights: np.ndarray) -> np.ndarray:
        middle = weights.sum(axis=1, keepdims=True) / 2
        a, b = rank_x(weights) - middle, rank_y(weights) - middle
        return (weights * a * b).sum(axis=1) / np.sqrt((weights * a * a).sum(axis=1) * (weights * b * b).sum(axis=1))

    return correlation


def weighted_auroc(log_odds: np.ndarray, labels: np.ndarray) -> Statistic:
    """The mean AUROC of log_odds [seeds, rows], as a statistic for `interval`."""
    clear, ambiguous = np.flatnonzero(labels == 0), np.flatnonzero(labels == 1)
    plans = []
    for scores in log_odds:
        order = clear[np.argsort(scores[clear])]
        first, last = (scores[order].searchsorted(scores[ambiguous], side) for side in ("left", "right"))
        plans.append((order, first, last))

    def area(weights: np.ndarray) -> np.ndarray:
        theirs, below = weights.take(ambiguous, axis=1), np.zeros((len(weights), len(clear) + 1))
        wins = np.zeros(len(weights))
        for order, first, last in plans:
            np.cumsum(weights.take(order, axis=1), axis=1, out=below[:, 1:])
            wins += np.vecdot(theirs, below.take(first, axis=1) + below.take(last, axis=1))
        return wins / (2 * len(plans) * theirs.sum(1) * below[:, -1])

    return area


def weighted_ranks(values: ArrayLike) -> Statistic:
    """Sort once, and give a function from weights [draws, rows] to the weight below each row, ties counting half."""
    array = np.asarray(values)
    order = np.argsort(array, kind="stable")
    first, last = (np.searchsorted(array[order], array, side) for side in ("left", "right"))

    def ranks(weights: np.ndarray) -> np.ndarray:
        below = np.zeros((len(weights), len(array) + 1))
        np.cumsum(weights.take(order, axis=1), axis=1, out=below[:, 1:])
        return (below.take(first, axis=1) + below.take(last, axis=1)) / 2

    return ranks
