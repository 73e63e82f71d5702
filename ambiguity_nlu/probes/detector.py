"""A trained probe that stands alone, and answers for new inputs."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import safetensors.torch
from torch import Tensor

from ambiguity_nlu.builders.door import Door, Source
from ambiguity_nlu.checks import checked
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.store import FeatureStore, Store
from ambiguity_nlu.probes.detector_inputs import read_inputs, with_scores
from ambiguity_nlu.probes.detector_parts import Part, other_model
from ambiguity_nlu.probes.targets import AMBIGUITY, Target, Votes, restored
from ambiguity_nlu.stats.calibration import at_rate, check_rate, sigmoid
from ambiguity_nlu.template import Template
from ambiguity_nlu.whole_files import write_whole

FORMAT = 2
"""Format 1 is the same without `target`, `others` and `columns`: one model, and ambiguity."""
ABOUT, WEIGHTS = "detector.json", "detector.safetensors"
Models = str | Path | Sequence[str | Path] | None


@dataclass(frozen=True, repr=False)
class Detector:
    """Made by `ambi probe --save DIR`, and opened with `Detector.load(DIR)`. Threads can share one."""

    about: dict[str, Any]
    """The content of detector.json: the target, model, layers, templates, base rate, threshold and test results."""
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
        if version not in (1, FORMAT):
            raise BadInput(
                f"{folder} has detector format {version}, and this version reads up to {FORMAT}. Upgrade it."
            )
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
        parts = ", ".join(f"{part.about['model']['name']!r}, layers={part.about['layers']}" for part in self.parts)
        return f"Detector({parts})"

    @property
    def target(self) -> Target:
        return restored(self.about["target"]) if "target" in self.about else AMBIGUITY

    @property
    def parts(self) -> list[Part]:
        """One for each model. Their answers add up."""
        described = [self.about, *self.about.get("others", ())]
        return [Part(about, self.tensors, number, self.target) for number, about in enumerate(described)]

    @property
    def templates(self) -> list[Template]:
        """One for each model, unless the probe averaged over several."""
        return [template for part in self.parts for template in part.templates]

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
        model: Models = None,
        truncate: bool = False,
        store: Store = None,
    ) -> pl.DataFrame:
        """The rows and columns of `inputs`, in order, with the scores. A row with no text gets nulls.

        `inputs` is any DATA, or a list with a text or a tuple of the fields for each input. The scores are
        `probability` and `ambiguous` for ambiguity, `prediction` and a `p_LABEL` for each label for classes, all of
        these for votes, and `prediction` for a number. `base_rate` is the share of such inputs that you expect to be
        ambiguous. `model` says where the detector's models now are. `truncate` keeps the end of an over-long prompt.
        """
        store = FeatureStore.of(store)
        if base_rate is not None and "threshold" not in self.about:
            raise BadInput(f"This detector predicts {self.target.name}, and has no rate of ambiguity to set.")
        rate = None if base_rate is None else check_rate(base_rate)
        table, cells = read_inputs(inputs, Door(snapshot=store.dataset), self.fields, self.about.get("columns", {}))
        scored = cells.select(pl.all_horizontal(pl.all().is_not_null())).to_series()
        names = [model] if isinstance(model, str | Path) else model or []
        answers = self._answers(cells.filter(scored), store, names, truncate)
        scores = self.target.shown(answers[None])
        if "threshold" in self.about:
            shift, threshold = self.calibration(rate)
            probability = sigmoid(self.log_odds(answers) + shift)
            scores = {"probability": probability, "ambiguous": probability > threshold} | scores
        return with_scores(table, pl.DataFrame(scores), scored)

    def log_odds(self, answers: np.ndarray) -> np.ndarray:
        """Of ambiguity at the validation rows' rate, from answers [inputs, the target's width]."""
        if isinstance(self.target, Votes):
            slope, offset = self.tensors["doubt"].tolist()
            return np.asarray(slope * self.target.doubt(answers) + offset)
        return answers[:, 0]

    def calibration(self, base_rate: float | None = None) -> tuple[float, float]:
        """The shift of `log_odds` to a base rate, and the probability above which an input is flagged."""
        labels = self.tensors.get("validation_labels")
        rate = self.about["base_rate"] if base_rate is None else check_rate(base_rate)
        return at_rate(self.tensors["validation_log_odds"].numpy(), None if labels is None else labels.numpy(), rate)

    def _answers(self, rows: pl.DataFrame, store: FeatureStore, names: Sequence[str | Path], cut: bool) -> np.ndarray:
        total = np.zeros((len(rows), len(self.target.labels) or 1))
        if rows.is_empty():
            return total
        own, named = [part.about["model"] for part in self.parts], [store.model(name) for name in names]
        for model in named:
            if all(model.content != each["content"] for each in own):
                raise other_model(own, model)
        for part, model in [(part, part.model(store, named)) for part in self.parts]:
            total += part.answers(rows, store, model, cut)
        return total


def _checksum(about: dict[str, Any]) -> str:
    """The threshold is there to be read. An edit that had no effect would mislead, so it is refused."""
    return hashlib.sha256(json.dumps(about, sort_keys=True).encode()).hexdigest()[:16]
