"""A user's table of predictors, joined to a dataset's items on one column or several."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from ambiguity_nlu import readers
from ambiguity_nlu.builders.door import Source
from ambiguity_nlu.builders.language_data import ITEM, has_word_rows
from ambiguity_nlu.builders.own.own_table import open_table
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.metrics.given_rows import source_table
from ambiguity_nlu.progress import note
from ambiguity_nlu.readers.names import header, quoted


def table_name(table: Source) -> str:
    return Path(table).name if isinstance(table, str | Path) else "predictors"


def joined_columns(
    table: Source, data: Data, on: Sequence[str], wanted: Sequence[str], encoding: str | None = None
) -> pl.DataFrame:
    """The table's columns of numbers, those `wanted` or else all, with a row for each item of `data`."""
    places = [*data.roles.get("passage", ["passage"]), *data.roles.get("position", ["position"])]
    frame, source = open_table(table, ["id", *on, *places], encoding)[0], table_name(table)
    try:
        by_place = has_word_rows(data) and all(readers.find_column(frame, name) for name in places)
        if not (on or by_place or readers.find_column(frame, "id")):
            raise BadInput(f"there is no column 'id' among {quoted(header(frame))}. Name those to join on with --on.")
        keys = [readers.column(frame, name) for name in on or (places if by_place else ["id"])]
        theirs, ours = _keys(frame, keys, data)
        values = _numbers(frame, keys, wanted, source, data)
        rows = pl.DataFrame([theirs, *values]).unique(maintain_order=True)
        if len(twice := rows[ITEM].filter(rows[ITEM].is_duplicated())):
            raise BadInput(f"the {' and '.join(keys)} {quoted(twice[:1])} has several rows. Give one an item.")
        if ours["item"].is_duplicated().any():
            raise BadInput(
                f"{quoted(keys)} vary within an item of {data.name}. Join on columns that describe the items."
            )
        if not ours[ITEM].is_in(theirs.implode()).any():
            raise BadInput(
                f"none of its {' and '.join(keys)}s, such as {quoted(theirs[:1])}, is in {data.name}, whose own are "
                f"like {quoted(ours[ITEM][:1])}. Give each row those of its item."
            )
    except BadInput as error:
        raise BadInput(f"{source}: {error}") from None
    note(f"{source}: joined on {quoted(keys)}.")
    if len(lacking := ours["item"].filter(~ours[ITEM].is_in(theirs.implode()))):
        note(f"{source} has no row for {len(lacking):,} items of {data.name}, such as {quoted(lacking[:1])}.")
    in_order = data.rows["id"].replace_strict(ours["item"], ours[ITEM]).to_frame(ITEM)
    return in_order.join(rows, on=ITEM, how="left", maintain_order="left").drop(ITEM)


def _keys(frame: pl.DataFrame, keys: list[str], data: Data) -> tuple[pl.Series, pl.DataFrame]:
    """Each row's key as one text, and the keys of the dataset's items."""
    table, theirs, ours = source_table(data), list[pl.Series](), list[pl.Series]()
    for key in keys:
        if own := readers.find_column(table, key):
            cells = readers.texts(table, own)
        elif own := readers.find_column(data.rows, key):
            cells = table[ITEM].replace_strict(data.rows["id"], readers.texts(data.rows, own))
        else:
            raise BadInput(f"{data.name} has no column {key!r} to join on. Give the column one name in both.")
        # A column of whole numbers that has a blank is often saved as 1.0, 2.0.
        for side, column in (theirs, readers.texts(frame, key, required=True)), (ours, cells.fill_null("")):
            side.append(column.str.replace(r"^(-?\d+)\.0$", "$1"))
    theirs_joined, ours_joined = (
        pl.select(pl.concat_str(side, separator=" | ").alias(ITEM)) for side in (theirs, ours)
    )
    return theirs_joined[ITEM], ours_joined.with_columns(item=table[ITEM]).unique(maintain_order=True)


def _numbers(frame: pl.DataFrame, keys: list[str], wanted: Sequence[str], source: str, data: Data) -> list[pl.Series]:
    if wanted:
        return [readers.numbers(frame, own).alias(name) for name in wanted if (own := readers.find_column(frame, name))]
    # A table that was made from the data's own rows still has their responses, which would predict themselves.
    taken = {"id", *keys, *(name for names in data.roles.values() for name in names)}
    others = [own for own in header(frame) if own not in taken]
    names = [own for own in others if _numeric(frame[own])]
    if not names:
        raise BadInput("no column beside the id holds numbers. Give one column for each predictor.")
    if passed_over := [own for own in others if own not in names]:
        note(f"{source}: not taken as predictors, since they do not hold numbers: {quoted(passed_over)}.")
    return [readers.numbers(frame, own) for own in names]


def _numeric(column: pl.Series) -> bool:
    """Whether most filled cells look like numbers, so that a slip in one is reported and prose is passed over."""
    if column.dtype != pl.String:
        return column.dtype.is_numeric()
    filled = column.filter(~column.str.strip_chars().str.to_lowercase().is_in(list(readers.cells.MISSING)))
    return 2 * int(filled.str.contains(r"^\W*\d[\d\W]*([eE]\W?\d+)?\W*$").sum()) > len(filled)
