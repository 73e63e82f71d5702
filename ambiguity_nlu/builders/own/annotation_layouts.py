"""The layouts in which people keep annotations, each read as a row for each annotation: `row`, `annotator`, `cell`.

A `cell` is a label as it was written, or a JSON list of several.
"""

import json
import re
from typing import Any

import polars as pl

from ambiguity_nlu.builders.own.roles import USUAL_NAMES, Roles, shared_start
from ambiguity_nlu.builders.own.vote_columns import check_vote_columns
from ambiguity_nlu.builders.scheme import Scheme, one_spelling
from ambiguity_nlu.catalog.templates import TASK_LABELS
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.readers import lists, numbers, texts
from ambiguity_nlu.readers.cells import MISSING, TWO_READINGS, as_json, as_text, items, literal, parsed
from ambiguity_nlu.readers.names import fold, place, quoted

SEPARATORS = ";|,"
MOST_ANNOTATIONS = 20_000_000
_ENTRIES = pl.List(pl.Struct({"key": pl.String, "cell": pl.String}))
_LABEL_WORDS = {"yes", "no", "true", "false", "e", "n", "c", *TASK_LABELS["nli"], *TASK_LABELS["sentiment"]}
_PERSON = re.compile(r"(?i)(ann|annotator|rater|worker|coder|judge|user)[ _-]?\d+$")
_TICKS = dict.fromkeys(("1", "true", "yes", "y", "x"), True) | dict.fromkeys(("0", "false", "no", "n", *MISSING), False)


def read_layout(roles: Roles, role: str, scheme: Scheme) -> pl.DataFrame:
    """The annotations that the columns in `role` hold, in the order of the file."""
    names = roles.all(role)
    if role == "counts":
        return _repeated(roles, _counts(roles, names, scheme), names[0])
    if role == "label_set":
        return _a_row_each(roles, _ticked(roles, names) if len(names) > 1 else _listed(roles, names[0]))
    if role in ("label", "gold"):
        return _a_row_each(roles, as_text(roles.frame[names[0]]))
    if len(names) > 1:
        if not scheme.labels:
            check_vote_columns([as_text(roles.frame[name]) for name in names])
        return _a_column_each(roles, names)
    return _in_one_cell(roles, role, names[0])


def _a_row_each(roles: Roles, cells: pl.Series) -> pl.DataFrame:
    annotators = roles.text("annotator")
    who = pl.lit(None, pl.String) if annotators is None else annotators
    return cells.to_frame("cell").with_row_index("row").select("row", annotator=who, cell="cell")


def _listed(roles: Roles, name: str) -> pl.Series:
    sets = lists(roles.frame, name, SEPARATORS)
    if "label_set" not in roles.named and len(repeats := (sets.list.n_unique() < sets.list.len()).arg_true()):
        raise BadInput(
            f"{place(roles.frame, repeats[0])}, column {name!r}: a label repeats, so these could be annotators' "
            f"votes and not one set. Say which with --column votes={name} or --column label_set={name}."
        )
    return as_json(sets)


def _ticked(roles: Roles, names: list[str]) -> pl.Series:
    """Columns that are named for a label and say whether it was chosen."""
    chosen, start = [], shared_start(names)
    for name in names:
        cells = one_spelling(texts(roles.frame, name)).fill_null("")
        ticks = cells.replace_strict(_TICKS, default=None, return_dtype=pl.Boolean)
        if ticks.has_nulls():
            row = ticks.is_null().arg_true()[0]
            raise BadInput(
                f"{place(roles.frame, row)}, column {name!r}: {quoted([cells[row]])} does not say whether that label "
                "was chosen. Write 1 or 0. For numbers of votes, use --column counts= instead."
            )
        chosen.append(pl.when(ticks).then(pl.lit(name.removeprefix(start).removesuffix(".on"))))
    return as_json(pl.select(pl.concat_list(chosen).list.drop_nulls()).to_series())


