"""`ambi extract`."""

from typing import Any

import click

import ambiguity_nlu as ambi
from ambiguity_nlu.cli import options
from ambiguity_nlu.cli.data_options import data_options
from ambiguity_nlu.cli.output import format_option, show_record


@click.command()
@click.argument("data")
@options.model_option()
@options.layers_option
@options.pooling_option
@options.template_option
@options.chat_option
@options.truncate_option
@data_options
@format_option
@options.running_options
@options.cluster_options
def extract(
    store: Any,
    data: str,
    model: str,
    layers: str | None,
    pooling: Any,
    template: tuple[str, ...],
    chat: bool,
    truncate: bool,
    shard: tuple[int, int] | None,
    format_: str,
    **reading: Any,
) -> None:
    """Store a model's hidden states for a dataset or your own prompts.

    DATA is a config's name, or a .txt, .csv, .jsonl or .parquet file. Only what the store lacks is computed.

    \b
    Example:
      ambi extract snli --model google/flan-t5-base --layers 4,8-12
    """
    rows = ambi.load_data(data, store=store, prompted=True, templates=template, chat=chat, **reading)
    known = store.model(model)
    pooling = pooling or known.default_pooling
    counts = store.extract_data(rows, known, layers, pooling, truncate, shard)
    result = {"config": rows.name, "model": known.name, "model_id": known.id, "dtype": known.dtype, "pooling": pooling}
    result |= {"layers": len(known.layers(layers, pooling))} | {"computed": counts.computed, "reused": counts.reused}
    show_record(result, format_)
