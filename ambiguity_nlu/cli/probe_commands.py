"""`ambi probe`, `ambi detect` and `ambi reproduce`."""

from pathlib import Path
from typing import Any

import click

import ambiguity_nlu as ambi
from ambiguity_nlu.cli import options
from ambiguity_nlu.cli.data_options import data_options
from ambiguity_nlu.cli.options import FOLDER, SHARE, together
from ambiguity_nlu.cli.output import format_option, show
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
    options.model_option(),
    options.layers_option,
    click.option("--combine", type=int, default=1, metavar="K", help="Let the K best layers decide together."),
    click.option("--probe", type=click.Choice(["mlp", "linear"]), default="mlp", show_default=True, help="Its form."),
    click.option("--seeds", type=int, default=5, show_default=True, help="Probes trained at each layer."),
    options.seed_option,
    click.option("--epochs", type=int, help="The most; the best is kept.  [default: 20; 5 if label-free]"),
    click.option("--learning-rate", type=float, help="At the first step.  [default: 5e-3; 1e-3 if linear]"),
    click.option("--average-templates", is_flag=True, help="Average each row's states over its split's templates."),
    click.option("--entropy/--no-entropy", default=True, help="The label-entropy baseline, which runs the model."),
    options.pooling_option,
    options.chat_option,
    options.truncate_option,
    options.report_option,
    format_option,
)


@click.command(cls=ListOptions)
@click.argument("data", nargs=-1, required=True)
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
@options.template_option
@data_options
@options.running_options
def probe(data: tuple[str, ...], template: tuple[str, ...], format_: str, **given: Any) -> None:
    """Train a probe for ambiguity on each layer of a model, and test it beside baselines.

    DATA is a config's name or your own labelled file; several are trained on together. Missing hidden states are
    computed, and results are kept in the store.

    \b
    Example:
      ambi probe snli --model google/flan-t5-base --report snli.html --save detector
    """
    show_result(ambi.probe(data, templates=template, **given), format_)


def show_result(result: Any, format_: str) -> None:
    from ambiguity_nlu.reports import probe_tables

    if format_ == "table":
        for name in result.features.study.names("test"):
            show(probe_tables.by_method(result, name), format_, probe_tables.heading(result, name))
    else:
        show(result.table.drop("position"), format_)
    for text in result.notes:
        note(f"Note: {text}")


@click.command()
@click.argument("detector", metavar="DIR", type=FOLDER)
@click.argument("data")
@base_rate_option("the detector's")
@click.option("--model", help="Where the detector's model now is. Any other model is refused.")
@data_options
@format_option
@options.running_options
def detect(detector: Path, data: str, format_: str, **given: Any) -> None:
    """Give each input its probability of being ambiguous.

    DIR is a detector from `ambi probe --save`. DATA is a config's name or a file with the detector's fields.

    \b
    Example:
      ambi detect detector pairs.csv --format csv
    """
    show(ambi.detect(detector, data, **given), format_)


@click.command()
@click.option("--rebuilt", is_flag=True, help="Use snli, mnli-lite and goemotions, not the paper's released splits.")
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
    from ambiguity_nlu.reports import probe_tables

    found = ambi.reproduce(**given)
    if format_ == "table":
        for number, title in TITLES.items():
            show(probe_tables.beside_paper(found, number), format_, f"{title} (accuracy %; * chosen on validation)")
    else:
        show(found.table.drop("position"), format_)
    for text in found.notes:
        note(f"Note: {text}")
