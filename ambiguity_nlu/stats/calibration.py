"""From a probe's raw scores to probabilities, and the scores that choose between probes.

Scores are [seeds, rows] and labels are [rows] or [seeds, rows], with 1 for ambiguous. Logits have one more axis.
"""

import numpy as np

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.stats.bootstrap import weighted_auroc
from ambiguity_nlu.stats.distributions import softmax

MIN_SLOPE = 1e-3
"""Calibration never reverses a ranking: scores that point the wrong way on validation become nearly flat."""
BINS = 10


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(log_odds / 2)) / 2


def logit(probability: float) -> float:
    return float(np.log(probability / (1 - probability)))


def platt(scores: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slope and offset [seeds, 1] that turn scores into log-odds, by Platt's logistic fit with softened labels."""
    labels = np.broadcast_to(labels, scores.shape)
    ambiguous = labels.sum(1, keepdims=True)
    targets = np.where(labels == 1, (ambiguous + 1) / (ambiguous + 2), 1 / (labels.shape[1] - ambiguous + 2))
    middle, spread = scores.mean(1, keepdims=True), scores.std(1, keepdims=True)
    spread[spread < 1e-9] = np.inf
    design = np.stack([(scores - middle) / spread, np.ones_like(scores)], axis=-1)
    fit = np.zeros((len(scores), 2, 1))
    for _ in range(100):
        p = sigmoid(design @ fit)
        curvature = design.mT @ (design * p * (1 - p)) + 1e-6 * np.eye(2)
        step = np.linalg.solve(curvature, design.mT @ (p - targets[..., None]))
        # A full Newton step can overshoot where a few scores lie far out.
        fit -= step / np.maximum(1, np.abs(step).max(1, keepdims=True))
        if np.abs(step).max() < 1e-7:
            break
    share = targets.mean(1, keepdims=True)
    slope = np.maximum(fit[:, 0], MIN_SLOPE) / spread
    return slope, np.where(fit[:, 0] > MIN_SLOPE, fit[:, 1], np.log(share / (1 - share))) - slope * middle


def inverse_temperature(logits: np.ndarray, human: np.ndarray) -> np.ndarray:
    """For each seed, the factor on the logits that gives the least cross-entropy against the shares `human`."""
    _, rows, labels = logits.shape
    # Softened as Platt's labels are, so that rows which are all predicted rightly do not ask for certainty.
    human = (rows * human + 1) / (rows + labels)
    spread = np.sqrt(logits.var(-1).mean(-1))
    spread[spread < 1e-9] = np.inf
    logits, factor = logits / spread[:, None, None], np.ones(len(logits))
    wanted = (human * logits).sum(-1)
    for _ in range(100):
        p = softmax(factor[:, None, None] * logits)
        mean = (p * logits).sum(-1)
        curvature = (p * (logits - mean[..., None]) ** 2).sum(-1).mean(1) + 1e-12
        before = factor
        factor = np.clip(factor - (mean - wanted).mean(1) / curvature, np.maximum(factor / 2, MIN_SLOPE), factor * 1.5)
        if np.abs(factor - before).max() < 1e-6:
            break
    return np.asarray(factor / spread)


def pearson(scores: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each seed, and 0 where either side is constant."""
    return np.asarray((_standard(scores) * _standard(values)).mean(-1))


def line(scores: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slope and offset [seeds, 1] that turn scores into the values' units, by least squares."""
    rise = np.maximum(pearson(scores, values), MIN_SLOPE)[:, None] * values.std(-1, keepdims=True)
    slope = rise / _spread(scores)
    return slope, values.mean(-1, keepdims=True) - slope * scores.mean(-1, keepdims=True)


def _spread(values: np.ndarray) -> np.ndarray:
    """The deviation along the last axis, and infinity where it is mere rounding, so that dividing by it gives 0."""
    spread = values.std(-1, keepdims=True)
    return np.where(spread > 1e-12 * np.abs(values).max(-1, keepdims=True), spread, np.inf)


def _standard(values: np.ndarray) -> np.ndarray:
    return np.asarray((values - values.mean(-1, keepdims=True)) / _spread(values))


def auroc(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each seed, the chance that an ambiguous row outscores a clear one, ties counting half."""
    once, truths = np.ones((1, scores.shape[1])), np.broadcast_to(labels, scores.shape)
    return np.concatenate([weighted_auroc(row[None], truth)(once) for row, truth in zip(scores, truths, strict=True)])


def selection_score(scores: np.ndarray, labels: np.ndarray, select: str) -> np.ndarray:
    """For each seed, on validation rows."""
    if select == "auroc":
        return auroc(scores, labels)
    slope, offset = platt(scores, labels)
    return ((slope * scores + offset > 0) == labels).mean(1)


def calibration_error(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """Expected calibration error of one seed's probabilities [rows], over bins of equal width."""
    bins = np.minimum(probabilities * BINS, BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, probabilities - labels)).sum() / len(labels))


def check_rate(rate: float) -> float:
    if not 0 < rate < 1:
        raise BadInput(f"A base rate is a share between 0 and 1, such as 0.14, and {rate} is not.")
    return rate


def rate_weights(labels: np.ndarray, rate: float) -> np.ndarray:
    """Row weights, summing to 1, under which the share of ambiguous rows is `rate`."""
    return np.where(labels == 1, rate / labels.sum(), (1 - rate) / (1 - labels).sum())


def at_rate(log_odds: np.ndarray, labels: np.ndarray | None, rate: float) -> tuple[float, float]:
    """From validation rows: the shift of log-odds to a population with this rate of ambiguity, and a threshold.

    The threshold is the probability that flags that same share of the population.
    """
    if labels is None:
        from scipy.optimize import brentq

        weights = np.full(len(log_odds), 1 / len(log_odds))
        reach = np.abs(log_odds).max() + 50
        shift = brentq(lambda offset: sigmoid(log_odds + offset).mean() - rate, -reach, reach)
    else:
        weights = rate_weights(labels, rate)
        shift = logit(rate) - logit(labels.mean())
    return shift, float(np.quantile(sigmoid(log_odds + shift), 1 - rate, weights=weights, method="inverted_cdf"))
