"""A table of prompts, or of fields for a template. Every row is kept, in order."""

import polars as pl

from ambiguity_nlu.builders.own.roles import Roles
from ambiguity_nlu.builders.rendering import rendered
from ambiguity_nlu.catalog.templates import task_templates
from ambiguity_nlu.data import Data
from ambiguity_nlu.readers import LINE, texts
from ambiguity_nlu.template import RAW


def own_prompts(name: str, roles: Roles, templated: bool) -> Data:
    """`templated` says that a template will follow, so that no column need be a prompt."""
    frame = roles.frame
    ids = roles.text("id")
    if ids is None or ids.has_nulls() or ids.is_duplicated().any():
        if "id" in frame.columns:
            frame = frame.with_columns(file_id="id")
        ids = pl.int_range(1, frame.height + 1, eager=True).cast(pl.String)
    splits = roles.splits()
    rows = frame.with_columns(id=ids, split=pl.lit("test") if splits is None else splits)
    pair = [roles.one("premise"), roles.one("hypothesis")]
    rows = rows.with_columns(
        pl.col(found).alias(role) for role in ("text", "context", "premise", "hypothesis") if (found := roles.one(role))
    )
    named = next((roles.one(role) for role in ("prompt", "text") if role in roles.named), None)
    prompt = named or roles.one("prompt") or (None if all(pair) else roles.one("text") or roles.one("context"))
    template = None
    task, fields = ("nli", ["premise", "hypothesis"]) if all(pair) else (None, [])
    if prompt:
        rows, template = rows.with_columns(prompt=texts(frame, prompt, required=not templated, strip=False)), RAW
        if "text" not in rows.columns:
            rows = rows.with_columns(text="prompt")
    elif all(pair):
        rows = rows.with_columns(roles.text(role, required=True) for role in fields)
        template = task_templates("nli")[0]
    elif not templated:
        raise roles.missing("the prompts", "prompt=NAME, or fill a --template from the columns")
    rows = rows.drop(LINE, "template", "prompt_hash", strict=False)
    if template is None or (template is RAW and rows["prompt"].has_nulls()):
        return Data(name, "prompts", rows, task=task, fields=fields)
    templates = {template.name: template}
    rows = rendered(rows.with_columns(template=pl.lit(template.name)), templates)
    return Data(name, "prompts", rows, templates, task=task, fields=fields)
