"""From a sweep's chosen layers to a detector, calibrated to the real rate of ambiguity."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.storage.tables.core import ALIASES
from ambiguity_nlu.probes.detector import FORMAT, Detector, layer_tensors
from ambiguity_nlu.probes.evaluation import Tested
from ambiguity_nlu.probes.study import Study
from ambiguity_nlu.probes.sweep import ProbeResult
from ambiguity_nlu.stats.calibration import auroc, check_rate, platt, rate_weights, sigmoid


def detector_rate(study: Study, base_rate: float | None) -> float:
    """The rate to calibrate to. Refuses a study that can make no detector, and so is called before training too."""
    tuned = [study.datasets[name] for name in study.names("validation")]
    if len({(data.task, *data.fields) for data in tuned}) > 1:
        raise BadInput("A detector serves one task, and these datasets have several. Pick one with --tune-on.")
    if base_rate is not None:
        return check_rate(base_rate)
    rates = {data.base_rate for data in tuned}
    if len(rates) > 1 or not (rate := rates.pop()):
        raise BadInput(
            f"No one rate of ambiguity is known for {' + '.join(study.names('validation'))}, and a detector's "
            "probabilities depend on it. Give the share of inputs that are ambiguous, as in --base-rate 0.14."
        )
    return float(rate)


def make_detector(result: ProbeResult, base_rate: float | None = None) -> Detector:
    """Train the chosen layers' probes again, since a sweep keeps only their scores, and join all seeds in one."""
    features, study, model = result.features, result.features.study, result.features.model
    rate, validation, labels = detector_rate(study, base_rate), study.rows("validation"), study.labels("validation")
    if len({model.widths(features.pooling)[layer] for layer in result.layers}) > 1:
        raise BadInput("The chosen layers differ in width and make no one detector. Leave the last out of --layers.")
    fits = dict(features.fit(result.layers, result.settings))
    scores = np.concatenate([fit.scores.log_odds for fit in fits.values()]).mean(0, dtype=np.float64)
    slope, offset = (1.0, 0.0) if labels is None else (each.item() for each in platt(scores[None, validation], labels))
    scores = slope * scores + offset

    # The first validation row's template, or all of its templates where the probe averaged over them.
    keys = study.prompts.filter(example=validation.start)["template"].to_list()
    tensors = {"validation_log_odds": torch.tensor(scores[validation])}
    if labels is not None:
        tensors["validation_labels"] = torch.tensor(labels)
    for layer, fit in fits.items():
        centre = torch.stack([fit.scaler.centres[key] for key in keys]).mean(0)
        calibration = {"slope": slope * fit.slope, "offset": slope * fit.offset + offset}
        tensors |= layer_tensors(layer, fit.networks, centre=centre, scale=fit.scaler.scale, **calibration)

    aliases = [row for row in features.store.records(ALIASES) if row["name"] == model.name.partition("@")[0]]
    commit = next((row["hub_commit"] for row in aliases if row["content"] == model.content), "")
    about = {
        "format": FORMAT,
        "model": {name: getattr(model, name) for name in ("name", "id", "content", "dtype")} | {"hub_commit": commit},
        "layers": result.layers,
        "pooling": features.pooling,
        "truncate": features.truncate,
        "templates": [asdict(study.templates[key]) for key in keys],
        "fields": list(study.datasets[study.names("validation")[0]].fields),
        "trained_on": study.names("train"),
        "run_id": result.table["run_id"][0],
        "base_rate": rate,
    }
    detector = Detector(about, tensors)
    shift, threshold = detector.calibration()
    tests = [Tested(study.examples, name) for name in study.names("test")]
    measured = [
        {"tested_on": name} | _at_threshold(sigmoid(scores[tested.rows] + shift), tested.labels, rate, threshold)
        for name, tested in zip(study.names("test"), tests, strict=True)
        if len(tested.rows)
    ]
    return replace(detector, about=about | {"threshold": threshold, "test": measured, "notes": result.notes})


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
