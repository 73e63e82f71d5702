"""The log-probability of each label as a prompt's answer, from a language model or from a classifier's head."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.compute.counts import Counts
from ambiguity_nlu.featurestore.compute.prompt_inputs import WINDOW_PROMPTS, check_sizes, inputs_of, token_types
from ambiguity_nlu.featurestore.compute.request import Request
from ambiguity_nlu.featurestore.compute.row_writer import writing
from ambiguity_nlu.featurestore.compute.runner import Runner
from ambiguity_nlu.featurestore.compute.shared_rows import asked_of, shared
from ambiguity_nlu.featurestore.models.model import Model
from ambiguity_nlu.featurestore.storage.tables.model_outputs import LABEL_SCORES
from ambiguity_nlu.progress import progress
from ambiguity_nlu.template import Template, Templates
from ambiguity_nlu.truncation import Truncation

if TYPE_CHECKING:
    from ambiguity_nlu.featurestore.engine.loaded import Loaded
    from ambiguity_nlu.featurestore.engine.utterances import Utterance

LABELS_METHOD = 2
_KEY = ["model_id", "prompt_hash", "template", "template_hash", "opening"]


@dataclass(frozen=True)
class Question:
    """A prompt, and its labels that have no score yet."""

    prompt: str
    template: Template
    labels: tuple[str, ...]
    key: dict[str, Any]

    def rows(self, model: Model, logprobs: np.ndarray, cut: bool) -> Iterator[dict[str, Any]]:
        """A classifier's head gives all its classes at once."""
        for label, logprob in zip(model.labels or self.labels, logprobs.tolist(), strict=True):
            yield self.key | {"label": label, "logprob": logprob, "truncated": cut, "method": LABELS_METHOD}


@dataclass(frozen=True)
class Labelling:
    """Prompts, each with its template and its labels."""

    model: Model
    prompts: Sequence[str]
    templates: Sequence[Template]
    labels: Sequence[Sequence[str]]
    cut: Truncation

    @classmethod
    def of(cls, request: Request) -> Labelling:
        """Of the request's prompts that have labels."""
        labels = np.empty(0, object) if request.labels is None else request.labels
        keys = request.keys[np.flatnonzero(labels.astype(bool))]
        own = list(filter(None, labels))
        return cls(request.model, keys.prompts.tolist(), keys.templates.tolist(), own, keys.readout.truncation)

    @classmethod
    def alike(
        cls, model: Model, prompts: Sequence[str], by: Templates, labels: Sequence[str], cut: Truncation
    ) -> Labelling:
        """With the same labels for all."""
        prompts = prompts if len(labels) else []
        templates = [by] * len(prompts) if isinstance(by, Template) else by
        return cls(model, prompts, templates, [tuple(labels)] * len(prompts), cut)

    def logprobs(self, runner: Runner) -> np.ndarray:
        """Each prompt's in turn, and NaN where the store has none."""
        return self.stored(runner)["logprob"].to_numpy().copy() if len(self.prompts) else np.empty(0)

    def stored(self, runner: Runner) -> pl.DataFrame:
        """A row for each prompt and label in order, whose `logprob` is null where the store has none."""
        if self.model.classifier and (unknown := set().union(*self.labels) - set(self.model.labels)):
            known = ", ".join(self.model.labels) or "none, as it predicts a number"
            raise BadInput(f"{self.model.name} has no class {min(unknown)!r}. Its classes are: {known}.")
        wanted = asked_of(runner, self.model, self.prompts, self.templates, "labels", LABELS_METHOD)
        labels = pl.Series([list(own) for own in self.labels], dtype=pl.List(pl.String))
        wanted = wanted.with_columns(label=labels).with_row_index("place").explode("label")
        runner.store.remember_templates(self.templates)
        rows = shared(runner.store, LABEL_SCORES, wanted.drop("place"), self.cut).select(*_KEY, "label", "logprob")
        return wanted.join(rows, on=[*_KEY, "label"], how="left", maintain_order="left")

    def lacking(self, runner: Runner) -> tuple[list[Question], Counts]:
        """One question for each distinct input that lacks a score."""
        if not len(self.prompts):
            return [], Counts()
        rows = self.stored(runner).unique(["prompt_hash", "wrapping", "label"], keep="first", maintain_order=True)
        lacking = rows.filter(pl.col("logprob").is_null())
        grouped = lacking.group_by("prompt_hash", "wrapping", maintain_order=True).agg(
            "label", pl.col("place", "model_id", "template", "template_hash", "opening").first()
        )
        questions = [
            Question(
                self.prompts[row["place"]],
                self.templates[row["place"]],
                tuple(row["label"]),
                {name: row[name] for name in _KEY},
            )
            for row in grouped.iter_rows(named=True)
        ]
        return questions, Counts(lacking.height, rows.height - lacking.height, "label scores")


