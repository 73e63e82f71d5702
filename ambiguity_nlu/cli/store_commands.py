"""`ambi store`: looking after a store, and sharing it."""

from pathlib import Path
from typing import Any

import click

from ambiguity_nlu.cli import options
from ambiguity_nlu.cli.output import format_option, show, show_record
from ambiguity_nlu.progress import note

models_option = options.model_option(required=False, multiple=True)
yes_option = click.option("--yes", is_flag=True, help="Do not ask first.")


@click.group()
def store() -> None:
    """Inspect, check, tidy and share the feature store.

    \b
    Example:
      ambi store info
    """


@store.command()
@format_option
@options.store_option
def info(store: Any, format_: str) -> None:
    """Show the stored activations and their size, by model and layer.

    \b
    Example:
      ambi store info --format csv
    """
    from ambiguity_nlu.featurestore import upkeep

    show(upkeep.info(store), format_)
    note(f"{store.path} takes {upkeep.disk_bytes(store) / 1e6:,.1f} MB.")


@store.command()
@click.option("--repair", is_flag=True, help="Set bad files aside, so that only their rows are computed again.")
@format_option
@options.store_option
def verify(store: Any, repair: bool, format_: str) -> None:
    """Find truncated, altered, missing and orphaned files.

    Exits with 1 if stored rows are damaged and were not repaired.

    \b
    Example:
      ambi store verify --repair
    """
    from ambiguity_nlu.featurestore import upkeep

    faults = upkeep.verify(store, repair)
    if len(faults) or format_ != "table":
        show(faults, format_)
    if faults.is_empty():
        note("Every file matches its checksums.")
    elif repair:
        note(f"Repaired. Repeat your commands to compute what was lost. You may delete {store.folder.aside}.")
    elif (faults["fault"] == "orphaned").all():
        note("No row is damaged. An interrupted run can leave orphans; --repair sets them aside.")
    else:
        raise click.ClickException("The store is damaged. Restore these files from a copy, or run this with --repair.")


@store.command()
@click.option(
    "--grace",
    type=click.FloatRange(min=0),
    default=60,
    show_default=True,
    help="Minutes that a replaced file is kept for its readers. 0 frees all space now: use it when nobody reads.",
)
@format_option
@options.store_option
def compact(store: Any, grace: float, format_: str) -> None:
    """Join small segments, and free the space of removed rows.

    Files that hold removed text are deleted at once, whatever the grace, and so then is the folder set-aside.

    \b
    Example:
      ambi store compact --grace 0
    """
    from ambiguity_nlu.featurestore import upkeep

    result = upkeep.compact(store, grace)
    show_record(vars(result), format_)
    if result.waiting_bytes:
        note(f"Run this again in {grace:g} minutes to free the {result.waiting_bytes / 1e6:,.1f} MB that wait.")


@store.command()
@models_option
@options.layers_option
@click.option("--template", multiple=True, help="A stored template's name. Repeatable.")
@click.option("--dataset", multiple=True, help="A stored dataset's name, as in the column config. Repeatable.")
@yes_option
@format_option
@options.store_option
def remove(
    store: Any,
    model: tuple[str, ...],
    layers: str | None,
    template: tuple[str, ...],
    dataset: tuple[str, ...],
    yes: bool,
    format_: str,
) -> None:
    """Remove results by model, layer, template or dataset, after showing them.

    Several options remove what matches them all. A dataset goes with everything that was computed from its texts, and
    a model with the datasets that no other model has results for. `ambi store compact` then deletes the files.

    \b
    Example:
      ambi store remove --model openai-community/gpt2 --layers 0-3
    """
    from ambiguity_nlu.featurestore import upkeep

    def preview(counts: Any) -> None:
        if format_ != "table":
            show(counts, format_)
        elif len(counts):
            show(counts.drop("model_id", *(each.name for each in counts if each.is_null().all())), format_)

    removed = upkeep.remove(store, model, layers, template, dataset, yes=yes, show=preview)
    note("Nothing matches." if removed.is_empty() else "Removed. The files stay on disk until `ambi store compact`.")


@store.command()
@click.argument("source", type=click.Path(exists=True, file_okay=False, path_type=Path))
@models_option
@options.layers_option
@format_option
@options.store_option
def merge(store: Any, source: Path, model: tuple[str, ...], layers: str | None, format_: str) -> None:
    """Add what another store has and this one lacks.

    This store's values and names keep their meaning: a different dataset of the same name arrives as NAME~2.

    \b
    Example:
      ambi store merge /shared/colleague/store --layers 8
    """
    from ambiguity_nlu.featurestore import upkeep

    show_record(vars(upkeep.merge(store, source, model, layers)), format_)


@store.command()
@click.argument("repo_id")
@models_option
@options.layers_option
@click.option("--public", is_flag=True, help="Let anyone read it, prompts and datasets included.")
@yes_option
@format_option
@options.store_option
def push(
    store: Any, repo_id: str, model: tuple[str, ...], layers: str | None, public: bool, yes: bool, format_: str
) -> None:
    """Upload what a Hub dataset repository lacks, privately unless asked.

    It first lists the models, datasets and columns that will leave, and asks. Columns with no role, annotators and
    local paths stay here. If it is interrupted, the same command goes on from its last commit.

    \b
    Example:
      ambi store push my-lab/features --model google/flan-t5-base --layers 6-10
    """
    from ambiguity_nlu.featurestore import upkeep

    show_record(vars(upkeep.push(store, repo_id, model, layers, public, yes=yes)), format_)


@store.command()
@click.argument("repo_id")
@models_option
@options.layers_option
@format_option
@options.store_option
def pull(store: Any, repo_id: str, model: tuple[str, ...], layers: str | None, format_: str) -> None:
    """Download what a pushed store has and this one lacks.

    \b
    Example:
      ambi store pull my-lab/features --layers 8
    """
    from ambiguity_nlu.featurestore import upkeep

    show_record(vars(upkeep.pull(store, repo_id, model, layers)), format_)
