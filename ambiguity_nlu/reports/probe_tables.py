"""Probe results as people read them, in the terminal and on the page alike."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from ambiguity_nlu.probes.reproduction import Reproduction
from ambiguity_nlu.probes.sweep import ProbeResult

Row = Mapping[str, Any]


def chosen_layers(result: ProbeResult) -> str:
    return f"layer{'s' * (len(result.layers) > 1)} {', '.join(map(str, sorted(result.layers)))}"


def heading(result: ProbeResult, tested_on: str) -> str:
    settings, row = result.settings, result.row("chosen", tested_on)
    probe = f"{'label-free ' * settings.label_free}{'MLP' if settings.probe == 'mlp' else 'linear'} probe"
    seeds = f"mean of {settings.seeds} seeds" if settings.seeds > 1 else "one seed"
    tested = f"tested on {row['test_rows']:,} rows of {tested_on} ({seeds}, 95% intervals)"
    return f"{result.features.model.name}: {probe} trained on {row['trained_on']}, " + (
        tested if row["test_rows"] else f"with no ambiguity labels in {tested_on} to test it on"
    )


def by_method(result: ProbeResult, tested_on: str) -> pl.DataFrame:
    """Each layer, the chosen probe, the baselines, and the paired differences."""
    tuned = result.features.study.labels("validation") is not None
    criterion = {"auroc": "AUROC", "accuracy": "accuracy"}[result.settings.select] if tuned else "loss"
    table = result.table.filter(tested_on=tested_on)
    lopsided = abs((result.row("majority", tested_on)["accuracy"] or 0.5) - 0.5) > 0.02
    rows = [
        {
            "method": f"chosen: {chosen_layers(result)}" if row["method"] == "chosen" else row["method"],
            f"validation {criterion}": _number(row["validation_score"], 1 if tuned else -1),
            "accuracy %": _bounded(row, "accuracy"),
            "balanced %": _number(row["balanced_accuracy"], 100, 1) if lopsided else None,
            "AUROC": _bounded(row, "auroc"),
            "ECE": _number(row["ece"]),
            "vote ρ": _number(row["vote_spearman"], digits=2),
            "lambda": _number(row["loss_weight"], digits=2),
            "remark": _remark(row),
        }
        for row in table.iter_rows(named=True)
    ]
    shortcut, accuracy = result.features.study.best_shortcut(tested_on)
    if shortcut and result.row("chosen", tested_on)["accuracy"] is not None:
        column = "balanced %" if lopsided else "accuracy %"
        rows.append({"method": "best shortcut of the audit", column: _number(accuracy, 100, 1), "remark": shortcut})
    return _without_blank_columns(rows)


def beside_paper(reproduction: Reproduction, number: int) -> pl.DataFrame:
    """One of the paper's tables: a row for each method and a column for each test set, in percent."""
    rows: dict[str, dict[str, str | None]] = {}
    part = reproduction.table.filter(table=number)
    for row in part.iter_rows(named=True):
        name, method = row["tested_on"], row["method"]
        cell = _number(row["accuracy"], 100, 1) if row["layer"] is not None else _bounded(row, "accuracy")
        cell = f"{cell}{' *' * (row['chosen'] and method != 'chosen')}{' constant' * (_remark(row) == 'constant')}"
        if row["paper"] and method != "chosen":
            cell += f" (paper: {100 * row['paper']:.1f})"
        rows.setdefault(method, {"method": method})[name] = cell
    for row in part.filter(method="chosen").iter_rows(named=True):
        for label, key in (("best shortcut", "best_shortcut"), ("the paper's best", "paper")):
            if row[key] is not None:
                cell = f"{100 * row[key]:.1f} ({row[f'{key}_from']})"
                rows.setdefault(label, {"method": label})[row["tested_on"]] = cell
    return _without_blank_columns(list(rows.values()))


def detector_summary(about: Row) -> str:
    lines = [f"At a base rate of {about['base_rate']:.1%}, it flags probabilities above {about['threshold']:.3f}."]
    for test in about["test"]:
        precision = "undefined" if test["precision"] is None else f"{test['precision']:.1%}"
        lines.append(f"On {test['tested_on']} at that rate: precision {precision}, recall {test['recall']:.1%}.")
    return " ".join(lines)


def extremes(result: ProbeResult, tested_on: str, most: bool, count: int = 8) -> pl.DataFrame:
    """The test rows with the highest or the lowest probability."""
    data = result.features.study.datasets[tested_on]
    picked = result.predictions.filter(config=tested_on, split="test").sort("probability", descending=most).head(count)
    rows = [
        {"probability": f"{row['probability']:.2f}"}
        | dict(zip(data.fields or ["prompt"], row["texts"], strict=True))
        | {"labelled": {0: "clear", 1: "ambiguous"}.get(row["label"]), "task label": row["gold"]}
        | {"human votes": _votes(row["votes"], list(data.task_labels))}
        for row in picked.iter_rows(named=True)
    ]
    return _without_blank_columns(rows)


def _votes(votes: list[float] | None, labels: list[str]) -> str | None:
    return ", ".join(f"{count:g} {label}" for count, label in zip(votes or (), labels, strict=False) if count) or None


def _remark(row: Row) -> str | None:
    if row["constant"] and row["method"] != "majority":
        return "constant"
    return "chosen" if row["chosen"] and row["layer"] is not None else None


def _number(value: float | None, factor: int = 1, digits: int = 3) -> str | None:
    return None if value is None else f"{factor * value:.{digits}f}"


def _bounded(row: Row, name: str) -> str | None:
    factor, digits = (100, 1) if name == "accuracy" else (1, 3)
    if row[name] is None:
        return None
    sign = "+" if row["method"].startswith("chosen - ") else ""
    value, low, high = (row[name + end] for end in ("", "_low", "_high"))
    bounds = "" if low is None else f" [{factor * low:.{digits}f}, {factor * high:.{digits}f}]"
    if row["method"] == "shuffled labels":
        # Here the shuffle is the main source of chance, and resampling test rows would understate it.
        bounds = f" (sd {100 * row['accuracy_sd']:.1f})" if name == "accuracy" and row["accuracy_sd"] else ""
    return f"{factor * value:{sign}.{digits}f}{bounds}"


def _without_blank_columns(rows: list[dict[str, Any]]) -> pl.DataFrame:
    frame = pl.DataFrame(rows, infer_schema_length=None)
    return frame.select(column for column in frame if column.count())
