"""Krippendorff's alpha and Fleiss' kappa, with 95% intervals that resample items.

Items with the same votes are interchangeable, so each pattern of votes is held once, with how many items have it. A
resample is then one multinomial draw over the patterns, whatever the number of items.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ambiguity_nlu.stats.bootstrap import CHUNK_WEIGHTS, DRAWS, Interval, Statistic


@dataclass(frozen=True)
class VotePatterns:
    """A cell for each label that a pattern has, in the order of the patterns. Each pattern has two votes or more."""

    pattern: np.ndarray
    label: np.ndarray
    votes: np.ndarray
    items: np.ndarray
    """For each pattern, how many items have it."""

    @property
    def sizes(self) -> np.ndarray:
        return self.by_pattern(self.votes)

    def by_pattern(self, cells: np.ndarray) -> np.ndarray:
        """Sums along the last axis, from cells to patterns."""
        return np.add.reduceat(cells, np.flatnonzero(np.diff(self.pattern, prepend=-1)), axis=-1, dtype=np.float64)

    def totals(self, weights: np.ndarray) -> np.ndarray:
        """The votes for each label [draws, labels], given how often each pattern was drawn [draws, patterns]."""
        return np.stack([np.bincount(self.label, row[self.pattern] * self.votes) for row in weights])

    def interval(self, statistic: Statistic, seed: int = 0) -> Interval:
        random, total = np.random.default_rng(seed), int(self.items.sum())
        step = max(1, CHUNK_WEIGHTS // len(self.votes))
        sizes = [min(step, DRAWS - start) for start in range(0, DRAWS, step)] if total > 1 else []
        draws = (random.multinomial(total, self.items / total, size).astype(np.float64) for size in sizes)
        with np.errstate(invalid="ignore", divide="ignore"):
            estimate = statistic(self.items[None].astype(np.float64))[0]
            values = np.concatenate([[], *map(statistic, draws)])
        # A resample in which everyone gave one label has no alpha.
        values = values[np.isfinite(values)]
        return Interval(estimate, *(np.percentile(values, [2.5, 97.5]) if len(values) else (np.nan, np.nan)))


def nominal_alpha(patterns: VotePatterns) -> Statistic:
    within = _differing_pairs(patterns) / (patterns.sizes - 1)

    def alpha(weights: np.ndarray) -> np.ndarray:
        totals = patterns.totals(weights)
        n = totals.sum(1)
        return 1 - (n - 1) * (weights @ within) / (n**2 - (totals**2).sum(1))

    return alpha


def interval_alpha(patterns: VotePatterns, values: np.ndarray) -> Statistic:
    """`values` has the number that each label stands for."""
    values = values[: patterns.label.max() + 1]
    return _squared_alpha(patterns, lambda totals: values[None] - values.mean())


def ordinal_alpha(patterns: VotePatterns, values: np.ndarray) -> Statistic:
    """The ordinal distance is the interval distance between mean ranks, which each resample has anew."""
    order = np.argsort(values[: patterns.label.max() + 1])

    def ranks(totals: np.ndarray) -> np.ndarray:
        return totals[:, order].cumsum(1)[:, np.argsort(order)] - totals / 2

    return _squared_alpha(patterns, ranks)


def fleiss_kappa(patterns: VotePatterns) -> Statistic:
    """It is defined where every item has the same number of votes."""
    sizes = patterns.sizes
    differing = _differing_pairs(patterns) / (sizes * (sizes - 1))

    def kappa(weights: np.ndarray) -> np.ndarray:
        totals = patterns.totals(weights)
        by_chance = 1 - (totals**2).sum(1) / totals.sum(1) ** 2
        return 1 - (weights @ differing) / weights.sum(1) / by_chance

    return kappa


def _differing_pairs(patterns: VotePatterns) -> np.ndarray:
    return patterns.sizes**2 - patterns.by_pattern(patterns.votes**2)


def _squared_alpha(patterns: VotePatterns, positions: Callable[[np.ndarray], np.ndarray]) -> Statistic:
    """Squared differences summed over all pairs are 2n times the squares around the mean, so no pair is formed."""
    sizes = patterns.sizes

    def alpha(weights: np.ndarray) -> np.ndarray:
        totals = patterns.totals(weights)
        n, position = totals.sum(1), positions(totals)
        cells = position[:, patterns.label]
        squares, sums = (patterns.by_pattern(patterns.votes * cells**power) for power in (2, 1))
        within = (weights * (sizes * squares - sums**2) / (sizes - 1)).sum(1)
        overall = n * (totals * position**2).sum(1) - (totals * position).sum(1) ** 2
        return np.where((totals > 0).sum(1) > 1, 1 - (n - 1) * within / overall, np.nan)

    return alpha
