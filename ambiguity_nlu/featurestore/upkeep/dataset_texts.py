"""Which of the texts in a store came from which dataset.

A stored text is a dataset's if it is one of its cells, or one of its rows under a stored template. Commands also join
and cut cells, so a text that no dataset has in that way counts if it holds a long cell, or is a long part of one.
"""

import string
from collections.abc import Iterator

import numpy as np
import polars as pl

from ambiguity_nlu.data import Data
from ambiguity_nlu.featurestore.storage import snapshots
from ambiguity_nlu.featurestore.storage.dataset_names import Version
from ambiguity_nlu.featurestore.storage.segments import runs
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables.core import KEYS, TEMPLATES
from ambiguity_nlu.featurestore.upkeep.scope import result_tables
from ambiguity_nlu.readers import find_column

LONG_CHARACTERS = 20
"""A shorter text, such as "I think so.", can stand in another by chance."""
PATTERN_BYTES = 2**21
"""Texts are searched for this much at a time, as the search's automaton is many times their size."""
_TEXTS = ("prompt", "text", "premise", "hypothesis", "context", "utterance", "productions", "word")


class StoredTexts:
    """The texts that a store's results are about. Each method gives a set of their hashes."""

    def __init__(self, store: Storage) -> None:
        self.store = store
        parts = [
            f"SELECT {name}_hash AS hash, {name if name in table.columns else 'NULL'} AS text FROM stored.{table.name}"
            for table in (KEYS, *result_tables())
            for name in table.texts
        ]
        self._texts = store.sql(f"SELECT hash, any_value(text) AS text FROM ({' UNION ALL '.join(parts)}) GROUP BY 1")
        self._exact: dict[Version, set[str]] = {}

    def of(self, versions: list[Version]) -> set[str]:
        """Those that are exactly a cell or a rendered row of these datasets."""
        for version in set(versions) - self._exact.keys():
            own = "SELECT prompt_hash FROM stored.examples WHERE config = ? AND snapshot = ?"
            found = set(self.store.sql(own, [version.config, version.snapshot]).to_series())
            if data := snapshots.read(self.store, version):
                for texts in (_cells(data), *self._renderings(data)):
                    found.update(self._stored(texts))
            self._exact[version] = found
        return set().union(*(self._exact[version] for version in versions))

    def only_of(self, versions: list[Version], others: list[Version]) -> set[str]:
        """Those of `versions`, in whole or in part, that are not also those of `others`."""
        own, theirs = self.of(versions), self.of(others)
        unclaimed = self._texts.filter(~pl.col("hash").is_in(list(own | theirs))).drop_nulls()
        overlapping = self._overlapping(unclaimed, versions)
        return (own - theirs) | set(overlapping["hash"])

    def _overlapping(self, stored: pl.DataFrame, versions: list[Version]) -> pl.DataFrame:
        stored = stored.filter(pl.col("text").str.len_chars() >= LONG_CHARACTERS)
        datasets = [data for version in versions if len(stored) and (data := snapshots.read(self.store, version))]
        cells = pl.concat([pl.Series(dtype=pl.String), *map(_cells, datasets)]).unique()
        cells, texts = cells.filter(cells.str.len_chars() >= LONG_CHARACTERS), stored["text"]
        found = np.zeros(len(stored), bool)
        for part in _parts(cells):
            found |= texts.str.contains_any(part).to_numpy()
        for part in _parts(texts if len(cells) else texts.clear()):
            within = cells.to_frame().select(pl.first().str.extract_many(part, overlapping=True)).to_series()
            found |= texts.is_in(within.explode().drop_nulls().unique().implode()).to_numpy()
        return stored.filter(found)

    def _stored(self, texts: pl.Series) -> list[str]:
        with self.store.cursor() as connection:
            connection.register("offered", texts.to_frame("text").to_arrow())
            connection.register("held", self._texts.select("hash").to_arrow())
            found = connection.sql("FROM held WHERE hash IN (SELECT sha256(text) FROM offered)")
            return [digest for (digest,) in found.fetchall()]

    def _renderings(self, data: Data) -> Iterator[pl.Series]:
        for text in {row["text"] for row in self.store.records(TEMPLATES)}:
            parts = [(literal, field) for literal, field, _, _ in string.Formatter().parse(text)]
            columns = {field: find_column(data.rows, field) for _, field in parts if field}
            if columns and all(name and not data.rows[name].dtype.is_nested() for name in columns.values()):
                values = {field: pl.col(name or "").cast(pl.String) for field, name in columns.items()}
                pieces = [piece for literal, field in parts for piece in (pl.lit(literal), values.get(field or ""))]
                # The empty context, under any template, is no dataset's text.
                rows = data.rows.filter(pl.any_horizontal(value != "" for value in values.values()))
                yield rows.select(pl.concat_str([piece for piece in pieces if piece is not None])).to_series()


def _cells(data: Data) -> pl.Series:
    """The texts in the columns that models read, and the passages of a table with a word a row."""
    rows, parts = data.rows, [pl.Series(dtype=pl.String)]
    for column in rows.select(pl.selectors.by_name(*{*_TEXTS, *data.fields}, require_all=False)):
        if column.dtype in (pl.String, pl.List(pl.String)):
            parts.append(column.explode() if column.dtype.is_nested() else column)
    if {"passage", "position", "word"} <= set(rows.columns):
        words = rows.unique(["passage", "position"]).sort("position")
        parts.append(words.group_by("passage").agg(pl.col("word").cast(pl.String).str.join(" "))["word"])
    cells = pl.concat(parts).drop_nulls()
    cells = pl.concat([cells, cells.str.strip_chars()]).unique()
    return cells.filter(cells != "")


def _parts(texts: pl.Series) -> Iterator[list[str]]:
    ends = texts.str.len_bytes().cast(pl.Int64).cum_sum().to_numpy()
    return (texts[run].to_list() for run in runs(ends // PATTERN_BYTES))
