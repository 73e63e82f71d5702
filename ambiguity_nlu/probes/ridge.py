"""Linear probes under an L2 penalty: ridge regression for a number, and softmax regression for labels.

In the states' principal axes the loss's curvature has a diagonal bound (Boehning, 1992), so that a step needs no
line search. Each penalty starts from the solution for the stronger one before it.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ambiguity_nlu.probes.training import Networks, loss_gradient

PENALTIES = tuple(10 ** (power / 2) for power in range(4, -7, -1))
"""From 100 to 0.001. The objective is the mean loss plus half the penalty times the sum of squared weights."""
PATIENCE = 3
"""Weaker penalties are not tried once this many in a row have done worse."""
MAX_STEPS = 200
TOLERANCE = 1e-6
LEAST_VARIANCE = 1e-5


def solve(
    x: Tensor, targets: Tensor, judge: Callable[[Networks], np.ndarray], penalties: tuple[float, ...] = PENALTIES
) -> tuple[Networks, np.ndarray]:
    """A probe on x [rows, width] for each of targets [probes, rows, outputs], and the penalty that `judge` chose."""
    count, rows, outputs = targets.shape
    middle = x.mean(0)
    axes = _principal_axes(x - middle)
    z = torch.cat([(x - middle) @ axes, x.new_ones(rows, 1)], dim=1)
    bound = z.square().mean(0) * (1 if outputs == 1 else 0.5)
    penalised = torch.arange(z.shape[1], device=x.device) < axes.shape[1]

    solution = x.new_zeros(count, outputs, z.shape[1])
    if outputs > 1:
        solution[..., -1] = (targets.mean(1) + 1 / rows**2).log()
    best = Networks([x.new_zeros(count, x.shape[1], outputs)], [x.new_zeros(count, 1, outputs)])
    best_scores, best_tries = np.full(count, -np.inf), np.zeros(count, dtype=int)
    for number, penalty in enumerate(penalties):
        solution = _descend(z, targets, solution, penalty * penalised, bound)
        weights = axes @ solution[..., :-1].mT
        biases = solution[..., -1:].mT - middle[None] @ weights
        scores = judge(Networks([weights], [biases]))
        for probe in np.flatnonzero(scores > best_scores).tolist():
            best_scores[probe], best_tries[probe] = scores[probe], number
            best.weights[0][probe], best.biases[0][probe] = weights[probe], biases[probe]
        # Under a penalty of 1 or more the weights have hardly begun to move, and a flat score says nothing yet.
        if penalty < 1 and number - best_tries.max() >= PATIENCE:
            break
    return best, np.array(penalties)[best_tries]


def _principal_axes(x: Tensor) -> Tensor:
    """[width, axes] for centred rows, from whichever Gram matrix is smaller."""
    rows, width = x.shape
    gram = x @ x.T if rows < width else x.T @ x
    variances, vectors = torch.linalg.eigh(gram.cpu().double() / rows)
    vectors = vectors[:, variances > LEAST_VARIANCE * variances[-1].clamp(min=1)].to(x.dtype).to(x.device)
    return torch.nn.functional.normalize(x.T @ vectors, dim=0) if rows < width else vectors


def _descend(z: Tensor, targets: Tensor, start: Tensor, penalty: Tensor, bound: Tensor) -> Tensor:
    """Nesterov's accelerated descent on weights [probes, outputs, axes]."""
    solution = ahead = start
    for number in range(MAX_STEPS):
        error = loss_gradient((ahead @ z.T).mT, targets, None)
        gradient = error.mT @ z / len(z) + penalty * ahead
        step = gradient / (bound + penalty)
        before, solution = solution, ahead - step
        if (gradient * step).sum((1, 2)).max() < TOLERANCE:
            break
        ahead = solution + number / (number + 3) * (solution - before)
    return solution
