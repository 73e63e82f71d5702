"""Gather computed vectors into segments, and commit each while the model runs on."""

from __future__ import annotations

import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from ambiguity_nlu.errors import ModelError
from ambiguity_nlu.featurestore import segments
from ambiguity_nlu.featurestore.index import Places
from ambiguity_nlu.featurestore.segments import Array

if TYPE_CHECKING:
    from ambiguity_nlu.featurestore.extraction import Request
    from ambiguity_nlu.featurestore.store import FeatureStore

SEGMENT_SECONDS = 5.0
"""The work that a kill can cost."""
SEGMENT_BYTES = 64 * 2**20


class _Part(NamedTuple):
    rows: Array
    tokens: Array
    vectors: Sequence[Tensor]


class Writer:
    """On leaving, even by Ctrl-C or an error, it commits what it has been given."""

    def __init__(self, store: FeatureStore, request: Request, layers: list[int]) -> None:
        self.store, self.request, self.layers = store, request, layers
        self._parts: list[_Part] = []
        self._bytes = 0
        self._since = time.monotonic()
        self._thread = ThreadPoolExecutor(1)
        self._pending: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._thread:
            self._flush()
            self._flush()  # Waits for the commit that the first one began.

    def add(self, rows: Array, lengths: Sequence[int], vectors: Sequence[Tensor]) -> None:
        """Take each layer's vectors for these prompts of the request, which have so many tokens each."""
        tokens = np.array(lengths) if self.request.keys.readout.pooling == "none" else np.ones(len(rows), int)
        for layer, values in zip(self.layers, vectors, strict=True):
            if not (finite := values.sum(dim=1, dtype=torch.float64).isfinite()).all():
                raise ModelError(
                    f"Layer {layer} of {self.request.model.name} is not finite in {self.request.model.dtype} for "
                    f"prompt {np.repeat(rows, tokens)[~finite.numpy()].min() + 1}, so it was not stored. "
                    "Use a dtype with more range: bfloat16 or float32."
                )
        self._parts.append(_Part(rows, tokens, vectors))
        self._bytes += sum(values.nbytes for values in vectors)
        if self._bytes >= SEGMENT_BYTES or time.monotonic() - self._since >= SEGMENT_SECONDS:
            self._flush()

    def _flush(self) -> None:
        if self._pending:
            pending, self._pending = self._pending, None
            pending.result()
        parts, self._parts, self._bytes, self._since = self._parts, [], 0, time.monotonic()
        if parts:
            self._pending = self._thread.submit(self._commit, parts)

    def _commit(self, parts: list[_Part]) -> None:
        rows, tokens = np.concatenate([part.rows for part in parts]), np.concatenate([part.tokens for part in parts])
        # Joined by NumPy: torch would start a second pool of threads here, and slow the model's.
        joined = {
            layer: np.concatenate([segments.as_raw(part.vectors[column]) for part in parts])
            for column, layer in enumerate(self.layers)
        }
        parts.clear()
        offered = Places.empty(len(rows), len(self.layers))
        offered.segment[:] = segments.write(self.store.folder, joined)
        offered.row[:], offered.tokens[:] = (tokens.cumsum() - tokens)[:, None], tokens[:, None]
        self.store.index.commit(self.request.keys[rows].table(), self.layers, offered)
