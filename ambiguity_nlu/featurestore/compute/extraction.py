"""Compute the vectors that a store lacks, and commit them as they come."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ambiguity_nlu.errors import BadInput, StoreError
from ambiguity_nlu.featurestore.compute.counts import Counts
from ambiguity_nlu.featurestore.compute.runner import Runner
from ambiguity_nlu.featurestore.compute.segment_writer import SegmentWriter
from ambiguity_nlu.featurestore.models.model import Model
from ambiguity_nlu.featurestore.storage.keys import Keys
from ambiguity_nlu.featurestore.storage.segments import RAW_TYPES, Array, runs
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.progress import note, progress

if TYPE_CHECKING:
    from ambiguity_nlu.featurestore.engine.checkpoint import Loaded

LOOKUP_PROMPTS = 16_384
WINDOW_PROMPTS = 4096
WINDOW_CHARACTERS = 1_000_000
"""Prompts are tokenised a window at a time, so that memory does not grow with their number."""
MOST_CHARACTERS = 10_000_000
ANNOUNCED_BYTES = 100_000_000


@dataclass(frozen=True)
class Request:
    model: Model
    keys: Keys
    asked: list[int]
    """The layers, in the order asked."""
    allow_empty: bool = False

    @property
    def layers(self) -> list[int]:
        """Rising, without repeats."""
        return sorted(set(self.asked))

    def only(self, rows: Array | list[bool]) -> Request:
        return replace(self, keys=self.keys[rows])


@dataclass(frozen=True)
class Missing:
    """What a request still needs."""

    rows: Array
    """One prompt of the request for each input to run, in the order of their text, which groups shared prefixes."""
    layers: Array
    """[rows, layers]: true where a vector is lacking."""
    unrecorded: Array
    """The prompts that need a key, whether or not they need a run."""

    def groups(self, layers: list[int]) -> Iterator[tuple[Array, list[int]]]:
        """The rows that lack the same ones of the request's `layers`, with those."""
        _, patterns = np.unique(_as_rows(np.packbits(self.layers, axis=1)), return_inverse=True)
        order = np.argsort(patterns, kind="stable")
        for alike in (order[run] for run in runs(patterns[order])):
            yield self.rows[alike], np.array(layers)[self.layers[alike[0]]].tolist()


def survey(store: Storage, request: Request) -> Missing:
    keys = request.keys
    lacking, unrecorded = np.zeros((len(keys), len(request.layers)), bool), np.zeros(len(keys), bool)
    for start in range(0, len(keys), LOOKUP_PROMPTS):
        part = slice(start, start + LOOKUP_PROMPTS)
        places = store.index.locate(keys[part].numbers(), request.layers)
        lacking[part], unrecorded[part] = places.segment == 0, ~places.keyed.all(axis=1)
    rows = _distinct(np.flatnonzero(lacking.any(axis=1)), keys.inputs)
    rows = rows[np.argsort(keys.prompts[rows], kind="stable")]
    return Missing(rows, lacking[rows], np.flatnonzero(unrecorded))


def fill_vectors(runner: Runner, request: Request) -> Counts:
    missing = survey(runner.store, request)
    if len(missing.rows):
        check(runner, request, missing)
        with progress("Extracting", len(missing.rows), "prompts") as advance:
            if runner.workers.remote:
                parts = runner.workers.parts(len(missing.rows), WINDOW_PROMPTS)
                for done in runner.map(_job, (request.only(missing.rows[part]) for part in parts)):
                    advance(done)
            else:
                compute(runner, request, missing, advance)
    record(runner.store, request, missing)
    return Counts(len(missing.rows), len(request.keys) - len(missing.rows))


def check(runner: Runner, request: Request, missing: Missing) -> None:
    """Refuse a run that cannot end well, before any of it is done."""
    store, model, keys, rows = runner.store, request.model, request.keys, np.sort(missing.rows)
    store.folder.create()
    sizes = np.fromiter((len(prompt.encode()) for prompt in keys.prompts[rows]), np.int64, len(rows))
    for row, size in zip(rows.tolist(), sizes.tolist(), strict=True):
        if not request.allow_empty and not keys.prompts[row].strip():
            raise BadInput(f"Prompt {keys.rows[row] + 1} is empty. Remove it, or give it text.")
        if size > MOST_CHARACTERS:
            raise BadInput(f"Prompt {keys.rows[row] + 1} has {size:,} bytes, and the limit is {MOST_CHARACTERS:,}.")
    # A token is rarely less than a byte, so most prompts need no tokenising here. `compute` checks them all.
    unpooled, chat = keys.readout.pooling == "none", any(template.chat for template in keys.templates)
    doubtful = rows if unpooled or chat else rows[sizes + 8 > model.max_tokens]
    windows = map(request.only, _windows(keys, doubtful))
    counted = sum(runner.map(_count_tokens, windows)) if len(doubtful) else 0

    widths = np.array(model.widths(keys.readout.pooling))[request.layers]
    values = missing.layers.sum(axis=0) @ widths * (counted / len(rows) if unpooled else 1)
    needed, free = values * RAW_TYPES[model.dtype].itemsize + sizes.sum(), shutil.disk_usage(store.path).free
    if needed > free:
        raise StoreError(
            f"This run needs {needed / 1e9:.3g} GB in {store.path}, and {free / 1e9:.3g} GB is free. "
            "Ask for fewer layers, free some space, or name another store."
        )
    if needed > ANNOUNCED_BYTES:
        note(f"This run adds {needed / 1e9:,.2f} GB to {store.path}, which has {free / 1e9:,.1f} GB free.")


