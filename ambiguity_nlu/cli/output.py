"""Results on stdout, as a table, CSV or JSON."""

from __future__ import annotations

import csv
import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

from ambiguity_nlu.cli.terminal_table import TABLE_ROWS, print_table

if TYPE_CHECKING:
    import polars as pl

format_option = click.option(
    "--format", "format_", type=click.Choice(["table", "csv", "json"]), default="table", help="How to print the result."
)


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
        print_table(columns, list(islice(rows, TABLE_ROWS + 1)), title)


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
