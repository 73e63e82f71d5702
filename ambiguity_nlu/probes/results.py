"""What a sweep found, and its rows in the store."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import polars as pl

from ambiguity_nlu.featurestore.storage.tables.probe_results import PROBE_PREDICTIONS, PROBE_RESULTS
from ambiguity_nlu.probes.choice import Choice
from ambiguity_nlu.probes.evaluation import Answers, Tested
from ambiguity_nlu.probes.features import Features
from ambiguity_nlu.probes.scores import Scores
from ambiguity_nlu.probes.settings import Settings
from ambiguity_nlu.probes.study import Study
from ambiguity_nlu.probes.targets import Votes
from ambiguity_nlu.stats.calibration import platt, sigmoid

Row = dict[str, Any]
_TYPES = {"VARCHAR": pl.String(), "INTEGER": pl.Int32(), "DOUBLE": pl.Float64(), "BOOLEAN": pl.Boolean()}
_TYPES["VARCHAR[]"] = pl.List(pl.String)


@dataclass(frozen=True, repr=False)
class ProbeResult:
    """What `probe` returns."""

    table: pl.DataFrame
    """A row for each model, tested dataset and method, as in the store's `probe_results`."""
    predictions: pl.DataFrame
    """Each row with the chosen probe's answer, a mean over seeds. Without folds, those of train rows are in-sample."""
    notes: list[str]
    """What a reader of these numbers needs to know."""
    features: Features
    settings: Settings
    choices: list[Choice]
    """One for each fold, or just one. With several models, the first model's."""
    members: Sequence["ProbeResult"] = ()
    """With several models, each one's own result."""
    weights: Sequence[Sequence[float]] = ()
    """With several models, each one's say in the joint probe: a list for each of `choices`."""

    @property
    def layers(self) -> list[int]:
        """Those chosen, best first. Under folds, those that any fold chose, most often first."""
        chosen = [layer for choice in self.choices for layer in choice.layers]
        return sorted(dict.fromkeys(chosen), key=chosen.count, reverse=True)

    @property
    def method(self) -> str:
        """The name of the row to quote."""
        return "together" if self.members else "chosen"

    def row(self, method: str | None = None, tested_on: str | None = None) -> Row:
        """One row of `table`, by default that of `method` on the first tested dataset. `members` has other models'."""
        rows = self.table.filter(method=method or self.method, tested_on=tested_on or self.table["tested_on"][0])
        return rows.row(0, named=True)

    def __repr__(self) -> str:
        with pl.Config(tbl_rows=-1, float_precision=3, fmt_str_lengths=60):
            return "\n".join([str(self._brief()), *self.notes])

    def _repr_html_(self) -> str:
        with pl.Config(tbl_rows=-1, float_precision=3, fmt_str_lengths=60):
            return self._brief()._repr_html_()

    def _brief(self) -> pl.DataFrame:
        model = ["model"] if self.members else []
        headline = self.features.study.target.headline
        return self.table.select(*model, "tested_on", "method", "chosen", "validation_score", *headline)


def on_test(study: Study, scores: Sequence[Scores]) -> Answers:
    """One method's answers to the study's examples, from its scores in each fold, or from its only ones."""
    if not study.folds:
        return Answers(scores[0].answers, _log_odds(study, scores[0].answers))
    values, log_odds = [], []
    for fold, own in zip(study.folds, scores, strict=True):
        values.append(own.answers[:, fold.rows("test")])
        if (derived := _log_odds(fold, own.answers)) is not None:
            log_odds.append(derived[:, fold.rows("test")])
    return Answers(np.concatenate(values, 1), np.concatenate(log_odds, 1) if len(log_odds) == len(values) else None)


