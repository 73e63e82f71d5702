"""What a linear layer, and the activation after it, run in place of their own `forward`."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ambiguity_nlu.featurestore.engine import kernel_choice, nonlinearities
from ambiguity_nlu.featurestore.engine.kernel_timing import activated
from ambiguity_nlu.featurestore.engine.matrices import Matrix

WIDENED_VALUES = 1 << 22
"""Half-precision weights become float32 this many at a time, in memory that the allocator reuses."""


@dataclass
class Activation:
    name: str
    applied: bool = False
    """Whether the linear layer that has just run applied it already."""

    def __call__(self, x: Tensor) -> Tensor:
        if self.applied:
            self.applied = False
            return x
        return nonlinearities.FUNCTIONS[self.name](x)


@dataclass
class FastLinear:
    matrix: Matrix
    bias: Tensor | None
    choices: kernel_choice.Choices = kernel_choice.TORCH_ALONE
    activation: Activation | None = None

    def __call__(self, x: Tensor) -> Tensor:
        rows = x.numel() // x.shape[-1]
        choice = kernel_choice.for_rows(self.choices, max(rows, 1))
        self.matrix.note(rows * choice.saving)
        weight, name = self.matrix.values, self.activation.name if self.activation else None
        if not rows:  # An expert that no token chose.
            result = x.new_empty(*x.shape[:-1], len(weight))
        elif weight.is_mkldnn:
            result = activated(x, weight, self.bias, "packed", name, choice.way(name, "packed"))
        else:
            library = choice.library if weight.is_contiguous() else "torch"
            result = _in_blocks(x, weight, self.bias, library, name, choice.way(name, library))
        if self.activation:
            self.activation.applied = True
        return result


def _in_blocks(x: Tensor, weight: Tensor, bias: Tensor | None, library: str, name: str | None, way: str) -> Tensor:
    if weight.dtype == x.dtype:
        return activated(x, weight, bias, library, name, way)
    size = max(64, WIDENED_VALUES // weight.shape[1] // 64 * 64)
    blocks = [slice(start, start + size) for start in range(0, len(weight), size)]
    parts = [
        activated(x, weight[block].to(x.dtype), None if bias is None else bias[block], library, name, way)
        for block in blocks
    ]
    return parts[0] if len(parts) == 1 else torch.cat(parts, -1)
