"""Train several small networks at once: one batched product a step, and one fused update of all their weights.

Gradients are written out, because at this size autograd's bookkeeping costs more than the arithmetic.
Each network draws its first weights and its batches from its own seed, whatever it is trained with.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.optim.adamw import adamw

if TYPE_CHECKING:  # Training runs on a bare GPU host too, which has no polars.
    from ambiguity_nlu.probes.targets import Target

BATCH = 64
WEIGHT_DECAY = 0.01


@dataclass(frozen=True)
class Networks:
    """Stacked networks with ReLU between their layers."""

    weights: list[Tensor]
    """For each layer, [networks, inputs, outputs]."""
    biases: list[Tensor]
    """For each layer, [networks, 1, outputs]."""

    @classmethod
    def over(cls, memory: Tensor, count: int, sizes: Sequence[int]) -> "Networks":
        """Views of one flat tensor."""
        shapes = [(count, a, b) for a, b in pairwise(sizes)] + [(count, 1, b) for b in sizes[1:]]
        parts = memory.split([math.prod(shape) for shape in shapes])
        views = [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]
        return cls(views[: len(sizes) - 1], views[len(sizes) - 1 :])

    @classmethod
    def joined(cls, stacks: Sequence["Networks"]) -> "Networks":
        return cls(
            [torch.cat(layer) for layer in zip(*(stack.weights for stack in stacks), strict=True)],
            [torch.cat(layer) for layer in zip(*(stack.biases for stack in stacks), strict=True)],
        )

    @property
    def tensors(self) -> list[Tensor]:
        return self.weights + self.biases

    def states(self, x: Tensor, first: Tensor) -> list[Tensor]:
        """The output of each layer, for x [networks, rows, width]. `first` is the first weight in x's dtype."""
        outputs = [torch.bmm(x, first).float().add_(self.biases[0])]
        for weight, bias in zip(self.weights[1:], self.biases[1:], strict=True):
            outputs.append(torch.baddbmm(bias, outputs[-1].relu_(), weight))
        return outputs

    def logits(self, x: Tensor) -> Tensor:
        """[networks, rows, outputs], for x [rows, width]."""
        first = self.weights[0].to(x.dtype)
        return torch.cat([self.states(rows.expand(len(first), -1, -1), first)[-1] for rows in x.split(1024)], dim=1)


