"""Compute the vectors that a store lacks: find which, check that the run can end well, and run it."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from ambiguity_nlu.errors import BadInput, StoreError
from ambiguity_nlu.featurestore.compute.counts import Counts
from ambiguity_nlu.featurestore.compute.cuts import LOOKUP_PROMPTS, settled
from ambiguity_nlu.featurestore.compute.label_scores import Labelling, fill_labels
from ambiguity_nlu.featurestore.compute.one_pass import run_prompts
from ambiguity_nlu.featurestore.compute.prompt_inputs import (
    WINDOW_PROMPTS,
    measured,
    surely_within,
    token_limit,
)
from ambiguity_nlu.featurestore.compute.request import Request
from ambiguity_nlu.featurestore.compute.runner import Runner
from ambiguity_nlu.featurestore.storage.segments import RAW_TYPES, Array, runs
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.progress import note, progress

ANNOUNCED_BYTES = 100_000_000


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
    return fill_parts(runner, [settled(runner, request)])


def fill_parts(runner: Runner, parts: Iterable[Request]) -> Counts:
    """`parts` is gone through twice: to refuse a run that cannot end well before any of it is done, and to run it."""
    prompts, size, counts = 0, 0.0, Counts()
    for request in (settled(runner, part) for part in parts):
        missing = survey(runner.store, request)
        if len(missing.rows):
            prompts, size = prompts + len(missing.rows), size + _checked_size(runner, request, missing)
    if prompts:
        _check_disk(runner.store, size)
    # Prompts that are all stored may still lack their keys under these templates, or their label scores.
    with progress("Extracting", prompts, "prompts") if prompts else nullcontext(lambda done: None) as advance:
        for request in (settled(runner, part) for part in parts):
            with runner.turn() if prompts else nullcontext():
                counts += _fill(runner, request, advance)
    return counts


def _fill(runner: Runner, request: Request, advance: Callable[[int], None]) -> Counts:
    missing, labelling = survey(runner.store, request), Labelling.of(request)
    labels = labelling.lacking(runner)[1]
    runner.store.remember_templates(request.keys.used_templates())
    if len(missing.rows) and runner.workers.remote:
        parts = runner.workers.parts(len(missing.rows), WINDOW_PROMPTS)
        for done in runner.map(_job, (request.only(missing.rows[part]) for part in parts)):
            advance(done)
    else:
        _run(runner, request, missing, advance)
    record(runner.store, request, missing)
    if labels.computed:
        fill_labels(runner, labelling)  # Those of the prompts whose vectors were stored already.
    return Counts(len(missing.rows), len(request.keys) - len(missing.rows)) + labels


def _checked_size(runner: Runner, request: Request, missing: Missing) -> float:
    """The bytes that the missing vectors will take. An empty or over-long prompt is refused."""
    model, keys, rows = request.model, request.keys, np.sort(missing.rows)
    runner.store.folder.create()
    for row in rows.tolist():
        if not request.allow_empty and not keys.prompts[row].strip():
            raise BadInput(f"Prompt {keys.rows[row] + 1} is empty. Remove it, or give it text.")
    unpooled, truncation = keys.readout.pooling == "none", keys.readout.truncation
    doubtful = rows[:0] if truncation else rows[~surely_within(keys[rows], model.max_tokens)]
    tokens = measured(runner, request, rows if unpooled else doubtful).clip(max=token_limit(model, truncation)).sum()
    widths = np.array(model.widths(keys.readout.pooling))[request.layers]
    values = missing.layers.sum(axis=0) @ widths * (tokens / len(rows) if unpooled else 1)
    return float(values * RAW_TYPES[model.dtype].itemsize + sum(map(len, keys.prompts[rows])))


def _check_disk(store: Storage, needed: float) -> None:
    if needed > (free := shutil.disk_usage(store.path).free):
        raise StoreError(
            f"This run needs {needed / 1e9:.3g} GB in {store.path}, and {free / 1e9:.3g} GB is free. "
            "Ask for fewer layers, free some space, or name another store."
        )
    if needed > ANNOUNCED_BYTES:
        note(f"This run adds {needed / 1e9:,.2f} GB to {store.path}, which has {free / 1e9:,.1f} GB free.")


def _run(runner: Runner, request: Request, missing: Missing, advance: Callable[[int], None]) -> None:
    for rows, layers in missing.groups(request.layers) if len(missing.rows) else ():
        run_prompts(runner, request, rows, layers, advance)


def record(store: Storage, request: Request, missing: Missing) -> None:
    """Give keys to the prompts whose vectors were computed under another template."""
    rows = np.setdiff1d(missing.unrecorded, missing.rows[missing.layers.all(axis=1)])
    if len(rows) and store.writable:
        store.remember_templates(request.keys[rows].used_templates())
        rows = _distinct(rows, np.column_stack([request.keys.inputs, request.keys.template_ids]))
        for start in range(0, len(rows), LOOKUP_PROMPTS):
            keys = request.keys[rows[start : start + LOOKUP_PROMPTS]]
            store.index.commit(keys.table(), request.layers)


def _job(runner: Runner, request: Request) -> int:
    """A worker's part. If another worker died doing it, what that one committed is not done again."""
    _run(runner, request, survey(runner.store, request), lambda done: None)
    return len(request.keys)


def _as_rows(array: Array) -> Array:
    """Each row as one value, which sorts many times faster."""
    return np.ascontiguousarray(array).view(f"V{array.shape[1] * array.itemsize}").ravel()


def _distinct(rows: Array, values: Array) -> Array:
    return rows[np.unique(_as_rows(values[rows]), return_index=True)[1]]
