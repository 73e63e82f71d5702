"""Baseline predictors, which every model has: columns of the data, and word length and frequency built in."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from ambiguity_nlu import readers
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.metrics.given_rows import source_table
from ambiguity_nlu.metrics.production_unit import holds_single_words
from ambiguity_nlu.metrics.responses import column_numbers, column_of, item_positions
from ambiguity_nlu.metrics.text_language import language_of

BUILT_IN = ("length", "frequency")
NONE = "none"


@dataclass(frozen=True)
class Control:
    name: str
    values: np.ndarray
    """NaN where there is none."""
    by_item: bool
    """Whether it has a value for each item, or else for each row of the source table."""
    note: str | None = None


def controls(data: Data, names: Sequence[str], joined: pl.DataFrame | None = None) -> list[Control]:
    """With no names, length and frequency for words, and else none. A column of that name comes before a built-in.

    `joined` has further columns, with a row for each item.
    """
    if NONE in names and len(set(names)) > 1:
        raise BadInput("--control none leaves out all controls. Give it alone, or only the others.")
    table, found = source_table(data), []
    for name in dict.fromkeys(names or BUILT_IN * holds_single_words(data)):
        if joined is not None and (column := readers.find_column(joined, name)):
            found.append(Control(name, joined[column].to_numpy(), True))
        elif name in BUILT_IN and not readers.find_column(table, name):
            found.append(_length(data) if name == "length" else _frequency(data))
        elif name != NONE:
            column = column_of(table, name, data)
            values = column_numbers(table, column, data)
            by_item = item_values(data, table, values)
            said = f"The control {name} is the data's own column." if name in BUILT_IN else None
            found.append(Control(column, values.to_numpy() if by_item is None else by_item, by_item is not None, said))
    return found


def item_values(data: Data, table: pl.DataFrame, values: pl.Series) -> np.ndarray | None:
    """One value for each item from one for each row of the source table, or None where an item's rows differ."""
    distinct = pl.DataFrame([item_positions(data, table), values.alias("value")]).drop_nulls().unique()
    if distinct["item"].is_duplicated().any():
        return None
    found = np.full(data.rows.height, np.nan)
    found[distinct["item"].to_numpy()] = distinct["value"].to_numpy()
    return found


def _length(data: Data) -> Control:
    lengths = data.rows["utterance"].str.normalize("NFC").str.len_chars().cast(pl.Float64)
    return Control("length", lengths.to_numpy(), True, "The control length counts characters, with punctuation.")


def _frequency(data: Data) -> Control:
    """The Zipf value, log10 of the occurrences in a billion words. Of several words, their mean."""
    import wordfreq

    language = language_of(data)
    if language not in wordfreq.available_languages():
        raise BadInput(
            f"wordfreq has no frequencies for the language {language!r}. Give a column of them with --control, or "
            "control for length alone with --control length."
        )
    words = data.rows["utterance"].str.extract_all(r"\S+")
    try:
        zipf = {word: wordfreq.zipf_frequency(word, language) for word in words.explode().unique()}
    except ImportError as error:
        raise BadInput(f"wordfreq cannot part words in {language!r} ({error}). Install wordfreq[cjk].") from None
    values = words.list.eval(pl.element().replace_strict(zipf, return_dtype=pl.Float64)).list.mean()
    unknown = f", which is 0 for {count:,} items that it does not list" if (count := (values == 0).sum()) else ""
    return Control("frequency", values.to_numpy(), True, f"The control frequency is wordfreq's Zipf value{unknown}.")
