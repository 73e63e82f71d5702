"""`ambi extract` and `ambi sql`."""

from pathlib import Path
from typing import Any

import click

from ambiguity_nlu.cli import options
from ambiguity_nlu.cli.data_options import data_options
from ambiguity_nlu.cli.output import show_record, show_rows
from ambiguity_nlu.progress import note


@click.command()
@click.argument("data")
@options.model_option()
@options.layers_option
@options.pooling_option
@options.template_option
@options.chat_option
@options.truncate_option
@data_options
@options.format_option
@options.running_options
@options.cluster_options
def extract(
    store: Any,
    data: str,
    model: str,
    layers: str | None,
    pooling: str | None,
    template: tuple[str, ...],
    chat: bool,
    truncate: bool,
    reading: dict[str, Any],
    shard: tuple[int, int] | None,
    format_: str,
) -> None:
    """Store a model's hidden states for a dataset or your own prompts.

    DATA is a config's name, or a .txt, .csv, .jsonl or .parquet file. Only what the store lacks is computed.

    \b
    Example:
      ambi extract snli --model google/flan-t5-base --layers 4,8-12
    """
    from ambiguity_nlu.builders.door import load_data

    rows = load_data(data, store=store, prompted=True, templates=template, chat=chat, **reading)
    known = store.model(model)
    pooling = pooling or known.default_pooling
    counts = store.extract_data(rows, known, layers, pooling, "end" if truncate else None, shard)
    result = {"config": rows.name, "model": known.name, "model_id": known.id, "dtype": known.dtype, "pooling": pooling}
    result |= {"layers": len(known.layers(layers, pooling))} | vars(counts)
    show_record(result, format_)


@click.command()
@click.argument("query")
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Stream the result into a .parquet file instead of printing it.",
)
@options.format_option
@options.store_option
def sql(store: Any, query: str, output: Path | None, format_: str) -> None:
    """Query the store, the catalog and the built datasets with DuckDB's SQL.

    The main views are activations, examples, features (the two joined), models, generations, surprisal and catalog.
    SHOW ALL TABLES lists the rest.

    \b
    Example:
      ambi sql "SELECT model, config, layer, count(*) FROM features GROUP BY ALL ORDER BY ALL"
    """
    from ambiguity_nlu.api.sql import export, run

    if output:
        note(f"Wrote {export(store, query, output):,} rows to {output}.")
    else:
        with run(store, query) as (columns, rows):
            show_rows(columns, rows, format_)
