"""Rows as a table for a person to read. Only running text wraps, and columns that do not fit go in a table below."""

import sys
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

TABLE_ROWS = 200
LIST_ITEMS = 4
MOST_WIDTH = 100
PROSE = 42
"""A cell that is wider than this is running text, and may wrap between its words down to this width."""
GAP = 2
CELL_CHARACTERS = 600
"""A longer cell is shown up to here. The other formats give it whole."""


class _Column(NamedTuple):
    heading: str
    cells: list[str]
    numeric: bool
    least: int
    full: int


def print_table(headings: Sequence[str], rows: list[Sequence[Any]], title: str | None) -> None:
    console = _console()
    columns = [_column(heading, [row[place] for row in rows[:TABLE_ROWS]]) for place, heading in enumerate(headings)]
    if len(rows) == 1 and _needed(columns) > console.width:
        columns = [_column("column", list(headings)), _column("value", [column.cells[0] for column in columns])]
    if title:
        console.print(title, style="bold")
    for part in _parts(columns, console.width):
        with console.capture() as drawn:
            console.print(_table(part, console.width))
        print(*(line.rstrip() for line in drawn.get().splitlines()), "", sep="\n")
    if len(rows) > TABLE_ROWS:
        console.print(f"These are the first {TABLE_ROWS} rows. --output FILE or --format csv gives them all.\n")


def show_finding(sentences: Sequence[str]) -> None:
    """What the tables above come to, in words."""
    if sentences:
        print(textwrap.fill(_cell(" ".join(sentences)), _console().width, break_on_hyphens=False))


def _console() -> Any:
    from rich.console import Console

    width = min(Console().width, MOST_WIDTH) if sys.stdout.isatty() else MOST_WIDTH
    return Console(width=width, highlight=False, markup=False, emoji=False)


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:.0f}"
    if isinstance(value, list | tuple):
        more = f", … {len(value)} in all" if len(value) > LIST_ITEMS else ""
        return f"[{', '.join(map(_cell, value[:LIST_ITEMS]))}{more}]"
    # Escape sequences in users' text must not reach the terminal.
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(value))


def _clipped(value: Any) -> Any:
    if isinstance(value, str) and len(value) > CELL_CHARACTERS:
        return f"{value[:CELL_CHARACTERS]}… ({len(value):,} characters in all)"
    return value


def _column(heading: str, values: list[Any]) -> _Column:
    from rich.cells import cell_len

    heading, cells = _cell(heading), [_cell(_clipped(value)) for value in values]
    lines = [heading, *(line for cell in cells for line in cell.split("\n"))]
    full = max(map(cell_len, lines))
    longest_word = max((cell_len(word) for line in lines for word in line.split()), default=0)
    least = min(full, max(PROSE, cell_len(heading), longest_word))
    return _Column(heading, cells, any(isinstance(value, int | float) for value in values), least, full)


def _needed(columns: Sequence[_Column]) -> int:
    return sum(column.least + GAP for column in columns) - GAP


def _parts(columns: list[_Column], width: int) -> Iterator[list[_Column]]:
    """Groups of columns that fit the width. Each after the first starts with what tells the rows apart."""
    keys, part = _keys(columns, width // 2), list[_Column]()
    if _needed(columns) > width and keys[0] is not columns[0]:
        part = list(keys)
    for column in columns:
        if len(part) > len(keys) and _needed([*part, column]) > width:
            yield part
            part = list(keys)
        part.append(column)
    yield part


def _keys(columns: list[_Column], room: int) -> list[_Column]:
    for count in range(1, len(columns) + 1):
        rows = list(zip(*(column.cells for column in columns[:count]), strict=True))
        if _needed(columns[:count]) <= room and len(set(rows)) == len(rows):
            return columns[:count]
    return [_column("row", list(range(1, len(columns[0].cells) + 1)))]


def _table(columns: list[_Column], width: int) -> Any:
    from rich import box
    from rich.table import Table
    from rich.text import Text

    widths, spare = [column.least for column in columns], width - _needed(columns)
    while spare > 0 and (short := [place for place, column in enumerate(columns) if widths[place] < column.full]):
        widths[min(short, key=widths.__getitem__)] += 1
        spare -= 1
    widths[widths.index(max(widths))] += min(spare, 0)  # One word is longer than a line, and has to be folded.
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False)
    for column, own in zip(columns, widths, strict=True):
        table.add_column(
            Text(column.heading), justify="right" if column.numeric else "left", overflow="fold", width=own
        )
    for cells in zip(*(column.cells for column in columns), strict=True):
        table.add_row(*map(Text, cells))
    return table
