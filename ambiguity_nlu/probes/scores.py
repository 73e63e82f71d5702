"""One method's answers on a study."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ambiguity_nlu.probes.study import Study
from ambiguity_nlu.probes.targets import Line


@dataclass(frozen=True)
class Scores:
    answers: np.ndarray
    """float32 [seeds, examples, the target's width], calibrated on validation."""
    validation_score: float | None = None
    """The mean over seeds. Higher is better."""
    epoch: float | None = None
    lambda_: float | None = None
    """The weight in the label-free loss, or a ridge probe's penalty."""


def validation_line(raw: np.ndarray, study: Study) -> Line:
    """What calibrates raw answers [seeds, examples, width]. It changes nothing where validation has no labels."""
    if not study.tuned:
        return np.ones((len(raw), 1, 1)), np.zeros((len(raw), 1, 1))
    return study.target.calibration(raw[:, study.rows("validation")].astype(np.float64), study.truth("validation"))


def calibrated(raw: np.ndarray, study: Study, select: str) -> Scores:
    """Scores from anything [seeds, examples, width] that grows with the target."""
    raw, score = raw.astype(np.float64), None
    slope, offset = validation_line(raw, study)
    if study.tuned:
        score = float(study.target.score(raw[:, study.rows("validation")], study.truth("validation"), select).mean())
    return Scores((slope * raw + offset).astype(np.float32), score)


def combined(probes: Sequence[Scores], study: Study, select: str) -> Scores:
    """Several probes as one: the mean of their answers, seed by seed."""
    if len(probes) == 1:
        return probes[0]
    return calibrated(np.mean([probe.answers for probe in probes], axis=0), study, select)
