"""One method's output on a study, and its place in the store."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from ambiguity_nlu.featurestore.storage.tables.probe_results import PROBE_SCORES
from ambiguity_nlu.featurestore.store import FeatureStore
from ambiguity_nlu.probes.study import Study
from ambiguity_nlu.stats.calibration import platt, selection_score


@dataclass(frozen=True)
class Scores:
    log_odds: np.ndarray
    """float32 [seeds, examples], calibrated on validation."""
    validation_score: float | None = None
    """The mean over seeds. Higher is better."""
    epoch: float | None = None
    lambda_: float | None = None


def calibrated(raw: np.ndarray, study: Study, select: str) -> Scores:
    """Scores from anything [seeds, examples] that grows with ambiguity."""
    validation, labels = study.rows("validation"), study.labels("validation")
    if labels is None:
        return Scores(raw.astype(np.float32))
    raw = raw.astype(np.float64)
    slope, offset = platt(raw[:, validation], labels)
    score = selection_score(raw[:, validation], labels, select).mean()
    return Scores((slope * raw + offset).astype(np.float32), float(score))


def combined(layers: Sequence[Scores], study: Study, select: str) -> Scores:
    """The probe over several layers: the mean of their log-odds, seed by seed."""
    if len(layers) == 1:
        return layers[0]
    return calibrated(np.mean([layer.log_odds for layer in layers], axis=0), study, select)


def stored_scores(store: FeatureStore, sweep_id: str) -> dict[str, Scores]:
    """By method."""
    rows = store.lookup(PROBE_SCORES, pl.DataFrame({"sweep_id": [sweep_id]}))
    return {
        row["method"]: Scores(
            values.to_numpy().reshape(row["seeds"], -1), row["validation_score"], row["epoch"], row["loss_weight"]
        )
        for row, values in zip(rows.drop("log_odds").iter_rows(named=True), rows["log_odds"], strict=True)
    }


def keep_scores(store: FeatureStore, sweep_id: str, model_id: str, method: str, scores: Scores) -> None:
    if store.writable:
        row = {"sweep_id": sweep_id, "model_id": model_id, "method": method, "seeds": len(scores.log_odds)}
        row |= {"validation_score": scores.validation_score, "epoch": scores.epoch, "loss_weight": scores.lambda_}
        store.append(PROBE_SCORES, pl.DataFrame([row]).with_columns(log_odds=pl.Series([scores.log_odds.ravel()])))
