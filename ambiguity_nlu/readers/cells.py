"""Cells as text, numbers or lists, with the place of any that is none of these."""

import ast
import json
import math
import re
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


def as_json(cells: pl.Series) -> pl.Series:
    """Lists or objects as JSON text."""
    wrapped = cells.to_frame("v").select(pl.when(pl.col("v").is_not_null()).then(pl.struct("v").struct.json_encode()))
    return wrapped.to_series().str.strip_prefix('{"v":').str.strip_suffix("}").alias(cells.name)


def as_text(cells: pl.Series) -> pl.Series:
    """Any cells as text, with lists and objects as JSON."""
    if cells.dtype == pl.Binary:
        raise BadInput(f"column {cells.name!r} holds bytes, where text is needed. Name another column.")
    return as_json(cells) if cells.dtype.is_nested() else cells.cast(pl.String)


def parsed(frame: pl.DataFrame, name: str, parse: Callable[[str], Any], dtype: pl.DataType) -> pl.Series:
    """Parse each distinct cell once. `parse` raises ValueError with the reason and the next step."""
    cells = as_json(frame[name]) if frame.schema[name].is_nested() else texts(frame, name)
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
    if (value := literal(cell)) is not None:
        if any(isinstance(item, list | dict) for item in value) or isinstance(value, dict):
            raise ValueError("is nested, or an object. Give a flat list.")
        return [None if item is None else str(item) for item in value]
    if not separators:
        if re.match(r"""\[\s*["'“‘]""", cell):
            raise ValueError("starts as a list but is not one. Write it as a JSON list, with straight quotation marks.")
        return [cell]
    cell = cell.strip("[](){}")
    separator = next((mark for mark in separators if mark in cell), separators[0])
    return [item.strip(" '\"“”‘’") for item in cell.split(separator)]


def literal(cell: str) -> Any:
    """The list, set or dict that a cell spells in JSON or Python, or None."""
    if cell[:1] + cell[-1:] not in ("[]", "{}"):
        return None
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
