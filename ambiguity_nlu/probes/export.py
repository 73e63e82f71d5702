"""From a sweep's chosen layers to a detector, calibrated to the real rate of ambiguity."""

from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.storage.tables.core import ALIASES
from ambiguity_nlu.probes.detector import FORMAT, Detector
from ambiguity_nlu.probes.detector_parts import layer_tensors
from ambiguity_nlu.probes.evaluation import Tested
from ambiguity_nlu.probes.fitting import Fit
from ambiguity_nlu.probes.results import ProbeResult, doubt_line
from ambiguity_nlu.probes.scores import validation_line
from ambiguity_nlu.probes.study import Study
from ambiguity_nlu.stats.calibration import auroc, check_rate, rate_weights, sigmoid


@dataclass(frozen=True)
class _Refit:
    """One model's chosen layers, trained again, since a sweep keeps only their answers."""

    result: ProbeResult
    fits: dict[int, Fit]
    slope: float
    offset: float
    """With `slope`, what turns the mean over layers and seeds into this model's share of the answer."""
    answers: np.ndarray
    """That share [examples, width]."""


def detector_rate(study: Study, base_rate: float | None) -> float | None:
    """The rate to calibrate to, if any. Refuses a study that can make no detector, and so precedes training too."""
    if study.folds:
        raise BadInput("--folds trains a probe for each fold, to measure them. To --save one, run without --folds.")
    tuned = [study.datasets[name] for name in study.names("validation")]
    if len({(data.task, *data.fields) for data in tuned}) > 1:
        raise BadInput("A detector serves one task, and these datasets have several. Pick one with --tune-on.")
    derived = study.target.kind == "votes" and len(set(study.labelled("validation")[1])) == 2
    if study.target.kind != "ambiguity" and not derived:
        if base_rate is not None:
            raise BadInput(f"This probe of {study.target.name} gives no probability of ambiguity. Drop --base-rate.")
        return None
    if base_rate is not None:
        return check_rate(base_rate)
    rates = {data.base_rate for data in tuned}
    if len(rates) > 1 or not (rate := rates.pop()):
        raise BadInput(
            f"No one rate of ambiguity is known for {' + '.join(study.names('validation'))}, and a detector's "
            "probabilities depend on it. Give the share of inputs that are ambiguous, as in --base-rate 0.14."
        )
    return float(rate)


def save_detector(result: ProbeResult, folder: str | Path, base_rate: float | None) -> Detector:
    """Nothing is trained where the folder holds this very detector."""
    wanted = result.row()["run_id"], detector_rate(result.features.study, base_rate)
    names = {member.features.model.name for member in result.members or [result]}
    with suppress(BadInput):
        saved = Detector.load(folder)
        same_places = all(part.about["model"]["name"] in names for part in saved.parts)
        if same_places and (saved.about["run_id"], saved.about.get("base_rate")) == wanted:
            return saved
    detector = make_detector(result, base_rate)
    detector.save(folder)
    return detector


def make_detector(result: ProbeResult, base_rate: float | None = None) -> Detector:
    """Join all the seeds of the chosen layers, of every model that has a say, in one."""
    study, rate = result.features.study, detector_rate(result.features.study, base_rate)
    weighted = zip(result.members, result.weights[0], strict=True) if result.members else [(result, 1.0)]
    refits = [_refit(member, weight) for member, weight in weighted if weight]
    answers = np.sum([refit.answers for refit in refits], axis=0)
    slope, offset = (each.item() for each in validation_line(answers[None], study))
    answers = slope * answers + offset

    tensors: dict[str, torch.Tensor] = {}
    parts = []
    for number, refit in enumerate(refits):
        own = refit.result.features.study
        # The first validation row's template, or all of its templates where the probe averaged over them.
        keys = own.prompts.filter(example=own.rows("validation").start)["template"].to_list()
        parts.append(_described(refit.result) | {"templates": [asdict(own.templates[key]) for key in keys]})
        for layer, fit in refit.fits.items():
            tensors |= layer_tensors(
                number,
                layer,
                fit.networks,
                centre=torch.stack([fit.scaler.centres[key] for key in keys]).mean(0),
                scale=fit.scaler.scale,
                slope=slope * refit.slope * fit.slope,
                offset=slope * (refit.slope * fit.offset + refit.offset) + offset / len(refits),
            )
    data = study.datasets[study.names("validation")[0]]
    about = {"format": FORMAT, "target": study.target.described(), **parts[0], "others": parts[1:]}
    about["fields"] = list(data.fields)
    about["columns"] = {field: data.roles[field][0] for field in data.fields if len(data.roles.get(field, ())) == 1}
    about |= {"trained_on": study.names("train"), "run_id": result.row()["run_id"], "notes": result.notes}
    detector = Detector(about, tensors)
    return detector if rate is None else _with_threshold(detector, study, answers, rate)


def _refit(result: ProbeResult, weight: float) -> _Refit:
    features = result.features
    if len({features.model.widths(features.pooling)[layer] for layer in result.layers}) > 1:
        raise BadInput("The chosen layers differ in width and make no one detector. Leave the last out of --layers.")
    fits = dict(features.fit(result.layers, result.settings))
    mean = np.concatenate([fits[layer].scores.answers for layer in result.layers]).mean(0, dtype=np.float64)
    slope, offset = (weight * each.item() for each in validation_line(mean[None], features.study))
    return _Refit(result, fits, slope, offset, slope * mean + offset)


def _described(result: ProbeResult) -> dict[str, Any]:
    features, model = result.features, result.features.model
    aliases = [row for row in features.store.records(ALIASES) if row["name"] == model.name.partition("@")[0]]
    commit = next((row["hub_commit"] for row in aliases if row["content"] == model.content), "")
    return {
        "model": {name: getattr(model, name) for name in ("name", "id", "content", "dtype")} | {"hub_commit": commit},
        "layers": result.layers,
        "pooling": features.pooling,
        "truncate": features.truncate,
    }


def _with_threshold(detector: Detector, study: Study, answers: np.ndarray, rate: float) -> Detector:
    """Add what turns answers into a probability of ambiguity at a base rate, and how that does on test."""
    if line := doubt_line(study, answers[None]):
        detector = replace(detector, tensors=detector.tensors | {"doubt": torch.tensor(np.ravel(line))})
    log_odds, (rows, labels) = detector.log_odds(answers), study.labelled("validation")
    tensors = {"validation_log_odds": torch.tensor(log_odds[rows if study.tuned else study.rows("validation")])}
    if study.tuned:
        tensors["validation_labels"] = torch.tensor(labels)
    detector = Detector(detector.about | {"base_rate": rate}, detector.tensors | tensors)
    shift, threshold = detector.calibration()
    measured = []
    for name in study.names("test"):
        tested = Tested(study, name)
        probability, labels = sigmoid(log_odds[tested.rows[tested.labelled]] + shift), tested.labels[tested.labelled]
        if len(set(labels)) == 2:
            measured.append({"tested_on": name} | _at_threshold(probability, labels, rate, threshold))
    return replace(detector, about=detector.about | {"threshold": threshold, "test": measured})


def _at_threshold(probability: np.ndarray, labels: np.ndarray, rate: float, threshold: float) -> dict[str, Any]:
    """On test rows reweighted to the base rate."""
    weights, flagged = rate_weights(labels, rate), probability > threshold
    found = float(weights @ (flagged * labels))
    return {
        "precision": found / float(weights @ flagged) if flagged.any() else None,
        "recall": found / rate,
        "flagged": float(weights @ flagged),
        "mean_probability": float(weights @ probability),
        "auroc": float(auroc(probability[None], labels)[0]),
    }
