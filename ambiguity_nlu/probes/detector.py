"""A trained probe that stands alone: a probability of ambiguity for new inputs."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import safetensors.torch
import torch
from torch import Tensor

from ambiguity_nlu.builders.door import Door, Source
from ambiguity_nlu.checks import checked
from ambiguity_nlu.errors import BadInput, ModelError
from ambiguity_nlu.featurestore.models.model import Model
from ambiguity_nlu.featurestore.storage.tables.core import MODELS
from ambiguity_nlu.featurestore.store import FeatureStore, Store
from ambiguity_nlu.probes.training import Networks, log_odds
from ambiguity_nlu.readers import column, texts
from ambiguity_nlu.stats.calibration import at_rate, check_rate, sigmoid
from ambiguity_nlu.template import Template
from ambiguity_nlu.whole_files import write_whole

FORMAT = 1
ABOUT, WEIGHTS = "detector.json", "detector.safetensors"
CHUNK = 4096
"""Inputs whose states are in memory at one time."""


@dataclass(frozen=True, repr=False)
class Detector:
    """Made by `ambi probe --save DIR`, and opened with `Detector.load(DIR)`."""

    about: dict[str, Any]
    """The content of detector.json: the model, layers, templates, base rate, threshold and test results."""
    tensors: dict[str, Tensor]

    @classmethod
    @checked
    def load(cls, folder: str | Path) -> "Detector":
        """Open the detector that is saved in `folder`."""
        folder, advice = Path(folder).expanduser(), "Make one with `ambi probe DATA --model M --save DIR`."
        try:
            about, weights = json.loads((folder / ABOUT).read_bytes()), (folder / WEIGHTS).read_bytes()
            version, digest, checksum = about["format"], about.pop("weights_sha256"), about.pop("checksum")
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise BadInput(f"{folder} holds no readable detector ({error}). {advice}") from None
        if version != FORMAT:
            raise BadInput(f"{folder} has detector format {version}, and this version reads {FORMAT}. Upgrade it.")
        if hashlib.sha256(weights).hexdigest() != digest:
            raise BadInput(f"{folder / WEIGHTS} is damaged or belongs to another detector. Copy or save it again.")
        if _checksum(about) != checksum:
            raise BadInput(f"{folder / ABOUT} was edited. Save it again; --base-rate and --model need no editing.")
        return cls(about, safetensors.torch.load(weights))

    def save(self, folder: str | Path) -> None:
        folder, weights = Path(folder).expanduser(), safetensors.torch.save(self.tensors)
        about = self.about | {"weights_sha256": hashlib.sha256(weights).hexdigest(), "checksum": _checksum(self.about)}
        write_whole({folder / WEIGHTS: weights, folder / ABOUT: json.dumps(about, indent=2).encode() + b"\n"})

    def __repr__(self) -> str:
        return f"Detector({self.about['model']['name']!r}, layers={self.about['layers']})"

    @property
    def templates(self) -> list[Template]:
        """One, unless the probe averaged over several."""
        return [Template(**each) for each in self.about["templates"]]

    @property
    def fields(self) -> list[str]:
        """What an input consists of."""
        used = [field for template in self.templates for field in template.fields]
        return list(dict.fromkeys([field for field in self.about["fields"] if field in used] + used))

    @checked
    def predict(
        self,
        inputs: Source,
        *,
        base_rate: float | None = None,
        model: str | Path | None = None,
        store: Store = None,
    ) -> pl.DataFrame:
        """`probability`, `ambiguous` and the fields, for each input in order.

        `inputs` is any DATA, or a list with a tuple of the fields for each input. `base_rate` is the share of such
        inputs that you expect to be ambiguous. `model` says where the detector's model now is.
        """
        shift, threshold = self.calibration(base_rate)
        store = FeatureStore.of(store)
        rows = self._rows(inputs, Door(snapshot=store.dataset))
        probability = np.empty(len(rows))
        if len(rows):
            templates, about = self.templates, self.about
            prompts = [template.render(row) for row in rows.iter_rows(named=True) for template in templates]
            known = self._model(store, model)
            options = {"layers": about["layers"], "pooling": about["pooling"], "truncate": about["truncate"]}
            chunks = store.batches(prompts, known, CHUNK * len(templates), template=templates * len(rows), **options)
            for number, states in enumerate(chunks):
                averaged = states.float().unflatten(0, (-1, len(templates))).mean(1)
                probability[number * CHUNK : (number + 1) * CHUNK] = sigmoid(self.log_odds(averaged) + shift)
        found = pl.DataFrame({"probability": probability, "ambiguous": probability > threshold})
        return pl.concat([rows.select(pl.col("^id$")), found, rows.drop("id", strict=False)], how="horizontal")

    def log_odds(self, states: Tensor) -> np.ndarray:
        """From states [inputs, layers, width], at the validation rows' rate of ambiguity."""
        members = []
        for position, layer in enumerate(self.about["layers"]):
            own = {
                name.partition(".")[2]: value for name, value in self.tensors.items() if name.startswith(f"{layer}.")
            }
            depth = range(sum(name.startswith("weight") for name in own))
            networks = Networks([own[f"weight{i}"] for i in depth], [own[f"bias{i}"] for i in depth])
            raw = log_odds(networks.logits((states[:, position] - own["centre"]) * own["scale"]))
            members.append(own["slope"].numpy() * raw + own["offset"].numpy())
        return np.asarray(np.concatenate(members).mean(0))

    def calibration(self, base_rate: float | None = None) -> tuple[float, float]:
        """The shift of `log_odds` to a base rate, and the probability above which an input is flagged."""
        labels = self.tensors.get("validation_labels")
        rate = self.about["base_rate"] if base_rate is None else check_rate(base_rate)
        return at_rate(self.tensors["validation_log_odds"].numpy(), None if labels is None else labels.numpy(), rate)

    def _rows(self, inputs: Source, door: Door) -> pl.DataFrame:
        fields, ids = self.fields, []
        if isinstance(inputs, str) and " " in inputs and not Path(inputs[:255]).exists():
            raise BadInput("Pass a list of inputs. For one input, pass a list of one.")
        if isinstance(inputs, list | tuple) and all(isinstance(each, str | tuple | list | Mapping) for each in inputs):
            records = [_record(number, each, fields) for number, each in enumerate(inputs, 1)]
            inputs = pl.DataFrame(records, schema=dict.fromkeys(fields, pl.String), orient="row")
        else:
            inputs = door.open(inputs, "prompts", templated=True).rows.unique("id", keep="first", maintain_order=True)
            ids = [inputs["id"]]
        try:
            cells = [texts(inputs, column(inputs, name), required=True, strip=name != "prompt") for name in fields]
        except BadInput as error:
            raise BadInput(f"This detector reads {' and '.join(fields)}: {error}") from None
        return pl.DataFrame({each.name: each for each in ids} | dict(zip(fields, cells, strict=True)))

    def _model(self, store: FeatureStore, name: str | Path | None) -> Model:
        own = self.about["model"]
        stored = any(row["model_id"] == own["id"] for row in store.records(MODELS))
        pinned = f"{own['name'].partition('@')[0]}@{own['hub_commit']}" if own["hub_commit"] else own["name"]
        model = store.model(
            name or (own["id"] if stored else pinned), store.runtime.dtype or (own["dtype"] if stored else None)
        )
        if model.content != own["content"]:
            raise ModelError(
                f"This detector was trained on {own['name']} (content {own['content'][:12]}), and {model.name} is a "
                f"different model (content {model.content[:12]}). Name the original with --model, or train a new one."
            )
        return model


def layer_tensors(layer: int, networks: Networks, **vectors: Any) -> dict[str, Tensor]:
    """One layer's part of `Detector.tensors`. `vectors` are its centre, scale, slope and offset."""
    named = {f"weight{i}": weight for i, weight in enumerate(networks.weights)}
    named |= {f"bias{i}": bias for i, bias in enumerate(networks.biases)} | vectors
    return {f"{layer}.{name}": torch.as_tensor(value).cpu().clone() for name, value in named.items()}


def _record(number: int, given: Any, fields: list[str]) -> list[Any]:
    if isinstance(given, Mapping):
        values = [given.get(field) for field in fields]
    else:
        values = list(given) if isinstance(given, list | tuple) else [given]
    if len(values) != len(fields) or not all(isinstance(value, str) for value in values):
        raise BadInput(f"This detector reads {' and '.join(fields)}, as text, and input {number} does not give that.")
    return values


def _checksum(about: dict[str, Any]) -> str:
    """The threshold is there to be read. An edit that had no effect would mislead, so it is refused."""
    return hashlib.sha256(json.dumps(about, sort_keys=True).encode()).hexdigest()[:16]
