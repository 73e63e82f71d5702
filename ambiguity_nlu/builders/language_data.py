"""Rows of productions or of psychometric measures become a dataset."""

from typing import Literal

import polars as pl

from ambiguity_nlu.catalog.generation import NEXT_WORD
from ambiguity_nlu.data import Data

ITEM = "__item"
"""The column of `Data.table` that holds the id of each row's item."""
OBSERVED = {"judgements": "__judgements", "controls": "__controls", "participants": "__participants"}
"""The lists with a value for each rating or reading, as `Data.rows` and as `Data.table` name them."""
WORD_FIELDS = ("word",)


def productions_data(name: str, rows: pl.DataFrame, language: str = "en") -> Data:
    rows = _leading(rows.with_columns(producer=pl.lit("human")), "id", "split", "context", "productions", "producer")
    return Data(name, "productions", rows, language=language)


def psychometric_data(
    name: str, rows: pl.DataFrame, measure: Literal["acceptability", "reading-time"], max_new_tokens: int
) -> Data:
    """`max_new_tokens` is the cap on sampled alternatives that Giulianelli et al. used for the corpus."""
    rows = rows.with_columns(split=pl.lit("test"))
    if measure == "acceptability":
        rows = rows.with_columns(response=pl.col("judgements").list.mean(), controls=pl.lit(None, pl.List(pl.Float64)))
    rows = _leading(rows, "id", "split", "context_id", "context", "utterance", "judgements", "response", "controls")
    return Data(name, "psychometric", rows, measure=measure, language="en", max_new_tokens=max_new_tokens)


def word_data(name: str, rows: pl.DataFrame) -> Data:
    """From rows with `passage`, `position` and `word`. Their contexts are left unwritten, as they would be huge."""
    ids = pl.format("{}:{}", "passage", "position")
    rows = rows.with_columns(id=ids, context_id="passage", utterance="word")
    rows = rows if "split" in rows.columns else rows.with_columns(split=pl.lit("test"))
    rows = _leading(rows, "id", "split", "context_id", "utterance", "passage", "position", "word")
    return Data(name, "psychometric", rows, task=NEXT_WORD, fields=WORD_FIELDS)


def has_word_rows(data: Data) -> bool:
    return data.kind == "psychometric" and tuple(data.fields) == WORD_FIELDS


def _leading(rows: pl.DataFrame, *columns: str) -> pl.DataFrame:
    return rows.select(*columns, pl.exclude(columns))
