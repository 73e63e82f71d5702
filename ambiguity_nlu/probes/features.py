"""What a model has computed for a study's prompts, asked of the store."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from ambiguity_nlu.featurestore.compute.request import Request
from ambiguity_nlu.featurestore.models.model import Model
from ambiguity_nlu.featurestore.storage.keys import Pooling
from ambiguity_nlu.featurestore.store import FeatureStore
from ambiguity_nlu.probes.settings import Settings
from ambiguity_nlu.probes.study import Study
from ambiguity_nlu.template import Template, text_hash
from ambiguity_nlu.truncation import UNCUT, Truncation

if TYPE_CHECKING:
    from torch import Tensor

    from ambiguity_nlu.probes.fitting import Fit

METHOD_VERSION = 1
"""Part of every stored result's id. Raise it when the same settings would train other probes."""


@dataclass(frozen=True)
class Features:
    store: FeatureStore
    model: Model
    study: Study
    pooling: Pooling
    truncation: Truncation = UNCUT
    snapshots: Mapping[str, str] = field(default_factory=dict)
    """The id of the store's copy of each of the study's datasets, by name."""

    @property
    def truncate(self) -> str | None:
        """As stored results and detectors spell it."""
        return str(self.truncation) if self.truncation else None

    @property
    def final_layer(self) -> int:
        return len(self.model.widths(self.pooling)) - 1

    @property
    def parts(self) -> list[Features]:
        """Those that probes are trained on: each fold's, or just these."""
        return [replace(self, study=fold) for fold in self.study.folds] or [self]

    def id_with(self, *settings: object) -> str:
        """Names whatever follows from these features and `settings`."""
        parts = [METHOD_VERSION, self.model.id, self.study.hash, self.pooling, self.truncate, *settings]
        # States that were once computed wrongly have a later method, and what was trained on the old ones is void.
        parts += [self._states_method] if self._states_method > 1 else []
        return text_hash(json.dumps(parts))[:16]

    def fill(self, layers: Sequence[int], labels: Mapping[str, tuple[str, ...]]) -> None:
        """Compute in one pass the missing states, and the held-out rows' scores for each dataset's `labels`."""
        # A baseline is not worth a download.
        possible = labels and self.store.writable and self.store.on_disk(self.model)
        held_out = self.study.held_out_prompts()["config"]
        asked = [labels[name] if possible else () for name in held_out]
        self.store.fill(
            replace(self._request, asked=list(layers)), [()] * (len(self.study.prompts) - len(asked)) + asked
        )

    def read(self, layer: int) -> Tensor:
        """[prompts, width]"""
        return self.store.read(replace(self._request, asked=[layer]))[:, 0]

    def fit(self, layers: Sequence[int], settings: Settings, shuffled: bool = False) -> Iterator[tuple[int, Fit]]:
        from ambiguity_nlu.probes.layer_pool import fit_layers

        widths = {layer: self.model.widths(self.pooling)[layer] for layer in layers}
        return fit_layers(self.read, widths, self.study, settings, self.store.runtime.device, shuffled)

    def stored_logprobs(self, prompts: pl.DataFrame, labels: Sequence[str]) -> np.ndarray | None:
        """[prompts, labels], for some rows of the study's prompts."""
        texts, templates = self._asked(prompts)
        return self.store.stored_label_logprobs(self.model, texts, labels, templates, self.truncation)

    @property
    def _states_method(self) -> int:
        templates = [self.study.templates[key] for key in self.study.prompts["template"].unique()]
        return Request.of(
            self.model, [""] * len(templates), templates, self.pooling, self.truncation
        ).keys.readout.method

    @cached_property
    def _request(self) -> Request:
        return Request.of(self.model, *self._asked(self.study.prompts), self.pooling, self.truncation, None)

    def _asked(self, prompts: pl.DataFrame) -> tuple[list[str], list[Template]]:
        return prompts["prompt"].to_list(), [self.study.templates[key] for key in prompts["template"]]
