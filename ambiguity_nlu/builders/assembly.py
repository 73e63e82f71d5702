"""Labelled items become an ambiguity dataset. Catalog corpora and users' files both come through here."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import polars as pl

from ambiguity_nlu.builders.rendering import rendered
from ambiguity_nlu.builders.rules import Rules
from ambiguity_nlu.builders.splits import (
    VALIDATION_SHARE,
    balanced,
    draws,
    in_split_order,
    short_hashes,
    text_keys,
    with_splits,
)
from ambiguity_nlu.catalog.templates import TASK_FIELDS, TASK_LABELS, TRAINING_TEMPLATES, task_templates
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.template import RAW, Template


def assemble(
    name: str,
    items: pl.DataFrame,
    task: str,
    rules: Rules,
    *,
    fields: Sequence[str] = (),
    task_labels: Sequence[str] = (),
    keep_undecided: bool = False,
    validation_share: float = VALIDATION_SHARE,
) -> Data:
    """Split, balance and render `items`: distinct texts with `label` and `source`, and maybe `id`, `group`, `split`."""
    fields, task_labels = list(fields or TASK_FIELDS[task]), list(task_labels or TASK_LABELS.get(task, ()))
    items = with_defaults(items, fields)
    clear, ambiguous = (int((items["label"] == label).sum()) for label in (0, 1))
    counts = {"clear": clear, "ambiguous": ambiguous, "undecided": items["label"].null_count()}
    counts["without_gold"] = items["gold"].null_count()
    rows = items if keep_undecided else items.drop_nulls("label")
    if rows.is_empty():
        raise BadInput(
            f"None of the {items.height:,} items of {name} is clear or ambiguous by its votes. "
            "Loosen the rules with `ambi build --dissent`, --min-votes, --clear-above or --ambiguous-below."
        )
    rows = with_splits(rows, rules.split_seed, validation_share).with_columns(key=content_ids(rows, fields))
    rows = rows.sort(draws(rows["key"], "order", rules.seed))
    balance = rules.balance and not rows["label"].has_nulls()
    rows = balanced(rows) if balance else rows

    templates = [RAW] if fields == ["prompt"] else task_templates(task, fields, task_labels)
    number = (pl.lit(draws(rows["key"], "template", rules.seed)) * TRAINING_TEMPLATES).cast(pl.Int64)
    number = (number + (pl.col("split") != "train") * TRAINING_TEMPLATES) % len(templates)
    rows = rows.with_columns(template=number.replace_strict(dict(enumerate(each.name for each in templates))))
    data = ambiguity_data(name, rows, templates, task, fields, task_labels)
    base_rate = ambiguous / (clear + ambiguous) if clear + ambiguous else None
    return replace(data, base_rate=base_rate, counts=counts, rules=asdict(rules) | {"balance": balance})


def ambiguity_data(
    name: str,
    rows: pl.DataFrame,
    templates: Sequence[Template],
    task: str,
    fields: Sequence[str],
    task_labels: Sequence[str],
) -> Data:
    """Render rows that have their split and their template's name, and put the columns in their order."""
    named = {template.name: template for template in templates}
    rows = rendered(in_split_order(with_defaults(rows, fields)), named)
    columns = ["id", "split", "group", *fields, "prompt", "template", "prompt_hash", "label", "gold", "votes", "source"]
    rows = rows.select(*dict.fromkeys(columns), *{"label_set"} & set(rows.columns))
    return Data(name, "ambiguity", rows, named, task=task, fields=list(fields), task_labels=list(task_labels))


def content_ids(rows: pl.DataFrame, fields: Sequence[str]) -> pl.Series:
    """Ids that follow from the text, so that they outlast a change in the order of the rows."""
    return short_hashes(rows.select(pl.concat_str(fields, separator="\n")).to_series())


def with_defaults(items: pl.DataFrame, fields: Sequence[str]) -> pl.DataFrame:
    if "id" not in items.columns:
        items = items.with_columns(id=content_ids(items, fields))
    if "group" not in items.columns:
        items = items.with_columns(group=short_hashes(text_keys(items, fields[:1])))
    types = {"label": pl.Int64(), "gold": pl.String(), "votes": pl.List(pl.Int64)}
    return items.with_columns(
        (pl.col(name) if name in items.columns else pl.lit(None)).cast(dtype).alias(name)
        for name, dtype in types.items()
    )
