"""Labelled items get their splits and prompts, and may be cut down. Corpora and users' files both come through here."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import polars as pl

from ambiguity_nlu.builders.labels import with_counts
from ambiguity_nlu.builders.record import with_record, with_rows
from ambiguity_nlu.builders.rendering import rendered
from ambiguity_nlu.builders.rules import Rules
from ambiguity_nlu.builders.splits import (
    VALIDATION_SHARE,
    balanced,
    content_ids,
    draws,
    short_hashes,
    text_keys,
    with_splits,
)
from ambiguity_nlu.catalog.templates import TASK_FIELDS, TASK_LABELS, TRAINING_TEMPLATES, task_templates
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.template import RAW, Template

_FIRST = ("id", "split", "group")
_AFTER_FIELDS = ("prompt", "template", "prompt_hash", "label", "gold", "votes", "source", "label_set")
_LAST = ("spread", "why_undecided", "target")
STANDARD_COLUMNS = (*_FIRST, *_AFTER_FIELDS, *_LAST)
FOR_BALANCE = ("undecided training items", "training items of the larger class, for balance")


def task_data(name: str, items: pl.DataFrame, task: str) -> Data:
    """Every labelled item of a corpus with one of the catalog's tasks."""
    fields = list(TASK_FIELDS[task])
    items = items if "id" in items.columns else items.with_columns(id=content_ids(items, fields))
    data = Data(name, "ambiguity", items, task=task, fields=fields, task_labels=list(TASK_LABELS[task]))
    return in_column_order(with_record(with_counts(data)))


def in_column_order(data: Data) -> Data:
    """The data with the standard columns that it has, then the user's own."""
    columns = dict.fromkeys([*_FIRST, *data.fields, *_AFTER_FIELDS, *_LAST, *data.own_columns])
    return replace(data, rows=pl.DataFrame([data.rows[name] for name in columns if name in data.rows.columns]))


def assemble(data: Data, rules: Rules, validation_share: float = VALIDATION_SHARE) -> Data:
    """Give each item its group, split, template and prompt. None of these depends on the other items."""
    rows = with_splits(with_groups(data), rules.split_seed, validation_share)
    templates = [RAW]
    if list(data.fields) != ["prompt"]:
        templates = task_templates(str(data.task), data.fields, data.task_labels, data.question)
    draw = draws(content_ids(rows, data.fields), "template", rules.seed)
    number = (pl.lit(draw) * TRAINING_TEMPLATES).cast(pl.Int64)
    number = (number + (pl.col("split") != "train") * TRAINING_TEMPLATES) % len(templates)
    rows = rows.with_columns(template=number.replace_strict(dict(enumerate(each.name for each in templates))))
    used = {name: value for name, value in asdict(rules).items() if data.scale != "nominal" or "spread" not in name}
    return with_prompts(replace(data, rows=rows, rules=used | {"balance": False}), templates)


def with_groups(data: Data) -> pl.DataFrame:
    """The rows with a `group`, which is by default their first field."""
    if "group" in data.rows.columns:
        return data.rows
    return data.rows.with_columns(group=short_hashes(text_keys(data.rows, data.fields[:1])))


def with_prompts(data: Data, templates: Sequence[Template]) -> Data:
    """Render rows that have their template's name."""
    named = {template.name: template for template in templates}
    return in_column_order(replace(data, rows=rendered(data.rows, named), templates=named))


def decided(data: Data) -> Data:
    """The items that are clear or ambiguous."""
    rows = data.rows.drop_nulls("label")
    if rows.is_empty():
        raise BadInput(
            f"None of the {data.rows.height:,} items of {data.name} is clear or ambiguous by its votes. "
            "Loosen the rules with `ambi build --dissent`, --min-votes, --clear-above or --ambiguous-below."
        )
    return with_rows(data, rows)


def balanced_for_training(data: Data, seed: int) -> Data:
    """As many clear as ambiguous training rows. Validation and test rows all stay."""
    train = data.rows.filter(split="train")
    # Rows with only a task label are what a label-free probe trains on.
    gold_alone = train.filter(pl.col("label").is_null() & pl.col("gold").is_not_null() & pl.col("votes").is_null())
    if gold_alone.height or train["label"].drop_nulls().n_unique() < 2:
        return data
    kept = balanced(train, data.fields, seed)
    undecided = train["label"].null_count()
    counts = zip(FOR_BALANCE, (undecided, train.height - undecided - kept.height), strict=True)
    left_out = dict(data.left_out) | {reason: count for reason, count in counts if count}
    rows = data.rows.filter((pl.col("split") != "train") | pl.col("id").is_in(kept["id"].implode()))
    return replace(with_rows(data, rows), left_out=left_out, rules={**data.rules, "balance": True})
