"""Run a request's prompts once, for their states and any label scores, and commit both as they come."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from ambiguity_nlu.featurestore.compute.label_scores import Labelling, Question, answers_to
from ambiguity_nlu.featurestore.compute.prompt_inputs import (
    Input,
    inputs_of,
    scores_too,
    token_types,
    windows,
)
from ambiguity_nlu.featurestore.compute.request import Request
from ambiguity_nlu.featurestore.compute.row_writer import writing
from ambiguity_nlu.featurestore.compute.runner import Runner
from ambiguity_nlu.featurestore.compute.segment_writer import SegmentWriter
from ambiguity_nlu.featurestore.storage.segments import Array
from ambiguity_nlu.featurestore.storage.tables.model_outputs import LABEL_SCORES

if TYPE_CHECKING:
    from ambiguity_nlu.featurestore.engine.loaded import Loaded
    from ambiguity_nlu.featurestore.engine.states import Batch


def run_prompts(
    runner: Runner, request: Request, chosen: Array, layers: list[int], advance: Callable[[int], None]
) -> None:
    """The `chosen` rows of the request, at these layers."""
    with (
        runner.running(request.model, scores_too(request)) as loaded,
        SegmentWriter(runner.store, request.model, request.keys, layers) as writer,
        writing(runner.store, LABEL_SCORES, lambda done: None) as add,
    ):
        for rows in windows(request.keys, chosen):
            window = request.only(rows)
            inputs = inputs_of(loaded, window)
            for batch, scores in _batches(runner, loaded, window, inputs, layers):
                writer.add(rows[list(batch.prompts)], [len(inputs[n].ids) for n in batch.prompts], batch.vectors)
                for score in scores:
                    add(score)
                advance(len(batch.prompts))


def _batches(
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
