"""Rows as CSV, JSON, JSON Lines, xlsx or Parquet. All but Parquet are written as they come."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.formula_guard import guarded
from ambiguity_nlu.progress import note

Rows = Iterable[Sequence[Any]]

SHEET_ROWS = 1_048_576
SHEET_COLUMNS = 16_384
CELL_CHARACTERS = 32_767
EXACT_IN_A_SHEET = 10**15
# Whatever some reader takes for the end of a cell or a line. An empty text is quoted to tell it from a null.
_NEEDS_QUOTES = re.compile('[,;\t"\n\r\v\f\x1c-\x1e\x85\u2028\u2029]|^$|^ | $')


def write_csv(file: TextIO, columns: Sequence[str], rows: Rows) -> None:
    guards = 0

    def cell(value: Any) -> str:
        nonlocal guards
        if value is None or isinstance(value, int | float | Decimal):
            return "" if value is None else str(value)
        text = _text(value)
        safe = guarded(text)
        guards += safe != text
        return '"' + safe.replace('"', '""') + '"' if _NEEDS_QUOTES.search(safe) else safe

    file.write(",".join(map(cell, columns)) + "\n")
    # A blank line would be no row at all.
    file.writelines((",".join(map(cell, row)) or '""') + "\n" for row in rows)
    if guards:
        note(
            f"{guards:,} CSV {'cell' if guards == 1 else 'cells'} got a leading ' to guard against a spreadsheet "
            "running the text as a formula. --output with .parquet, .jsonl or .xlsx keeps text verbatim."
        )


def write_json(file: TextIO, columns: Sequence[str], rows: Rows) -> None:
    file.write("[")
    for number, row in enumerate(rows):
        file.write(("," if number else "") + "\n" + _json(dict(zip(columns, row, strict=True))))
    file.write("\n]\n")


def write_json_lines(file: TextIO, columns: Sequence[str], rows: Rows) -> None:
    file.writelines(_json(dict(zip(columns, row, strict=True))) + "\n" for row in rows)


def write_parquet(path: Path, columns: Sequence[str], rows: Rows) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    def array(values: list[Any]) -> pa.Array:
        with suppress(pa.ArrowException):
            return pa.array(values)
        return pa.array([None if value is None else _text(value) for value in values])  # A column of mixed types.

    held = list(rows)
    arrays = [array([row[position] for row in held]) for position in range(len(columns))]
    parquet.write_table(pa.table(arrays, names=list(columns)), path)


def write_xlsx(path: Path, columns: Sequence[str], rows: Rows) -> None:
    from xlsxwriter import Workbook

    advice = "Write a .parquet, .jsonl or .csv file instead."
    with path.open("wb") as file, Workbook(file, {"constant_memory": True, "use_zip64": True}) as book:
        sheet = book.add_worksheet()
        for line, row in enumerate(chain([columns], rows)):
            if line >= SHEET_ROWS or len(row) > SHEET_COLUMNS:
                raise BadInput(f"An xlsx sheet holds {SHEET_ROWS - 1:,} rows and {SHEET_COLUMNS:,} columns. {advice}")
            for position, value in enumerate(map(_finite, row)):
                if isinstance(value, bool):
                    sheet.write_boolean(line, position, value)
                elif isinstance(value, float | Decimal) or (isinstance(value, int) and abs(value) < EXACT_IN_A_SHEET):
                    sheet.write_number(line, position, value)
                elif value is None:
                    continue
                elif len(text := _text(value)) > CELL_CHARACTERS:
                    raise BadInput(
                        f"Row {line:,} has {len(text):,} characters in {columns[position]!r}, and an xlsx cell holds "
                        f"{CELL_CHARACTERS:,}. {advice}"
                    )
                elif text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for its own markup.
                    sheet.write_rich_string(line, position, text[0], text[1], text[2:])
                else:
                    sheet.write_string(line, position, text)


def _text(value: Any) -> str:
    return _json(value) if isinstance(value, list | tuple | dict) else str(value)


def _json(value: Any) -> str:
    text = json.dumps(_finite(value), ensure_ascii=False, default=str)
    # Python's `splitlines` ends a line at these too.
    return text.replace("\x85", "\\u0085").replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")


def _finite(value: Any) -> Any:
    """JSON has no NaN, infinity or decimal type."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    if isinstance(value, Decimal):
        return float(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value
