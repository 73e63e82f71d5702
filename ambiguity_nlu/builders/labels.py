"""Annotations become `label` (0 clear, 1 ambiguous, null undecided), `why_undecided` and `gold`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from ambiguity_nlu.builders.record import record_of, votes_of
from ambiguity_nlu.builders.rules import MANY_VOTES, Rules
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput

LABEL_NAMES = ("clear", "ambiguous")
NO_ANNOTATION = "no annotation"
ONE_ANNOTATION = "one annotation only"
MOST_LABELS = 1000
MOST_CELLS = 50_000_000
"""Items times task labels: the size of the table of votes."""


def labelled(data: Data, record: pl.DataFrame, rules: Rules) -> pl.DataFrame:
    """The data's rows, labelled by their record on the data's scale."""
    items, task_labels = data.rows.drop("spread", strict=False), data.task_labels
    if data.scale == "nominal":
        items = _by_difference(items, record, rules)
    elif record["labels"].list.len().max() not in (None, 1):
        raise BadInput(f"an annotation has several labels, so they are not on an {data.scale} scale. Drop --scale.")
    elif data.scale == "interval" and not data.label_values:
        raise BadInput("an interval scale needs labels that are numbers. Use --scale ordinal.")
    else:
        values = data.label_values if data.scale == "interval" else range(len(task_labels))
        items = _by_distance(items, record, pl.Series(values, dtype=pl.Float64), task_labels, rules)
    if len(task_labels) <= MOST_LABELS and items.height * len(task_labels) <= MOST_CELLS:
        return items.with_columns(votes_of(record, items.height, len(task_labels)))
    if data.scale == "nominal":
        raise BadInput(
            f"{items.height:,} items with {len(task_labels):,} labels are over the limit of {MOST_CELLS:,} counts. "
            "Merge rare labels, or split the file."
        )
    return items.with_columns(votes=pl.lit(None, pl.List(pl.Int64)))


def from_votes(items: pl.DataFrame, task_labels: Sequence[str], rules: Rules) -> pl.DataFrame:
    """Label a corpus's items by `votes`, as Park and Kim do: they judge no top share of fewer than five votes."""
    return _by_difference(items, record_of(items, task_labels), rules, share_from=5)


def from_sets(items: pl.DataFrame, task_labels: Sequence[str]) -> pl.DataFrame:
    """Label items by `label_set`: one label is clear, several are ambiguous."""
    ordered = pl.col("label_set").cast(pl.List(pl.Enum(task_labels))).list.unique().list.sort()
    size = pl.col("label_set").list.len().fill_null(0)
    return items.with_columns(ordered.cast(pl.List(pl.String))).with_columns(
        label=pl.when(size == 1).then(0).when(size > 1).then(1),
        gold=pl.when(size == 1).then(pl.col("label_set").list.first()),
        why_undecided=pl.when(size == 0).then(pl.lit("no label in its set")),
    )


def pooled(items: pl.DataFrame, fields: Sequence[str]) -> pl.DataFrame:
    """One row per distinct text, the first, with the votes of its repeats added up."""
    width = len(items["votes"][0])
    votes = pl.concat_list(pl.col("votes").list.get(position).sum().over(fields) for position in range(width))
    return items.with_columns(votes=votes).unique(fields, keep="first", maintain_order=True)


def with_counts(data: Data) -> Data:
    """The data with the `counts` and `base_rate` of its rows, and their labelling columns in their types."""
    types = {"label": pl.Int64(), "gold": pl.String(), "votes": pl.List(pl.Int64), "why_undecided": pl.String()}
    rows = data.rows.with_columns(
        (pl.col(name) if name in data.rows.columns else pl.lit(None)).cast(dtype).alias(name)
        for name, dtype in types.items()
    )
    clear, ambiguous = (int((rows["label"] == label).sum()) for label in (0, 1))
    counts = {"clear": clear, "ambiguous": ambiguous, "undecided": rows["label"].null_count()}
    counts["without_gold"] = rows["gold"].null_count()
    return replace(
        data, rows=rows, counts=counts, base_rate=ambiguous / (clear + ambiguous) if clear + ambiguous else None
    )


