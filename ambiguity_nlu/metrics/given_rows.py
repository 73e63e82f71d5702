"""Results on the user's own rows, in their order and beside their columns."""

import polars as pl

from ambiguity_nlu.builders.language_data import ITEM, OBSERVED, has_word_rows
from ambiguity_nlu.data import Data
from ambiguity_nlu.readers import LINE


def source_table(data: Data) -> pl.DataFrame:
    """The user's rows of the items that `data` still has, with ITEM. A config's items stand in for such rows."""
    if data.table is not None:
        return data.table.filter(pl.col(ITEM).is_in(data.rows["id"].implode()))
    return data.rows.with_columns(pl.col("id").alias(ITEM)).rename(OBSERVED, strict=False)


def given_rows(data: Data) -> pl.DataFrame:
    """What a result shows of each row: all of the user's columns, and always an `id` and the text. Also ITEM."""
    text = "word" if has_word_rows(data) else "utterance"
    if data.table is None:
        shown = pl.exclude("split", "context_id", "context", "utterance", "response", *OBSERVED)
        shown = shown if has_word_rows(data) else pl.col("id", "utterance", *data.own_columns)
        return data.rows.select(shown, pl.col("id").alias(ITEM))
    table = source_table(data).drop(*OBSERVED.values(), strict=False)
    if LINE in table.columns:
        table = pl.DataFrame([column if column.name == ITEM else _typed(column) for column in table.drop(LINE)])
    if set(table.columns) == {"prompt", ITEM}:
        table = table.rename({"prompt": text})
    lacking = [name for name in ("id", text) if name not in table.columns]
    added = table.select(ITEM).join(data.rows, left_on=ITEM, right_on="id", coalesce=False, maintain_order="left")
    return pl.DataFrame([*(added[name] for name in lacking), *table])


def on_given_rows(data: Data, results: pl.DataFrame, with_text: bool = True) -> pl.DataFrame:
    """`results` has `id`, and any number of rows for each. A user's column with a result's name becomes file_NAME.

    The rows of a text's words or tokens go without the whole text and its context, which each would repeat.
    """
    given = given_rows(data)
    if not with_text:
        given = given.drop("utterance", *data.roles.get("utterance", ()), *data.roles.get("context", ()), strict=False)
    names = {name: name for name in given.columns}
    for name in set(given.columns) & set(results.columns) - {"id"}:
        while names[name] in (*given.columns, *results.columns):
            names[name] = f"file_{names[name]}"
    joined = given.rename(names).join(results.rename({"id": ITEM}), on=ITEM, maintain_order="left_right")
    return joined.drop(ITEM)


def _typed(cells: pl.Series) -> pl.Series:
    """A file's text as numbers, where they would be written again exactly as they were."""
    if cells.dtype != pl.String or cells.name == "id" or cells.null_count() == len(cells):
        return cells
    for dtype in (pl.Int64, pl.Float64):
        if (numbers := cells.cast(dtype, strict=False)).cast(pl.String).equals(cells) and numbers.is_finite().all():
            return numbers
    return cells
