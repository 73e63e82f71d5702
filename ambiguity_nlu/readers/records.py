"""JSON and JSON Lines, told apart by their content."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, TextIO

import polars as pl

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.readers.cells import as_json
from ambiguity_nlu.readers.delimited import as_file
from ambiguity_nlu.readers.names import LINE, quoted
from ambiguity_nlu.readers.plain_json import read_plain_lines

CHUNK_ROWS = 20_000
TOP_ROWS = 1000
MOST_PARTS = 30
"""An object with more keys is a mapping, such as from annotators to labels, and no set of columns."""


def read_json(content: bytes) -> pl.DataFrame:
    file = as_file(content, newline=None)
    if not _has_lines(file):
        rows = enumerate(_unwrapped(_parse(file.read(), 1)), 1)
        return records_frame((f"record {number}", row) for number, row in rows if row not in (None, {}))
    records = json_lines(file)
    top = list(islice(records, TOP_ROWS))
    plain = read_plain_lines(content, records_frame(top)) if len(top) == TOP_ROWS else None
    return records_frame(chain(top, records)) if plain is None else plain


def records_frame(records: Iterable[tuple[str, Any]]) -> pl.DataFrame:
    """Records with their places, as a table. The texts in a small object also get columns, as `example.premise`."""
    chunks, records = [], iter(records)
    while chunk := list(islice(records, CHUNK_ROWS)):
        rows = [_row(place, record) for place, record in chunk]
        columns = {name: [row.get(name) for row in rows] for name in dict.fromkeys(chain.from_iterable(rows))}
        for name, values in list(columns.items()):
            columns = columns | _parts(name, values) | columns
        chunks.append(pl.DataFrame([_series(name, values) for name, values in columns.items()]))
    return _joined(chunks) if chunks else pl.DataFrame()


def as_written(frame: pl.DataFrame) -> pl.DataFrame:
    """The table without the columns that reading added."""
    return frame.drop(name for name in frame.columns if name == LINE or parent_of(frame, name))


def parent_of(frame: pl.DataFrame, name: str) -> str | None:
    """The column of objects from which this one was drawn."""
    for dot in (position for position, character in enumerate(name) if character == "."):
        parent = name[:dot]
        if frame.schema.get(parent) == pl.String and frame[parent].str.starts_with("{").any():
            return parent
    return None


def _parts(name: str, values: list[Any]) -> dict[str, list[Any]]:
    objects = [value for value in values if type(value) is dict]
    keys = dict.fromkeys(key for value in objects for key, item in value.items() if type(item) is str)
    if len(keys) > MOST_PARTS:
        return {}
    return {f"{name}.{key}": [value.get(key) if type(value) is dict else None for value in values] for key in keys}


def _joined(chunks: list[pl.DataFrame]) -> pl.DataFrame:
    """A column of lists becomes JSON text where other chunks have text in it."""
    plain = {cells.name for chunk in chunks for cells in chunk if not cells.dtype.is_nested() and cells.count()}
    alike = [
        chunk.with_columns(as_json(cells) for cells in chunk if cells.dtype.is_nested() and cells.name in plain)
        for chunk in chunks
    ]
    filled = {cells.name for chunk in alike for cells in chunk if cells.count()}
    alike = [chunk.drop(cells.name for cells in chunk if cells.name in filled and not cells.count()) for chunk in alike]
    return pl.concat(alike, how="diagonal_relaxed")


def json_lines(lines: Iterable[str]) -> Iterator[tuple[str, Any]]:
    """Each record with its place."""
    for number, line in enumerate(lines, 1):
        if line.strip():
            yield f"line {number}", _parse(line.rstrip(), number)


def _parse(text: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        where = f"line {first_line + error.lineno - 1}, column {error.colno}"
        near = text[max(error.pos - 15, 0) : error.pos + 15].strip()
        raise BadInput(f"{where} is not valid JSON ({error.msg}), near {near!r}. Mend or remove it.") from None
    except (RecursionError, ValueError) as error:
        raise BadInput(f"the JSON from line {first_line} cannot be read ({error}). Mend or remove it.") from None


def _has_lines(file: TextIO) -> bool:
    top = list(islice(filter(str.strip, file), 2))
    file.seek(0)
    return not top or (len(top) == 2 and top[0].rstrip().endswith(("}", '"')) and top[1].lstrip()[0] in '{"')


def _unwrapped(document: Any) -> list[Any]:
    """The records of a whole-file document: a list, a list under a key, lists by split, columns, or records by id."""
    if isinstance(document, list):
        return document
    if not isinstance(document, dict):
        return [document]
    tables = {key: rows for key, rows in document.items() if isinstance(rows, list) and rows and type(rows[0]) is dict}
    if len(tables) == 1:
        return next(iter(tables.values()))
    if tables:
        if "train" not in tables and "test" not in tables:
            raise BadInput(f"it holds several tables ({quoted(tables)}). Save the one you mean as a JSON list.")
        return [{"split": split} | _row(split, row) for split, rows in tables.items() for row in rows]
    values = list(document.values())
    if values and all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if values and all(isinstance(value, dict) for value in values):
        # A data frame's default JSON is {column: {row number: value}}.
        if all(value.keys() == values[0].keys() for value in values) and all(map(str.isdigit, values[0])):
            return [{name: cells[row] for name, cells in document.items()} for row in values[0]]
        return [{"id": key} | value for key, value in document.items()]
    return [document]


def _row(place: str, record: Any) -> dict[str, Any]:
    if isinstance(record, str):
        record = {"prompt": record}
    if not isinstance(record, dict):
        raise BadInput(f"{place} is {quoted([record])}. Each record must be an object or a string.")
    record[LINE] = place
    return record


def _series(name: str, values: list[Any]) -> pl.Series:
    """A column of one plain type keeps it. Anything else becomes text, which `numbers` and `lists` can parse."""
    types = set(map(type, values)) - {type(None)}
    items = {type(item) for value in values if value for item in value} if types == {list} else types
    if items in ({str}, {bool}, {int}, {float}):
        try:
            return pl.Series(name, values)
        except (TypeError, OverflowError, pl.exceptions.PolarsError):
            pass  # Integers wider than any column type are kept as their digits.
    texts = [
        value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False) for value in values
    ]
    return pl.Series(name, texts, pl.String)
