"""A linear mixed model with one random intercept per item.

The likelihood depends on the observations only through each item's size, means and scatter, and once the rest is
profiled out it has one parameter. A fit therefore takes under a millisecond, which lets a search be cross-validated.
"""

from dataclasses import dataclass

import numpy as np

LOG_2PI = float(np.log(2 * np.pi))
LOG_RATIOS = (-18.0, 18.0)
"""Where the log of item variance over residual variance is looked for."""
NEGLIGIBLE = 1e-10


@dataclass(frozen=True)
class ItemSums:
    sizes: np.ndarray
    """[items]: the number of ratings or readings."""
    means: np.ndarray
    """[items, controls + 1], the response last."""
    scatter: np.ndarray
    """[items, controls + 1, controls + 1]: sums of products around each item's means."""

    @staticmethod
    def of(sizes: np.ndarray, observations: np.ndarray) -> "ItemSums":
        """From observations [rows, controls + 1], item after item, the response last. No item is empty."""
        starts = np.cumsum(sizes) - sizes
        means = np.add.reduceat(observations, starts) / sizes[:, None]
        within = observations - np.repeat(means, sizes, axis=0)
        return ItemSums(sizes, means, np.add.reduceat(within[:, :, None] * within[:, None, :], starts))

    def __getitem__(self, rows: np.ndarray) -> "ItemSums":
        return ItemSums(self.sizes[rows], self.means[rows], self.scatter[rows])


@dataclass(frozen=True)
class MixedFit:
    loglik: float
    """Of the data that were fitted, by the criterion asked for."""
    coefficients: np.ndarray
    """The intercept, the predictors, the controls."""
    variance: float
    ratio: float
    """The variance of the items' intercepts over the residual `variance`."""

    def item_logliks(self, items: ItemSums, predictors: np.ndarray) -> np.ndarray:
        """The marginal log-likelihood of each item's observations. The items may be new."""
        residual = np.append(-self.coefficients, 1)
        varying = residual[-items.means.shape[1] :]
        inflation = 1 + items.sizes * self.ratio
        between = items.sizes * (_design(items, predictors) @ residual) ** 2 / inflation
        squares = (items.scatter @ varying @ varying + between) / self.variance
        logliks: np.ndarray = -(items.sizes * (LOG_2PI + np.log(self.variance)) + np.log(inflation) + squares) / 2
        return logliks


def fit(items: ItemSums, predictors: np.ndarray, reml: bool = False) -> MixedFit:
    """Fit the response on an intercept, predictors [items, k] and the controls. A redundant column gets weight 0."""
    design = _design(items, predictors)
    total, width, varying = items.sizes.sum(), design.shape[1], items.means.shape[1]
    centre = items.sizes @ design / total
    centre[0] = 0
    design = design - centre
    within = np.zeros((width, width))
    within[-varying:, -varying:] = items.scatter.sum(axis=0)
    sizes, size_of_item, members = np.unique(items.sizes, return_inverse=True, return_counts=True)
    alike = np.split(design[np.argsort(size_of_item, kind="stable")], np.cumsum(members)[:-1])
    between = np.stack([own.T @ own for own in alike])

    kept = independent(within + np.tensordot(sizes, between, 1))
    within, between = within[np.ix_(kept, kept)], between[np.ix_(range(len(sizes)), kept, kept)]
    # Keeps the likelihood finite when the predictors give the response exactly.
    within[-1, -1] += NEGLIGIBLE * (within[-1, -1] + sizes @ between[:, -1, -1] or 1)
    freedom = total - reml * (len(kept) - 1)

    low, high = LOG_RATIOS
    for _ in range(4):
        grid = np.linspace(low, high, 37)
        inflation = 1 + np.exp(grid)[:, None] * sizes
        factors = np.linalg.cholesky(within + np.tensordot(sizes / inflation, between, 1))
        pivots = 2 * np.log(np.diagonal(factors, axis1=1, axis2=2))
        deviance = freedom * (LOG_2PI + 1 + pivots[:, -1] - np.log(freedom)) + np.log(inflation) @ members
        deviance += reml * pivots[:, :-1].sum(axis=1)
        best = int(deviance.argmin())
        low, high = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]

    factor, coefficients = factors[best], np.zeros(width - 1)
    coefficients[kept[:-1]] = np.linalg.solve(factor[:-1, :-1].T, factor[-1, :-1])
    coefficients[0] += centre[-1] - coefficients @ centre[:-1]
    return MixedFit(float(-deviance[best] / 2), coefficients, factor[-1, -1] ** 2 / freedom, float(np.exp(grid[best])))


def _design(items: ItemSums, predictors: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(items.sizes)), predictors, items.means])


def independent(products: np.ndarray) -> list[int]:
    """The columns that earlier ones do not determine, and the response."""
    kept, rest = [], products.copy()
    for column in range(len(products) - 1):
        if rest[column, column] > NEGLIGIBLE * products[column, column]:
            kept.append(column)
            rest -= np.outer(rest[column], rest[column]) / rest[column, column]
    return [*kept, len(products) - 1]
