"""The key files, indexed by DuckDB in this process's memory: where each vector is, and commits of new ones."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from ambiguity_nlu.featurestore.storage.log import Commit, Log
from ambiguity_nlu.featurestore.storage.segments import Array, Staged, file_name
from ambiguity_nlu.whole_files import put_in_place

COLUMNS = "input_high, input_low, template_id, segment, row, tokens, layers"


@dataclass(frozen=True)
class Places:
    """Where vectors are. Each array is [prompts, layers]."""

    segment: Array
    """0 where the vector has not been computed."""
    row: Array
    tokens: Array
    keyed: Array
    """Whether it is recorded under the prompt's own template, and not just under another that gave the same input."""

    @classmethod
    def empty(cls, prompts: int, layers: int) -> "Places":
        return cls(*(np.zeros((prompts, layers), kind) for kind in (np.int64, np.int32, np.int32, bool)))

    def __getitem__(self, chosen: Any) -> "Places":
        return Places(*(part[chosen] for part in vars(self).values()))


class Index:
    def __init__(self, log: Log, connection: duckdb.DuckDBPyConnection) -> None:
        self.log = log
        self._connection = connection
        self._loaded: list[Commit] = []
        self._held: set[Commit] = set()
        """The files that may have rows in `known`; `_loaded` are those that surely have all theirs."""
        self._written: Array | None = None
        """In a process that writes, each `input_high` seen, sorted. New prompts then cost no scan of the store."""
        self._turn = threading.RLock()
        connection.execute(f"CREATE TEMP TABLE known AS SELECT 0::BIGINT AS file, {COLUMNS} FROM {log.query([])}")

    def locate(self, numbers: Mapping[str, Array], layers: Sequence[int]) -> Places:
        """`numbers` has each prompt's `input_high`, `input_low` and `template_id`."""
        count = len(numbers["template_id"])
        with self._turn:
            self._refresh()
            if self._written is not None and not _among(numbers["input_high"], self._written).any():
                return Places.empty(count, len(layers))
            self._connection.register("wanted", pa.table({"position": np.arange(count), **numbers}))
            found = self._connection.sql(
                """SELECT position, segment, row, tokens, known.template_id = wanted.template_id AS own, layers
                   FROM known JOIN wanted USING (input_high, input_low)"""
            ).to_arrow_table()
        places, held = Places.empty(count, len(layers)), found["layers"].combine_chunks()
        stored_layers = held.flatten().to_numpy()
        columns = np.full(max(*layers, stored_layers.max(initial=0)) + 1, -1)
        columns[list(layers)] = range(len(layers))
        asked = columns[stored_layers] >= 0
        source = np.repeat(np.arange(len(held)), np.diff(held.offsets.to_numpy()))[asked]
        cells = found["position"].to_numpy()[source] * len(layers) + columns[stored_layers[asked]]
        for name in ("segment", "row", "tokens"):
            getattr(places, name).reshape(-1)[cells] = found[name].to_numpy()[source]
        places.keyed.reshape(-1)[cells[found["own"].to_numpy()[source]]] = True
        return places

    def commit(
        self, keys: pa.Table, layers: Sequence[int], new: Staged | None = None, tokens: Array | None = None
    ) -> None:
        """Record the keys that are not there yet. `new` holds their vectors in order, `tokens` rows for each.

        A vector that is already stored for the same input wins over the new one, so no value ever changes.
        """
        tokens = np.ones((len(keys), 1), int) if tokens is None else tokens[:, None]
        numbers = {name: keys[name].to_numpy() for name in ("input_high", "input_low", "template_id")}
        with self.log.folder.lock(), self._turn:
            stored = self.locate(numbers, layers)
            if self._written is None:
                self._written = self._inputs("known")
            taken = stored.segment != 0
            segment = np.where(taken, stored.segment, new.id if new else 0)
            position, column = np.nonzero(~stored.keyed & (segment != 0))
            if not len(position):
                return
            if new and not taken.all():
                put_in_place(new.path, self.log.folder.segments / file_name(new.id))
            cells = {
                "position": position,
                "layer": np.asarray(layers)[column],
                "segment": segment[position, column],
                "row": np.where(taken, stored.row, tokens.cumsum(axis=0) - tokens)[position, column],
                "tokens": np.where(taken, stored.tokens, tokens)[position, column],
            }
            self._connection.register("cells", pa.table(cells))
            self._connection.register("fresh", keys.append_column("position", pa.array(np.arange(len(keys)))))
            self.log.append(
                self._connection,
                """FROM fresh JOIN (
                       SELECT position, segment, row, tokens, list_sort(list(layer)) AS layers FROM cells GROUP BY ALL
                   ) USING (position) ORDER BY segment, row""",
            )

    def _refresh(self) -> None:
        live = self.log.live()
        if live == self._loaded and len(live) == len(self._held):
            return
        kept, self._loaded = set(self._loaded) & set(live), []  # If this is interrupted, the next one starts afresh.
        if self._held - kept:
            self._connection.execute("DELETE FROM known WHERE file IN ?", [[each.last for each in self._held - kept]])
        self._held = set(live)
        if new := sorted(self._held - kept):
            self._connection.execute(
                f"INSERT INTO known SELECT ?[file_index::BIGINT + 1], {COLUMNS} FROM {self.log.query(new, True)}",
                [[commit.last for commit in new]],
            )
            if self._written is not None:
                inputs = self._inputs(self.log.query(new))
                inputs = inputs[~_among(inputs, self._written)]  # A folded file repeats the earlier ones.
                self._written = np.insert(self._written, self._written.searchsorted(inputs), inputs)
        self._loaded = live

    def _inputs(self, source: str) -> Array:
        return np.sort(self._connection.sql(f"SELECT input_high FROM {source}").fetchnumpy()["input_high"])


def _among(values: Array, ordered: Array) -> Array:
    return np.less(ordered.searchsorted(values), ordered.searchsorted(values, "right"))
