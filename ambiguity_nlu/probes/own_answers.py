"""Baselines from the model's own answers: its probabilities for the whole label strings, or a classifier's head."""

import hashlib
from dataclasses import dataclass

import numpy as np
import polars as pl

from ambiguity_nlu.probes.features import Features
from ambiguity_nlu.probes.scores import Scores, calibrated
from ambiguity_nlu.probes.study import Study
from ambiguity_nlu.probes.targets import Votes
from ambiguity_nlu.stats.distributions import entropy, softmax


@dataclass(frozen=True)
class OwnAnswers:
    """The model's raw answers to a study's validation and test rows, or the reason that there are none."""

    method: str
    rows: pl.DataFrame | None = None
    """`config`, `id` and `answer`, an array of the target's width."""
    reason: str | None = None

    def scores(self, study: Study, select: str) -> dict[str, Scores]:
        """For the study or for one of its folds. Training rows are not scored."""
        if self.rows is None:
            return {}
        first = study.rows("validation").start
        held_out = (
            study.examples[first:].join(self.rows, on=["config", "id"], maintain_order="left")["answer"].to_numpy()
        )
        raw = np.concatenate([np.zeros((first, held_out.shape[1])), held_out])[None]
        if study.target.kind == "ambiguity":
            return {self.method: calibrated(raw, study, select)}
        return {self.method: Scores(raw), f"{self.method}, scaled": calibrated(raw, study, select)}

    @property
    def digest(self) -> str:
        return (
            "" if self.rows is None else hashlib.sha256(self.rows["answer"].to_numpy().round(4).tobytes()).hexdigest()
        )


def asked_labels(features: Features) -> dict[str, tuple[str, ...]]:
    """For each dataset, the labels whose probabilities would make a baseline. Empty where any dataset has none."""
    study, wanted = features.study, _folded(features.study.target.labels)
    names = dict.fromkeys([*study.names("validation"), *study.names("test")])
    labels = {name: tuple(features.store.labels_for(study.datasets[name], features.model)) for name in names}
    usable = all(len(own) > 1 and set(wanted) <= set(_folded(own)) for own in labels.values())
    return labels if usable and study.target.kind != "number" else {}


def own_answers(features: Features) -> OwnAnswers:
    """From the store alone: `Features.fill` has computed what could be."""
    study, model, parts = features.study, features.model, []
    method = "own confidence" if model.classifier else "label entropy"
    method = method if study.target.kind == "ambiguity" else "own probabilities"
    if not (asked := asked_labels(features)):
        return OwnAnswers(method, reason=_why_none(features))
    for name, labels in asked.items():
        prompts = study.held_out_prompts().filter(config=name)
        logprobs = features.stored_logprobs(prompts, labels)
        if logprobs is None:
            cause = "the model's files are not on this machine" if features.store.writable else "is read-only"
            return OwnAnswers(method, reason=f"the store lacks the label probabilities, and {cause}")
        raw = _raw(logprobs.astype(np.float64), labels, features)
        examples, example_of_prompt = np.unique(prompts["example"].to_numpy(), return_inverse=True)
        total = np.zeros((len(examples), raw.shape[1]))
        np.add.at(total, example_of_prompt, raw)
        mean = total / np.bincount(example_of_prompt)[:, None]
        parts.append(study.examples[examples].select("config", "id", answer=pl.Series(mean)))
    return OwnAnswers(method, pl.concat(parts))


def _raw(logprobs: np.ndarray, labels: tuple[str, ...], features: Features) -> np.ndarray:
    if wanted := _folded(features.study.target.labels):
        return logprobs[:, [_folded(labels).index(label) for label in wanted]]
    if features.model.classifier:
        return Votes("head").doubt(logprobs)[:, None]
    return (entropy(softmax(logprobs)) / np.log(len(labels)))[:, None]


def _why_none(features: Features) -> str | None:
    model, kind = features.model, features.study.target.kind
    if kind == "number" or (kind == "class" and not model.classifier):
        return None
    if model.classifier:
        return f"the labels of {model.name} ({', '.join(model.labels) or 'none'}) are not those of the data"
    if model.kind == "encoder":
        return "an encoder gives no probabilities to labels"
    return "it needs 2 to 30 task labels in each dataset"


def _folded(labels: tuple[str, ...]) -> list[str]:
    return [label.casefold() for label in labels]