def layer_sizes(probe: str, width: int, outputs: int) -> list[int]:
    """The paper's 2048-512-128-2 and 4096-1024-256-2 at any width. The floor keeps a toy model's probe trainable."""
    hidden = max(min(width // 4, 1024), 32)
    return [width, outputs] if probe == "linear" else [width, hidden, hidden // 4, outputs]


def log_odds(logits: Tensor) -> np.ndarray:
    """Of the last output against all the others."""
    return (logits[..., -1] - logits[..., :-1].logsumexp(-1)).cpu().numpy().astype(np.float64)


def raw_answers(logits: Tensor, target: "Target") -> np.ndarray:
    """[networks, rows, the target's width], before calibration."""
    return log_odds(logits)[..., None] if target.kind == "ambiguity" else logits.cpu().numpy().astype(np.float64)


def label_free_loss(logits: Tensor, targets: Tensor, lambda_: float) -> Tensor:
    """Equation 1 of Park and Kim (2025) for each row, with one-hot task labels as `targets`."""
    log_p = logits.log_softmax(-1)
    log_gold = (log_p * targets).sum(-1)
    return -lambda_ * log_gold - (1 - lambda_) * (1 - log_gold.exp()) * log_p[..., -1]


def loss_gradient(logits: Tensor, targets: Tensor, lambda_: float | None) -> Tensor:
    """By the logits: of cross-entropy, of `label_free_loss` given a lambda, or of half a lone output's square error."""
    if logits.shape[-1] == 1:
        return logits - targets
    log_p = logits.log_softmax(-1)
    p = log_p.exp()
    if lambda_ is None:
        return p.sub_(targets)
    gold = (p * targets).sum(-1, keepdim=True)
    doubt = (1 - lambda_) * (1 - gold)
    gradient = (lambda_ - (1 - lambda_) * gold * log_p[..., -1:]) * (p - targets) + doubt * p
    gradient[..., -1:] -= doubt
    return gradient


def product_dtype(device: torch.device) -> torch.dtype:
    """For the first layer's products, which are nine tenths of the work. Weights and updates stay in float32."""
    native = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    # Where oneDNN is held to fewer instructions than the CPU has, bfloat16 is many times slower than float32.
    return torch.bfloat16 if native and torch.ops.mkldnn._is_mkldnn_bf16_supported() else torch.float32


def train(
    x: Tensor,
    targets: Tensor,
    sizes: Sequence[int],
    seeds: Sequence[int],
    epochs: int,
    learning_rate: float,
    judge: Callable[[Networks], np.ndarray],
    lambda_: float | None = None,
) -> tuple[Networks, np.ndarray]:
    """AdamW with linear decay on x [rows, width] and targets [networks, rows, outputs], a network for each seed.

    Returns each network as it stood after the epoch at which `judge` scored it highest, and those epochs.
    """
    count, rows = len(seeds), len(x)
    size = count * sum((a + 1) * b for a, b in pairwise(sizes))
    values, gradient, mean, variance, kept = (torch.zeros(size, device=x.device) for _ in range(5))
    networks, gradients, best = (Networks.over(memory, count, sizes) for memory in (values, gradient, kept))
    generators = [torch.Generator().manual_seed(seed) for seed in seeds]
    for number, generator in enumerate(generators):
        for tensor, inputs in zip(networks.tensors, [*sizes[:-1]] * 2, strict=True):
            # As torch.nn.Linear starts.
            tensor[number] = (torch.rand(tensor.shape[1:], generator=generator) * 2 - 1) / math.sqrt(inputs)

    first = networks.weights[0].to(x.dtype)
    first_gradient = gradients.weights[0].to(x.dtype)
    clock = torch.zeros((), device=x.device)
    step, steps = 0, epochs * math.ceil(rows / BATCH)
    best_scores, best_epochs = np.full(count, -np.inf), np.zeros(count, dtype=int)
    for epoch in range(1, epochs + 1):
        order = torch.stack([torch.randperm(rows, generator=generator) for generator in generators]).to(x.device)
        wanted = targets.take_along_dim(order[..., None], dim=1)
        for picked, target in zip(order.split(BATCH, dim=1), wanted.split(BATCH, dim=1), strict=True):
            batch = x.index_select(0, picked.flatten()).view(count, -1, sizes[0])
            outputs = networks.states(batch, first.copy_(networks.weights[0]))
            delta = loss_gradient(outputs[-1], target, lambda_).div_(batch.shape[1])
            for layer in range(len(outputs) - 1, 0, -1):
                below = outputs[layer - 1]
                torch.bmm(below.mT, delta, out=gradients.weights[layer])
                torch.sum(delta, 1, keepdim=True, out=gradients.biases[layer])
                # After ReLU, the sign of an output is its derivative.
                delta = torch.bmm(delta, networks.weights[layer].mT).mul_(below.sign_())
            torch.sum(delta, 1, keepdim=True, out=gradients.biases[0])
            gradients.weights[0].copy_(torch.bmm(batch.mT, delta.to(x.dtype), out=first_gradient))
            _update(values, gradient, mean, variance, clock, learning_rate * (1 - step / steps))
            step += 1
        scores = judge(networks)
        for number in np.flatnonzero(scores > best_scores).tolist():
            best_scores[number], best_epochs[number] = scores[number], epoch
            for saved, current in zip(best.tensors, networks.tensors, strict=True):
                saved[number] = current[number]
    return best, best_epochs


def _update(values: Tensor, gradient: Tensor, mean: Tensor, variance: Tensor, clock: Tensor, rate: float) -> None:
    """One step of torch.optim.AdamW at its default betas, without the class's overhead."""
    adamw(
        [values],
        [gradient],
        [mean],
        [variance],
        [],
        [clock],
        fused=True,
        amsgrad=False,
        beta1=0.9,
        beta2=0.999,
        lr=rate,
        weight_decay=WEIGHT_DECAY,
        eps=1e-8,
        maximize=False,
    )
