"""`ambi probe`, `ambi detect` and `ambi reproduce`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

import ambiguity_nlu as ambi
from ambiguity_nlu.cli import options
from ambiguity_nlu.cli.data_options import data_options, scheme_options
from ambiguity_nlu.cli.options import FOLDER, SHARE, TASKS, together
from ambiguity_nlu.cli.output import format_option, show
from ambiguity_nlu.cli.terminal_table import show_finding
from ambiguity_nlu.progress import note

LISTS = ("--test-on", "--tune-on")


class ListOptions(click.Command):
    """Read `--test-on a b` as two test sets. Click would take `b` for a dataset to train on."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spelled: list[str] = []
        option = None
        for word in args:
            if word.startswith("-"):
                option = name if (name := word.partition("=")[0]) in LISTS else None
            elif option and spelled[-1] != option:
                spelled.append(option)
            spelled.append(word)
        return super().parse_args(ctx, spelled)


def base_rate_option(default: str) -> Any:
    return click.option(
        "--base-rate",
        type=SHARE,
        help=f"The share of real inputs that are ambiguous.  [default: {default}]",
    )


sweep_options = together(
    options.layers_option,
    click.option("--combine", type=int, default=1, metavar="K", help="Let the K best layers decide together."),
    click.option(
        "--probe",
        type=click.Choice(["mlp", "linear", "ridge"]),
        help="Its form. A ridge probe is linear, and solved under a penalty that validation chooses.  "
        "[default: mlp for ambiguity, else ridge]",
    ),
    click.option("--seeds", type=int, default=5, show_default=True, help="Probes trained at each layer."),
    options.seed_option,
    click.option(
        "--epochs", type=int, help="The most epochs to train; the best is kept.  [default: 20; 5 if label-free]"
    ),
    click.option(
        "--learning-rate", type=float, help="The learning rate at the first step.  [default: 5e-3; 1e-3 if linear]"
    ),
    click.option("--average-templates", is_flag=True, help="Average each row's states over its split's templates."),
    click.option(
        "--entropy/--no-entropy", default=True, help="The baselines from the model's own label probabilities."
    ),
    options.pooling_option,
    options.chat_option,
    options.truncate_option,
    options.report_option,
    format_option,
)


@click.command(cls=ListOptions)
@click.argument("data", nargs=-1, required=True)
@options.model_option(multiple=True)
@click.option(
    "--target",
    default="ambiguity",
    show_default=True,
    help="What to predict: ambiguity, votes (people's shares of each label), variability (how much people's "
    "productions differ), or the name of a column of classes or numbers.",
)
@click.option(
    "--target-kind",
    type=click.Choice(["class", "number"]),
    help="What that column holds.  [default: as its cells say; a few whole numbers do not say]",
)
@click.option("--folds", type=int, metavar="K", help="Cross-validate by group, so that every row is tested once.")
@click.option("--test-on", multiple=True, metavar="DATA...", help="Also test on these.")
@click.option(
    "--tune-on", multiple=True, metavar="DATA...", help="Make all choices on these, not on DATA's validation."
)
@click.option("--label-free", is_flag=True, help="Train on task labels alone, with the paper's Equation 1.")
@click.option("--lambda", "lambdas", type=float, multiple=True, help="A lambda to try for it. Repeatable.")
@click.option("--save", type=FOLDER, help="Write the chosen probe here, as a detector.")
@base_rate_option("the source's, before balancing")
@sweep_options
@click.option(
    "--select",
    type=click.Choice(["auroc", "accuracy"]),
    default="auroc",
    show_default=True,
    help="The validation score that chooses the epoch and layer.",
)
@click.option("--keep-overlap", is_flag=True, help="Train even on texts that another of the datasets holds out.")
@click.option("--balance/--no-balance", default=True, help="Train on as many clear as ambiguous rows of your own file.")
@click.option("--distance", help="For variability, a distance of `ambi variability`.  [default: lexical-1]")
@click.option(
    "-n",
    "n",
    type=click.IntRange(min=0),
    default=10,
    show_default=True,
    help="For variability, the model's samples in its baseline; 0 for none.",
)
@click.option("--task", type=TASKS, help="For variability, the task that chooses the samples' prompt.")
@click.option("--language", help="For variability, the productions' language, such as de.  [default: the data's]")
@options.template_option
@data_options
@scheme_options
@options.running_options
def probe(data: tuple[str, ...], template: tuple[str, ...], format_: str, **given: Any) -> None:
    """Train a probe on each layer of a model, and test it beside baselines.

    DATA is a config's name or your own file; several are trained on together. Several models are each probed,
    compared, and joined in one probe. Missing hidden states are computed, and results are kept in the store.

    \b
    Example:
      ambi probe snli --model google/flan-t5-base --report snli.html --save detector
      ambi probe chaosnli-snli --target votes --folds 5 --model google/flan-t5-base
    """
    show_result(ambi.probe(data, templates=template, **given), format_)


def show_result(result: Any, format_: str) -> None:
    from ambiguity_nlu.reports import probe_findings, probe_tables

    names = result.features.study.names("test")
    tables = (table for name in names for table in probe_tables.all_tables(result, name))
    _show(result, tables, probe_findings.finding(result), format_)


def _show(result: Any, tables: Iterable[tuple[str, Any]], finding: list[str], format_: str) -> None:
    if format_ == "table":
        for title, table in tables:
            show(table, format_, title)
    else:
        show(result.table.drop("position"), format_)
    for text in result.notes:
        note(f"Note: {text}")
    if format_ == "table":
        show_finding(finding)


@click.command()
@click.argument("detector", metavar="DIR", type=FOLDER)
@click.argument("data")
@base_rate_option("the detector's")
@click.option("--model", multiple=True, help="Where a model of the detector now is. Any other is refused. Repeatable.")
@options.truncate_option
@data_options
@format_option
@options.running_options
def detect(detector: Path, data: str, format_: str, **given: Any) -> None:
    """Score new rows with a saved probe.

    DIR is a detector from `ambi probe --save`. DATA is a config's name or a file with the detector's fields. Its rows
    and columns come back in order, with the probability of ambiguity or the detector's other predictions. A row with
    no text gets no score, and is counted.

    \b
    Example:
      ambi detect detector pairs.csv --output scored.csv
    """
    show(ambi.detect(detector, data, **given), format_)


@click.command()
@click.option("--rebuilt", is_flag=True, help="Use snli, mnli-lite and goemotions, not the paper's released splits.")
@options.model_option()
@sweep_options
@options.sources_option
@options.folder_option
@options.running_options
def reproduce(format_: str, **given: Any) -> None:
    """Rerun the experiments of Park and Kim (2025) with any model.

    Prints Tables 4 to 7, on the released splits beside the paper's numbers. The report adds Figure 1.

    \b
    Example:
      ambi reproduce --model facebook/opt-iml-1.3b --report paper.html
    """
    from ambiguity_nlu.probes.paper import TITLES
    from ambiguity_nlu.reports import probe_findings, probe_tables

    found = ambi.reproduce(**given)
    tables = (
        (f"{title} (accuracy %; * chosen on validation)", probe_tables.beside_paper(found, number))
        for number, title in TITLES.items()
    )
    _show(found, tables, probe_findings.reproduction_finding(found), format_)
