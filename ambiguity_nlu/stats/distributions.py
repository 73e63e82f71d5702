"""How far a predicted distribution over labels lies from people's, item by item, in nats.

Shares lie along the last axis. `human` comes first and `model` second, and the two broadcast.
"""

import numpy as np


def shares(counts: np.ndarray) -> np.ndarray:
    return np.asarray(counts / counts.sum(-1, keepdims=True))


def softmax(logits: np.ndarray) -> np.ndarray:
    """No share is exactly 0, so that a confident miss costs a large number and not infinity."""
    return shares(np.exp(np.maximum(logits - logits.max(-1, keepdims=True), -700), dtype=np.float64))


def entropy(counts: np.ndarray) -> np.ndarray:
    """Of counts or shares."""
    p = shares(counts)
    # Sorted, so that the same votes for other labels give the very same number, and tie.
    return -np.sort(p * np.log(np.where(p > 0, p, 1))).sum(-1)


def cross_entropy(human: np.ndarray, model: np.ndarray) -> np.ndarray:
    """LeWiDi's soft metric."""
    with np.errstate(divide="ignore"):
        return np.asarray(-(human * np.log(np.where(human > 0, model, 1))).sum(-1))


def kl(human: np.ndarray, model: np.ndarray) -> np.ndarray:
    return np.asarray(cross_entropy(human, model) - cross_entropy(human, human))


def jsd(human: np.ndarray, model: np.ndarray) -> np.ndarray:
    """The Jensen-Shannon distance, which is the square root of the divergence, as ChaosNLI reports it."""
    middle = (human + model) / 2
    return np.asarray(np.sqrt(np.maximum(kl(human, middle) + kl(model, middle), 0) / 2))


def total_variation(human: np.ndarray, model: np.ndarray) -> np.ndarray:
    return np.asarray(np.abs(human - model).sum(-1) / 2)


def scale_distance(human: np.ndarray, model: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Wasserstein-1, for labels that stand at these `positions` on a scale."""
    return np.asarray(np.abs(np.cumsum(human - model, -1))[..., :-1] @ np.abs(np.diff(positions)))


def split_halves(votes: np.ndarray, splits: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The shares [splits, items, labels] of two disjoint halves of each item's voters, of whom there are 2 or more."""
    random, rest = np.random.default_rng(seed), votes.sum(1)
    wanted, half = np.tile(rest // 2, (splits, 1)), np.zeros((splits, *votes.shape), dtype=np.int64)
    for label, counts in enumerate(votes.T):
        rest = rest - counts
        half[..., label] = random.hypergeometric(counts, rest, wanted)
        wanted -= half[..., label]
    return shares(half), shares(votes - half)