def _a_column_each(roles: Roles, names: list[str]) -> pl.DataFrame:
    """Each column is an annotator, or has another beside it that names one."""
    columns = [as_text(roles.frame[name]) for name in names]
    _check_no_totals(roles, [cells.cast(pl.Float64, strict=False) for cells in columns])
    people = roles.all("annotator")
    if people and len(people) != len(names):
        raise BadInput(
            f"there are {len(names)} columns of votes, so {quoted(people)} cannot say who gave each. Name as many "
            "with --column annotator=A,B,C, or none with --column annotator="
        )
    who = [pl.lit(texts(roles.frame, name)) for name in people] or [pl.lit(name) for name in names]
    parts = [
        cells.to_frame("cell").with_row_index("row").select("row", annotator=person, cell="cell")
        for cells, person in zip(columns, who, strict=True)
    ]
    return pl.concat(part.drop_nulls("cell") for part in parts).sort("row", maintain_order=True)


def _in_one_cell(roles: Roles, role: str, name: str) -> pl.DataFrame:
    """A list of votes, a list of objects, or an object whose keys are annotators or labels."""
    long = _entries(roles, name)
    if long["key"].count():
        keyed = not as_text(roles.frame[name]).str.contains(r"^\s*\[").any()
        if keyed and role != "by_annotator" and _are_counts(roles, name, long):
            return _repeated(roles, _as_counts(roles, name, long), name)
        return long.rename({"key": "annotator"})
    if role not in roles.named and _could_be_counts(long):
        raise BadInput(
            f"column {name!r} holds lists of numbers, which could be labels or the votes for each label. "
            f"Say which with --column votes={name} or --column counts={name}."
        )
    if (people := roles.one("annotator")) is None:
        return long.rename({"key": "annotator"})
    who = _entries(roles, people)
    if not who["row"].equals(long["row"]):
        sizes = pl.concat([who.select("row", sign=1), long.select("row", sign=-1)]).group_by("row").sum()
        row = sizes.filter(pl.col("sign") != 0)["row"].sort()[0]
        raise BadInput(
            f"{place(roles.frame, row)} does not have one of {people!r} for each of {name!r}. Mend the row, or "
            f"ignore that column with --column annotator=. If one annotator chose them all, use --column label={name}."
        )
    return long.select("row", annotator=who["cell"].str.strip_chars(), cell="cell")


def _entries(roles: Roles, name: str) -> pl.DataFrame:
    """A row for each entry of each cell: `row`, `key` (null in a plain list) and `cell`."""
    frame, dtype = roles.frame, roles.frame.schema[name]
    if isinstance(dtype, pl.List | pl.Array) and not dtype.inner.is_nested():
        long = lists(frame, name).to_frame("cell").with_row_index("row").filter(pl.col("cell").list.len() > 0)
        return long.explode("cell").select("row", key=pl.lit(None, pl.String), cell="cell")
    long = parsed(frame, name, _parse_entries, _ENTRIES).to_frame("entry").with_row_index("row")
    return long.filter(pl.col("entry").list.len() > 0).explode("entry").unnest("entry")


def _parse_entries(cell: str) -> list[dict[str, str | None]]:
    value = literal(cell)
    if isinstance(value, dict):
        return [{"key": str(key), "cell": _text(each)} for key, each in value.items() if each is not None]
    values = items(cell, SEPARATORS) if value is None else value
    return [_object(each) if isinstance(each, dict) else {"key": None, "cell": _text(each)} for each in values]


def _object(entry: dict[Any, Any]) -> dict[str, str | None]:
    """One annotation such as {"annotator": "a", "label": "yes"}."""
    values = {fold(str(key)): value for key, value in entry.items()}
    labels = [name for name in (*USUAL_NAMES["label"], "labels", "rating") if name in values]
    if not labels:
        raise ValueError('has objects with no "label". Give each annotation a "label", and an "annotator".')
    who = next((values[fold(name)] for name in USUAL_NAMES["annotator"] if fold(name) in values), None)
    return {"key": _text(who), "cell": _text(values[labels[0]])}


def _text(value: Any) -> str | None:
    if isinstance(value, dict):
        raise ValueError("has objects where labels are needed. Give a label, or a list of labels, for each annotator.")
    return json.dumps(value) if isinstance(value, list | tuple) else None if value is None else str(value)


def _totals(long: pl.DataFrame) -> pl.Series:
    return long.group_by("row").agg(pl.col("cell").cast(pl.Float64, strict=False).sum())["cell"]


def _could_be_counts(long: pl.DataFrame) -> bool:
    """Lists such as [3, 2, 0] mostly add up to the same number of annotators; lists of class numbers do not."""
    cells = long["cell"].drop_nulls().unique()
    if len(cells) <= 2 or not cells.str.contains(r"^[0-9]+$").all():
        return False
    totals = _totals(long)
    return bool(2 * (totals == max(totals.mode())).sum() > len(totals))


