"""Leaks between splits and datasets, label balance, and shortcuts. Nothing here knows any one dataset."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, permutations
from typing import Any, NamedTuple

import polars as pl

from ambiguity_nlu.builders.shortcuts import shortcuts
from ambiguity_nlu.builders.splits import SPLITS, text_keys
from ambiguity_nlu.data import Audit, Data

SHORTCUT_LIMIT = 0.6
"""A shortcut is flagged when its whole 95% interval lies above this accuracy."""
IMBALANCE_LIMIT = 0.1
"""A source or template is flagged when its ambiguous share is this far, and four standard errors, from the rest's."""
MOST_PARTS = 30
"""Balance is reported for this many sources, the largest."""


class Check(NamedTuple):
    check: str
    subject: str
    rows: int
    """How many rows the value is measured on."""
    value: float
    """A share of those rows: the repeated, the leaked, the ambiguous, or the rightly guessed."""
    margin: float | None = None
    finding: str | None = None
    """What is wrong, in words; None where nothing is."""


def audited(data: Data) -> Data:
    """The data with its `audit`."""
    checks = own_checks(data)
    findings = [check.finding for check in checks if check.finding]
    audit: Audit = {
        "passed": not findings,
        "findings": findings,
        "shortcuts": {check.subject: check.value for check in checks if check.check == "shortcut"},
        "checks": [list(check) for check in checks],
    }
    return replace(data, audit=audit)


def audit(datasets: Sequence[Data], others: Sequence[Data] = ()) -> pl.DataFrame:
    """A row per check of each dataset, with its test rows that the training rows of any other give away."""
    names = [data.name for data in datasets]
    rows: list[tuple[Any, ...]] = []
    leaks = overlaps([*datasets, *(data for data in others if data.name not in names)])
    for data in datasets:
        shared = [check for (name, _), checks in leaks.items() if name == data.name for check in checks]
        rows += [(data.name, *check) for check in (*own_checks(data), *shared)]
    types = (pl.String, pl.String, pl.String, pl.Int64, pl.Float64, pl.Float64, pl.String)
    return pl.DataFrame(rows, schema=dict(zip(("config", *Check._fields), types, strict=True)), orient="row")


def own_checks(data: Data) -> list[Check]:
    keys = _keys(data)
    repeats = keys.height - data.rows.unique("id").select(_fields(data)).n_unique()
    checks = [Check("duplicates", "within the dataset", keys.height, round(repeats / keys.height, 4))]
    for earlier, split in combinations(SPLITS, 2):
        checks += _leaks(keys.filter(split=split), split, keys.filter(split=earlier), earlier)
    if data.kind != "ambiguity":
        return checks
    labelled = data.rows.drop_nulls("label")
    checks += _balance(labelled, "source") + _balance(labelled, "template")
    tested = labelled.filter(pl.col("split") == "test").height
    for name, accuracy, margin, whole_input in shortcuts(labelled, data.fields):
        flagged = accuracy - margin > SHORTCUT_LIMIT and not whole_input
        finding = f"The shortcut `{name}` gets {accuracy:.1%} of the test rows right, where chance is 50%."
        checks.append(Check("shortcut", name, tested, accuracy, margin, finding if flagged else None))
    return checks


def overlaps(datasets: Sequence[Data]) -> dict[tuple[str, str], list[Check]]:
    """For each pair in which the second trains on test rows of the first, or on their groups, how many."""
    keys = {data.name: _keys(data) for data in datasets}
    tested, trained = ({name: rows.filter(split=split) for name, rows in keys.items()} for split in ("test", "train"))
    found = {}
    for name, other in permutations(keys, 2):
        checks = _leaks(tested[name], "test", trained[other], f"the train split of {other}")
        if checks := [check._replace(check="overlap") for check in checks if check.finding]:
            found[name, other] = checks
    return found


def _fields(data: Data) -> list[str]:
    named = {"productions": ["context"], "psychometric": ["context", "utterance"], "prompts": ["prompt"]}
    return list(data.fields if data.kind != "prompts" and data.fields else named[data.kind])


def _keys(data: Data) -> pl.DataFrame:
    rows, fields = data.rows.unique("id"), _fields(data)
    group = rows["group"] if data.kind == "ambiguity" else text_keys(rows, fields[:1])
    return rows.select("split", item=text_keys(rows, fields), group=group)


def _leaks(rows: pl.DataFrame, split: str, seen: pl.DataFrame, where: str) -> list[Check]:
    if rows.is_empty() or seen.is_empty():
        return []
    items, groups = (rows.join(seen, on=key, how="semi").height for key in ("item", "group"))
    among = f"of {rows.height:,} {split} rows"
    repeated = f"{items:,} {among} are also in {where}." if items else None
    related = f"{groups:,} {among} share their group with {where}." if groups > items else None
    return [
        Check("leak", f"{split} items in {where}", rows.height, round(items / rows.height, 4), None, repeated),
        Check("leak", f"{split} groups in {where}", rows.height, round(groups / rows.height, 4), None, related),
    ]


def _balance(rows: pl.DataFrame, column: str) -> list[Check]:
    checks = []
    for split in SPLITS:
        part = rows.filter(split=split)
        total = float(part["label"].sum())
        parts = part.group_by(column).agg(pl.len(), pl.col("label").sum())
        for value, size, count in parts.top_k(MOST_PARTS, by=["len", column]).sort(column).iter_rows():
            share, finding = count / size, None
            if rest := part.height - size:
                rate, others = total / part.height, (total - count) / rest
                error = (rate * (1 - rate) * (1 / size + 1 / rest)) ** 0.5
                # Of two parts, each differs from the other as much, and one finding says it.
                if (share - others if parts.height == 2 else abs(share - others)) > max(IMBALANCE_LIMIT, 4 * error):
                    finding = (
                        f"In {split}, {count:,} of {size:,} rows with the {column} {value} are ambiguous, "
                        f"against {others:.0%} of the rest."
                    )
            checks.append(Check(f"ambiguous by {column}", f"{split}: {value}", size, round(share, 4), None, finding))
    return checks
