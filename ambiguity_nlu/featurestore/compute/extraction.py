"""Compute the vectors that a store lacks, with any label scores in the same pass, and commit them as they come."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ambiguity_nlu.errors import BadInput, StoreError
from ambiguity_nlu.featurestore.compute.counts import Counts
from ambiguity_nlu.featurestore.compute.cuts import LOOKUP_PROMPTS, settled
from ambiguity_nlu.featurestore.compute.label_scores import Labelling, Question, answers_to, fill_labels
from ambiguity_nlu.featurestore.compute.prompt_inputs import (
    WINDOW_PROMPTS,
    Input,
    inputs_of,
    measured,
    scores_too,
    surely_within,
    token_limit,
    token_types,
    windows,
)
from ambiguity_nlu.featurestore.compute.request import Request
from ambiguity_nlu.featurestore.compute.row_writer import writing
from ambiguity_nlu.featurestore.compute.runner import Runner
from ambiguity_nlu.featurestore.compute.segment_writer import SegmentWriter
from ambiguity_nlu.featurestore.storage.segments import RAW_TYPES, Array, runs
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables.model_outputs import LABEL_SCORES
from ambiguity_nlu.progress import note, progress

if TYPE_CHECKING:
    from ambiguity_nlu.featurestore.engine.loaded import Loaded
    from ambiguity_nlu.featurestore.engine.states import Batch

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
    request = settled(runner, request)
    missing, labelling = survey(runner.store, request), Labelling.of(request)
    before = labelling.lacking(runner)[1]
    if len(missing.rows):
        with runner.turn():
            check(runner, request, missing)
            missing = survey(runner.store, request)  # Another thread may have come first.
            with progress("Extracting", len(missing.rows), "prompts") as advance:
                if runner.workers.remote:
                    parts = runner.workers.parts(len(missing.rows), WINDOW_PROMPTS)
                    for done in runner.map(_job, (request.only(missing.rows[part]) for part in parts)):
                        advance(done)
                else:
                    compute(runner, request, missing, advance)
    runner.store.remember_templates(request.keys.used_templates())
    record(runner.store, request, missing)
    if before.computed:
        fill_labels(runner, labelling)  # Those of the prompts whose vectors were stored already.
    return Counts(len(missing.rows), len(request.keys) - len(missing.rows)) + before


def check(runner: Runner, request: Request, missing: Missing) -> None:
    """Refuse a run that cannot end well, before any of it is done."""
    store, model, keys, rows = runner.store, request.model, request.keys, np.sort(missing.rows)
    store.folder.create()
    for row in rows.tolist():
        if not request.allow_empty and not keys.prompts[row].strip():
            raise BadInput(f"Prompt {keys.rows[row] + 1} is empty. Remove it, or give it text.")
    unpooled, truncation = keys.readout.pooling == "none", keys.readout.truncation
    doubtful = rows[:0] if truncation else rows[~surely_within(keys[rows], model.max_tokens)]
    tokens = measured(runner, request, rows if unpooled else doubtful).clip(max=token_limit(model, truncation)).sum()

    widths = np.array(model.widths(keys.readout.pooling))[request.layers]
    values = missing.layers.sum(axis=0) @ widths * (tokens / len(rows) if unpooled else 1)
    needed = values * RAW_TYPES[model.dtype].itemsize + sum(map(len, keys.prompts[rows]))
    if needed > (free := shutil.disk_usage(store.path).free):
        raise StoreError(
            f"This run needs {needed / 1e9:.3g} GB in {store.path}, and {free / 1e9:.3g} GB is free. "
            "Ask for fewer layers, free some space, or name another store."
        )
    if needed > ANNOUNCED_BYTES:
        note(f"This run adds {needed / 1e9:,.2f} GB to {store.path}, which has {free / 1e9:,.1f} GB free.")


def compute(runner: Runner, request: Request, missing: Missing, advance: Callable[[int], None]) -> None:
    """The caller holds the turn."""
    store, model = runner.store, request.model
    store.remember_templates(request.keys.used_templates())
    for alike, layers in missing.groups(request.layers) if len(missing.rows) else ():
        loaded = runner.load(model, scores_too(request))
        with (
            SegmentWriter(store, model, request.keys, layers) as writer,
            writing(store, LABEL_SCORES, lambda done: None) as add,
        ):
            for rows in windows(request.keys, alike):
                window = request.only(rows)
                inputs = inputs_of(loaded, window)
                for batch, scores in _one_pass(runner, loaded, window, inputs, layers):
                    writer.add(rows[list(batch.prompts)], [len(inputs[n].ids) for n in batch.prompts], batch.vectors)
                    for score in scores:
                        add(score)
                    advance(len(batch.prompts))


def _one_pass(
    runner: Runner, loaded: Loaded, window: Request, inputs: list[Input], layers: list[int]
) -> Iterator[tuple[Batch, list[dict[str, Any]]]]:
    """Each batch of states, and the rows of `label_scores` that came with it."""
    from ambiguity_nlu.featurestore.engine import answers, classifier, states

    model, readout, ids = window.model, window.keys.readout, [each.ids for each in inputs]
    if model.classifier:
        # Its head costs nothing more, so it is always kept. A stored cut is always that of the end, to the window.
        whole = [not each.cut or str(readout.truncation) == "end" for each in inputs]
        questions = _questions(runner, window.with_labels([model.labels * own for own in whole]))
        cuts = [each.cut for each in inputs]
        batches = classifier.classify(loaded, ids, token_types(inputs), layers, readout.pooling)
    else:
        questions = _questions(runner, window) if scores_too(window) else [None] * len(ids)
        found = answers_to(loaded, questions, readout.truncation, runner.runtime.bos)
        cuts = [any(each.truncated for each in own) for own in found]
        if any(found):
            pairs = [[(each.prompt, each.tokens) for each in own] for own in found]
            batches = answers.read_with_answers(loaded, ids, pairs, layers, readout.pooling)
        else:
            batches = states.reader_of(loaded).read(ids, layers, readout.pooling)
    for batch in batches:
        asked = [(place, number, own) for place, number in enumerate(batch.prompts) if (own := questions[number])]
        yield batch, [row for place, n, own in asked for row in own.rows(model, batch.logprobs[place], cuts[n])]


def _questions(runner: Runner, window: Request) -> list[Question | None]:
    """For each prompt, its labels that lack a score."""
    lacking = {(each.prompt, each.template.wrapping): each for each in Labelling.of(window).lacking(runner)[0]}
    keys = window.keys
    return [
        lacking.get((prompt, template.wrapping)) for prompt, template in zip(keys.prompts, keys.templates, strict=True)
    ]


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
    compute(runner, request, survey(runner.store, request), lambda done: None)
    return len(request.keys)


def _as_rows(array: Array) -> Array:
    """Each row as one value, which sorts many times faster."""
    return np.ascontiguousarray(array).view(f"V{array.shape[1] * array.itemsize}").ravel()


def _distinct(rows: Array, values: Array) -> Array:
    return rows[np.unique(_as_rows(values[rows]), return_index=True)[1]]
