"""Data with a word a row: its passages as text, each word's context, and the words before it."""

from itertools import accumulate

import numpy as np
import polars as pl

from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.progress import note

MOST_CONTEXT_WORDS = 2_000
"""Each word's context is a prompt of its own, so without a bound their size would be the square of the text's."""


def passages(data: Data) -> pl.DataFrame:
    """A row for each passage: the `id` and `word` of its words, in order. Refuses a passage with words missing."""
    rows = data.rows.with_columns(order=pl.int_range(pl.len()).min().over("passage")).sort("order", "position")
    expected = pl.col("position").shift().over("passage") + 1
    if (gaps := rows.with_columns(expected=expected).filter(pl.col("position") > pl.col("expected"))).height:
        raise _missing(data, *gaps.select("passage", "expected").row(0))
    # A passage begins where all do, or where the numbering of another left off.
    ends = rows.group_by("passage", maintain_order=True).agg(first=pl.min("position"), last=pl.max("position"))
    start = min(1, ends.select(pl.min("first")).item())
    late = ends.filter(pl.col("first") > start, ~(pl.col("first") - 1).is_in(ends["last"].implode()))
    if late.height:
        raise _missing(data, late["passage"][0], start)
    return rows.group_by("passage", maintain_order=True).agg("id", "word")


def _missing(data: Data, passage: str, position: int) -> BadInput:
    return BadInput(
        f"{data.name}: passage {passage!r} has no word at position {position}, so the words after it would be read "
        "in the wrong context. Add a row for it, with the measures blank; or give each word's context with --column "
        "context=NAME; or, if no word is missing, take the words in the order of the rows with --column position="
    )


def word_contexts(data: Data) -> pl.Series:
    """The text before each row's word."""
    found, longest = {}, 0
    for ids, words in passages(data).select("id", "word").iter_rows():
        text, starts = " ".join(words), [0, *accumulate(len(word) + 1 for word in words)]
        longest = max(longest, len(words))
        for place, id_ in enumerate(ids):
            found[id_] = text[starts[max(0, place - MOST_CONTEXT_WORDS)] : starts[place]].removesuffix(" ")
    if longest > MOST_CONTEXT_WORDS + 1:
        note(f"{data.name}: a word's context is at most the {MOST_CONTEXT_WORDS:,} words before it.")
    return pl.Series("context", [found[id_] for id_ in data.rows["id"]])


def rows_before(data: Data, distance: int) -> np.ndarray:
    """For each row, the row of the word that stands `distance` places before it in its passage, or -1."""
    places = data.rows.select("passage", "position")
    earlier = places.with_row_index("row").with_columns(pl.col("position") + distance, pl.col("row").cast(pl.Int64))
    found = places.join(earlier, on=["passage", "position"], how="left", maintain_order="left")
    return found["row"].fill_null(-1).to_numpy()
