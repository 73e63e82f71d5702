"""One model's part of a detector: its layers' probes, and the states that they read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import torch
from torch import Tensor

from ambiguity_nlu.errors import ModelError
from ambiguity_nlu.featurestore.models.model import Model
from ambiguity_nlu.featurestore.storage.tables.core import MODELS
from ambiguity_nlu.featurestore.store import FeatureStore
from ambiguity_nlu.probes.targets import Target
from ambiguity_nlu.probes.training import Networks, raw_answers
from ambiguity_nlu.template import Template

CHUNK = 4096
"""Inputs whose states are in memory at one time."""


@dataclass(frozen=True)
class Part:
    about: dict[str, Any]
    """`model`, `layers`, `pooling`, `truncate` and `templates`."""
    tensors: dict[str, Tensor]
    """All the detector's."""
    number: int
    target: Target

    @property
    def templates(self) -> list[Template]:
        return [Template.of(each) for each in self.about["templates"]]

    def answers(self, rows: pl.DataFrame, store: FeatureStore, model: Model, truncate: bool) -> np.ndarray:
        """Its share [rows, the target's width] of the answers to rows of fields."""
        templates, layers, pooling = self.templates, self.about["layers"], self.about["pooling"]
        prompts = [template.render(row) for row in rows.iter_rows(named=True) for template in templates]
        size, each, cut = CHUNK * len(templates), templates * len(rows), self.about["truncate"] or truncate
        chunks = store.batches(prompts, model, size, layers=layers, pooling=pooling, template=each, truncate=cut)
        return np.concatenate([self.read(x.float().unflatten(0, (-1, len(templates))).mean(1)) for x in chunks])

    def read(self, states: Tensor) -> np.ndarray:
        """From states [inputs, layers, width]: the mean over layers and seeds."""
        probes = []
        for position, layer in enumerate(self.about["layers"]):
            start = _prefix(self.number, layer)
            own = {name.removeprefix(start): value for name, value in self.tensors.items() if name.startswith(start)}
            depth = range(sum(name.startswith("weight") for name in own))
            networks = Networks([own[f"weight{i}"] for i in depth], [own[f"bias{i}"] for i in depth])
            raw = raw_answers(networks.logits((states[:, position] - own["centre"]) * own["scale"]), self.target)
            slope, offset = (own[name].numpy().reshape(-1, 1, 1) for name in ("slope", "offset"))
            probes.append(slope * raw + offset)
        return np.asarray(np.concatenate(probes).mean(0))

    def model(self, store: FeatureStore, named: Sequence[Model]) -> Model:
        """Its own model: one of those that the user `named`, else the store's, else the one from where it came."""
        own = self.about["model"]
        stored = any(row["model_id"] == own["id"] for row in store.records(MODELS))
        pinned = f"{own['name'].partition('@')[0]}@{own['hub_commit']}" if own["hub_commit"] else own["name"]
        given = next((model for model in named if model.content == own["content"]), None)
        dtype = store.runtime.dtype or (own["dtype"] if stored else None)
        model = store.model(given or (own["id"] if stored else pinned), dtype)
        if model.content != own["content"]:
            raise other_model([own], model)
        return model


def other_model(trained_on: Sequence[dict[str, Any]], model: Model) -> ModelError:
    own = " and ".join(f"{each['name']} (content {each['content'][:12]})" for each in trained_on)
    return ModelError(
        f"This detector was trained on {own}, and {model.name} is a different model (content {model.content[:12]}). "
        "Name the original with --model, or train a new one."
    )


def layer_tensors(part: int, layer: int, networks: Networks, **vectors: Any) -> dict[str, Tensor]:
    """One layer's share of `Detector.tensors`. `vectors` are its centre, scale, slope and offset."""
    named = {f"weight{i}": weight for i, weight in enumerate(networks.weights)}
    named |= {f"bias{i}": bias for i, bias in enumerate(networks.biases)} | vectors
    start = _prefix(part, layer)
    return {start + name: torch.as_tensor(value).cpu().contiguous().clone() for name, value in named.items()}


def _prefix(part: int, layer: int) -> str:
    return f"model{part}.{layer}." if part else f"{layer}."
