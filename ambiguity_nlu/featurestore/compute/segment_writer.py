"""Gather computed vectors into segments, and commit each while the model runs on."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from ambiguity_nlu.errors import ModelError
from ambiguity_nlu.featurestore.compute.runner import COMMIT_SECONDS
from ambiguity_nlu.featurestore.models.model import Model
from ambiguity_nlu.featurestore.storage import segments
from ambiguity_nlu.featurestore.storage.keys import Keys
from ambiguity_nlu.featurestore.storage.segments import Array
from ambiguity_nlu.featurestore.storage.storage import Storage

if TYPE_CHECKING:
    from torch import Tensor


SEGMENT_BYTES = 32 * 2**20
KEY_BYTES = 2048
"""About what a key takes in memory while it is committed."""


class _Part(NamedTuple):
    rows: Array
    lengths: Array
    vectors: list[Array]


@cache
def _committer(process: int) -> ThreadPoolExecutor:
    """One thread for all of a process's segments. Each new one would leave freed memory in another of glibc's heaps."""
    return ThreadPoolExecutor(1)


class SegmentWriter:
    """On leaving, even by Ctrl-C or an error, it commits what it has been given."""

    def __init__(self, store: Storage, model: Model, keys: Keys, layers: list[int]) -> None:
        self.store, self.model, self.keys, self.layers = store, model, keys, layers
        self._parts: list[_Part] = []
        self._raw = segments.RAW_TYPES[model.dtype]
        self._bytes = 0
        self._since = time.monotonic()
        self._thread = _committer(os.getpid())
        self._pending: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._flush()
        self._flush()  # Waits for the commit that the first one began.

    def add(self, rows: Array, lengths: Sequence[int], vectors: Sequence[Tensor]) -> None:
        """Take each layer's vectors for these rows of the keys, which have so many tokens each."""
        tokens, widths = self._rows_each(np.array(lengths)), self.model.widths(self.keys.readout.pooling)
        arrays = [segments.as_raw(values) for values in vectors]
        for layer, values in zip(self.layers, arrays, strict=True):
            if values.shape != (expected := (int(tokens.sum()), widths[layer])) or values.dtype != self._raw:
                raise ModelError(
                    f"Layer {layer} of {self.model.name} gave {values.dtype} states of shape {values.shape}, not "
                    f"{self.model.dtype} of {expected}, so they were not stored. This architecture cannot be used."
                )
            if not (finite := np.isfinite(segments.as_float32(values)).all(axis=1)).all():
                row = np.repeat(self.keys.rows[rows], tokens)[~finite].min()
                raise ModelError(
                    f"Layer {layer} of {self.model.name} is not finite in {self.model.dtype} for "
                    f"prompt {row + 1}, so it was not stored. "
                    "Use a dtype with more range: bfloat16 or float32."
                )
        self._parts.append(_Part(rows, np.array(lengths), arrays))
        self._bytes += sum(values.nbytes for values in vectors) + KEY_BYTES * len(rows)
        if self._bytes >= SEGMENT_BYTES or time.monotonic() - self._since >= COMMIT_SECONDS:
            self._flush()

    def _rows_each(self, lengths: Array) -> Array:
        return lengths if self.keys.readout.pooling == "none" else np.ones_like(lengths)

    def _flush(self) -> None:
        if self._pending:
            pending, self._pending = self._pending, None
            pending.result()
        parts, self._parts, self._bytes, self._since = self._parts, [], 0, time.monotonic()
        if parts:
            self._pending = self._thread.submit(commit, self.store, *self._joined(parts))

    def _joined(self, parts: list[_Part]) -> tuple[Keys, dict[int, Array], Array, Array]:
        """Not in the thread, whose freed memory glibc would keep apart, and never give back."""
        rows, lengths = np.concatenate([part.rows for part in parts]), np.concatenate([part.lengths for part in parts])
        joined = {
            layer: np.concatenate([part.vectors[column] for part in parts]) for column, layer in enumerate(self.layers)
        }
        return self.keys[rows], joined, self._rows_each(lengths), lengths


def commit(
    store: Storage, keys: Keys, vectors: Mapping[int, Array], tokens: Array, lengths: Array | None = None
) -> None:
    """Store each layer's vectors for these keys, which have `tokens` rows each, from inputs of `lengths` tokens."""
    table = keys.table() if lengths is None else keys.table().append_column("length", [lengths])
    with segments.staged(store.folder, vectors) as new:
        store.index.commit(table, list(vectors), new, tokens)
