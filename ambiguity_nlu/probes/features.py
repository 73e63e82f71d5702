"""What a model has computed for a study's prompts, asked of the store."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from ambiguity_nlu.featurestore.compute.extraction import Request
from ambiguity_nlu.featurestore.models.model import Model
from ambiguity_nlu.featurestore.storage.keys import Keys, Pooling, Readout
from ambiguity_nlu.featurestore.storage.tables.model_outputs import LABEL_SCORES
from ambiguity_nlu.featurestore.store import FeatureStore
from ambiguity_nlu.probes.settings import Settings
from ambiguity_nlu.probes.study import Study
from ambiguity_nlu.template import Template, text_hash
from ambiguity_nlu.truncation import UNCUT, Truncation

if TYPE_CHECKING:
    from torch import Tensor

    from ambiguity_nlu.probes.fitting import Fit

METHOD_VERSION = 1
"""Part of every stored result's id. Raise it when the same settings would give other numbers."""


@dataclass(frozen=True)
class Features:
    store: FeatureStore
    model: Model
    study: Study
    pooling: Pooling
    truncation: Truncation = UNCUT

    @property
    def truncate(self) -> str | None:
        """As stored results and detectors spell it."""
        return str(self.truncation) if self.truncation else None

    @property
    def final_layer(self) -> int:
        return len(self.model.widths(self.pooling)) - 1

    def id_with(self, *settings: object) -> str:
        """Names whatever follows from these features and `settings`."""
        parts = [METHOD_VERSION, self.model.id, self.study.hash, self.pooling, self.truncate, *settings]
        return text_hash(json.dumps(parts))[:16]

    def fill(self, layers: Sequence[int]) -> None:
        """Compute the missing states of all layers in one pass, so that they can then be read one at a time."""
        self.store.fill(Request(self.model, self._keys, list(layers)))

    def read(self, layer: int) -> Tensor:
        """[prompts, width]"""
        return self.store.read(Request(self.model, self._keys, [layer]))[:, 0]

    @cached_property
    def _keys(self) -> Keys:
        readout = Readout(self.model.id, self.pooling, self.model.stack(self.pooling), self.truncation)
        return Keys.of(readout, *self._asked(self.study.prompts))

    def fit(self, layers: Sequence[int], settings: Settings, shuffled: bool = False) -> Iterator[tuple[int, Fit]]:
        from ambiguity_nlu.probes.fitting import fit_layers

        widths = {layer: self.model.widths(self.pooling)[layer] for layer in layers}
        return fit_layers(self.read, widths, self.study, settings, self.store.runtime.device, shuffled)

    def label_logprobs(self, prompts: pl.DataFrame, labels: Sequence[str]) -> np.ndarray:
        """[prompts, labels], for some rows of the study's prompts."""
        texts, templates = self._asked(prompts)
        return self.store.label_logprobs(self.model, texts, labels, templates, self.truncation)

    def has_label_logprobs(self, prompts: pl.DataFrame, labels: Sequence[str]) -> bool:
        hashes = pl.Series(map(text_hash, prompts["prompt"]), dtype=pl.String)
        keys = prompts.select(model_id=pl.lit(self.model.id), prompt_hash=hashes, template_hash="template")
        keys = keys.join(pl.DataFrame({"label": labels}), how="cross")
        return keys.join(self.store.lookup(LABEL_SCORES, keys), on=keys.columns, how="anti").is_empty()

    def _asked(self, prompts: pl.DataFrame) -> tuple[list[str], list[Template]]:
        return prompts["prompt"].to_list(), [self.study.templates[key] for key in prompts["template"]]
