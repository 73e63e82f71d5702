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
    scoring_options,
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
from ambiguity_nlu.cli.terminal_table import show_finding

SHOWN_CONTEXTS = 3
SHOWN_SAMPLES = 4
SHOWN_ROWS = 20
DRAWING = (
    "n",
    "limit",
    "split",
    "task",
    "language",
    "template",
    "chat",
    "stop",
    "max_new_tokens",
    "truncate",
    "out_of_context",
    "shard",
)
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
    "files",
    type=FILE,
    multiple=True,
    help="Run no model: store this file's samples under the name given as --model. It is a table with a column `id` or "
    "`context` and a column `text` or `samples`, the output of an OpenAI-style batch or of vLLM, or a text file with a "
    "line for each context. Repeatable.",
)
@contexts_options
@data_options
@format_option
@running_options
@cluster_options
def generate(data: str, files: tuple[Path, ...], format_: str, **options: Any) -> None:
    """Sample a model's productions for each context of DATA, and store them.

    Only samples that the store lacks are drawn. The table shows the first few; --output FILE saves them all.

    \b
    Example:
      ambi generate asset --model google/flan-t5-base -n 10 --limit 100
      ambi generate dailydialog-pp --model openai-community/gpt2 --decoding nucleus=0.9
      ambi generate asset --model my-api-model --import samples.jsonl
    """
    import polars as pl

    from ambiguity_nlu.metrics.productions import CAPPED

    if not files:
        samples = ambi.generate(data, **options)
    else:
        source = click.get_current_context().get_parameter_source
        if given := [name for name in DRAWING if source(name) is click.core.ParameterSource.COMMANDLINE]:
            flag = "-n" if given[0] == "n" else f"--{given[0].replace('_', '-')}"
            raise click.UsageError(f"--import stores the file's samples as they are. Leave out {flag}.")
        kept = {name: value for name, value in options.items() if name not in DRAWING}
        samples = ambi.import_samples(data, samples=list(files), **kept)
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
    share = samples.select(CAPPED).item()
    capped = "It is not known how many" if share is None else f"{share:.1%}"
    show_finding(
        [
            f"There are {samples.height:,} samples for {samples['context'].n_unique():,} contexts.",
            f"{capped} hit the cap on length.",
        ]
    )


@click.command()
@click.argument("data")
@model_option()
@click.option(
    "--level",
    type=click.Choice(["utterance", "word", "token"]),
    help="What a row of the result is.  [default: word for data with a word a row, else utterance]",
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
@scoring_options
@truncate_option
@contexts_options
@report_option
@data_options
@format_option
@running_options
def surprisal(data: str, powers: tuple[float, ...], format_: str, **options: Any) -> None:
    """Score the words or utterances of DATA with a language model, and store the scores.

    DATA is a config, a text file, a table with a word a row, or a table of utterances and their contexts. A text may
    be of any length. The table shows the first rows and the main columns; --output FILE saves your own rows and columns
    with all the scores.

    \b
    Example:
      ambi surprisal natural-stories --model openai-community/gpt2 --output words.csv
      ambi surprisal provo --model openai-community/gpt2 --report surprisal.html
      ambi surprisal sentences.txt --model openai-community/gpt2 --level word --unit bits
    """
    from ambiguity_nlu.metrics.utterance_surprisal import ALONE, POWERS
    from ambiguity_nlu.reports.findings import surprisal_finding

    rows = ambi.surprisal(data, powers=powers or POWERS, **options)
    if format_ != "table":
        show(rows, format_)
        return
    level = options["level"] or ("word" if rows.columns[-1] == "entropy" else "utterance")
    main = ["id", "in_context", "position", level, "surprisal", "entropy", "surprisal_out_of_context"]
    if level == "utterance":
        main = ["id", level, "tokens", "sum", "mean", "max", "mean_out_of_context", *(f"power_{k:g}" for k in powers)]
    # With no contexts, the scores out of context are the same ones.
    main = [name for name in main if name in rows.columns]
    main = [name for name in main if not (name.endswith(ALONE) and rows[name].equals(rows[name.removesuffix(ALONE)]))]
    shown = rows.select(main).head(SHOWN_ROWS)
    if level == "utterance":
        shown = shown.with_columns(shown[level].str.replace(r"(?s)^(.{200}).+", "$1…"))
    more = f": the first {SHOWN_ROWS} of {rows.height:,} rows (--output FILE saves all)" * (rows.height > SHOWN_ROWS)
    show(shown, format_, f"Surprisal in {options['unit']}{more}")
    show_finding(surprisal_finding(rows, level, options["unit"]))
