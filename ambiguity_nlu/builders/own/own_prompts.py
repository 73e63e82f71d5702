"""A table of prompts, or of fields for a template. Every row is kept, in order."""

import polars as pl

from ambiguity_nlu.builders.own.roles import Roles, free_names
from ambiguity_nlu.builders.rendering import rendered
from ambiguity_nlu.catalog.templates import task_templates
from ambiguity_nlu.data import Data
from ambiguity_nlu.readers import LINE, texts
from ambiguity_nlu.readers.records import as_written
from ambiguity_nlu.template import RAW


def own_prompts(name: str, roles: Roles, templated: bool) -> Data:
    """`templated` says that a template will follow, so that no column need be a prompt and texts may be blank."""
    frame = roles.frame
    ids = roles.text("id")
    if ids is None or ids.has_nulls() or ids.n_unique() < len(ids):
        roles = roles.without("id")
        frame = frame.rename(free_names(["id"], frame.columns), strict=False)
        ids = pl.int_range(1, frame.height + 1, eager=True).cast(pl.String)
    splits = roles.splits()
    rows = frame.with_columns(id=ids, split=pl.lit("test") if splits is None else splits)
    found = roles.taken("text", "context", "premise", "hypothesis")
    rows = rows.with_columns(roles.frame[names[0]].alias(role) for role, names in found.items())
    pair = "premise" in found and "hypothesis" in found
    named = [role for role in ("prompt", "text") if roles.named.get(role)]
    role = next((role for role in (*named, "prompt", *(() if pair else ("text", "context"))) if roles.one(role)), None)
    if pair:
        rows = rows.with_columns(
            roles.text(each, required=not (templated or role)) for each in ("premise", "hypothesis")
        )
    if role:
        prompts = texts(roles.frame, roles.all(role)[0], required=not templated, strip=False)
        rows = rows.with_columns(prompt=prompts)
        rows = rows.with_columns(text=prompts) if role == "text" or "text" not in found else rows
    elif not pair and not templated:
        raise roles.missing("the prompts", "prompt=NAME, or fill a --template from the columns")

    rows = rows.drop(LINE, "template", "prompt_hash", strict=False)
    fields = ["premise", "hypothesis"] if pair else ["text"] if role else []
    taken = roles.taken("id", "split", *([role] if role else []), *(fields if pair else []))
    used = {"id", "split", *fields, *(["prompt"] if role else []), *(name for each in taken.values() for name in each)}
    own, template = [name for name in rows.columns if name not in used], RAW if role else task_templates("nli")[0]
    templates = {}
    if (role or pair) and not any(rows[field].has_nulls() for field in template.fields):
        templates = {template.name: template}
        rows = rendered(rows.with_columns(template=pl.lit(template.name)), templates)
    task, table = "nli" if pair else None, as_written(roles.frame)
    return Data(name, "prompts", rows, templates, table=table, task=task, fields=fields, roles=taken, own_columns=own)
