"""A linear mixed model with crossed random intercepts, for items and for participants.

The factor with more levels is absorbed in closed form, and the other leaves one dense system of its own size. Sums of
products are made once, by the absorbed levels' sizes, so a fit never touches the observations.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # Its parts load when first used, so a fit without participants does not wait for them.

from ambiguity_nlu.stats.mixed_model import LOG_2PI, NEGLIGIBLE, independent

MOST_INFLATION = 25.0
"""The bound on the search's parameters, log(1 + a level's mean size x its variance ratio)."""


@dataclass(frozen=True)
class CrossedFit:
    loglik: float
    coefficients: np.ndarray
    """The intercept, then the columns that were fitted."""
    variance: float
    ratio: float
    """The variance of the items' intercepts over the residual `variance`."""
    participant_ratio: float


class Crossed:
    """Observations [rows, columns], the response last, of which any columns can be fitted."""

    def __init__(self, items: np.ndarray, participants: np.ndarray, observations: np.ndarray) -> None:
        many, few = indicators(items), indicators(participants)
        self.swapped = many.shape[0] < few.shape[0]
        if self.swapped:
            many, few = few, many
        self.centre = np.append(0, observations.mean(axis=0))
        design = np.column_stack([np.ones(len(observations)), observations - self.centre[1:]])
        self.total, self.few_sizes = len(design), few.sum(axis=1)
        self.mean_sizes = self.total / np.array([many.shape[0], few.shape[0]])
        self.products, self.few_sums = design.T @ design, few @ design

        sums, met = many @ design, (many @ few.T).tocsr()
        self.sizes, size_of_level, self.members = np.unique(many.sum(axis=1), return_inverse=True, return_counts=True)
        alike = [np.flatnonzero(size_of_level == size) for size in range(len(self.sizes))]
        self.between = np.stack([sums[own].T @ sums[own] for own in alike])
        self.across = np.stack([met[own].T @ sums[own] for own in alike])
        self.shared = scipy.sparse.vstack([(met[own].T @ met[own]).reshape((1, -1)) for own in alike], format="csr")
        self.start = np.ones(2)
        """The last fit's optimum, which is near the next one's."""

    def fit(self, columns: Sequence[int], reml: bool = False) -> CrossedFit:
        """Fit the response on an intercept and these columns. A redundant column gets weight 0."""
        asked = np.array([0, *(column + 1 for column in columns), len(self.centre) - 1])
        kept = independent(self.products[np.ix_(asked, asked)])
        used = asked[kept]
        products, between = self.products[np.ix_(used, used)], self.between[:, used][:, :, used]
        few_sums, across = self.few_sums[:, used], self.across[:, :, used]
        # Keeps the likelihood finite when the predictors give the response exactly.
        products[-1, -1] += NEGLIGIBLE * (products[-1, -1] or 1)
        freedom = self.total - reml * (len(used) - 1)

        def solve(point: np.ndarray) -> tuple[float, np.ndarray]:
            many_ratio, few_ratio = np.expm1(point) / self.mean_sizes
            inflation = 1 + many_ratio * self.sizes
            weights = many_ratio / inflation
            system = -few_ratio * (weights @ self.shared).reshape(len(few_sums), -1)
            system[np.diag_indices_from(system)] += 1 + few_ratio * self.few_sizes
            lower = scipy.linalg.cholesky(system, lower=True, check_finite=False)
            part = scipy.linalg.solve_triangular(lower, few_sums - np.tensordot(weights, across, 1), lower=True)
            factor = np.linalg.cholesky(products - np.tensordot(weights, between, 1) - few_ratio * part.T @ part)
            pivots = 2 * np.log(np.diag(factor))
            deviance = freedom * (LOG_2PI + 1 + pivots[-1] - np.log(freedom)) + reml * pivots[:-1].sum()
            return deviance + np.log(inflation) @ self.members + 2 * np.log(np.diag(lower)).sum(), factor

        def change(point: np.ndarray) -> float:
            try:
                return solve(point)[0] - first
            except np.linalg.LinAlgError:  # Rounding, at ratios so large that no residual is left.
                return float(self.total)

        first = solve(np.zeros(2))[0]
        first += min(change(self.start), 0)
        limits = {"eps": 1e-6, "ftol": 1e-7, "gtol": 1e-3}
        found = scipy.optimize.minimize(
            change, self.start, method="L-BFGS-B", bounds=[(0, MOST_INFLATION)] * 2, options=limits
        )
        self.start = found.x if found.fun < self.total else np.zeros(2)
        deviance, factor = solve(self.start)
        coefficients = np.zeros(len(asked) - 1)
        coefficients[kept[:-1]] = np.linalg.solve(factor[:-1, :-1].T, factor[-1, :-1])
        coefficients[0] += self.centre[-1] - coefficients @ self.centre[asked[:-1]]
        ratios = np.expm1(self.start) / self.mean_sizes
        item_ratio, participant_ratio = ratios[::-1] if self.swapped else ratios
        return CrossedFit(-deviance / 2, coefficients, factor[-1, -1] ** 2 / freedom, item_ratio, participant_ratio)


