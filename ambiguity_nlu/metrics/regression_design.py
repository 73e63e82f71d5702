"""The numbers that the mixed models are fitted to, with the values of earlier words for spillover."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.metrics.controls import Control
from ambiguity_nlu.metrics.responses import MIN_ITEMS, Response
from ambiguity_nlu.metrics.word_rows import rows_before
from ambiguity_nlu.stats.regression import Regression

MOST_CROSSED = 3_000
"""Of the items or of the participants, whichever are fewer. A fit's time grows with the cube."""


@dataclass(frozen=True)
class RegressionDesign:
    """The items that have every value, and their observations, item after item."""

    sizes: np.ndarray
    groups: np.ndarray
    """Each item's passage or context, numbered from 0."""
    controls: np.ndarray
    """[items, controls]"""
    predictors: np.ndarray
    """[items, predictors, 1 + spillover]"""
    varying: np.ndarray
    """[observations, controls that vary within an item + 1], the response last."""
    participants: np.ndarray | None

    def regression(self, fitted: np.ndarray) -> Regression:
        x = np.hstack([self.controls, self.predictors.reshape(len(self.sizes), -1)])
        return Regression(self.sizes, x, self.varying, self.participants, fitted)

    def columns(self, predictors: Sequence[int]) -> list[int]:
        """Those of the regression that hold the controls and these predictors."""
        first, lags = self.controls.shape[1], self.predictors.shape[2]
        return [*range(first), *(first + own * lags + lag for own in predictors for lag in range(lags))]


def design_of(
    data: Data, response: Response, predictors: np.ndarray, controls: Sequence[Control], spillover: int
) -> tuple[RegressionDesign | None, list[str]]:
    """From predictors [items, predictors]. Also what is left out, so that all models are fitted to the same rows."""
    observations = response.observations
    item, row = observations["item"].to_numpy(), observations["row"].to_numpy()
    fixed = [control.values for control in controls if control.by_item]
    values = np.column_stack([*fixed, predictors])
    # Row -1, which stands for a word that is not there, is NaN.
    padded = np.vstack([values, np.full(values.shape[1], np.nan)])
    lagged = np.stack([values, *(padded[rows_before(data, lag + 1)] for lag in range(spillover))], axis=2)
    varying = [control.values[row] for control in controls if not control.by_item]
    observed = np.column_stack([*varying, *(response.words or ())[1:], observations["value"].to_numpy()])

    lacks = {
        "lack a predictor": np.isnan(predictors).any(axis=1),
        "lack a control": np.isnan(values).any(axis=1),
        "lack a value at an earlier word for spillover": np.isnan(lagged).any(axis=(1, 2)),
    }
    complete, notes = ~np.isnan(response.means), []
    for reason, lacking in lacks.items():
        if count := (complete & lacking).sum():
            notes.append(f"{count:,} items {reason}, and are left out of all the mixed models.")
        complete &= ~lacking
    kept = complete[item] & ~np.isnan(observed).any(axis=1)
    if count := complete[item].sum() - kept.sum():
        notes.append(f"{count:,} observations lack a control, and are left out of all the mixed models.")
    items, sizes = np.unique(item[kept], return_counts=True)
    if len(items) < MIN_ITEMS or np.ptp(observed[kept, -1]) == 0:
        return None, [*notes, f"No mixed model is fitted, since fewer than {MIN_ITEMS} items that differ are left."]

    participants = None
    if "participant" in observations.columns and (who := observations["participant"].filter(kept)).n_unique() > 1:
        participants = who.rank("dense").to_numpy()
        if min(who.n_unique(), len(items)) > MOST_CROSSED:
            raise BadInput(
                f"{data.name} has more than {MOST_CROSSED:,} of both items and participants, the limit for crossed "
                "intercepts. Use fewer, or do without the participants' with --column participant="
            )
    groups = data.rows["context_id"].gather(items).rank("dense").to_numpy().astype(np.int64) - 1
    baseline, own = lagged[items, : len(fixed)].reshape(len(items), -1), lagged[items, len(fixed) :]
    return RegressionDesign(sizes, groups, baseline, own, observed[kept], participants), notes
