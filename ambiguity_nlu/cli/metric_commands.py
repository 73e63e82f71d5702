"""`ambi variability`, `ambi information-value` and `ambi psychometrics`."""

from functools import partial
from typing import Any

import click

import ambiguity_nlu as ambi
from ambiguity_nlu.cli.data_options import data_options
from ambiguity_nlu.cli.language_options import (
    contexts_options,
    decoding_option,
    samples_option,
    sampling_options,
    scoring_options,
)
from ambiguity_nlu.cli.metric_tables import print_tables
from ambiguity_nlu.cli.options import FILE, Command, model_option, report_option, running_options, together
from ambiguity_nlu.cli.output import format_option


def _metric_options(*distances: str) -> Command:
    return together(
        contexts_options,
        decoding_option(multiple=True),
        sampling_options,
        click.option(
            "--distance",
            multiple=True,
            default=distances,
            show_default=True,
            help="lexical-N or syntactic-N (N is 1 to 3), cosine, euclidean, all, or FILE.py:FUNCTION. Repeatable.",
        ),
        click.option("--tagger", default="hanta", show_default=True, help="Or a spaCy pipeline's name or folder."),
        click.option(
            "--embedder",
            help="Sentence embedder.  [default: all-distilroberta-v1 for English, else a multilingual MiniLM]",
        ),
        click.option(
            "--embedder-tokens",
            type=click.IntRange(min=3),
            help="Embed only the first so many tokens of a text.  [default: the embedder's own limit]",
        ),
        report_option,
        format_option,
        data_options,
        running_options,
    )


@click.command()
@click.argument("data", nargs=-1, required=True)
@model_option(required=False, multiple=True)
@samples_option(None, "as many as the human productions")
@click.option(
    "--table",
    type=click.Choice(["summary", "comparison", "contexts", "worst", "pairs"]),
    help="What to print.  [default: summary, and the comparison of several producers]",
)
@click.option("--worst", type=click.IntRange(min=1), default=3, show_default=True, help="Contexts at each end.")
@click.option("--context", metavar="ID", help="The context whose histograms the report shows.  [default: the worst]")
@_metric_options("lexical-1", "syntactic-2", "cosine")
def variability(table: str | None, format_: str, **options: Any) -> None:
    """Measure how much human productions vary, and compare models' samples with them.

    For each context, H holds the distances between human productions, M those between samples, and C those between a
    sample and a human production. Positive D_mu means that the model varies too much.

    \b
    Example:
      ambi variability wmt14-en-de asset dailydialog-pp --report humans.html
      ambi variability asset --model google/flan-t5-base --decoding unbiased --decoding nucleus=0.9 --limit 100
      ambi variability src.txt --column productions=ref1.txt,ref2.txt --task translation --language de
    """
    from ambiguity_nlu.reports.findings import comparison_finding, variability_finding

    findings: dict[str, Any] = {"summary": variability_finding}
    if len(set(options["model"])) * len(set(options["decoding"])) > 1:
        findings["comparison"] = comparison_finding
    print_tables(partial(ambi.variability, **options), [table] if table else list(findings), findings, format_)


@click.command("information-value")
@click.argument("data", nargs=-1, required=True)
@model_option(multiple=True)
@samples_option(100)
@click.option("--out-of-context/--no-out-of-context", default=True, help="Also sample from the empty context.")
@click.option(
    "--table", type=click.Choice(["items", "summary", "convergence"]), help="What to print.  [default: items]"
)
@_metric_options("all")
def information_value(table: str | None, format_: str, **options: Any) -> None:
    """Measure how far each utterance or word lies from the alternatives that a model samples in its context.

    DATA is a psychometric config, a table with the columns `context` and `utterance`, or one with a word a row. The
    alternatives of a word are next words.

    \b
    Example:
      ambi information-value switchboard --model openai-community/gpt2 -n 100 --output values.csv
    """
    from ambiguity_nlu.reports.findings import information_value_finding

    findings = {"summary": information_value_finding}
    print_tables(partial(ambi.information_value, **options), [table or "items"], findings, format_)


@click.command()
@click.argument("data", nargs=-1, required=True)
@model_option(required=False, multiple=True)
@samples_option(100)
@click.option("--only", type=click.Choice(["surprisal", "information-value"]), help="Take just this from --model.")
@click.option(
    "--predictors",
    type=FILE,
    help="Your own predictors: a table with a column of numbers for each, and the columns to join it on.",
)
@click.option(
    "--on",
    multiple=True,
    metavar="COLUMN",
    help="Join --predictors on this column. Repeatable.  [default: the passage and position of words, or id]",
)
@click.option(
    "--response",
    multiple=True,
    metavar="COLUMN",
    help="Predict this column of numbers. Repeatable.  [default: the ratings or reading times]",
)
@click.option(
    "--control",
    multiple=True,
    metavar="COLUMN",
    help="A predictor of the baseline: a column, the built-in `length` or `frequency`, or `none`. Repeatable; those "
    "given replace the default.  [default: length and frequency for words, else none]",
)
@click.option(
    "--spillover",
    type=click.IntRange(min=0),
    default=0,
    metavar="N",
    help="Add each predictor's and control's values at the N words before, within the passage.",
)
@scoring_options
@click.option(
    "--predictor",
    multiple=True,
    metavar="NAME",
    help="Use only this one: a column of DATA or of --predictors, or a measure such as cosine:min. Repeatable.",
)
@click.option("--replicate", is_flag=True, help="The authors' conventions: REML, 1.0 for nulls, no joining space.")
@click.option("--out-of-context/--no-out-of-context", default=True, help="Also correlate measures out of context.")
@click.option(
    "--table",
    type=click.Choice(["best", "deltas", "correlations"]),
    help="What to print.  [default: best and deltas as tables; best as CSV or JSON]",
)
@_metric_options("all")
def psychometrics(table: str | None, format_: str, **options: Any) -> None:
    """Test how well information value, surprisal or your own predictors account for ratings and reading times.

    Prints the Spearman correlation of each dimension's best predictor, and the gains in log-likelihood and R squared
    of mixed models over a baseline with the controls. Items get intercepts, and so do participants where the data has
    them. Each figure is also held out by context or passage, since the best of many predictors flatters itself.

    \b
    Example:
      ambi psychometrics switchboard dailydialog --model openai-community/gpt2
      ambi psychometrics ucl --model openai-community/gpt2 --response N400 --spillover 1
      ambi psychometrics provo --predictors mine.csv
    """
    from ambiguity_nlu.reports.findings import psychometrics_finding

    names = [table] if table else ["best", "deltas"]
    print_tables(partial(ambi.psychometrics, **options), names, {"deltas": psychometrics_finding}, format_)
