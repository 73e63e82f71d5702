"""Rows of productions or of psychometric measures become a dataset."""

from typing import Literal

import polars as pl

from ambiguity_nlu.data import Data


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


def _leading(rows: pl.DataFrame, *columns: str) -> pl.DataFrame:
    return rows.select(*columns, pl.exclude(columns))
