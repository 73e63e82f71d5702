"""The record of annotations, a row for each: `item` (its item's row number), `annotator` and `labels`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from ambiguity_nlu.data import Data


def record_of(items: pl.DataFrame, task_labels: Sequence[str]) -> pl.DataFrame:
    """The record behind items that have only `votes` or a `label_set`, and so no annotators."""
    dtype = pl.List(pl.Enum(task_labels))
    if "label_set" in items.columns:
        record = items.select(labels=pl.col("label_set").cast(dtype)).with_row_index("item")
        record = record.filter(pl.col("labels").list.len() > 0)
    else:
        voted = items.select("votes").with_row_index("item").drop_nulls()
        counts = voted["votes"].explode().drop_nulls().to_numpy()
        row, position = np.divmod(np.repeat(np.arange(len(counts)), counts), max(len(task_labels), 1))
        labels = pl.Series([[label] for label in task_labels], dtype=dtype)
        record = pl.DataFrame({"item": voted["item"].gather(row), "labels": labels.gather(position)})
    return record.select("item", pl.lit(None, pl.String).alias("annotator"), "labels")


def votes_of(record: pl.DataFrame, items: int, labels: int) -> pl.Series:
    """How many annotations of each item hold each label."""
    chosen = record.select("item", "labels").explode("labels")
    cells = chosen["item"].to_numpy().astype(np.int64) * labels + chosen["labels"].to_physical().to_numpy()
    return pl.Series("votes", np.bincount(cells, minlength=items * labels).reshape(items, labels)).arr.to_list()


def with_record(data: Data, record: pl.DataFrame | None = None) -> Data:
    """The data with its `annotations`: this record of its rows, or else the one that their votes give."""
    if record is None:
        if data.annotations is not None or data.kind != "ambiguity" or not data.task_labels:
            return data
        record = record_of(data.rows, data.task_labels)
    ids = data.rows["id"].gather(record["item"])
    return replace(data, annotations=pl.DataFrame([ids, *record.drop("item")]))


def with_rows(data: Data, rows: pl.DataFrame) -> Data:
    """The data with some of its items, and their annotations alone."""
    if data.annotations is None:
        return replace(data, rows=rows)
    return replace(data, rows=rows, annotations=data.annotations.join(rows, "id", "semi", maintain_order="left"))
