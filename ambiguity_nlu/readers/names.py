"""Columns by name, however a header spells it, and rows by their place in the file."""

import re
from collections.abc import Iterable

import polars as pl

from ambiguity_nlu.errors import BadInput

LINE = "__place"
"""The column that says where each row stands in its file, as the number of its line or as text such as `record 7`."""


def fold(name: str) -> str:
    """`Gold Label`, `gold_label` and `goldLabel` are one name."""
    return re.sub(r"[\s_\-]+", "", name).casefold()


def header(frame: pl.DataFrame) -> list[str]:
    return [name for name in frame.columns if name != LINE]


def find_column(frame: pl.DataFrame, *names: str) -> str | None:
    """The frame's own spelling of the first of these names that it has. `premise` also finds `example.premise`."""
    for name in names:
        if name in frame.columns:
            return name
        found = [own for own in frame.columns if fold(own) == fold(name)]
        found = found or [own for own in frame.columns if fold(own).endswith(f".{fold(name)}")]
        if len(found) > 1:
            raise BadInput(f"The columns {quoted(found)} could each be {name!r}. Rename all but one.")
        if found:
            return found[0]
    return None


def column(frame: pl.DataFrame, name: str) -> str:
    """The frame's own spelling of a column that must be there."""
    found = find_column(frame, name)
    if found is None:
        raise BadInput(f"There is no column {name!r}. The columns are {quoted(header(frame))}.")
    return found


def place(frame: pl.DataFrame, index: int) -> str:
    return str(places(frame.slice(index, 1))[0]) if LINE in frame.columns else f"row {index + 1}"


def places(frame: pl.DataFrame) -> pl.Series:
    """Each row's place, in words."""
    if LINE not in frame.columns:
        return "row " + pl.int_range(1, frame.height + 1, eager=True).cast(pl.String)
    return frame[LINE] if frame.schema[LINE] == pl.String else "line " + frame[LINE].cast(pl.String)


def quoted(values: Iterable[object], most: int = 20) -> str:
    """Values for a message, cut short where they are long or many."""
    shown = [repr(text if len(text := str(value)) <= 60 else text[:59] + "…") for value in values]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")
