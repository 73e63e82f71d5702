"""`ambi extract`."""

from typing import Any

import click

import ambiguity_nlu as ambi
from ambiguity_nlu.cli import options
from ambiguity_nlu.cli.data_options import data_options, scheme_options
from ambiguity_nlu.cli.output import format_option, show


@click.command()
@click.argument("data", nargs=-1, required=True)
@options.model_option()
@options.layers_option
@options.pooling_option
@options.template_option
@options.chat_option
@options.truncate_option
@click.option(
    "--label-scores/--no-label-scores",
    default=True,
    show_default=True,
    help="Score the task's labels on validation and test rows in the same pass, so that `ambi probe` runs no model.",
)
@scheme_options
@data_options
@format_option
@options.running_options
@options.cluster_options
def extract(data: tuple[str, ...], template: tuple[str, ...], format_: str, **chosen: Any) -> None:
    """Store a model's hidden states for datasets or your own prompts.

    Each DATA is a config's name, or a file of your own. Only what the store lacks is computed. A sequence classifier
    reads each row's own text or pair, and its class probabilities are stored too.

    \b
    Example:
      ambi extract snli mnli --model google/flan-t5-base --layers 4,8-12
    """
    show(ambi.extract(data, templates=template, **chosen), format_)
