"""The user's annotations, through the same labelling and splitting as the catalog's."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from ambiguity_nlu.builders.assembly import assemble
from ambiguity_nlu.builders.labels import from_sets, from_votes
from ambiguity_nlu.builders.own.evidence import (
    cleaned,
    counted,
    counted_in_lists,
    flags,
    label_order,
    listed,
    look_like_counts,
)
from ambiguity_nlu.builders.own.roles import Roles, check_ids, respelled
from ambiguity_nlu.builders.rules import Rules
from ambiguity_nlu.catalog.templates import NLI_LABELS, TASK_FIELDS, TASK_LABELS
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.readers import find_column, texts
from ambiguity_nlu.readers.names import place, quoted

EVIDENCE = ("ambiguous", "votes", "counts", "label_set", "label", "gold")
"""The roles that can label an item. Of those that a file has, the first is used, unless the user names one."""
MOST_CELLS = 50_000_000
"""Items times task labels: the size of the table of votes."""
_RESERVED = {"id", "split", "group", "template", "prompt_hash", "label", "gold", "votes", "source", "label_set", "key"}
_RESERVED |= {"prompt", "item", "smaller"}


def own_ambiguity(name: str, roles: Roles, rules: Rules) -> Data:
    roles = _with_label_settled(roles)
    fields = _fields(roles)
    rows, items = _items(name, roles, fields)
    items, task_labels, partly = _with_labels(roles, rows, items, rules)
    kept = items.filter(pl.any_horizontal(pl.col("^(label|gold)$").is_not_null())) if partly else items
    if kept.is_empty():
        raise BadInput("no row has a label. Check the columns, or name them with --column.")
    task = _task(list(fields), task_labels)
    data = assemble(name, kept, task, rules, fields=list(fields), task_labels=task_labels, keep_undecided=partly)
    counts = dict(data.counts) | {"without_gold": data.counts["without_gold"] + items.height - kept.height}
    return replace(data, counts=counts, own_splits="split" in items.columns)


def _task(fields: list[str], task_labels: list[str]) -> str:
    """A task of the catalog, whose templates the data can then share."""
    for task, known in TASK_FIELDS.items():
        if fields == list(known) and set(task_labels) <= set(TASK_LABELS[task]) and (task_labels or task == "nli"):
            return task
    return "classification"


def _with_labels(
    roles: Roles, rows: pl.DataFrame, items: pl.DataFrame, rules: Rules
) -> tuple[pl.DataFrame, list[str], bool]:
    """The labelled items, the task's labels, and whether items count that have a gold label alone."""
    filled = {column.name for column in roles.frame if column.null_count() < len(column)}
    present = [role for role in EVIDENCE if filled & set(roles.all(role))]
    if not present:
        raise roles.missing("the labels", "label=NAME", "votes=NAME,NAME", "label_set=NAME", "ambiguous=NAME")
    role = next((role for role in present if role in roles.named and role != "gold"), present[0])
    gold_only = role in ("gold", "ambiguous")
    if role == "ambiguous":
        items = items.with_columns(label=_agreed(roles, rows, flags(roles, roles.all(role)[0])))
        role = next((other for other in ("gold", "label") if other in present), role)
        if role == "ambiguous":
            return items, [], True

    long = _annotations(roles, role, rows)
    task_labels = label_order(set(long["label"].unique()), roles.all(role)[0])
    if "premise" in items.columns and set(task_labels) <= set(NLI_LABELS):
        task_labels = list(NLI_LABELS)
    labelled = _labelled(items, long, task_labels, role == "label_set", rules)
    mostly_one = role == "label" and 1 in labelled["votes"].list.sum().mode()
    # A plain dataset repeats a few texts by chance. That makes them no clearer than the rest.
    if gold_only or (mostly_one and not roles.one("annotator")):
        return items.with_columns(labelled["gold"]), task_labels, True
    if (written := roles.text("gold")) is not None:
        golds = rows.with_columns(cleaned(written)).unique("item", keep="first", maintain_order=True)["gold"]
        if golds.is_in(task_labels).any():
            labelled = labelled.with_columns(gold=pl.when(golds.is_in(task_labels)).then(golds))
    return labelled, task_labels, mostly_one


def _with_label_settled(roles: Roles) -> Roles:
    """A column named `label` holds task labels in most files, and ambiguity labels in this package's own."""
    label = roles.one("label")
    if label is None or any(roles.named.get(role) for role in EVIDENCE if role != "gold") or roles.one("annotator"):
        return roles
    values = set(cleaned(texts(roles.frame, label)).drop_nulls().unique())
    binary = bool(values) and values <= {"0", "1"}
    if (values and values <= {"clear", "unambiguous", "ambiguous"}) or (
        binary and find_column(roles.frame, "prompt_hash")
    ):
        return Roles(roles.frame, roles.named | {"ambiguous": [label]})
    if binary and not any(roles.all(role) for role in ("ambiguous", "votes", "label_set")):
        items = pl.DataFrame(list(_fields(roles).values()))
        if 2 * items.n_unique() > items.height:
            raise BadInput(
                f"column {label!r} holds 0 and 1, which could say whether a row is ambiguous or be the task's labels. "
                f"Say which with --column ambiguous={label} or --column gold={label}."
            )
    return roles


