"""Surprisal and entropy for data with a word a row."""

from dataclasses import replace

import polars as pl

from ambiguity_nlu.builders.language_data import has_word_rows
from ambiguity_nlu.data import Data
from ambiguity_nlu.metrics.utterance_surprisal import Scored
from ambiguity_nlu.metrics.word_rows import passages


def as_texts(data: Data, boundary_correction: bool) -> Data:
    """What the model reads of word rows that have no contexts of their own: each passage, whole."""
    if not _in_passages(data):
        return data
    # Without the full stop that ends it, a last word would be corrected as if its sentence went on.
    if boundary_correction and "closing" in data.roles:
        data = replace(data, rows=data.rows.with_columns(pl.col("word") + pl.col("closing")))
    rows = passages(data).select(id="passage", context=pl.lit(""), utterance=pl.col("word").list.join(" "))
    return replace(data, rows=rows, table=None, own_columns=(), fields=())


def word_values(data: Data, scored: Scored) -> pl.DataFrame:
    """The `id`, `surprisal` and `entropy` of each row, from the scores of `as_texts`.

    A row of several words, such as a region, has the sum of their surprisals and the first one's entropy.
    """
    rows = passages(data).explode("id", "word") if _in_passages(data) else data.rows.select("id", word="utterance")
    ids = rows.select(pl.col("id").repeat_by(pl.col("word").str.count_matches(r"[^ \t\n\r\f\v]+")).explode())
    whole = pl.when(pl.col("surprisal").null_count() == 0).then(pl.sum("surprisal"))
    values = scored.words().with_columns(ids).group_by("id").agg(surprisal=whole, entropy=pl.first("entropy"))
    return data.rows.select("id").join(values, on="id", maintain_order="left")


def _in_passages(data: Data) -> bool:
    return has_word_rows(data) and "context" not in data.rows.columns
