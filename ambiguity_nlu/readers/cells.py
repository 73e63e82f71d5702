"""Cells as text, numbers or lists, with the place of any that is none of these."""

import ast
import json
import math
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

import polars as pl

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.readers.names import place, quoted

MISSING = frozenset({"", "-", "–", "—", ".", "na", "n/a", "#n/a", "nan", "null", "none", "\\n", "<na>"})
"""How people and programs write that a number is missing, in lower case."""

_GROUPED = {",": r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", ".": r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?"}
"""Numbers in which each mark could be grouping thousands."""
TWO_READINGS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"


def texts(frame: pl.DataFrame, name: str, *, required: bool = False, strip: bool = True) -> pl.Series:
    """A column as text, with null for blank cells unless they are refused."""
    cells = frame[name]
    if cells.dtype.is_nested() or cells.dtype == pl.Binary:
        raise BadInput(f"column {name!r} holds lists or objects, where text is needed. Name another column.")
    cells = (cells.fill_nan(None) if cells.dtype.is_float() else cells).cast(pl.String)
    stripped = cells.str.strip_chars()
    cells = pl.select(pl.when(stripped != "").then(stripped if strip else cells)).to_series().alias(name)
    if required and cells.has_nulls():
        first, count = place(frame, cells.is_null().arg_true()[0]), cells.null_count()
        raise BadInput(f"{first} has no {name!r}{f' ({count:,} rows lack it)' * (count > 1)}. Fill or remove the row.")
    return cells


def numbers(frame: pl.DataFrame, name: str) -> pl.Series:
    """A column as floats. The other cells say whether 1,234 has a decimal comma; where none does, it is refused."""
    if frame.schema[name].is_numeric() and not frame[name].cast(pl.Float64).is_infinite().any():
        return frame[name].cast(pl.Float64).fill_nan(None)
    mark = decimal_mark(texts(frame, name))
    return parsed(frame, name, lambda cell: number(cell, mark), pl.Float64())


def decimal_mark(cells: pl.Series) -> str | None:
    """The one mark that the cells with a single reading use, if there is one."""
    marks = cells.filter(~cells.str.contains(TWO_READINGS)).str.extract(r"^[^.,]*([.,])[^.,]*$").drop_nulls().unique()
    return str(marks[0]) if len(marks) == 1 else None


def lists(frame: pl.DataFrame, name: str, separators: str = "") -> pl.Series:
    """A column as lists of text: from lists, from JSON or Python literals, or from text cut at one of `separators`."""
    if isinstance(frame.schema[name], pl.List | pl.Array) and not frame.schema[name].inner.is_nested():  # type: ignore[attr-defined]
        return frame[name].cast(pl.List(pl.String))
    return parsed(frame, name, lambda cell: items(cell, separators), pl.List(pl.String))


def parsed(frame: pl.DataFrame, name: str, parse: Callable[[str], Any], dtype: pl.DataType) -> pl.Series:
    """Parse each distinct cell once. `parse` raises ValueError with the reason and the next step."""
    cells = frame[name].struct.json_encode() if frame.schema[name] == pl.Struct else texts(frame, name)
    distinct = cells.drop_nulls().unique(maintain_order=True)
    values = []
    for cell in distinct:
        try:
            values.append(parse(cell))
        except ValueError as error:
            where = place(frame, (cells == cell).arg_true()[0])
            raise BadInput(f"{where}, column {name!r}: {quoted([cell])} {error}") from None
    table = pl.DataFrame([distinct.alias("cell"), pl.Series("value", values, dtype)])
    return cells.to_frame("cell").join(table, on="cell", how="left", maintain_order="left")["value"].alias(name)


def number(cell: str | None, decimal: str | None = None) -> float | None:
    if cell is None or cell.strip().casefold() in MISSING:
        return None
    text = re.sub(r"(?<=\d)[\s'’](?=\d{3}\b)", "", cell.strip()).replace("−", "-")
    for mark, grouped in _GROUPED.items():
        if re.fullmatch(grouped, text):
            unsure = re.match(TWO_READINGS, text)
            if unsure and mark == "," and decimal is None:
                raise ValueError(
                    f"could be {text.replace(',', '')} or {text.replace(',', '.')}. Write the one you mean."
                )
            text = text if unsure and mark == (decimal or ".") else text.replace(mark, "")
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value) or "_" in text:
        raise ValueError("is not a number. Write digits alone, or leave the cell empty.")
    return value


def items(cell: str, separators: str) -> list[str | None]:
    if (cell[0], cell[-1]) in (("[", "]"), ("{", "}")) and (literal := _literal(cell)) is not None:
        if isinstance(literal, dict):
            return _repeated(literal)
        if any(isinstance(item, list | dict) for item in literal):
            raise ValueError("is nested. Give a flat list.")
        return [None if item is None else str(item) for item in literal]
    if not separators:
        if re.match(r"""\[\s*["'“‘]""", cell):
            raise ValueError("starts as a list but is not one. Write it as a JSON list, with straight quotation marks.")
        return [cell]
    cell = cell.strip("[](){}")
    separator = next((mark for mark in separators if mark in cell), separators[0])
    return [item.strip(" '\"“”‘’") for item in cell.split(separator)]


def _literal(cell: str) -> Any:
    # Python joins adjacent strings, so NumPy's ['a' 'b'] would silently become ['ab'].
    if re.fullmatch(r"\[('[^']*'\s+)+'[^']*'\]", cell):
        return re.findall(r"'([^']*)'", cell)
    for parse in (json.loads, ast.literal_eval):
        try:
            value = parse(cell)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        return value if isinstance(value, list | dict | set) else None
    return None


def _repeated(counts: dict[Any, Any], most: int = 100_000) -> list[str | None]:
    """{"yes": 2, "no": 1} stands for yes, yes, no."""
    counts = {str(key): count for key, count in counts.items() if count is not None}
    if not all(type(count) is int and 0 <= count <= most for count in counts.values()):
        raise ValueError(f"is not a list, or whole counts by label up to {most:,}. Give one of these.")
    return list(Counter(counts).elements())