def _by_difference(items: pl.DataFrame, record: pl.DataFrame, rules: Rules, share_from: int = 2) -> pl.DataFrame:
    """Two annotations agree when they hold the same labels."""
    found = _leaders(record)
    total, top, second = pl.col("total"), pl.col("top"), pl.col("second")
    many = total >= MANY_VOTES
    dissent = rules.dissent or (0.4 * total).round().clip(lower_bound=1)
    agreed = pl.when(many).then(top / total > rules.clear_above).otherwise(top == total)
    disputed = (total >= share_from) & (top / total < rules.ambiguous_below) | ~many & (second >= dissent)
    gold = pl.when(pl.when(many).then(top > second).otherwise(2 * top > total)).then(pl.col("leader").cast(pl.String))
    return items.with_columns(_judged(found, items.height, agreed, disputed, rules, gold.alias("gold")))


def _leaders(record: pl.DataFrame) -> pl.DataFrame:
    """Each annotated item's `total`, the `top` and `second` counts of equal annotations, and the top's one label."""
    labels = record["labels"]
    if labels.list.len().max() in (None, 1):
        single = labels.explode().head(len(labels))
        answers = single.to_physical().to_numpy().astype(np.int64)
        names = pl.Series(single.dtype.categories)  # type: ignore[attr-defined]
    else:
        answers = labels.cast(pl.List(pl.String)).list.join("\n").rank("dense").to_numpy().astype(np.int64) - 1
        distinct = labels.gather(np.unique(answers, return_index=True)[1])
        names = pl.select(pl.when(distinct.list.len() == 1).then(distinct.list.first())).to_series()
    width = max(len(names), 1)
    cells, counts = np.unique(record["item"].to_numpy().astype(np.int64) * width + answers, return_counts=True)
    items = cells // width
    order = np.argsort(items * (len(labels) + 1) - counts, kind="stable")
    cells, counts = cells[order], np.append(counts[order], 0)
    starts = np.flatnonzero(np.diff(items, prepend=-1))
    has_second = np.diff(starts, append=len(items)) > 1
    found = {"item": items[starts].astype(np.uint32), "total": np.add.reduceat(counts, starts), "top": counts[starts]}
    return pl.DataFrame(
        found | {"second": counts[starts + 1] * has_second, "leader": names.gather(cells[starts] % width)}
    )


def _by_distance(
    items: pl.DataFrame, record: pl.DataFrame, values: pl.Series, task_labels: Sequence[str], rules: Rules
) -> pl.DataFrame:
    """On a scale, annotations disagree by how far apart they are."""
    positions = record["labels"].list.first().to_physical()
    by_item = record.select("item", position=positions, value=values.gather(positions)).group_by("item")
    found = by_item.agg(
        total=pl.len(),
        spread=pl.col("value").std(ddof=0).round(9),
        middle=pl.col("position").quantile(0.5, "lower").cast(pl.UInt32),
    )
    length = values.to_numpy().max() - values.to_numpy().min()
    agreed = pl.col("spread") <= round(rules.clear_spread * length, 9)
    disputed = (pl.col("spread") >= round(rules.ambiguous_spread * length, 9)) & ~agreed
    gold = pl.lit(pl.Series(task_labels, dtype=pl.String)).gather(pl.col("middle")).alias("gold")
    return items.with_columns(_judged(found, items.height, agreed, disputed, rules, gold, pl.col("spread")))


def _judged(
    found: pl.DataFrame, items: int, agreed: pl.Expr, disputed: pl.Expr, rules: Rules, *more: pl.Expr
) -> pl.DataFrame:
    """The columns for every item, from those of the items that have annotations."""
    min_votes = rules.min_votes or max(2, min(5, min(found["total"].mode(), default=0)))
    every = pl.select(item=pl.int_range(items, dtype=pl.UInt32)).join(found, "item", "left", maintain_order="left")
    total = pl.col("total")
    label = pl.when(agreed & (total >= min_votes)).then(0).when(disputed).then(1)
    why = pl.when(total.is_null()).then(pl.lit(NO_ANNOTATION)).when(total == 1).then(pl.lit(ONE_ANNOTATION))
    why = why.when(agreed).then(pl.lit(f"agreed, but by fewer than {min_votes} annotations"))
    reason = why.otherwise(pl.lit("between clear and ambiguous"))
    return every.select(*more, label=label, why_undecided=pl.when(label.is_null()).then(reason))