def compute(runner: Runner, request: Request, missing: Missing, advance: Callable[[int], None]) -> None:
    from ambiguity_nlu.featurestore.engine.states import reader_of

    loaded = runner.load(request.model)
    runner.store.remember_templates(request.keys.templates)
    for alike, layers in missing.groups(request.layers):
        with SegmentWriter(runner.store, request.model, request.keys, layers) as writer:
            for rows in _windows(request.keys, alike):
                ids = _token_ids(loaded, request, rows)
                for batch in reader_of(loaded).read(ids, layers, request.keys.readout.pooling):
                    writer.add(rows[list(batch.prompts)], [len(ids[prompt]) for prompt in batch.prompts], batch.vectors)
                    advance(len(batch.prompts))


def record(store: Storage, request: Request, missing: Missing) -> None:
    """Give keys to the prompts whose vectors were computed under another template."""
    rows = np.setdiff1d(missing.unrecorded, missing.rows[missing.layers.all(axis=1)])
    if len(rows) and store.writable:
        store.remember_templates(request.keys.templates[rows])
        rows = _distinct(rows, np.column_stack([request.keys.inputs, request.keys.template_ids]))
        for start in range(0, len(rows), LOOKUP_PROMPTS):
            keys = request.keys[rows[start : start + LOOKUP_PROMPTS]]
            store.index.commit(keys.table(), request.layers)


def _job(runner: Runner, request: Request) -> int:
    """A worker's part. If another worker died doing it, what that one committed is not done again."""
    compute(runner, request, survey(runner.store, request), lambda done: None)
    return len(request.keys)


def _count_tokens(runner: Runner, request: Request) -> int:
    return sum(map(len, _token_ids(runner.load(request.model), request, np.arange(len(request.keys)))))


def _as_rows(array: Array) -> Array:
    """Each row as one value, which sorts many times faster."""
    return np.ascontiguousarray(array).view(f"V{array.shape[1] * array.itemsize}").ravel()


def _distinct(rows: Array, values: Array) -> Array:
    return rows[np.unique(_as_rows(values[rows]), return_index=True)[1]]


def _windows(keys: Keys, rows: Array) -> Iterator[Array]:
    start = 0
    while start < len(rows):
        window = rows[start : start + WINDOW_PROMPTS]
        ends = np.cumsum([len(prompt) for prompt in keys.prompts[window]])
        window = window[: max(1, int(np.searchsorted(ends, WINDOW_CHARACTERS)))]
        yield window
        start += len(window)


def _token_ids(loaded: Loaded, request: Request, rows: Array) -> list[list[int]]:
    from ambiguity_nlu.featurestore.engine.vocabulary import start_token

    keys, model = request.keys[rows], request.model
    truncation = keys.readout.truncation
    limit = min(truncation.cap or model.max_tokens, model.max_tokens)
    chat = np.array([template.chat for template in keys.templates])
    encoded = {
        wrapped: iter(loaded.encode(keys.prompts[chat == wrapped].tolist(), wrapped)) for wrapped in (False, True)
    }
    result = []
    for row, prompt, wrapped in zip(keys.rows.tolist(), keys.prompts, chat.tolist(), strict=True):
        ids = next(encoded[wrapped])
        if len(ids) > limit and not truncation:
            raise BadInput(
                f"Prompt {row + 1} ({prompt[:40]!r}…) has {len(ids):,} tokens, and {model.name} takes {limit:,}. "
                'Shorten it, or keep its end with --truncate (in Python, truncate="end").'
            )
        if len(ids) > limit:
            ids = loaded.truncated(prompt, wrapped, truncation.keep, limit)
        if not ids and not request.allow_empty:
            raise BadInput(f"Prompt {row + 1} ({prompt[:40]!r}) has no token. Remove it, or give it text.")
        result.append(ids or [start_token(loaded)])
    return result
