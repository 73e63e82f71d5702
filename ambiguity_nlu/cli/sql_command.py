"""`ambi sql`."""

from pathlib import Path
from typing import Any

import click

from ambiguity_nlu.cli import options
from ambiguity_nlu.cli.output import format_option, is_parquet, note_written, show_rows


@click.command()
@click.argument("query")
@options.folder_option
@format_option
@options.store_option
def sql(store: Any, query: str, folder: Path, format_: str) -> None:
    """Query the store, the catalog and the built datasets with DuckDB's SQL.

    The main views are activations, examples, features (the two joined), models, generations, surprisal and catalog.
    SHOW ALL TABLES lists the rest.

    \b
    Example:
      ambi sql "SELECT model, config, layer, count(*) FROM features GROUP BY ALL ORDER BY ALL"
    """
    from ambiguity_nlu.api.sql import export, run

    if is_parquet(format_):
        note_written(export(store, query, folder, Path(format_)), format_)
    else:
        with run(store, query, folder) as (columns, rows):
            show_rows(columns, rows, format_)
