"""The layouts in which people keep annotations, each turned into one long table of (row, label, count)."""

import polars as pl

from ambiguity_nlu.builders.own.roles import Roles
from ambiguity_nlu.catalog.templates import TASK_LABELS
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.readers import lists, numbers, texts
from ambiguity_nlu.readers.cells import MISSING, TWO_READINGS
from ambiguity_nlu.readers.names import place, quoted

MOST_LABELS = 1000
SEPARATORS = ";|,"
NO_LABEL = sorted(MISSING - {"none"} | {"-1"})
"""Cells that stand for no label. `none` can be a task's label, and -1 is one where the others are numbers too."""
_FLAGS = dict.fromkeys(("1", "true", "yes", "y", "ambiguous"), 1)
_FLAGS |= dict.fromkeys(("0", "false", "no", "n", "clear", "unambiguous"), 0)


def cleaned(cells: pl.Series) -> pl.Series:
    """Labels in one spelling: lower case, no final full stop, and no `.0` that a spreadsheet added to a number."""
    cells = cells.str.normalize("NFKC").str.strip_chars().str.to_lowercase().str.replace_all(r"\s+", " ")
    return cells.str.replace(r"^(-?\d+)[.,]0+$", "$1").str.strip_chars_end(".")


def listed(roles: Roles, names: list[str], split: bool) -> pl.DataFrame:
    """Labels from one or several columns. With `split`, a cell holds a list of them."""
    parts = []
    for name in names:
        cells = lists(roles.frame, name, SEPARATORS) if split else texts(roles.frame, name)
        part = cells.to_frame("label").with_row_index("row")
        parts.append(part.explode("label") if split else part)
    long = pl.concat(parts)
    long = long.with_columns(cleaned(long["label"]), count=pl.lit(1, pl.Int64))
    absent = NO_LABEL
    others = set(long["label"].drop_nulls().unique()) - set(NO_LABEL)
    if (long["label"] == "-1").any() and "1" in others and others <= {"-3", "-2", "0", "1", "2", "3"}:
        if others == {"0", "1"}:
            raise BadInput(
                f"{place(roles.frame, long.filter(label='-1')['row'][0])} has the label -1 beside 0 and 1, where it "
                "could be a class or mean no label. Write the classes as words, or empty the cells that have no label."
            )
        if others == {"1"} or "-2" in others:
            absent = [cell for cell in NO_LABEL if cell != "-1"]
    return long.filter(~pl.col("label").is_in(absent))


def counted(roles: Roles, names: list[str]) -> pl.DataFrame:
    """Columns that are named for a label and hold how many chose it."""
    parts = []
    for name in names:
        counts = numbers(roles.frame, name).fill_null(0)
        cells = texts(roles.frame, name)
        wrong = ((counts < 0) | (counts % 1 != 0) | (counts > 1e9) | cells.str.contains(TWO_READINGS)).arg_true()
        if len(wrong):
            raise BadInput(
                f"{place(roles.frame, wrong[0])}, column {name!r}: {cells[wrong[0]]} is not a number of votes. "
                "Give whole counts, in digits alone."
            )
        part = counts.cast(pl.Int64).to_frame("count").with_row_index("row")
        parts.append(part.select("row", pl.lit(cleaned(pl.Series([name]))[0]).alias("label"), "count"))
    last = roles.frame.height - 1
    if last > 2 and all(2 * part["count"][last] == part["count"].sum() for part in parts):
        raise BadInput(f"{place(roles.frame, last)} holds the totals of the rows above it. Remove it.")
    return pl.concat(parts)


def counted_in_lists(roles: Roles, name: str) -> pl.DataFrame:
    """One column with a list of counts, whose positions are the labels."""
    long = lists(roles.frame, name, SEPARATORS).to_frame("count").with_row_index("row").explode("count")
    long = long.with_columns(label=pl.int_range(pl.len()).over("row").cast(pl.String)).drop_nulls("count")
    wrong = long.filter(~pl.col("count").str.contains(r"^[0-9]{1,9}$"))
    if wrong.height:
        raise BadInput(
            f"{place(roles.frame, wrong['row'][0])}, column {name!r}: {quoted(wrong['count'][:1])} is not a number of "
            "votes. Give a list of whole counts, or one column for each label."
        )
    return long.select("row", "label", pl.col("count").cast(pl.Int64))


def look_like_counts(long: pl.DataFrame) -> bool:
    """Lists such as [3, 2, 0] mostly add up to the same number of annotators; lists of class numbers do not."""
    totals = long.group_by("row").agg(pl.col("label").cast(pl.Int64, strict=False).sum())["label"]
    numeric = long["label"].str.contains(r"^[0-9]+$").all()
    return bool(numeric and long["label"].n_unique() > 2 and 2 * (totals == max(totals.mode())).sum() > len(totals))


def flags(roles: Roles, name: str) -> pl.Series:
    """A column that says whether each row is ambiguous."""
    cells = cleaned(texts(roles.frame, name))
    labels = cells.replace_strict(_FLAGS, default=None, return_dtype=pl.Int64)
    wrong = (labels.is_null() & ~cells.is_in(NO_LABEL)).arg_true()
    if len(wrong):
        raise BadInput(
            f"{place(roles.frame, wrong[0])}, column {name!r}: {quoted([cells[wrong[0]]])} does not say whether the "
            "row is ambiguous. Write 1 or 0, or leave the cell empty."
        )
    return labels


def label_order(seen: set[str], column: str) -> list[str]:
    """A known task's labels in its order; any others sorted."""
    if len(seen) > MOST_LABELS:
        raise BadInput(
            f"column {column!r} has {len(seen):,} different labels, over the limit of {MOST_LABELS:,}. "
            "Check that it is the column of task labels."
        )
    known = [labels for labels in TASK_LABELS.values() if seen == set(labels)]
    return list(known[0]) if known else sorted(seen, key=lambda label: (len(label) * label.isdigit(), label))
