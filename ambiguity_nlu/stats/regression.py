"""Compare sets of predictors in a mixed model, on the items that it was fitted to and on others."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ambiguity_nlu.stats import mixed_model
from ambiguity_nlu.stats.crossed_model import Crossed, CrossedFit, held_out_logliks
from ambiguity_nlu.stats.mixed_model import ItemSums, MixedFit

Fit = MixedFit | CrossedFit


class Regression:
    """Observations item after item, of which those of the `fitted` items are fitted. Every item has an intercept.

    `x` is [items, columns], and `varying` [observations, controls + 1] with the response last.
    """

    def __init__(
        self, sizes: np.ndarray, x: np.ndarray, varying: np.ndarray, participants: np.ndarray | None, fitted: np.ndarray
    ) -> None:
        self.x, self.varying, self.participants, self.fitted = x, varying, participants, fitted
        self.items, self.item = ItemSums.of(sizes, varying), np.repeat(np.arange(len(sizes)), sizes)

    @cached_property
    def _training(self) -> tuple[ItemSums, np.ndarray]:
        return self.items[self.fitted], self.x[self.fitted]

    @cached_property
    def _crossed(self) -> Crossed:
        assert self.participants is not None
        rows = self.fitted[self.item]
        return Crossed(
            self.item[rows], self.participants[rows], np.hstack([self.x[self.item[rows]], self.varying[rows]])
        )

    def fit(self, columns: Sequence[int], reml: bool = False) -> Fit:
        """On these columns of `x`, and the controls that vary within an item."""
        if self.participants is None:
            items, x = self._training
            return mixed_model.fit(items, x[:, columns], reml)
        controls = range(self.x.shape[1], self.x.shape[1] + self.varying.shape[1] - 1)
        return self._crossed.fit([*columns, *controls], reml)

    def squared_errors(self, fit: Fit, columns: Sequence[int]) -> np.ndarray:
        """For every item, around what the fixed effects and each participant's mean in the fitted rows predict."""
        residuals = self._residuals(fit, columns)
        if self.participants is not None:
            fitted = self.fitted[self.item]
            sums, sizes = (np.bincount(self.participants, weights) for weights in (residuals * fitted, fitted))
            residuals -= (sums / np.maximum(sizes, 1))[self.participants]
        return np.bincount(self.item, residuals**2)

    def held_out(self, fit: Fit, columns: Sequence[int], groups: np.ndarray) -> np.ndarray:
        """The log-likelihood of each group of the items that were not fitted, in rising order of `groups` [items]."""
        new = ~self.fitted
        if isinstance(fit, MixedFit):
            logliks = fit.item_logliks(self.items[new], self.x[new][:, columns])
            return np.bincount(np.unique(groups[new], return_inverse=True)[1], logliks)
        assert self.participants is not None
        residuals = self._residuals(fit, columns)
        return held_out_logliks(fit, self.item, self.participants, residuals, np.where(new, groups, -1)[self.item])

    def _residuals(self, fit: Fit, columns: Sequence[int]) -> np.ndarray:
        by_item, by_observation = np.split(fit.coefficients[1:], [len(columns)])
        predicted = (fit.coefficients[0] + self.x[:, columns] @ by_item)[self.item]
        residuals: np.ndarray = self.varying @ np.append(-by_observation, 1) - predicted
        return residuals
