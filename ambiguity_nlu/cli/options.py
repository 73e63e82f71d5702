"""Options that several commands share, declared once so that they mean the same everywhere."""

import functools
import json
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import click

import ambiguity_nlu as ambi
from ambiguity_nlu.progress import note
from ambiguity_nlu.template import Chat

Command = Callable[..., Any]
FOLDER = click.Path(file_okay=False, path_type=Path)
FILE = click.Path(dir_okay=False, path_type=Path)
TASKS = click.Choice(["translation", "simplification", "dialogue", "story", "text", "next-word"])
SHARE = click.FloatRange(0, 1, min_open=True, max_open=True)


def together(*options: Command) -> Command:
    """Several options as one decorator, shown in this order."""
    return lambda command: functools.reduce(lambda inner, option: option(inner), reversed(options), command)


folder_option = click.option(
    "--folder", type=FOLDER, default="ambiguity-nlu", show_default=True, help="The folder that `ambi build` wrote."
)
sources_option = click.option(
    "--sources",
    envvar="AMBI_SOURCES",
    show_envvar=True,
    type=FOLDER,
    help="Folder of source files that are already downloaded.",
)
report_option = click.option(
    "--report",
    type=FILE,
    help="Write a self-contained page (.html), or the figures alone (.png, .pdf).",
)
seed_option = click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True, help="Random seed.")
template_option = click.option(
    "--template",
    multiple=True,
    help="A template's name, a file that holds one, its text with {fields} in braces, or 'all'. Repeatable.",
)
layers_option = click.option("--layers", help="Layers such as 4,8-12; 0 is the embedding, -1 the last.  [default: all]")
pooling_option = click.option(
    "--pooling",
    type=click.Choice(["last", "first", "mean", "max", "none"]),
    help="Which token states to keep.  [default: last; first for encoder-only models]",
)
truncate_option = click.option(
    "--truncate", is_flag=True, help="Keep the end of an input that exceeds the model's window, instead of refusing it."
)


def _chat_variables(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, Any]:
    variables = {}
    for value in values:
        name, equals, text = value.partition("=")
        if not equals:
            raise click.BadParameter("write NAME=VALUE, such as enable_thinking=true")
        try:
            variables[name.strip()] = json.loads(text.lower() if text in ("True", "False") else text)
        except ValueError:
            variables[name.strip()] = text
    return variables


def chat_option(command: Command) -> Command:
    """Pass the command one `chat`, made of three options."""

    @click.option("--chat", is_flag=True, help="Wrap each prompt in the model's chat template, with thinking off.")
    @click.option("--system", metavar="TEXT", help="A system prompt. It implies --chat.")
    @click.option(
        "--chat-option",
        "variables",
        multiple=True,
        metavar="NAME=VALUE",
        callback=_chat_variables,
        help="A variable of the chat template, such as enable_thinking=true. It implies --chat. Repeatable.",
    )
    @functools.wraps(command)
    def joined(chat: bool, system: str | None, variables: dict[str, Any], **options: Any) -> Any:
        return command(chat=Chat(system, variables) if system is not None or variables else chat, **options)

    return joined


def model_option(required: bool = True, multiple: bool = False) -> Callable[[Command], Command]:
    text = "Hub name (NAME or NAME@REVISION), local folder, or a stored model_id."
    return click.option("--model", required=required, multiple=multiple, help=text + " Repeatable." * multiple)


store_path_option = click.option(
    "--store",
    envvar="AMBI_STORE",
    show_envvar=True,
    type=FOLDER,
    help="The feature store.  [default: in your data folder]",
)


def store_option(command: Command) -> Command:
    """For a command that runs no model: pass it `store`, opened without importing what computing needs."""

    @store_path_option
    @functools.wraps(command)
    def opened(store: Path | None, **options: Any) -> Any:
        from ambiguity_nlu.featurestore.storage.storage import Storage

        return command(store=Storage(store), **options)

    return opened


def running_options(command: Command) -> Command:
    """For a command that can run a model: pass it `store`, and print the computed and reused counts."""

    @store_path_option
    @click.option(
        "--dtype",
        type=click.Choice(["float32", "bfloat16", "float16"]),
        help="Compute dtype.  [default: the stored one; else float32 on a CPU, the checkpoint's on a GPU]",
    )
    @click.option("--device", help="Such as cpu or cuda:1.  [default: cuda when present]")
    @click.option("--device-map", type=click.Choice(["auto"]), help="Spread a large model over all devices.")
    @click.option("--trust-remote-code", is_flag=True, help="Allow a model's own Python code to run.")
    @click.option(
        "--bos/--no-bos",
        default=True,
        show_default=True,
        help="Begin a text with the model's start token, for sampling, surprisal and label scores alike.",
    )
    @functools.wraps(command)
    def configured(store: Path | None, cluster: Any = None, workers: int | None = None, **options: Any) -> None:
        if cluster and workers:
            raise click.UsageError("Give --cluster or --workers, not both.")
        runtime = {name: options.pop(name) for name in ("dtype", "device", "device_map", "trust_remote_code", "bos")}
        opened = ambi.FeatureStore(store, cluster=cluster or workers, **runtime)
        with closing(opened.runner.workers):
            command(store=opened, **options)
        note(opened.counts.by_unit())

    return configured


def _shard(ctx: click.Context, param: click.Parameter, value: str | None) -> tuple[int, int] | None:
    if value is None:
        return None
    part, _, count = value.partition("/")
    if not (part.isdecimal() and count.isdecimal()):
        raise click.BadParameter("write it as I/N, such as 2/8")
    return int(part), int(count)


cluster_options = together(
    click.option("--cluster", metavar="ADDRESS", help="Run on the workers of this dask scheduler."),
    click.option("--workers", type=click.IntRange(1, 256), help="Run on this many local processes, one for each GPU."),
    click.option("--shard", metavar="I/N", callback=_shard, help="Do only part I of N, counted from 0 or from 1."),
)
