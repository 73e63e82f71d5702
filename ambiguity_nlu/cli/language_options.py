"""Options of the commands that sample from a model or score with one."""

from collections.abc import Callable

import click

from ambiguity_nlu.cli.options import TASKS, Command, chat_option, seed_option, together, truncate_option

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
scoring_options = together(
    click.option(
        "--boundary-correction/--no-boundary-correction",
        default=True,
        show_default=True,
        help="Count the probability of a space with the word that it ends. Without it, a word's surprisal is the plain "
        "sum over its tokens.",
    ),
    click.option(
        "--window",
        type=click.IntRange(min=3),
        help="The most tokens that the model reads at once when it scores. For a longer text the window slides.  "
        "[default: the model's own, up to 4096]",
    ),
    click.option(
        "--least-context",
        type=click.IntRange(min=1),
        help="Once the window slides, each token is scored after at least this many.  [default: half the window]",
    ),
)
sampling_options = together(
    click.option(
        "--task",
        type=TASKS,
        help="What is to be produced, which chooses the prompt and where a sample ends.  [default: the dataset's]",
    ),
    click.option("--language", help="Code of the productions' language, such as de.  [default: the dataset's, or en]"),
    click.option(
        "--template",
        help="How a context is put to the model: a template's name, a file that holds one, or text with {context} in "
        "it.  [default: the task's, for this kind of model]",
    ),
    chat_option,
    click.option(
        "--stop",
        type=click.Choice(["eos", "line", "sentence", "word"]),
        help="End a sample where the model does, or already after its first line, sentence or word.  "
        "[default: the task's]",
    ),
    click.option(
        "--max-new-tokens",
        type=click.IntRange(min=1),
        help="Cap on length.  [default: the corpus's; else 100, or 20 for a word]",
    ),
    seed_option,
    truncate_option,
)
