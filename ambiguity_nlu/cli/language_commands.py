"""`ambi generate` and `ambi surprisal`."""

from pathlib import Path
from typing import Any

import click

import ambiguity_nlu as ambi
from ambiguity_nlu.cli.data_options import data_options
from ambiguity_nlu.cli.language_options import (
    contexts_options,
    decoding_option,
    join_option,
    samples_option,
    sampling_options,
)
from ambiguity_nlu.cli.options import (
    FILE,
    cluster_options,
    model_option,
    report_option,
    running_options,
    truncate_option,
)
from ambiguity_nlu.cli.output import format_option, show

SHOWN_CONTEXTS = 3
SHOWN_SAMPLES = 4
DRAWING = ("n", "limit", "split", "template", "chat", "stop", "max_new_tokens", "truncate", "out_of_context", "shard")
"""Options that an import has no use for."""


@click.command()
@click.argument("data")
@model_option()
@samples_option(10)
@decoding_option()
@sampling_options
@click.option("--out-of-context", is_flag=True, help="Sample from the empty context instead.")
@click.option(
    "--import",
    "file",
    type=FILE,
    help="Run no model: store this file's samples under the name given as --model. It needs a column id or context, "
    "and a column text (a sample a row) or samples (a list a row).",
)
@contexts_options
@data_options
@format_option
@running_options
@cluster_options
def generate(data: str, file: Path | None, format_: str, **options: Any) -> None:
    """Sample a model's productions for each context of DATA, and store them.

    Only samples that the store lacks are drawn. The table shows the first few; --format csv or json prints all.

    \b
    Example:
      ambi generate asset --model google/flan-t5-base -n 10 --limit 100
      ambi generate dailydialog-pp --model openai-community/gpt2 --decoding nucleus=0.9
      ambi generate asset --model my-api-model --import samples.jsonl
    """
    import polars as pl

    if file is None:
        samples = ambi.generate(data, **options)
    else:
        source = click.get_current_context().get_parameter_source
        if given := [name for name in DRAWING if source(name) is click.core.ParameterSource.COMMANDLINE]:
            flag = "-n" if given[0] == "n" else f"--{given[0].replace('_', '-')}"
            raise click.UsageError(f"--import stores the file's samples as they are. Leave out {flag}.")
        kept = {name: value for name, value in options.items() if name not in DRAWING}
        samples = ambi.import_samples(data, samples=file, **kept)
    if format_ != "table":
        show(samples, format_)
        return
    first = pl.col("context").is_in(samples["context"].unique(maintain_order=True)[:SHOWN_CONTEXTS].implode())
    shown = samples.filter(first & (pl.col("sample") < SHOWN_SAMPLES))
    once = pl.when(pl.col("sample") == 0).then(pl.col("id", "context"))
    show(shown.with_columns(once).select("id", "context", "text", "ended"), format_, "The first samples")
    ends = samples.group_by("ended").agg(
        samples=pl.len(), share=pl.len() / samples.height, empty=(pl.col("text") == "").sum()
    )
    show(ends.sort("samples", "ended", descending=True), format_, "Why the samples ended")


@click.command()
@click.argument("data")
@model_option()
@click.option(
    "--level",
    type=click.Choice(["utterance", "word", "token"]),
    default="utterance",
    show_default=True,
    help="What a row of the result is.",
)
@join_option
@click.option(
    "--power",
    "powers",
    type=float,
    multiple=True,
    help="Add the sum of token surprisal to this power. Repeatable.  [default: 0.5 to 4 by halves]",
)
@click.option("--unit", type=click.Choice(["nats", "bits"]), default="nats", show_default=True, help="Of surprisal.")
@click.option("--out-of-context/--no-out-of-context", default=True, help="Also score each utterance with no context.")
@truncate_option
@contexts_options
@report_option
@data_options
@format_option
@running_options
def surprisal(data: str, powers: tuple[float, ...], format_: str, **options: Any) -> None:
    """Score each utterance of DATA in and out of its context, and store the scores.

    DATA is a psychometric config, or a file with a column of utterances and, if you have them, one of contexts.
    The table has the main columns; --format csv or json prints all.

    \b
    Example:
      ambi surprisal provo --model openai-community/gpt2 --report surprisal.html
      ambi surprisal sentences.txt --model openai-community/gpt2 --level word --unit bits --format csv
    """
    from ambiguity_nlu.metrics.utterance_surprisal import POWERS

    rows = ambi.surprisal(data, powers=powers or POWERS, **options)
    if format_ == "table" and options["level"] == "utterance":
        main = {"id", "utterance", "tokens", "sum", "mean", "max", "variance", "mean_out_of_context"}
        main |= {f"power_{power:g}" for power in powers}
        rows = rows.select(name for name in rows.columns if name in main)
    show(rows, format_, f"Surprisal in {options['unit']}")
