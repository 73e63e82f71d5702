"""The `ambi` group. Commands parse, call one library function, and print.

A command imports the library inside its body, so that help and small queries start fast.
"""

import atexit
import gc
import io
import shlex
import sys
from importlib import import_module
from typing import Any

import click

from ambiguity_nlu.errors import AmbiError
from ambiguity_nlu.progress import COMMAND

JOBS = {
    "Try it": {"demo": "demo_command"},
    "Datasets and annotations": {
        "agreement": "agreement_command",
        **dict.fromkeys(("catalog", "build", "audit", "publish"), "dataset_commands"),
    },
    "Probes of hidden states": dict.fromkeys(("probe", "detect", "reproduce"), "probe_commands"),
    "Productions and reading": {
        **dict.fromkeys(("generate", "surprisal"), "language_commands"),
        **dict.fromkeys(("variability", "information-value", "psychometrics"), "metric_commands"),
    },
    "The feature store": {"extract": "extract_command", "sql": "sql_command", "store": "store_commands"},
}
"""The commands as the help page groups them, each with the module here that holds it."""
COMMANDS = {name: module for commands in JOBS.values() for name, module in commands.items()}


class Ambi(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"{__name__}.{COMMANDS[cmd_name]}"), cmd_name.replace("-", "_"))
        command.short_help = (command.help or "").partition("\n")[0]  # Click would cut it to fit one line.
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for job, names in JOBS.items():
            commands = [(name, self.get_command(ctx, name)) for name in names]
            with formatter.section(job):
                formatter.write_dl(
                    [(name.ljust(width), command.short_help or "") for name, command in commands if command]
                )

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        COMMAND.set(shlex.join(["ambi", *args]))
        ctx.call_on_close(lambda: COMMAND.set(None))
        if command and not ctx.resilient_parsing:
            _refuse_repeats(command, rest, ctx)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (AmbiError, OSError) as error:
            raise click.ClickException(str(error)) from error
        except RuntimeError as error:
            if str(error) == "Query interrupted":  # How DuckDB reports Ctrl-C.
                raise click.Abort from None
            raise


def _refuse_repeats(command: click.Command, words: list[str], ctx: click.Context) -> None:
    """Click would keep the last value of an option without a word."""
    if isinstance(command, click.Group) and words and words[0] in command.commands:
        command, words = command.commands[words[0]], words[1:]
    try:
        given = command.make_parser(click.Context(command, ctx)).parse_args(list(words))[2]
    except click.UsageError:
        return  # The real parse reports it, with the command's own usage line.
    for option in given:
        if given.count(option) > 1 and not option.multiple:
            raise click.ClickException(f"{'/'.join(option.opts + option.secondary_opts)} is given twice. Keep one.")


@click.group(cls=Ambi, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="ambiguity-nlu")
def main() -> None:
    """Study ambiguity and variability in language with LLMs.

    \b
    Example:
      ambi build snli && ambi probe snli --model google/flan-t5-base
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Whatever the locale, as results hold users' text.


def run() -> None:
    """`main` in a process of its own. Collecting garbage among torch's and transformers' objects took 2 seconds."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    main()