def doubt_line(study: Study, answers: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """From the doubt in predicted votes to log-odds of ambiguity, where validation has rows of both kinds."""
    rows, labels = study.labelled("validation")
    if not isinstance(study.target, Votes) or study.target.kind != "votes" or len(set(labels)) < 2:
        return None
    return platt(study.target.doubt(answers[:, rows].astype(np.float64)), labels)


def _log_odds(study: Study, answers: np.ndarray) -> np.ndarray | None:
    if isinstance(study.target, Votes) and (line := doubt_line(study, answers)):
        return np.asarray(line[0] * study.target.doubt(answers.astype(np.float64)) + line[1])
    return answers[..., 0] if study.target.kind == "ambiguity" else None


def described(scores: Sequence[Scores]) -> Row:
    """How a method was chosen, as means over folds."""
    fields = {"validation_score": "validation_score", "epoch": "epoch", "loss_weight": "lambda_"}
    found = {column: [getattr(each, field) for each in scores] for column, field in fields.items()}
    return {column: None if None in values else float(np.mean(values)) for column, values in found.items()}


def recorded(
    features: Features,
    settings: Settings,
    run_id: str,
    chosen: Answers,
    details: Row,
    rows: Callable[[Tested], list[Row]],
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A run's table and predictions. `rows` measures one test set, and is not called if the store has the run."""
    store, study = features.store, features.study
    about = {"run_id": run_id, "model_id": features.model.id}
    table = store.lookup(PROBE_RESULTS, pl.DataFrame([about])).sort("position")
    if table.is_empty():
        table = _table(features, _common(features, settings, details) | about, rows)
    predictions = study.examples.with_columns(**study.target.shown(chosen.values))
    if chosen.log_odds is not None:
        predictions = predictions.with_columns(probability=sigmoid(chosen.log_odds.astype(np.float64)).mean(0))
    if store.writable:
        # Both on every run, since either table may have been lost without the other.
        store.append(PROBE_PREDICTIONS, _stored(predictions, features, about))
        store.append(PROBE_RESULTS, table)
    return table.drop(PROBE_RESULTS.datasets).insert_column(2, pl.lit(features.model.name).alias("model")), predictions


def _common(features: Features, settings: Settings, details: Row) -> Row:
    study = features.study
    said = asdict(settings) | {"pooling": features.pooling, "truncate": features.truncate} | details
    said |= {} if settings.probe == "ridge" else {"epochs": settings.epoch_count, "learning_rate": settings.rate}
    said |= {"labels": study.target.labels, "prompts_per_row": round(len(study.prompts) / len(study.examples), 2)}
    common: Row = {"probe": settings.probe, "label_free": settings.label_free, "settings": json.dumps(said)}
    for role, split in (("trained", "train"), ("tuned", "validation")):
        common[f"{role}_on"] = " + ".join(study.names(split))
        common[f"{role}_snapshots"] = [features.snapshots[name] for name in study.names(split)]
    return common | {"target": study.target.name, "folds": len(study.folds) or None}


def _table(features: Features, common: Row, measure: Callable[[Tested], list[Row]]) -> pl.DataFrame:
    study, rows = features.study, []
    for name in study.names("test"):
        tested = Tested(study, name)
        failed = any(map(study.failed_audit, [name, *study.names("train"), *study.names("validation")]))
        own = {"tested_on": name, "tested_snapshot": features.snapshots[name], "test_rows": len(tested.rows)}
        rows += [{"chosen": False} | row | common | own | {"audit_failed": failed} for row in measure(tested)]
    schema = {column: _TYPES[kind] for column, kind in PROBE_RESULTS.columns.items()}
    return pl.DataFrame([row | {"position": number} for number, row in enumerate(rows)], schema=schema)


def _stored(predictions: pl.DataFrame, features: Features, about: dict[str, str]) -> pl.DataFrame:
    target = features.study.target
    rows = predictions.with_columns(
        snapshot=pl.col("config").replace_strict(features.snapshots), **{key: pl.lit(about[key]) for key in about}
    )
    if target.labels:
        shares = pl.concat_list(predictions[f"p_{label}"] for label in target.labels)
        rows = rows.with_columns(distribution=shares, predicted_label="prediction")
    elif target.kind == "number":
        rows = rows.with_columns(predicted_number="prediction")
    return rows.select(name for name in PROBE_PREDICTIONS.columns if name in rows.columns)
