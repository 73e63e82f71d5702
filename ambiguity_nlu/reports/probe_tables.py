"""Probe results as people read them, in the terminal and on the page alike."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from ambiguity_nlu.probes.reproduction import Reproduction
from ambiguity_nlu.probes.results import ProbeResult
from ambiguity_nlu.probes.sweep import OWN_RIVALS
from ambiguity_nlu.probes.together import short_names
from ambiguity_nlu.reports import probe_words as words
from ambiguity_nlu.reports.probe_words import Row, number, with_interval

Titled = tuple[str, pl.DataFrame]


def all_tables(result: ProbeResult, tested_on: str) -> Iterator[Titled]:
    """Each model's tables, then those of the models together."""
    for member in result.members or [result]:
        yield from of_one_model(member, tested_on)
    if result.members:
        yield from of_models(result, tested_on)


def of_one_model(result: ProbeResult, tested_on: str) -> Iterator[Titled]:
    study, settings = result.features.study, result.settings
    rows = result.table.filter(tested_on=tested_on).to_dicts()
    methods = [row | {"name": _name(result, row)} for row in rows if " - " not in row["method"]]
    shortcut, accuracy = study.best_shortcut(tested_on)
    table = _main(result, methods, tested_on)
    if shortcut and result.row("chosen", tested_on)["accuracy"] is not None:
        column = words.heading(words.accuracy_metric(result, tested_on))
        table.append({"method": "best shortcut of the audit", column: number(accuracy, "accuracy")})

    form = "label-free " * settings.label_free + ("MLP" if settings.probe == "mlp" else settings.probe)
    seeds = f" Figures are means of {settings.seeds} seeds." * (settings.seeds > 1 and settings.probe != "ridge")
    tested = f"measured on {words.tested_rows(result, tested_on)}"
    title = (
        f"{result.features.model.name}: {form} probe of {study.target.name}, trained on {rows[0]['trained_on']}, "
        f"{tested if rows[0]['test_rows'] else f'with no ambiguity labels in {tested_on} to test it on'}.{seeds} "
        f"Brackets hold 95% intervals, and * marks a choice by validation {words.criterion(result)[0]}."
    )
    yield title, _without_blank_columns(table)
    yield from _after_main(result, [row for row in methods if row["layer"] is None], rows)


def of_models(result: ProbeResult, tested_on: str) -> Iterator[Titled]:
    methods = []
    for name, member in zip(short_names(result.members), result.members, strict=True):
        for row in member.table.filter(tested_on=tested_on).to_dicts():
            if row["method"] == "chosen" or (row["method"] in OWN_RIVALS and row["method"] != "own probabilities"):
                methods.append(row | {"name": name if row["method"] == "chosen" else f"  {row['method']}"})
    joint = result.table.filter(run_id=result.row()["run_id"], tested_on=tested_on).to_dicts()
    methods.append(joint[0] | {"name": "together"})
    title = f"Each model's chosen probe, and the models together, on {words.tested_rows(result, tested_on)}."
    yield title, _without_blank_columns(_main(result, methods, tested_on))
    yield from _after_main(result, methods, joint)


def _main(result: ProbeResult, methods: Sequence[Row], tested_on: str) -> list[dict[str, Any]]:
    target, sign = result.features.study.target, words.criterion(result)[1]
    bounded, plain = list(words.headline(result, tested_on)), []
    if target.kind == "ambiguity":
        bounded = [words.accuracy_metric(result, tested_on), "auroc"]
        plain = ["vote_spearman"] * ("accuracy" in bounded) + ["ece"] * (not result.settings.label_free)
    elif target.kind == "votes":
        bounded, plain = ["jsd"], ["kl", "wasserstein" if target.positions else "total_variation", "cross_entropy"]
    return [
        {"method": row["name"], "validation": number(row["validation_score"] and sign * row["validation_score"])}
        | {words.heading(metric): with_interval(row, metric) for metric in bounded}
        | {words.heading(metric): number(row[metric], metric) for metric in plain}
        | {"lambda": number(row["loss_weight"]) if result.settings.label_free else None}
        for row in methods
    ]