def _are_counts(roles: Roles, name: str, long: pl.DataFrame) -> bool:
    """Whether the objects of a column count the votes for each label, or else give each annotator's label."""
    values, keys = long["cell"].cast(pl.Float64, strict=False), long["key"].unique()
    if values.has_nulls() or (values < 0).any() or all(map(_PERSON.match, keys)) or roles.one("annotator"):
        return False
    if "count" in name.casefold() or set(one_spelling(keys)) <= _LABEL_WORDS:
        return True
    if as_text(roles.frame[name]).str.contains(r""":\s*["']""").any():
        return False  # Nobody writes a count in quotation marks.
    # Counts add up to the same number of annotators, however they fall.
    totals, patterns = _totals(long), long.group_by("row").agg(pl.col("cell").sort().str.join(","))["cell"].n_unique()
    if len(totals) >= 5 and patterns > 1 and totals.n_unique() == 1 and totals[0] > 1:
        return True
    raise BadInput(
        f"column {name!r} maps {quoted(keys.sort(), 3)} to numbers, which could be the votes for each label or each "
        f"annotator's label. Say which with --column counts={name} or --column by_annotator={name}."
    )


def _counts(roles: Roles, names: list[str], scheme: Scheme) -> pl.DataFrame:
    """`row`, `cell` and `count`, from a column for each label or from one column of lists or objects."""
    if len(names) == 1:
        long = _entries(roles, names[0])
        position = pl.int_range(pl.len()).over("row").cast(pl.String)
        if not set(scheme.names) & {"0"}:
            position = position.replace({str(number): label for number, label in enumerate(scheme.names)})
        return _as_counts(roles, names[0], long.with_columns(pl.col("key").fill_null(position)))
    parts, start = [], shared_start(names)
    for name in names:
        written = texts(roles.frame, name)
        cells = pl.when(written.str.contains(TWO_READINGS)).then(written).otherwise(numbers(roles.frame, name))
        part = pl.select(cell=cells).with_row_index("row").with_columns(key=pl.lit(name.removeprefix(start)))
        parts.append(_as_counts(roles, name, part, keep_empty=True))
    _check_no_totals(roles, [part["count"] for part in parts])
    return pl.concat(parts).sort("row", maintain_order=True)


def _check_no_totals(roles: Roles, columns: list[pl.Series]) -> None:
    """A last row that is the sum of the others, and larger than any of them, is no item."""
    last = roles.frame.height - 1
    if last < 3 or not all(cells[last] is not None and 2 * cells[last] == cells.sum() for cells in columns):
        return
    if any((cells.head(last).fill_null(0) < cells[last]).all() for cells in columns):
        raise BadInput(f"{place(roles.frame, last)} holds the totals of the rows above it. Remove it.")


def _as_counts(roles: Roles, name: str, long: pl.DataFrame, keep_empty: bool = False) -> pl.DataFrame:
    long = long.with_columns(pl.col("cell").fill_null("0")) if keep_empty else long.drop_nulls("cell")
    wrong = long.filter(~pl.col("cell").str.contains(r"^[0-9]{1,9}(\.00?)?$"))
    if wrong.height:
        raise BadInput(
            f"{place(roles.frame, wrong['row'][0])}, column {name!r}: {quoted(wrong['cell'][:1])} is not a number of "
            "votes. Give whole counts, in digits alone."
        )
    return long.select("row", cell="key", count=pl.col("cell").cast(pl.Float64).cast(pl.Int64))


def _repeated(roles: Roles, counts: pl.DataFrame, name: str) -> pl.DataFrame:
    """A row for each vote that is counted. A label that nobody chose stays, in a row that belongs to no item."""
    if (total := counts["count"].sum()) > MOST_ANNOTATIONS:
        raise BadInput(
            f"the counts from column {name!r} add up to {total:,} annotations, over the limit of "
            f"{MOST_ANNOTATIONS:,}. Check that they count votes."
        )
    each = counts.filter(pl.col("count") > 0).select(pl.col("row", "cell").repeat_by("count").explode())
    unchosen = counts.select(pl.lit(None, pl.UInt32).alias("row"), pl.col("cell").unique(maintain_order=True))
    return pl.concat([unchosen, each]).select("row", annotator=pl.lit(None, pl.String), cell="cell")
