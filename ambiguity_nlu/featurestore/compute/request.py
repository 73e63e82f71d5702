"""The vectors that a call asks for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ambiguity_nlu.featurestore.models.model import Layers, Model
from ambiguity_nlu.featurestore.storage.keys import Keys, Pooling, Readout
from ambiguity_nlu.featurestore.storage.segments import Array
from ambiguity_nlu.template import Template, Templates
from ambiguity_nlu.truncation import Truncation

STATES_METHOD = 2
"""In the key of a vector only where method 1 was wrong."""


@dataclass(frozen=True)
class Request:
    model: Model
    keys: Keys
    asked: list[int]
    """The layers, in the order asked."""
    allow_empty: bool = False
    labels: Array | None = None
    """For each prompt, a tuple of the labels to score in the same pass."""
    settled: bool = False
    """Whether each key has the truncation that it is stored under: see cuts.py."""

    @classmethod
    def of(
        cls,
        model: Model,
        prompts: Sequence[str],
        templates: Templates,
        pooling: Pooling,
        truncation: Truncation,
        layers: Layers = None,
    ) -> "Request":
        stack, used = model.stack(pooling), [templates] if isinstance(templates, Template) else templates
        outdated = model.outdated(f"{stack} states") or (model.outdated("chat") and any(each.chat for each in used))
        readout = Readout(model.id, pooling, stack, truncation, STATES_METHOD if outdated else 1)
        return cls(model, Keys.of(readout, prompts, templates), model.layers(layers, pooling))

    @property
    def layers(self) -> list[int]:
        """Rising, without repeats."""
        return sorted(set(self.asked))

    def with_labels(self, labels: Sequence[Sequence[str]] | None) -> "Request":
        if labels is None or not any(labels):
            return self
        return replace(self, labels=np.fromiter(map(tuple, labels), object, len(self.keys)))

    def only(self, rows: Array | slice | list[bool]) -> "Request":
        return replace(self, keys=self.keys[rows], labels=None if self.labels is None else self.labels[rows])
