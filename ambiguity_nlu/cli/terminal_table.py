"""Rows as a table for a person to read."""

import sys
from collections.abc import Sequence
from typing import Any

TABLE_ROWS = 200
LIST_ITEMS = 4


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


def print_table(columns: Sequence[str], rows: list[Sequence[Any]], title: str | None) -> None:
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
