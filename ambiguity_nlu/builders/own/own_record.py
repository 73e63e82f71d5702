"""The record of a user's annotations, whatever their layout, and a count of those that it leaves out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from ambiguity_nlu.builders.own.annotation_layouts import read_layout
from ambiguity_nlu.builders.own.items import Items
from ambiguity_nlu.builders.own.label_cells import read_labels
from ambiguity_nlu.builders.own.roles import Roles
from ambiguity_nlu.builders.scheme import Scheme
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.progress import note
from ambiguity_nlu.readers.cells import as_text
from ambiguity_nlu.readers.names import place, quoted

FEW_CHANGES = 0.05
"""Up to this share of annotations may be an annotator's second look at an item."""


class OwnRecord(NamedTuple):
    role: str
    rows: pl.DataFrame
    """The record, with the `row` of the file that each annotation came from."""
    task_labels: list[str]
    values: list[float]
    spellings: dict[str, str]
    mostly_one: bool
    """Most items have a single annotation."""
    left_out: dict[str, int]


def read_record(roles: Roles, role: str, items: Items, scheme: Scheme, usual_labels: Sequence[str] = ()) -> OwnRecord:
    """`usual_labels` are the task's, where the cells hold no others."""
    long, names = read_layout(roles, role, scheme), roles.all(role)

    def where(number: int) -> str:
        row, who, _ = long.row(number)
        column = f"column {who if who in names else names[0]!r}"
        return column if row is None else f"{place(roles.frame, row)}, {column}"

    one_each = role == "gold" or (role == "label" and not roles.one("annotator") and items.mostly_single())
    found = read_labels(long["cell"], scheme, where, one_each)
    if not scheme.names and found.task_labels and set(found.task_labels) < set(usual_labels):
        found = read_labels(
            long["cell"],
            Scheme(
                scheme.scale, dict(zip(usual_labels, usual_labels, strict=True)) | dict.fromkeys(scheme.ignored, "")
            ),
            where,
        )
    long = long.select("row", "annotator", found.labels).drop_nulls("row")
    long = long.select("row", items.of_row.gather(long["row"]).alias("item"), "annotator", "labels")
    record = long.filter(pl.col("labels").list.len() > 0)
    if record.is_empty():
        raise BadInput(f"column {names[0]!r} has no labels. Name the right one with --column {role}=NAME.")
    # A row with neither a label nor an annotator only lists an item.
    unlabelled = long.filter(pl.col("labels").list.len() == 0)
    missing = unlabelled["annotator"].count() if roles.one("annotator") else unlabelled.height
    left_out = {"annotations with no label (empty, NA or the like)": missing}
    if len(items) < roles.frame.height and role != "gold":
        by_person = role in ("label", "label_set") and record["annotator"].count()
        kept = _each_once(roles, role, record) if by_person else _each_row_once(roles, role, record, items)
        left_out["repeats of an annotation (same item, annotator and label)"] = record.height - kept.height
        record = kept
    record = _by_item(record)
    mostly_one = 1 in record["item"].rle().struct.field("len").mode()
    if role == "label" and mostly_one and not roles.one("annotator") and record["labels"].list.len().max() != 1:
        raise BadInput(
            f"column {names[0]!r} holds several labels in a cell, which could be several annotators' votes or one set. "
            f"Say which with --column votes={names[0]} or --column label_set={names[0]}."
        )
    if role == "label_set" and roles.one("annotator"):
        mostly_one = record["item"].is_unique().all()
    return OwnRecord(role, record, found.task_labels, found.values, found.spellings, mostly_one, left_out)


def _by_item(record: pl.DataFrame) -> pl.DataFrame:
    """Each item's annotations together, in the order of the file."""
    if record["item"].is_sorted():
        return record
    # Sorting the keys themselves is several times faster than a stable sort of their positions.
    keys = record["item"].to_numpy().astype(np.uint64) << 32 | np.arange(record.height, dtype=np.uint64)
    return record[np.sort(keys).astype(np.uint32)]


def _each_once(roles: Roles, role: str, record: pl.DataFrame) -> pl.DataFrame:
    """An annotation that was exported twice is one. A set may take a row for each of its labels."""
    named, pair = pl.col("annotator").is_not_null(), pl.struct("item", "annotator")
    if record.select(pl.struct("item", "annotator").hash().n_unique()).item() == record.height:
        return record
    answer = pl.col("labels").cast(pl.List(pl.String)).list.join("\n")
    record = record.filter(~named | pl.struct("item", "annotator", answer).is_first_distinct())
    again = record.filter(named & ~pair.is_first_distinct())
    if again.is_empty():
        return record
    if role == "label_set":
        whole = pl.col("labels").explode().unique().sort()
        sets = record.filter(named).group_by("item", "annotator").agg(pl.col("row").first(), whole)
        return pl.concat([sets.select(record.columns), record.filter(~named)]).sort("row")
    first = f"{place(roles.frame, again['row'][0])} gives an item a second label from {quoted(again['annotator'][:1])}"
    if again.height > FEW_CHANGES * record.height:
        raise BadInput(
            f"{first} ({again.height:,} in all). If an annotator chose several labels, use "
            f"--column label_set={roles.one('label')}. If each row is a vote, use --column annotator="
        )
    note(f"{first} ({again.height:,} in all). Each counts as a vote.")
    return record


def _each_row_once(roles: Roles, role: str, record: pl.DataFrame, items: Items) -> pl.DataFrame:
    """A row with all of an item's votes that was exported twice, under the same id, is one."""
    if role in ("label", "label_set") or set(roles.all("id")) & set(roles.all("text")):
        return record
    cells = [as_text(roles.frame[name]) for name in (*roles.all(role), *roles.all("annotator"))]
    return record.filter(pl.col("row").is_in(Items.by(roles.frame, items.of_row, *cells).first_rows.implode()))
