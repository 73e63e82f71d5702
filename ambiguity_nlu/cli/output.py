"""Where a command's rows go: to stdout as a table, CSV or JSON, or into a file.

A command's `format_` is `table`, `csv` or `json`, or else the path that `--output` names.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ambiguity_nlu.cli import row_formats
from ambiguity_nlu.cli.terminal_table import TABLE_ROWS, print_table
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.progress import note
from ambiguity_nlu.whole_files import replacing

if TYPE_CHECKING:
    import polars as pl

Decorated = TypeVar("Decorated", bound=Callable[..., Any])
SUFFIXES = (".parquet", ".jsonl", ".xlsx", ".csv")


def format_option(command: Decorated) -> Decorated:
    """Add `--format` and `--output`, which reach the command together as `format_`."""
    output = click.option(
        "--output",
        type=click.Path(dir_okay=False, path_type=Path),
        is_eager=True,
        expose_value=False,
        callback=_check_output,
        help="Write all the rows to this file instead of printing them: .parquet, .jsonl, .xlsx or .csv.",
    )
    choice = click.Choice(["table", "csv", "json"])
    format_ = click.option(
        "--format", "format_", type=choice, default="table", callback=_destination, help="How to print the result."
    )
    return format_(output(command))


def is_parquet(format_: str) -> bool:
    return format_.lower().endswith(".parquet")


def show(frame: pl.DataFrame, format_: str, title: str | None = None) -> None:
    if is_parquet(format_):
        with replacing(Path(format_)) as staged:
            frame.write_parquet(staged)
        note_written(len(frame), format_)
    else:
        show_rows(frame.columns, frame.iter_rows(), format_, title)


def show_record(record: Mapping[str, Any], format_: str) -> None:
    show_rows(list(record), [list(record.values())], format_)


def show_rows(columns: Sequence[str], rows: Iterable[Sequence[Any]], format_: str, title: str | None = None) -> None:
    """Print rows as they come. The title is for tables alone, so that the rest stay machine-readable."""
    if format_ == "table":
        print_table(columns, list(islice(rows, TABLE_ROWS + 1)), title)
    elif format_ == "csv":
        row_formats.write_csv(sys.stdout, columns, rows)
    elif format_ == "json":
        row_formats.write_json(sys.stdout, _distinct(columns), rows)
    else:
        note_written(_write(Path(format_), _distinct(columns), rows), format_)


def note_written(count: int, path: str) -> None:
    note(f"Wrote {count:,} {'row' if count == 1 else 'rows'} to {path}.")


def _write(path: Path, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> int:
    count, suffix = 0, path.suffix.lower()

    def counted() -> Iterator[Sequence[Any]]:
        nonlocal count
        for row in rows:
            count += 1
            yield row

    with replacing(path) as staged:
        if suffix in (".parquet", ".xlsx"):
            (row_formats.write_xlsx if suffix == ".xlsx" else row_formats.write_parquet)(staged, columns, counted())
        else:
            with staged.open("w", encoding="utf-8", newline="") as file:
                (row_formats.write_csv if suffix == ".csv" else row_formats.write_json_lines)(file, columns, counted())
    return count


def _distinct(columns: Sequence[str]) -> list[str]:
    """A query can give two columns one name, and a record would keep only the second."""
    names: list[str] = []
    for column in columns:
        name, number = column, 0
        while name in names:
            number += 1
            name = f"{column}_{number}"
        names.append(name)
    return names


def _check_output(context: click.Context, _: click.Parameter, path: Path | None) -> None:
    """Before the command runs, so that no long work ends in a refusal."""
    if path is None or context.resilient_parsing:
        return
    path = path.expanduser()
    if path.suffix.lower() not in SUFFIXES:
        raise BadInput(f"--output {path}: the name chooses the format, so end it in one of {', '.join(SUFFIXES)}.")
    if not path.parent.is_dir():
        raise BadInput(f"--output {path}: there is no folder {path.parent}. Make it, or name another.")
    if not os.access(path.parent, os.W_OK):
        raise BadInput(f"--output {path}: you may not write in {path.parent}. Name another folder.")
    context.meta["output"] = str(path)


def _destination(context: click.Context, _: click.Parameter, format_: str) -> str:
    output: str | None = context.meta.get("output")
    if output and format_ != "table" and not Path(output).suffix.lower().startswith(f".{format_}"):
        raise BadInput(f"--format {format_} and --output {output} ask for two formats. Leave out --format.")
    return output or format_
