"""What predictors add to a baseline model, in log-likelihood and R squared, on all items and held out by passage."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ambiguity_nlu.metrics.regression_design import RegressionDesign
from ambiguity_nlu.stats import bootstrap
from ambiguity_nlu.stats.regression import Regression

SURPRISAL = "surprisal"
JOINT = "joint + "
FOLDS = 10


def gains(
    design: RegressionDesign, competitors: Mapping[str, list[int]], reml: bool, seed: int
) -> Iterator[tuple[dict[str, Any], list[int]]]:
    """Each model's row and predictors. A dimension is represented by the competitor that gains most alone."""
    models, response = _models(list(competitors)), design.varying[:, -1]
    total = float(np.var(response)) * len(response)

    def choose(regression: Regression) -> list[list[int]]:
        """The predictors of the baseline, which has none, and of each model."""

        def alone(member: int) -> float:
            return regression.fit(design.columns([member]), reml).loglik

        best = {name: max(members, key=alone) if members[1:] else members[0] for name, members in competitors.items()}
        return [[], *([best[name] for name in dimensions] for dimensions in models.values())]

    count = design.groups.max() + 1
    logliks, errors = np.full((2, count, 1 + len(models)), np.nan)
    folds = np.random.default_rng(seed).permutation(count) % FOLDS
    weights = len(design.columns(range(len(competitors)))) + design.varying.shape[1]
    # With as many weights as items to fit them on, a held-out likelihood says nothing.
    if len(design.sizes) - np.bincount(folds[design.groups]).max() > weights:
        for fold in np.unique(folds):
            new = folds == fold
            regression = design.regression(~new[design.groups])
            for model, own in enumerate(map(design.columns, choose(regression))):
                fit = regression.fit(own, reml)
                logliks[new, model] = regression.held_out(fit, own, design.groups)
                errors[new, model] = np.bincount(design.groups, regression.squared_errors(fit, own))[new]

    def summed(name: str, values: np.ndarray) -> dict[str, float]:
        estimate, low, high = count * np.array(bootstrap.mean(values, np.arange(count), seed=seed))
        return {name: float(estimate), f"{name}_low": float(low), f"{name}_high": float(high)}

    regression = design.regression(np.ones(len(design.sizes), bool))
    chosen = choose(regression)
    fits = [regression.fit(design.columns(own), reml) for own in chosen]
    left = [regression.squared_errors(fit, design.columns(own)).sum() for fit, own in zip(fits, chosen, strict=True)]
    for model, row in enumerate(models, 1):
        # Surprisal, where there is any, is the first model.
        beyond = logliks[:, model] - (logliks[:, 1] if row.startswith(JOINT) else np.nan)
        figures = {
            "model": row,
            "delta_loglik": fits[model].loglik - fits[0].loglik,
            **summed("held_out", logliks[:, model] - logliks[:, 0]),
            "delta_r2": (left[0] - left[model]) / total,
            **summed("held_out_r2", (errors[:, 0] - errors[:, model]) / total),
            **summed("over_surprisal", beyond),
        }
        yield figures, chosen[model]


def _models(dimensions: Sequence[str]) -> dict[str, list[str]]:
    """The rows of the table, and the dimensions that each fits together."""
    others = [name for name in dimensions if name != SURPRISAL]
    models = {name: [name] for name in others} | ({"all": others} if len(others) > 1 else {})
    if SURPRISAL not in dimensions:
        return models
    return {SURPRISAL: [SURPRISAL]} | models | {f"{JOINT}{row}": [SURPRISAL, *own] for row, own in models.items()}
