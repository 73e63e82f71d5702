"""The activation functions and the norm that have fast forms, and how to tell that a module computes one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

FUNCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": nn.functional.gelu,
    "gelu_tanh": partial(nn.functional.gelu, approximate="tanh"),
    "silu": nn.functional.silu,
    "relu": nn.functional.relu,
}
IN_PLACE: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": torch.ops.aten.gelu_,
    "gelu_tanh": partial(torch.ops.aten.gelu_, approximate="tanh"),
    "silu": partial(nn.functional.silu, inplace=True),
    "relu": torch.relu_,
}
CACHED_VALUES = 1 << 16
"""As many as one core keeps in its cache through several passes."""
_LINEAR_TERM = torch.tensor(2 * (2 / torch.pi) ** 0.5)
_CUBIC_TERM = 2 * (2 / torch.pi) ** 0.5 * 0.044715


def gelu_by_sigmoid_(x: Tensor) -> Tensor:
    """`gelu_tanh` in place, as (1 + tanh(u)) / 2 is sigmoid(2u), and torch's sigmoid is much faster than its tanh."""
    for part in x.view(-1).split(CACHED_VALUES * torch.get_num_threads()):
        part.mul_(torch.addcmul(_LINEAR_TERM, part, part, value=_CUBIC_TERM).mul_(part).sigmoid_())
    return x


def activation_of(module: nn.Module) -> str | None:
    """Which of `FUNCTIONS` a module without weights computes, out to values at which clipped variants part from it."""
    grid = torch.cat([torch.linspace(-8, 8, 129), torch.tensor([-1e4, -30, 30, 1e4])]).view(1, 1, -1)
    found = _output(module, grid.clone())
    return next((name for name, function in FUNCTIONS.items() if _same(found, function(grid), 1e-5)), None)


@dataclass(frozen=True)
class RootMeanSquare:
    """One kernel on a GPU and three passes on a CPU, where transformers' norms take up to eight."""

    gain: Tensor
    epsilon: float
    dtype: torch.dtype

    def __call__(self, x: Tensor) -> Tensor:
        if x.is_cuda and x.dtype == self.gain.dtype:
            return nn.functional.rms_norm(x, x.shape[-1:], self.gain, self.epsilon)
        wide = x.float()
        scale = torch.linalg.vector_norm(wide, dim=-1, keepdim=True).square_().div_(x.shape[-1]).add_(self.epsilon)
        return (wide * scale.rsqrt_()).mul_(self.gain).to(self.dtype)


def norm_of(module: nn.Module, example: Tensor) -> RootMeanSquare | None:
    """The fast form of a module that is an RMS norm, given an input that it has taken."""
    weight, epsilon = getattr(module, "weight", None), getattr(module, "variance_epsilon", getattr(module, "eps", None))
    if not isinstance(weight, Tensor) or weight.shape != example.shape[-1:] or not isinstance(epsilon, float):
        return None
    # The mean is not zero, which tells it from a layer norm, and the second half is small enough for epsilon to count.
    ramp = torch.linspace(-1, 2, example.numel(), device=example.device).view(example.shape)
    x = torch.cat([ramp, ramp * epsilon**0.5]).to(example.dtype)
    found = _output(module, x.clone())
    gains = weight, 1 + weight.float()  # Gemma and its kin store the gain less one.
    norms = (RootMeanSquare(gain, epsilon, weight.dtype) for gain in gains)
    return next((norm for norm in norms if _same(found, norm(x), max(1e-5, 3 * torch.finfo(weight.dtype).eps))), None)


def _output(module: nn.Module, x: Tensor) -> object:
    try:
        return module.forward(x)
    except Exception:  # It is any model's own code, and failing on this input only shows that it is something else.
        return None


def _same(found: object, expected: Tensor, tolerance: float) -> bool:
    if not isinstance(found, Tensor) or (found.shape, found.dtype) != (expected.shape, expected.dtype):
        return False
    return torch.allclose(found, expected, rtol=tolerance, atol=tolerance)
