"""Votes or label sets become `label` (0 clear, 1 ambiguous, null undecided) and `gold`."""

from collections.abc import Sequence

import polars as pl

from ambiguity_nlu.builders.rules import MANY_VOTES, Rules

LABEL_NAMES = ("clear", "ambiguous")


def pooled(items: pl.DataFrame, fields: Sequence[str]) -> pl.DataFrame:
    """One row per distinct text, the first, with the votes of its repeats added up."""
    width = len(items["votes"][0])
    votes = pl.concat_list(pl.col("votes").list.get(position).sum().over(fields) for position in range(width))
    return items.with_columns(votes=votes).unique(fields, keep="first", maintain_order=True)


def from_votes(items: pl.DataFrame, task_labels: Sequence[str], rules: Rules) -> pl.DataFrame:
    """Label items by `votes`, their counts in the order of `task_labels`."""
    usual = min(items["votes"].list.sum().drop_nulls().mode(), default=0)
    min_votes = rules.min_votes or max(2, min(5, usual))
    ranked = pl.col("votes").list.sort(descending=True)
    total, top, second = pl.col("votes").list.sum(), ranked.list.first(), ranked.list.get(1, null_on_oob=True)
    second = second.fill_null(0)
    many = total >= MANY_VOTES
    dissent = rules.dissent or (0.4 * total).round().clip(lower_bound=1)
    clear = (total >= min_votes) & pl.when(many).then(top / total > rules.clear_above).otherwise(top == total)
    ambiguous = (total >= 5) & (top / total < rules.ambiguous_below) | ~many & (second >= dissent)
    leader = pl.col("votes").list.arg_max().replace_strict(dict(enumerate(task_labels)), return_dtype=pl.String)
    return items.with_columns(
        label=pl.when(clear).then(0).when(ambiguous).then(1),
        gold=pl.when(pl.when(many).then(top > second).otherwise(2 * top > total)).then(leader),
    )


def from_sets(items: pl.DataFrame, task_labels: Sequence[str]) -> pl.DataFrame:
    """Label items by `label_set`: one label is clear, several are ambiguous."""
    ordered = pl.col("label_set").cast(pl.List(pl.Enum(task_labels))).list.unique().list.sort()
    size = pl.col("label_set").list.len()
    return items.with_columns(ordered.cast(pl.List(pl.String))).with_columns(
        label=pl.when(size == 1).then(0).when(size > 1).then(1),
        gold=pl.when(size == 1).then(pl.col("label_set").list.first()),
    )
