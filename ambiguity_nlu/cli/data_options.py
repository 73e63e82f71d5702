"""The options that say how to read DATA."""

import functools
from pathlib import Path
from typing import Any

import click

from ambiguity_nlu.cli.options import Command, sources_option


def _columns(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for value in values:
        role, equals, names = value.partition("=")
        if not equals:
            raise click.BadParameter(f"write ROLE=NAME, such as text={value}")
        role = role.strip().lower().replace("-", "_")
        columns[role] = f"{columns[role]},{names}" if role in columns else names
    return columns


def data_options(command: Command) -> Command:
    """Add --sources and --column, and pass the command `reading`, for `load_data(data, **reading)`."""

    @sources_option
    @click.option(
        "--column",
        "columns",
        multiple=True,
        metavar="ROLE=NAME",
        callback=_columns,
        help="What a column of your own file is for, such as text=tweet or votes=ann1,ann2. Repeatable; "
        "`ambi build --help` lists the roles.",
    )
    @functools.wraps(command)
    def with_reading(sources: Path | None, columns: dict[str, str], **options: Any) -> Any:
        return command(reading={"sources": sources, "columns": columns}, **options)

    return with_reading
