"""Cross-validation by group. Each fold is a study of its own, so every choice is made without its test rows."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from ambiguity_nlu.builders.splits import draws
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.probes.design import MIN_ROWS, NEEDS, Design, groups, lacking, make_study
from ambiguity_nlu.probes.study import Study

MAX_FOLDS = 20
VALIDATION_EVERY = 6
"""Of the groups outside a fold, one in this many validates, and the others train."""


def cross_validated(datasets: Sequence[Data], folds: int, design: Design) -> Study:
    """A study in which every usable row of `datasets` is a test row once, whatever split it had."""
    notes: list[str] = []
    datasets = [_usable(data, design, notes) for data in datasets]
    order = _dealing_order(datasets, design)
    if len(order) < folds * 2:
        raise BadInput(f"There are only {len(order)} groups of rows, too few for {folds} folds. Use fewer folds.")
    order = order.with_columns(fold=pl.int_range(pl.len()) % folds)
    studies = []
    for fold in range(folds):
        outside = pl.col("fold") != fold
        every = max(3, min(VALIDATION_EVERY, int(order.filter(outside)["rows"].sum()) // (2 * MIN_ROWS["validation"])))
        inner = pl.when(outside.cum_sum() % every == 1).then(pl.lit("validation")).otherwise(pl.lit("train"))
        splits = order.select(pl.when(outside).then(inner).otherwise(pl.lit("test"))).to_series()
        dealt = [
            replace(data, rows=data.rows.with_columns(split=groups(data).replace_strict(order["group"], splits)))
            for data in datasets
        ]
        try:
            studies.append(make_study(dealt, dealt, dealt, design))
        except BadInput as error:
            raise BadInput(f"In fold {fold + 1} of {folds}: {str(error).replace(', or use --folds', '')}") from None
    notes += [f"In the first fold: {note}" for note in studies[0].notes]
    return _pooled(studies, datasets, notes)


def _usable(data: Data, design: Design, notes: list[str]) -> Data:
    """Rows without the target take no part, except where they train the label-free loss."""
    column = design.target.column
    rows = data.rows.drop_nulls(column)
    if design.label_free or rows.is_empty():
        return data
    if missing := data.rows["id"].n_unique() - rows["id"].n_unique():
        notes.append(lacking(missing, "row", data.name, NEEDS.get(column, design.target.name)))
    return replace(data, rows=rows)


def _dealing_order(datasets: Sequence[Data], design: Design) -> pl.DataFrame:
    """The groups, shuffled within their class where there are classes, so that dealing them spreads each class."""
    by_class = design.target.kind in ("ambiguity", "class")
    stratum = pl.col(design.target.column).cast(pl.String) if by_class else pl.lit("")
    items = pl.concat(data.rows.select("id", group=groups(data), stratum=stratum).unique("id") for data in datasets)
    found = items.group_by("group").agg(pl.col("stratum").unique().sort().str.join("\n"), rows=pl.len())
    return found.sort("stratum", draws(found["group"], "fold", 0))


def _pooled(studies: list[Study], datasets: Sequence[Data], notes: list[str]) -> Study:
    examples, prompts, before = [], [], 0
    for number, study in enumerate(studies, 1):
        test = study.rows("test")
        examples.append(study.examples[test].with_columns(fold=pl.lit(number)))
        own = study.prompts.filter(pl.col("example") >= test.start)
        prompts.append(own.with_columns(pl.col("example") - test.start + before))
        before += len(examples[-1])
    named = {data.name: data for data in datasets}
    first = studies[0]
    return Study(pl.concat(examples), pl.concat(prompts), first.templates, named, notes, first.target, tuple(studies))
