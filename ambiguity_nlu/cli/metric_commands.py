"""`ambi variability`, `ambi information-value` and `ambi psychometrics`."""

from typing import Any

import click

import ambiguity_nlu as ambi
from ambiguity_nlu.cli.data_options import data_options
from ambiguity_nlu.cli.language_options import contexts_options, decoding_option, samples_option, sampling_options
from ambiguity_nlu.cli.options import FILE, Command, model_option, report_option, running_options, together
from ambiguity_nlu.cli.output import format_option, show

TITLES = {
    "summary": "Means, with 95% intervals that resample contexts",
    "comparison": "Each producer minus the first, paired by context: below zero is closer to the humans",
    "best": "Spearman correlation with the mean response: the best predictor of each dimension",
    "deltas": "Gain in log-likelihood over the mixed model without predictors",
}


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
        click.option("--language", help="Code of the texts' language, such as de.  [default: the dataset's, or en]"),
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


def _print(function: Command, table: str | None, usual: list[str], format_: str, options: dict[str, Any]) -> None:
    """Print the table asked for, or the usual ones. A program that reads CSV or JSON gets only the first of those."""
    from ambiguity_nlu.reports.intervals import narrowed, readable, with_texts_on_lines

    names = [table] if table else usual if format_ == "table" else usual[:1]
    for name, frame in zip(names, function(table=names, **options), strict=True):
        if format_ != "table":
            show(frame, format_)
            continue
        frame, shared = narrowed(with_texts_on_lines(readable(frame, 2 if name == "deltas" else 3)))
        show(frame, format_, "\n".join(filter(None, [TITLES.get(name), *shared])))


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
    """
    compared = len(set(options["model"])) * len(set(options["decoding"])) > 1
    _print(ambi.variability, table, ["summary", "comparison"] if compared else ["summary"], format_, options)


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
    """Measure how far each utterance lies from the alternatives that a model samples in its context.

    DATA is a psychometric config, or your own file with the columns context and utterance.

    \b
    Example:
      ambi information-value switchboard --model openai-community/gpt2 -n 100 --format csv
    """
    _print(ambi.information_value, table, ["items"], format_, options)


@click.command()
@click.argument("data", nargs=-1, required=True)
@model_option(required=False, multiple=True)
@samples_option(100)
@click.option("--only", type=click.Choice(["surprisal", "information-value"]), help="Take just this from --model.")
@click.option(
    "--predictors",
    type=FILE,
    help="Your own predictors: a table with an id column and a column of numbers for each.",
)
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

    Prints the Spearman correlation of each dimension's best predictor, and the gain in log-likelihood of mixed models.
    Both come with a cross-validated figure, since the best of many predictors flatters itself.

    \b
    Example:
      ambi psychometrics switchboard dailydialog --model openai-community/gpt2
      ambi psychometrics provo --predictors mine.csv
    """
    _print(ambi.psychometrics, table, ["best", "deltas"], format_, options)
