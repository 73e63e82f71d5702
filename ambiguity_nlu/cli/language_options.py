"""Options of the commands that sample from a model or score with one."""

from collections.abc import Callable

import click

from ambiguity_nlu.cli.options import Command, chat_option, seed_option, together, truncate_option

join_option = click.option(
    "--join",
    type=click.Choice(["space", "newline", "none", "separate"]),
    help="What stands between a context and its utterance. separate is nothing, with the two tokenised apart, as in "
    "the information value paper.  [default: newline in dialogue, else space]",
)


def decoding_option(multiple: bool = False) -> Callable[[Command], Command]:
    return click.option(
        "--decoding",
        multiple=multiple,
        default=["unbiased"] if multiple else "unbiased",
        show_default=True,
        help="unbiased, temperature=0.75, top-k=40, nucleus=0.9 or typical=0.2." + " Repeatable." * multiple,
    )


def samples_option(default: int | None, shown: str | bool = True) -> Callable[[Command], Command]:
    return click.option(
        "-n", "n", type=click.IntRange(min=1), default=default, show_default=shown, help="Samples for each context."
    )


contexts_options = together(
    click.option("--limit", type=click.IntRange(min=1), help="Use only this many contexts, the first ones."),
    click.option("--split", help="Use only this split.  [default: all]"),
)
sampling_options = together(
    click.option(
        "--template",
        help="How a context is put to the model: a template's name, a file that holds one, or text with {context} in "
        "it.  [default: the task's, for this kind of model]",
    ),
    chat_option,
    click.option(
        "--stop",
        type=click.Choice(["eos", "line", "sentence"]),
        help="End a sample where the model does, or already after its first line or sentence.  [default: the task's]",
    ),
    click.option(
        "--max-new-tokens", type=click.IntRange(min=1), help="Cap on length.  [default: the corpus's, or 100]"
    ),
    seed_option,
    truncate_option,
)