def fill_labels(runner: Runner, labelling: Labelling) -> Counts:
    """Score those that the store lacks, in a pass that stores no states."""
    check_sizes(labelling.prompts, "prompt")
    questions, counts = labelling.lacking(runner)
    if not questions:
        return counts
    runner.store.folder.create()
    runner.required(labelling.model.name, labelling.model.content)  # Its tokenizer decides their keys.
    with runner.turn():
        questions, counts = labelling.lacking(runner)  # Another thread may have come first.
        questions.sort(key=lambda question: question.prompt)
        with progress("Scoring", counts.computed, "labels") as advance:
            if runner.workers.remote:
                parts = runner.workers.parts(len(questions), WINDOW_PROMPTS)
                for done in runner.map(_job, ((labelling.model, questions[part], labelling.cut) for part in parts)):
                    advance(done)
            else:
                for start in range(0, len(questions), WINDOW_PROMPTS):
                    _job(runner, (labelling.model, questions[start : start + WINDOW_PROMPTS], labelling.cut), advance)
    labelling.stored(runner)  # Stores them under each template that gave the same prompt.
    return counts


def answers_to(
    loaded: Loaded, questions: Iterable[Question | None], cut: Truncation, bos: bool
) -> list[list[Utterance]]:
    """Each question's labels as tokens after their context. None has none."""
    from ambiguity_nlu.featurestore.engine.utterances import tokenise_labels

    answers: list[list[Utterance]] = []
    alike: dict[Any, dict[int, str]] = defaultdict(dict)
    for place, question in enumerate(questions):
        answers.append([])
        if question:
            alike[question.template.chat, question.labels][place] = question.prompt
    for (chat, labels), prompts in alike.items():
        found = tokenise_labels(loaded, list(prompts.values()), labels, chat, bool(cut), bos)
        for place, own in zip(prompts, found, strict=True):
            answers[place] = own
    return answers


def _job(
    runner: Runner, job: tuple[Model, list[Question], Truncation], advance: Callable[[int], None] = lambda done: None
) -> int:
    from ambiguity_nlu.featurestore.engine import classifier, scorer

    model, questions, cut = job
    loaded = runner.load(model, head=not model.classifier)
    with writing(runner.store, LABEL_SCORES, advance) as add:
        if model.classifier:
            prompts, templates = [each.prompt for each in questions], [each.template for each in questions]
            inputs = inputs_of(loaded, Request.of(model, prompts, templates, "first", Truncation.parse(bool(cut))))
            for batch in classifier.classify(loaded, [each.ids for each in inputs], token_types(inputs), [], "first"):
                for number, logprobs in zip(batch.prompts, batch.logprobs, strict=True):
                    for row in questions[number].rows(model, logprobs, inputs[number].cut):
                        add(row)
        else:
            answers = answers_to(loaded, questions, cut, runner.runtime.bos)
            keys = [question.key | {"label": label} for question in questions for label in question.labels]
            flat = [each for own in answers for each in own]

            def emit(number: int, scores: scorer.TokenScores) -> None:
                found = {"logprob": float(scores.tokens.sum()), "truncated": flat[number].truncated}
                add(keys[number] | found | {"method": LABELS_METHOD})

            scorer.score(loaded, [(each.prompt, each.tokens) for each in flat], emit)
    return sum(len(question.labels) for question in questions)
