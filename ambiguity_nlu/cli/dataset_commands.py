"""ambi catalog, build, audit and publish."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import ambiguity_nlu as ambi
from ambiguity_nlu.cli.data_options import column_option, data_options, encoding_option, scheme_options
from ambiguity_nlu.cli.options import (
    FOLDER,
    SHARE,
    TASKS,
    folder_option,
    model_option,
    seed_option,
    sources_option,
    store_path_option,
)
from ambiguity_nlu.cli.output import format_option, show, show_rows
from ambiguity_nlu.progress import note

if TYPE_CHECKING:
    from ambiguity_nlu.builders.manifest import Built


@click.group()
def catalog() -> None:
    """List the datasets and templates, and say where each comes from.

    \b
    Example:
      ambi catalog show snli
    """


@catalog.command("list")
@folder_option
@format_option
def list_(folder: Path, format_: str) -> None:
    """List the configs, with their size and licence and whether they are built.

    \b
    Example:
      ambi catalog list --format json
    """
    from ambiguity_nlu.builders.listing import Entry, entries

    if format_ == "table":
        rows = [(*entry[:4], "yes" * entry.built, entry.licence) for entry in entries(folder)]
        show_rows(Entry._fields[:6], rows, format_)
    else:
        show_rows(Entry._fields, entries(folder), format_)


@catalog.command("show")
@click.argument("name")
@folder_option
@format_option
def show_(name: str, folder: Path, format_: str) -> None:
    """Show a config's task, size, sources, licence, citations and templates.

    \b
    Example:
      ambi catalog show paper-mnli
    """
    from ambiguity_nlu.builders.listing import details

    found = details(name, folder)
    if format_ != "table":
        show_rows(("property", "value"), found, format_)
        return
    # An address is wider than any table, and must stay whole to be copied.
    show_rows(("property", "value"), [row for row in found if row[0] != "file"], format_)
    for _, file in (row for row in found if row[0] == "file"):
        click.echo(file)


@catalog.command()
@folder_option
@format_option
def templates(folder: Path, format_: str) -> None:
    """List the named templates that --template takes.

    \b
    Example:
      ambi catalog templates
    """
    from ambiguity_nlu.builders.listing import all_templates

    show_rows(("template", "task", "use", "text"), all_templates(folder), format_)


@click.command()
@click.argument("data", nargs=-1)
@click.option(
    "--out", "--folder", "out", type=FOLDER, default="ambiguity-nlu", show_default=True, help="The folder to write."
)
@click.option("--name", help="Name the config, so as to keep it beside others.  [default: the config's or the file's]")
@seed_option
@click.option("--split-seed", type=click.IntRange(min=0), default=0, help="Draw other splits.  [default: 0]")
@click.option(
    "--balance/--no-balance",
    default=True,
    show_default=True,
    help="As many clear as ambiguous rows: in each split of a config, or in the training split of your own data.",
)
@click.option("--clear-above", type=SHARE, default=0.8, show_default=True, help="Top label's share, from 20 votes on.")
@click.option("--ambiguous-below", type=SHARE, default=0.6, show_default=True, help="Its share, from 2 votes on.")
@click.option(
    "--clear-spread",
    type=click.FloatRange(0, 0.5),
    default=0.125,
    show_default=True,
    help="On a scale: the most standard deviation of a clear item, as a share of the scale's length.",
)
@click.option(
    "--ambiguous-spread",
    type=click.FloatRange(0, 0.5),
    default=0.25,
    show_default=True,
    help="On a scale: the least of an ambiguous item.",
)
@click.option(
    "--dissent",
    type=click.IntRange(min=1),
    help="Votes for a second label that make an item ambiguous, under 20 votes.  [default: 2 in 5]",
)
@click.option(
    "--min-votes", type=click.IntRange(min=1), help="Votes that a clear item needs.  [default: as most have, up to 5]"
)
@click.option(
    "--kind",
    type=click.Choice(["ambiguity", "productions", "psychometric", "prompts"]),
    help="What your file holds.  [default: by its columns]",
)
@click.option(
    "--task",
    type=TASKS,
    help="The task of your productions or ratings, which picks the prompt for sampling.",
)
@click.option("--language", help="The language of your productions or utterances, such as de.")
@click.option("--licence", "--license", help="The Hub's tag for your data's licence, such as cc-by-4.0.")
@click.option("--samples", is_flag=True, help="Build configs of the model samples that the store holds for DATA.")
@model_option(required=False)
@store_path_option
@click.option("--skip-checksums", is_flag=True, help="Accept files in --sources that differ from the catalog's.")
@sources_option
@column_option
@scheme_options
@encoding_option
@format_option
def build(
    data: tuple[str, ...],
    out: Path,
    samples: bool,
    model: str | None,
    store: Path | None,
    skip_checksums: bool,
    sources: Path | None,
    format_: str,
    **options: Any,
) -> None:
    """Build configs, or your own files, into a folder that `datasets` loads.

    DATA is a config's name, a file, book.xlsx:SHEET, the files of a dataset's splits or their folder, or hf:NAME for
    a dataset on the Hub. With none, every config with small sources is built. Configs that are already in the folder
    stay.

    \b
    Roles for --column ROLE=NAME:
      any file     id, split
      ambiguity    text, premise, hypothesis, prompt, group, source, annotator, gold, ambiguous;
                   and one of: label, votes, by_annotator, counts, label_set
      productions  context, productions, producer
      ratings      context, context_id, utterance, ratings, times, words, participant
      words        word, passage, position

    \b
    Example:
      ambi build snli asset
      ambi build tweets.csv --column text=tweet --column votes=ann1,ann2,ann3
    """
    from ambiguity_nlu.api.build import build_samples
    from ambiguity_nlu.builders.door import Door
    from ambiguity_nlu.builders.sources import Sources

    if samples or model:
        opened = ambi.FeatureStore(store)
        written = build_samples(
            data, model, Door(sources, options["columns"], out, opened.dataset, options["encoding"]), opened
        )
    else:
        rules = ambi.Rules(**{field.name: options.pop(field.name) for field in dataclasses.fields(ambi.Rules)})
        written = ambi.build(data, out, sources=Sources.of(sources, not skip_checksums), rules=rules, **options)
    _show_built(written, format_)
    example = "snli" if "snli" in written else next(iter(written))
    note(f'Load with: datasets.load_dataset("{out}", "{example}")')


def _show_built(written: dict[str, Built], format_: str) -> None:
    splits = ("train", "validation", "test")
    rows = []
    for name, built in written.items():
        sizes = [built["rows"].get(split, 0) for split in splits]
        rows.append((name, built["kind"], *sizes, len(built["info"]["audit"]["findings"])))
    show_rows(("config", "kind", *splits, "audit_findings"), rows, format_)
    if flagged := [name for name, built in written.items() if not built["info"]["audit"]["passed"]]:
        note(f"See the findings with: ambi audit {' '.join(flagged)}")


@click.command()
@click.argument("data", nargs=-1, required=True)
@click.option("--strict", is_flag=True, help="Exit with status 1 if a DATA has a finding of its own.")
@scheme_options
@data_options
@format_option
def audit(data: tuple[str, ...], strict: bool, format_: str, **reading: Any) -> None:
    """Check datasets for leaks, imbalance and shortcuts.

    Finds duplicates and groups that cross splits, or cross into the training rows of another DATA or built config;
    labels that follow the source or the template; and what source, length and TF-IDF alone can predict.

    \b
    Example:
      ambi audit paper-mnli mnli-lite
    """
    checks = ambi.audit_data(data, **reading)
    findings = checks.drop_nulls("finding")
    if format_ == "table":
        flags = checks["finding"].is_not_null().replace_strict({True: "!", False: ""})
        show(checks.drop("finding").with_columns(flag=flags), format_)
        if findings.height:
            show(findings.select("config", "finding"), format_, "Findings")
    else:
        show(checks, format_)
    own = findings.filter(findings["check"] != "overlap")
    for name in checks["config"].unique(maintain_order=True):
        count = own.filter(config=name).height
        note(f"{name}: {f'{count} findings of its own' if count else 'passed'}")
    # An overlap with another config is only a caution: nothing says that the two will be used together.
    if strict and own.height:
        raise click.exceptions.Exit(1)


@click.command()
@click.argument("repo_id")
@click.argument("configs", nargs=-1)
@click.option("--public", is_flag=True, help="Let everyone see the repository.  [default: private]")
@click.option(
    "--keep-column",
    "keep",
    multiple=True,
    metavar="NAME",
    help="Also send this column of your own, which has no role. Repeatable.",
)
@folder_option
@format_option
def publish(
    repo_id: str, configs: tuple[str, ...], public: bool, keep: tuple[str, ...], folder: Path, format_: str
) -> None:
    """Upload built configs to the Hugging Face Hub, in one commit.

    With no CONFIGS, all are uploaded whose sources state a licence. Name a config to upload it regardless.

    \b
    Example:
      ambi publish your-name/ambiguity-nlu
    """
    result = ambi.publish(repo_id, configs, folder, public, keep_columns=keep)
    show_rows(("config", "url"), [(name, result.url) for name in result.configs], format_)
    if result.left_out:
        note(f"Left out, as a source states no licence: {', '.join(result.left_out)}. Name one to publish it.")
