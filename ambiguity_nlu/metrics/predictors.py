"""Predictors for `psychometrics`: from information value, from surprisal, and from the user's own columns."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from ambiguity_nlu import readers
from ambiguity_nlu.builders.door import Source
from ambiguity_nlu.builders.own.own_table import open_table
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.metrics.alternatives import IN_CONTEXT, MEASURES
from ambiguity_nlu.metrics.distances import measure
from ambiguity_nlu.metrics.predictive_power import DIMENSIONS, SURPRISAL, Predictor
from ambiguity_nlu.progress import note
from ambiguity_nlu.readers.names import header, quoted

AGGREGATES = r"^(sum|mean|max|variance|power_[\d.]+)(_out_of_context)?$"


def from_information_value(items: pl.DataFrame, out_of_context: bool) -> Iterator[Predictor]:
    """The mean and the minimum compete within their dimension. The measures derived from them are only correlated."""
    for (producer, distance), rows in items.group_by("producer", "distance", maintain_order=True):
        for name in MEASURES if out_of_context else IN_CONTEXT:
            dimension = measure.DIMENSIONS.get(distance, distance) if name in ("mean", "min") else None
            yield Predictor(f"{distance}:{name}", dimension, producer, _floats(rows[name]), rows["measured_with"][0])


def from_surprisal(frame: pl.DataFrame, model: str) -> Iterator[Predictor]:
    # The first power is the sum again.
    for column in frame.select(AGGREGATES).drop("power_1", "power_1_out_of_context", strict=False):
        dimension = None if column.name.endswith("_out_of_context") else SURPRISAL
        yield Predictor(f"{SURPRISAL}:{column.name}", dimension, model, _floats(column))


def from_table(table: Source, data: Data, wanted: Sequence[str]) -> list[Predictor]:
    """The columns of numbers in a table with an `id` for each item: those that are `wanted`, or else all."""
    frame, source = open_table(table, ["id"])[0], Path(table).name if isinstance(table, str | Path) else "predictors"
    try:
        id_column = readers.column(frame, "id")
        ids = readers.texts(frame, id_column, required=True)
        if ids.is_duplicated().any():
            raise BadInput(f"the id {quoted(ids.filter(ids.is_duplicated())[:1])} has several rows. Give one an item.")
        names = {own: name for name in wanted if (own := readers.find_column(frame, name))}
        if not wanted:
            others = [own for own in header(frame) if own != id_column]
            names = {own: own for own in others if _numeric(frame[own])}
            if not names:
                raise BadInput("no column beside the id holds numbers. Give one column for each predictor.")
            if passed_over := [own for own in others if own not in names]:
                note(f"{source}: not taken as predictors, since they do not hold numbers: {quoted(passed_over)}.")
        columns = pl.DataFrame([readers.numbers(frame, own).alias(name) for own, name in names.items()])
    except BadInput as error:
        raise BadInput(f"{source}: {error}") from None

    row_of = dict(zip(ids, range(len(ids)), strict=True))
    rows = pl.Series([row_of.get(item) for item in data.rows["id"]], dtype=pl.UInt32)
    if rows.null_count() == len(rows):
        raise BadInput(
            f"{source}: none of its ids, such as {quoted(ids[:1])}, is in {data.name}, whose ids are like "
            f"{quoted(data.rows['id'][:1])}. Give each row the id of its item."
        )
    if rows.has_nulls():
        lacking = data.rows["id"].filter(rows.is_null())
        note(f"{source} has no row for {len(lacking):,} items of {data.name}, such as {quoted(lacking[:1])}.")
    return [_own(column.gather(rows), source) for column in columns]


def select(predictors: Sequence[Predictor], data: Data, wanted: Sequence[str]) -> list[Predictor]:
    """The predictors with these names, looked for among the data's own columns too."""
    chosen = []
    for name in dict.fromkeys(wanted):
        if found := [predictor for predictor in predictors if predictor.name == name]:
            chosen += [replace(own, dimension=own.dimension or name) for own in found]
        elif column := readers.find_column(data.rows, name):
            chosen.append(_own(readers.numbers(data.rows, column).alias(name), data.name))
        else:
            known = quoted(dict.fromkeys(predictor.name for predictor in predictors))
            raise BadInput(
                f"There is no predictor {name!r}. Name a column of {data.name} or of --predictors, or with --model a "
                f"measure such as cosine:min or surprisal:mean.{f' At hand: {known}.' * bool(known)}"
            )
    return chosen


def _own(column: pl.Series, source: str) -> Predictor:
    """A column whose name starts with a dimension's competes in that row. Any other has a row to itself."""
    dimension = next((name for name in DIMENSIONS if column.name.casefold().startswith(name)), column.name)
    # The table has rows of these names already.
    if dimension == "all" or dimension.startswith("joint + "):
        dimension = repr(dimension)
    return Predictor(column.name, dimension, source, _floats(column))


def _numeric(column: pl.Series) -> bool:
    """Whether most filled cells look like numbers, so that a slip in one is reported and prose is passed over."""
    if column.dtype != pl.String:
        return column.dtype.is_numeric()
    filled = column.filter(~column.str.strip_chars().str.to_lowercase().is_in(list(readers.cells.MISSING)))
    return 2 * int(filled.str.contains(r"^\W*\d[\d\W]*([eE]\W?\d+)?\W*$").sum()) > len(filled)


def _floats(column: pl.Series) -> np.ndarray:
    return column.cast(pl.Float64).to_numpy()