def _after_main(result: ProbeResult, methods: Sequence[Row], rows: Sequence[Row]) -> Iterator[Titled]:
    """Ambiguity as it follows from predicted votes, and the paired differences."""
    target = result.features.study.target
    of_ambiguity = [words.accuracy_metric(result, rows[0]["tested_on"]), "auroc"]
    metrics = of_ambiguity if target.kind == "ambiguity" else list(words.headline(result, rows[0]["tested_on"]))
    if target.kind == "votes" and (derived := [row for row in methods if row["auroc"] is not None]):
        table = [
            {"method": row["name"]}
            | {words.heading(metric): with_interval(row, metric) for metric in of_ambiguity}
            | {"ECE": number(row["ece"])}
            for row in derived
            if row["method"] not in ("uniform", "training prior")
        ]
        yield "Ambiguity as it follows from those votes, on the rows that are clear or ambiguous.", pl.DataFrame(table)
        metrics = ["jsd", "auroc"] if result.members else ["jsd", "kl", "auroc"]
    ours = f"{result.method} - "
    if len(result.layers) == 1:
        itself = "final" if result.layers == [result.features.final_layer] else f"layer {result.layers[0]}"
        rows = [row for row in rows if row["method"] != f"chosen - {itself}"]
    for title, column, mine in (
        ("Each model's probe less the first model's, with paired intervals.", "difference", False),
        (f"The {'joint' if result.members else 'chosen'} probe less each rival, with paired intervals.", "rival", True),
    ):
        table = [
            {column: row["method"].removeprefix(ours)}
            | {words.heading(name): with_interval(row, name) for name in metrics}
            for row in rows
            if " - " in row["method"] and row["method"].startswith(ours) == mine and row["test_rows"]
        ]
        if table:
            yield title, _without_blank_columns(table)


def _name(result: ProbeResult, row: Row) -> str:
    if row["method"] == "chosen":
        return (
            "chosen"
            if result.features.study.folds or len(result.layers) > 3
            else f"chosen: {words.chosen_layers(result)}"
        )
    return f"{row['method']}{' *' * row['chosen']}{' (constant)' * _collapsed(result, row)}"


def _collapsed(result: ProbeResult, row: Row) -> bool:
    decides = result.features.study.target.kind != "votes" and row["method"] not in ("majority", "training prior")
    return bool(row["constant"]) and decides


def beside_paper(reproduction: Reproduction, table: int) -> pl.DataFrame:
    """One of the paper's tables: a row for each method and a column for each test set, in percent."""
    rows: dict[str, dict[str, str | None]] = {}
    part, any_result = reproduction.table.filter(table=table), next(iter(reproduction.results.values()))
    for row in part.filter(pl.col("method") != "chosen - majority").iter_rows(named=True):
        name, method = row["tested_on"], row["method"]
        cell = number(row["accuracy"], "accuracy") if row["layer"] is not None else with_interval(row, "accuracy")
        cell = f"{cell}{' *' * (row['chosen'] and method != 'chosen')}{' constant' * _collapsed(any_result, row)}"
        if row["paper"] and method != "chosen":
            cell += f" (paper: {100 * row['paper']:.1f})"
        rows.setdefault(method, {"method": method})[name] = cell
    for row in part.filter(method="chosen").iter_rows(named=True):
        for label, key in (("best shortcut", "best_shortcut"), ("the paper's best", "paper")):
            if row[key] is not None:
                rows.setdefault(label, {"method": label})[row["tested_on"]] = number(row[key], "accuracy")
                rows.setdefault(key, {"method": "  which is"})[row["tested_on"]] = row[f"{key}_from"]
    return _without_blank_columns(list(rows.values()))


def extremes(result: ProbeResult, tested_on: str, most: bool, count: int = 8) -> pl.DataFrame:
    """The test rows with the highest or lowest prediction: of a number, of ambiguity, or else of doubt."""
    data, target = result.features.study.datasets[tested_on], result.features.study.target
    rows, shares = result.predictions.filter(config=tested_on, split="test"), [f"p_{name}" for name in target.labels]
    if "probability" in rows.columns or not shares:
        order = rows["probability" if "probability" in rows.columns else "prediction"]
    else:
        order = -rows.select(shares).max_horizontal()
    table = []
    for row in rows.sort(order, descending=most).head(count).iter_rows(named=True):
        shown = {"probability of ambiguity": number(row.get("probability"))}
        shown |= dict(zip(data.fields or ["prompt"], row["texts"], strict=True))
        if target.kind == "number":
            shown |= {"predicted": f"{row['prediction']:.4g}", "true": f"{row['target']:.4g}"}
        else:
            likeliest = sorted(target.labels, key=lambda name: -row[f"p_{name}"])[:3]
            shown["predicted"] = ", ".join(f"{name} {row[f'p_{name}']:.0%}" for name in likeliest) or None
            shown["true"] = row.get("target")
        if target.column != "target":
            shown |= {"labelled": {0: "clear", 1: "ambiguous"}.get(row["label"])}
            shown |= (
                {"human votes": _votes(row["votes"], data.task_labels)} if row["votes"] else {"task label": row["gold"]}
            )
        table.append(shown)
    return _without_blank_columns(table)


def _votes(votes: list[float], labels: Sequence[str]) -> str:
    cast = sorted(zip(labels, votes, strict=False), key=lambda pair: -pair[1])
    return ", ".join(f"{label}{':' * label[-1].isdigit()} {count:g}" for label, count in cast if count)


def _without_blank_columns(rows: list[dict[str, Any]]) -> pl.DataFrame:
    frame = pl.DataFrame(rows, infer_schema_length=None)
    return frame.select(column for column in frame if column.count())
