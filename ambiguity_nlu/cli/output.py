"""Results on stdout, as a table, CSV or JSON."""

from __future__ import annotations

import csv
import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import polars as pl

TABLE_ROWS = 200
LIST_ITEMS = 4


def show(frame: pl.DataFrame, format_: str, title: str | None = None) -> None:
    show_rows(frame.columns, frame.iter_rows(), format_, title)


def show_record(record: Mapping[str, Any], format_: str) -> None:
    show_rows(list(record), [list(record.values())], format_)


def show_rows(columns: Sequence[str], rows: Iterable[Sequence[Any]], format_: str, title: str | None = None) -> None:
    """Print rows as they come. The title is for tables alone, so that CSV and JSON stay machine-readable."""
    if format_ == "csv":
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(map(_csv_cell, columns))
        writer.writerows(map(_csv_cell, row) for row in rows)
    elif format_ == "json":
        sys.stdout.write("[")
        for number, row in enumerate(rows):
            sys.stdout.write(("," if number else "") + "\n" + _json(dict(zip(columns, row, strict=True))))
        sys.stdout.write("\n]\n")
    else:
        _table(columns, list(islice(rows, TABLE_ROWS + 1)), title)


def _json(value: Any) -> str:
    return json.dumps(_finite(value), ensure_ascii=False, default=str)


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _csv_cell(value: Any) -> Any:
    if isinstance(value, list | tuple | dict):
        return _json(value)
    # A spreadsheet would run such text as a formula.
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return f"'{value}"
    return value


def _table_cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:.0f}"
    if isinstance(value, list | tuple):
        more = f", … {len(value)} in all" if len(value) > LIST_ITEMS else ""
        return f"[{', '.join(map(_table_cell, value[:LIST_ITEMS]))}{more}]"
    # Escape sequences in users' text must not reach the terminal.
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(value))


def _table(columns: Sequence[str], rows: list[Sequence[Any]], title: str | None) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console = Console(width=None if sys.stdout.isatty() else 200, highlight=False, markup=False, emoji=False)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for position, column in enumerate(columns):
        numeric = any(isinstance(row[position], int | float) for row in rows)
        table.add_column(Text(column), justify="right" if numeric else "left", overflow="fold")
    for row in rows[:TABLE_ROWS]:
        table.add_row(*(Text(_table_cell(value)) for value in row))
    if title:
        console.print(title, style="bold")
    console.print(table)
    if len(rows) > TABLE_ROWS:
        console.print(f"The first {TABLE_ROWS} rows. --format csv or json prints them all.")
    console.print()
