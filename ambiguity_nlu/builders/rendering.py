"""Rows under templates: a dataset's own, or those that the user asks for."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.readers import find_column
from ambiguity_nlu.template import RAW, Chat, Template, text_hash

SLICE_ROWS = 50_000
"""Rows are rendered this many at a time, since Python's strings take far more memory than a column's."""


def rendered(rows: pl.DataFrame, templates: Mapping[str, Template]) -> pl.DataFrame:
    """Set `prompt` and `prompt_hash` from the template that each row names."""
    columns = {}
    for template in (templates[name] for name in rows["template"].unique(maintain_order=True)):
        for field in template.fields:
            found = find_column(rows, field)
            if found is None:
                have = ", ".join(name for name in rows.columns if name not in ("template", "prompt_hash"))
                raise BadInput(f"Template {template.name!r} needs a column {field!r}. The data has: {have}.")
            columns[field] = pl.col(found)
    values = rows.select(**{"id": pl.col("id"), "__template": pl.col("template")} | columns)
    parts = [_prompts(part, templates) for part in values.iter_slices(SLICE_ROWS)] or [_prompts(values, templates)]
    return rows.with_columns(pl.concat(parts))


def _prompts(values: pl.DataFrame, templates: Mapping[str, Template]) -> pl.DataFrame:
    names = values["__template"]
    bare = [templates[name] for name in names.unique()] == [RAW] and values.schema["prompt"] == pl.String
    if bare and not values["prompt"].has_nulls():
        prompts = values["prompt"]
    else:
        rows = values.drop("__template").iter_rows(named=True)
        prompts = pl.Series(
            [templates[name].render(row) for name, row in zip(names, rows, strict=True)], dtype=pl.String
        )
    return pl.DataFrame({"prompt": prompts, "prompt_hash": pl.Series(map(text_hash, prompts), dtype=pl.String)})


def under_templates(data: Data, templates: Sequence[Template], chat: bool | Chat) -> Data:
    """Every row under each of `templates`, or under its own template where none is given."""
    chosen = {each.name: each.in_chat(chat) for each in templates or data.templates.values()}
    if templates:
        rows = pl.concat(data.rows.with_columns(template=pl.lit(each.name)) for each in chosen.values())
    else:
        rows = data.rows.with_columns(pl.col("template").replace({old: new.name for old, new in chosen.items()}))
    named = {each.name: each for each in chosen.values()}
    return replace(data, rows=rendered(rows, named), templates=named, base=data.base or data)
