"""The user's table, handed to the builder for its kind."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from ambiguity_nlu.builders.assembly import assemble
from ambiguity_nlu.builders.own.account import say_how_read
from ambiguity_nlu.builders.own.aligned_files import aligned_table
from ambiguity_nlu.builders.own.exports import annotation_roles
from ambiguity_nlu.builders.own.own_annotations import EVIDENCE, own_ambiguity
from ambiguity_nlu.builders.own.own_language import own_productions, own_psychometric
from ambiguity_nlu.builders.own.own_prompts import own_prompts
from ambiguity_nlu.builders.own.own_table import name_of_file, open_table, origin_of
from ambiguity_nlu.builders.own.reading import Reading
from ambiguity_nlu.builders.own.roles import Roles, expected_names
from ambiguity_nlu.builders.splits import in_split_order
from ambiguity_nlu.data import Data, Kind
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.progress import note


def own_data(source: Any, kind: Kind | None, reading: Reading, templated: bool = False) -> Data:
    """The user's data, ready for a model. Where `kind` is None, the columns decide."""
    data = own_items(source, kind, reading, templated, needs_text=True)
    if data.kind == "prompts":
        return data
    if data.kind != "ambiguity":
        return replace(data, rows=in_split_order(data.rows))
    source = pl.col("source").fill_null(data.name) if "source" in data.rows.columns else pl.lit(data.name)
    return assemble(replace(data, rows=data.rows.with_columns(source=source)), reading.rules)


def own_items(
    source: Any, kind: Kind | None, reading: Reading, templated: bool = False, needs_text: bool = False
) -> Data:
    """The user's rows or items as they were read, having said how."""
    if (aligned := aligned_table(source, reading.columns, reading.encoding)) is None:
        frame, where, name = open_table(source, expected_names(reading.columns), reading.encoding)
    else:
        frame, where, name = aligned, str(source), name_of_file(Path(source))
    name = reading.name or name
    try:
        roles, found = _roles_and_kind(frame, kind, reading)
        if found == "prompts":
            data = own_prompts(name, roles, templated)
        elif found == "ambiguity":
            data = own_ambiguity(name, roles, reading.scheme, reading.rules, needs_text)
        else:
            data = own_productions(name, roles) if found == "productions" else own_psychometric(name, roles)
    except BadInput as error:
        raise BadInput(f"{where}: {error}") from None
    data = replace(data, origin=origin_of(source))
    say_how_read(where, data, reading.scheme)
    if kind is None and found == "prompts" and data.own_columns and not reading.prompts_first:
        note("  If one of those holds labels, name it with --column label=NAME or --column votes=NAME,NAME.")
    return data


def _roles_and_kind(frame: pl.DataFrame, kind: Kind | None, reading: Reading) -> tuple[Roles, Kind]:
    # Whoever names the column of labels wants the rows as they are labelled, whatever else is asked of them.
    named = any(reading.columns.get(role) for role in EVIDENCE)
    if kind not in (None, "ambiguity") and not (kind == "prompts" and named):
        return Roles.of(frame, reading.columns), kind
    has_prompts = reading.columns.get("prompt") or Roles.of(frame, {}).one("prompt")
    if kind is None and not named and reading.prompts_first and has_prompts and "productions" not in reading.columns:
        return Roles.of(frame, reading.columns), "prompts"
    roles = annotation_roles(frame, reading.columns).with_target(reading.target)
    return roles, kind if kind == "ambiguity" else _kind(roles)


def _kind(roles: Roles) -> Kind:
    def has(*names: str) -> bool:
        return any(roles.all(name) for name in names)

    if any(roles.named.get(role) for role in EVIDENCE):
        return "ambiguity"
    if has("word") and has("passage", "position", "times", "ratings", "context") and not has(*EVIDENCE):
        return "psychometric"
    if has("ratings", "times") and has("utterance") and (has("context") or not has(*EVIDENCE)):
        return "psychometric"
    if has("context") and has("utterance") and not has(*EVIDENCE) and "productions" not in roles.named:
        return "psychometric"
    if has("context", "source", "prompt") and has("productions") and not has(*EVIDENCE):
        return "productions"
    # Where there are annotators there are labels, and the message will ask which column holds them.
    return "ambiguity" if has(*EVIDENCE, "annotator") else "prompts"
