"""Run a model on a few tokens, and see what its innermost modules take and give."""

from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

TOKENS = range(5, 13)


@dataclass(frozen=True)
class Call:
    x: Tensor | None
    """None unless the module was given one tensor of real numbers, and nothing else."""
    output: Any


@dataclass(frozen=True)
class Trace:
    calls: dict[nn.Module, list[Call]]
    output: Tensor

    @classmethod
    def of(cls, model: Any) -> "Trace | None":
        """None if the model does not run on token ids alone."""
        calls: dict[nn.Module, list[Call]] = defaultdict(list)

        def record(module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], output: Any) -> None:
            simple = len(args) == 1 and not kwargs and isinstance(args[0], Tensor) and args[0].is_floating_point()
            calls[module].append(Call(args[0] if simple else None, output))

        ids = torch.tensor([TOKENS], device=model.device)
        inputs = {"input_ids": ids} | ({"decoder_input_ids": ids} if model.config.is_encoder_decoder else {})
        with ExitStack() as hooks, torch.inference_mode():
            for module in model.modules():
                if next(module.children(), None) is None:
                    hooks.enter_context(module.register_forward_hook(record, with_kwargs=True))
            try:
                output = model(**inputs)[0]
            except Exception:  # Each architecture fails with a class of its own.
                return None
        return cls(dict(calls), output) if isinstance(output, Tensor) else None

    def inputs(self, module: nn.Module) -> list[Tensor]:
        """What `module` took, or nothing unless each of its calls was on one tensor."""
        taken = [call.x for call in self.calls.get(module, [])]
        return [] if any(x is None for x in taken) else [x for x in taken if x is not None]

    def feeds(self, linear: nn.Module, activation: nn.Module) -> bool:
        """Whether all that `linear` gave went straight into `activation`, which took nothing else."""
        given = [id(call.output) for call in self.calls.get(linear, [])]
        return bool(given) and given == [id(x) for x in self.inputs(activation)]

    def matches(self, other: "Trace | None", linears: list[nn.Module], dtype: torch.dtype) -> bool:
        """Whether another run gave the same result, and the same input to each of `linears` on the way."""
        if other is None:
            return False
        ours, theirs = ([run.output, *(x for linear in linears for x in run.inputs(linear))] for run in (self, other))
        return [x.shape for x in ours] == [x.shape for x in theirs] and all(map(partial(_near, dtype), ours, theirs))


def _near(dtype: torch.dtype, expected: Tensor, found: Tensor) -> bool:
    # Rounding alone moves flan-t5's deepest states by 0.12 in bfloat16. A wrong activation moves them by about 1.
    tolerance = {torch.bfloat16: 0.3, torch.float16: 0.05}.get(dtype, 1e-4)
    # Some heads give minus infinity to tokens that are never to be chosen.
    expected, found = (x.float().nan_to_num(torch.nan, 0, 0) for x in (expected, found))
    return bool((found - expected).norm() <= tolerance * expected.norm())