def _fields(roles: Roles) -> dict[str, pl.Series]:
    named = [role for role in ("prompt", "text") if roles.named.get(role)]
    if not named and roles.one("premise") and roles.one("hypothesis"):
        columns = {role: roles.all(role)[0] for role in TASK_FIELDS["nli"]}
    elif len(roles.all("text")) > 1:
        names = [re.sub(r"\W+", "_", name).strip("_").lower() for name in roles.all("text")]
        names = [f"text_{name}" if name in _RESERVED or not name else name for name in names]
        if len(set(names)) < len(names):
            raise BadInput(f"the text columns {quoted(roles.all('text'))} are named too much alike. Rename them.")
        columns = dict(zip(names, roles.all("text"), strict=True))
    elif role := next((role for role in (*named, "text", "prompt") if roles.one(role)), None):
        columns = {role: roles.all(role)[0]}
    else:
        raise roles.missing("the text", "text=NAME", "premise=NAME --column hypothesis=NAME")
    return {
        field: respelled(texts(roles.frame, name, required=True, strip=field != "prompt")).alias(field)
        for field, name in columns.items()
    }


def _items(name: str, roles: Roles, fields: dict[str, pl.Series]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The file's rows with the number of their item, and the items: its distinct texts."""
    given = [roles.text("id", required=True), roles.text("group", required=True), roles.text("source"), roles.splits()]
    rows = pl.DataFrame([*fields.values(), *(cells for cells in given if cells is not None)])
    if "id" in rows.columns:
        check_ids(rows, roles.frame, list(fields))
    rows = rows.with_columns(item=pl.int_range(pl.len())).with_columns(pl.col("item").first().over(list(fields)))
    items = rows.unique("item", keep="first", maintain_order=True)
    rows = rows.with_columns(pl.col("item").rank("dense") - 1)
    if "split" in rows.columns:
        # A text that the user put in two splits stays in the later one alone, so that no test row is trained on.
        later = pl.col("split").cast(pl.Enum(["train", "validation", "test"])).max().cast(pl.String)
        items = items.with_columns(rows.group_by("item", maintain_order=True).agg(later)["split"])
    source = pl.col("source").fill_null(name) if "source" in items.columns else pl.lit(name)
    return rows.select("item"), items.drop("item").with_columns(source=source)


def _agreed(roles: Roles, rows: pl.DataFrame, cells: pl.Series) -> pl.Series:
    """The one value that the rows of each item have."""
    rows = rows.with_columns(value=cells)
    first = pl.col("value").drop_nulls().first()
    clashes = rows.select(pl.col("value") != first.over("item")).to_series().arg_true()
    if len(clashes):
        raise BadInput(
            f"{place(roles.frame, clashes[0])} repeats an earlier row's text with another label. Keep one of the rows."
        )
    return rows.group_by("item", maintain_order=True).agg(first)["value"]


def _annotations(roles: Roles, role: str, rows: pl.DataFrame) -> pl.DataFrame:
    """Each item's labels, as (item, label, count)."""
    names = roles.all(role)
    if role == "counts" or (role == "label_set" and len(names) > 1):
        long = counted(roles, names) if len(names) > 1 else counted_in_lists(roles, names[0])
    else:
        long = listed(roles, names, split=role in ("votes", "label_set") and len(names) == 1)
    if long.is_empty():
        raise BadInput(f"column {names[0]!r} has no labels. Name the right one with --column {role}=NAME.")
    if role == "votes" and role not in roles.named and len(names) == 1 and look_like_counts(long):
        raise BadInput(
            f"column {names[0]!r} holds lists of numbers, which could be labels or the votes for each label. "
            f"Say which with --column votes={names[0]} or --column counts={names[0]}."
        )
    long = long.with_columns(item=rows["item"].gather(long["row"]))
    if role == "label" and (annotators := roles.text("annotator")) is not None:
        long = long.with_columns(annotator=annotators.gather(long["row"]))
        # An annotation that was exported twice is still one vote.
        long = long.filter(pl.col("annotator").is_null() | pl.struct("item", "annotator", "label").is_first_distinct())
    return long


def _labelled(
    items: pl.DataFrame, long: pl.DataFrame, task_labels: list[str], sets: bool, rules: Rules
) -> pl.DataFrame:
    if sets:
        found = long.filter(pl.col("count") > 0).group_by("item").agg(label_set="label")
        items = items.with_row_index("item").join(found, on="item", how="left", maintain_order="left").drop("item")
        return from_sets(items, task_labels)
    if items.height * len(task_labels) > MOST_CELLS:
        raise BadInput(
            f"{items.height:,} items with {len(task_labels):,} labels are over the limit of {MOST_CELLS:,} counts. "
            "Merge rare labels, or split the file."
        )
    votes = np.zeros((items.height, len(task_labels)), dtype=np.int64)
    positions = long["label"].cast(pl.Enum(task_labels)).to_physical()
    np.add.at(votes, (long["item"].to_numpy(), positions.to_numpy()), long["count"].to_numpy())
    return from_votes(items.with_columns(votes=pl.Series(votes).arr.to_list()), task_labels, rules)
