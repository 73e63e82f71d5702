"""Rows under templates: a dataset's own, or those that the user asks for."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.readers import find_column
from ambiguity_nlu.template import RAW, Template, text_hash

MAX_TEMPLATE_BYTES = 2**20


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
    values = rows.select(**{"id": pl.col("id")} | columns).iter_rows(named=True)
    prompts = [templates[name].render(row) for name, row in zip(rows["template"], values, strict=True)]
    return rows.with_columns(
        prompt=pl.Series(prompts, dtype=pl.String), prompt_hash=pl.Series(map(text_hash, prompts), dtype=pl.String)
    )


def resolve(values: Sequence[str | Path | Template], named: Mapping[str, Template]) -> list[Template]:
    """Each value is a template, its name, a file that holds it, its text, or `all` for every named one."""
    chosen: dict[str, Template] = {}
    for value in values:
        for template in named.values() if value == "all" else [_one(value, named)]:
            if chosen.setdefault(template.name, template) != template:
                raise BadInput(f"Two different templates are named {template.name!r}. Rename one of their files.")
    return list(chosen.values())


def _one(value: str | Path | Template, named: Mapping[str, Template]) -> Template:
    if isinstance(value, Template):
        return value
    if value in named:
        return named[str(value)]
    if value == RAW.name:
        return RAW
    if os.path.isfile(value):  # noqa: PTH113 (Path.is_file raises on text that is too long for a file name)
        template = _from_file(Path(value))
    elif "{" in str(value):
        text = str(value).replace("\\n", "\n")
        template = Template(f"custom-{text_hash(text)[:8]}", text)
    else:
        raise BadInput(
            f"There is no template or file named {str(value)!r}. Give one of {', '.join([*named, 'all'])}, "
            "a file, or text with {fields} in braces."
        )
    if not template.fields:
        raise BadInput(f"Template {template.name!r} has no field, so every prompt would be the same. Add a {{column}}.")
    return template


def _from_file(path: Path) -> Template:
    if path.stat().st_size > MAX_TEMPLATE_BYTES:
        raise BadInput(f"{path} is over 1 MB, the limit for a template. Check that it is the right file.")
    try:
        # Editors end a file with a line break that is no part of the prompt.
        return Template(path.stem, path.read_text(encoding="utf-8-sig").rstrip("\n"))
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def under_templates(data: Data, templates: Sequence[Template], chat: bool) -> Data:
    """Every row under each of `templates`, or under its own template where none is given."""
    chosen = {
        each.name: replace(each, name=f"{each.name}+chat", chat=True) if chat and not each.chat else each
        for each in templates or data.templates.values()
    }
    if templates:
        rows = pl.concat(data.rows.with_columns(template=pl.lit(each.name)) for each in chosen.values())
    else:
        rows = data.rows.with_columns(pl.col("template").replace({old: new.name for old, new in chosen.items()}))
    named = {each.name: each for each in chosen.values()}
    return replace(data, rows=rendered(rows, named), templates=named, base=data.base or data)