def indicators(labels: np.ndarray) -> "scipy.sparse.csr_array":
    """[distinct labels, rows]: 1 where the row has the label."""
    levels = np.unique(labels, return_inverse=True)[1]
    return scipy.sparse.csr_array((np.ones(len(levels)), (levels, np.arange(len(levels)))))


def held_out_logliks(
    fit: CrossedFit, items: np.ndarray, participants: np.ndarray, residuals: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """The log-density of each group's residuals, given those of the rows whose group is -1, which were fitted.

    The groups hold new items, and come in rising order. The fitted rows tell what is known of each participant.
    """
    fitted = groups < 0
    people = np.unique(participants, return_inverse=True)[1]
    known, precision, evidence, _ = _evidence(fit, items[fitted], people[fitted], residuals[fitted])
    means, covariance = np.zeros(people.max() + 1), fit.participant_ratio * np.eye(people.max() + 1)
    learnt = fit.participant_ratio * np.linalg.inv(np.eye(len(known)) + fit.participant_ratio * precision)
    covariance[np.ix_(known, known)], means[known] = learnt, learnt @ evidence

    order = np.argsort(groups, kind="stable")[fitted.sum() :]
    logliks = []
    for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        own, precision, evidence, loglik = _evidence(
            fit, items[rows], people[rows], residuals[rows] - means[people[rows]]
        )
        doubt = covariance[np.ix_(own, own)]
        system = np.eye(len(own)) + doubt @ precision
        explained = evidence @ np.linalg.solve(system, doubt @ evidence) / fit.variance
        logliks.append(loglik + (explained - np.linalg.slogdet(system)[1]) / 2)
    return np.array(logliks)


def _evidence(
    fit: CrossedFit, items: np.ndarray, people: np.ndarray, residuals: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """With the items' intercepts integrated out: who is there, Z'V⁻¹Z and Z'V⁻¹r for them, and the density of r."""
    who, person = np.unique(people, return_inverse=True)
    item = np.unique(items, return_inverse=True)[1]
    sizes, sums = np.bincount(item), np.bincount(item, residuals)
    inflation = 1 + fit.ratio * sizes
    weights = fit.ratio / inflation
    met = np.bincount(item * len(who) + person, minlength=len(sizes) * len(who)).reshape(len(sizes), -1).astype(float)
    precision = np.diag(met.sum(axis=0)) - met.T @ (weights[:, None] * met)
    evidence = np.bincount(person, residuals) - (weights * sums) @ met
    squares = (residuals @ residuals - weights @ sums**2) / fit.variance
    loglik = -(len(residuals) * (LOG_2PI + np.log(fit.variance)) + np.log(inflation).sum() + squares) / 2
    return who, precision, evidence, float(loglik)
