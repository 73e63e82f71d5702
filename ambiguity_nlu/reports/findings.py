"""What the tables of the generation and reading commands come to, in sentences made from their numbers."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import polars as pl

from ambiguity_nlu.builders.own.account import left_out
from ambiguity_nlu.data import Data
from ambiguity_nlu.metrics.gains import JOINT, SURPRISAL
from ambiguity_nlu.readers.names import quoted

NOTABLY_CAPPED = 0.05
VARIES = {1: "vary more than people's", 0: "do not measurably differ from people's", -1: "vary less than people's"}


def about_data(datasets: Sequence[Data], notes: Iterable[str] = ()) -> list[str]:
    """Where the rows came from, which column took which role, and what was left out."""
    lines = []
    for data in datasets:
        unit = "contexts" if data.kind == "productions" else "items"
        roles = "; ".join(f"{role} from {quoted(names)}" for role, names in data.roles.items())
        source = data.description or (f"Read with {roles}." if roles else "")
        lines.append(" ".join([f"{data.name}: {data.rows.height:,} {unit}.", source, *left_out(data)]).strip())
    return [*lines, *notes]


def variability_finding(summary: pl.DataFrame) -> list[str]:
    sentences = []
    for (dataset, producer), rows in summary.group_by("dataset", "producer", maintain_order=True):
        if (human := rows.filter(set="H").drop_nulls("mean")).height:
            means = _listed(f"{mean:.2f} by {name}" for name, mean in human.select("distance", "mean").iter_rows())
            sentences.append(f"In {dataset}, the mean distance between two {producer} productions is {means}.")
        verdicts: dict[str, list[str]] = {}
        for row in rows.filter(set="M").drop_nulls("d_mu").iter_rows(named=True):
            verdicts.setdefault(VARIES[_side(row, "d_mu")], []).append(f"{row['distance']} ({row['d_mu']:+z.2f})")
        if verdicts:
            clauses = ", and ".join(f"{verdict} by {_listed(distances)}" for verdict, distances in verdicts.items())
            sentences.append(f"The samples of {producer} {clauses}.")
        sentences += _capped(str(producer), rows["capped"])
    return sentences


def comparison_finding(comparison: pl.DataFrame) -> list[str]:
    if comparison.is_empty():
        return []
    sentences = []
    pairs = comparison.filter(set="M").group_by("dataset", "producer", "against", maintain_order=True)
    for (dataset, producer, against), rows in pairs:
        sides = [_side(row, "d_w1_change") for row in rows.iter_rows(named=True)]
        if not any(sides):
            sentences.append(f"In {dataset}, {producer} is not measurably closer to people than {against}, or further.")
            continue
        sentences.append(
            f"In {dataset}, the variability of {producer} is closer to people's than that of {against} by "
            f"{sides.count(-1)} of {len(sides)} distances, and further by {sides.count(1)}."
        )
    return sentences


def information_value_finding(summary: pl.DataFrame) -> list[str]:
    sentences = []
    for (dataset, producer), rows in summary.drop_nulls("mean").group_by("dataset", "producer", maintain_order=True):
        row = (rows.filter(distance="cosine") if "cosine" in rows["distance"] else rows).row(0, named=True)
        among = "" if row["expected"] is None else f", which lie {row['expected']:.2f} from each other"
        sentences.append(
            f"By {row['distance']}, the {row['items']:,} items of {dataset} lie on average {row['mean']:.2f} from the "
            f"alternatives of {producer}{among}."
        )
        if (gain := row["informativeness"]) is not None:
            effect = (
                f"moves them {-gain:.2f} further away",
                "makes no measurable difference",
                f"brings them {gain:.2f} closer",
            )
            sentences.append(f"The context {effect[1 + _side(row, 'informativeness')]}.")
        sentences += _capped(str(producer), rows["capped"])
    return sentences or ["No item has a defined distance from its alternatives."]


def surprisal_finding(rows: pl.DataFrame, level: str, unit: str) -> list[str]:
    """`rows` are those of that level."""
    rows = rows.filter("in_context") if level == "token" else rows
    value = "mean" if level == "utterance" else "surprisal"
    if not (scored := rows.drop_nulls(value)).height:
        return []
    top = scored.sort(value, descending=True, maintain_order=True).row(0, named=True)
    each = f"{unit} a token" if level == "utterance" else unit
    sentences = [
        f"The {scored.height:,} {level}s have a mean surprisal of {scored.select(pl.mean(value)).item():.2f} {each}.",
        f"The most surprising is {quoted([top[level]])}, at {top[value]:.2f}.",
    ]
    if scored.height == 1:
        sentences = [f"The {level} {quoted([top[level]])} has a surprisal of {top[value]:.2f} {each}."]
    alone = f"{value}_out_of_context"
    if alone in rows.columns and (saved := scored.select((pl.col(alone) - pl.col(value)).mean()).item()):
        sentences.append(f"The context {'lowers' if saved > 0 else 'raises'} the mean by {abs(saved):.2f}.")
    return sentences


def psychometrics_finding(deltas: pl.DataFrame) -> list[str]:
    """Each response gets the same few tests, fixed in advance, and not the best of its table."""
    if deltas.is_empty():
        return ["No mixed model could be fitted, so there are only correlations."]
    sentences = []
    for (dataset, controls), own in deltas.group_by("dataset", "controls", maintain_order=True):
        beyond = "" if controls == "none" else f" beyond {_listed(str(controls).split(', '))}"
        sentences.append(f"The figures for {dataset} are gains in log-likelihood{beyond}.")
        for (response,), rows in own.group_by("response", maintain_order=True):
            sentences.append(f"For {response}, {', and '.join(_tests(rows))}.")
    if share := deltas.select(pl.max("capped")).item():
        sentences += _capped("a generator", pl.Series([share]))
    return sentences


def _tests(rows: pl.DataFrame) -> Iterator[str]:
    first, last = rows.row(0, named=True), rows.row(-1, named=True)
    joint = last["model"].startswith(JOINT)
    row = first if first["model"] == SURPRISAL else last
    # Each fold chooses its own aggregate of surprisal.
    tested = SURPRISAL if row["predictors"].startswith(f"{SURPRISAL}:") else row["predictors"]
    if row["held_out"] is None:
        yield f"{tested} gains {row['delta_loglik']:.1f}, which cannot be tested on held-out data"
        return
    verdict = "helps" if _side(row, "held_out") > 0 else "does not measurably help"
    yield f"{tested} {verdict} ({_figure(row, 'held_out')} held out)"
    if joint:
        added = last["predictors"].split(" + ")[1:]
        name = "information value" if all(each.endswith((":mean", ":min")) for each in added) else " + ".join(added)
        verdict = "adds to it" if _side(last, "over_surprisal") > 0 else "does not measurably add to it"
        yield f"{name} {verdict} ({_figure(last, 'over_surprisal')})"


def _side(row: dict[str, Any], name: str) -> int:
    """1 or -1 where the interval lies above or below zero, and else 0."""
    low, high = row[f"{name}_low"], row[f"{name}_high"]
    return 0 if low is None else (low > 0) - (high < 0)


def _figure(row: dict[str, Any], name: str) -> str:
    return f"{row[name]:z.1f} [{row[f'{name}_low']:z.1f}, {row[f'{name}_high']:z.1f}]"


def _capped(producer: str, shares: pl.Series) -> list[str]:
    share = shares.to_frame().select(pl.all().max()).item() or 0
    return [f"{share:.0%} of the samples of {producer} were cut off at the cap on length."] * (share >= NOTABLY_CAPPED)


def _listed(parts: Iterable[str]) -> str:
    *others, last = parts
    return f"{', '.join(others)} and {last}" if others else last
