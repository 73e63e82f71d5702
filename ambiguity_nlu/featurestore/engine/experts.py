"""A mixture's experts through the CPU's fastest matmul. They are slices of one weight, so no linear layer runs them."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from ambiguity_nlu.featurestore.engine import kernel_choice
from ambiguity_nlu.featurestore.engine.kernel_timing import activated

ROWS = 32
"""An expert's rows are filled up to a multiple of this, as oneDNN compiles a kernel for each number of rows."""
TOLERANCE = 1e-5


@torch.inference_mode()
def replace_experts(model: Any, choices: kernel_choice.Choices) -> None:
    """The first module of each kind is tried against its own `forward`, on a few rows."""
    right: dict[tuple[type, torch.Size], bool] = {}
    for module in model.modules():
        weight = getattr(module, "gate_up_proj", None)
        if not isinstance(weight, Tensor) or weight.ndim != 3 or weight.dtype != torch.float32:
            continue
        if (kind := (type(module), weight.shape)) not in right:
            right[kind] = _is_right(module, choices)
        if right[kind]:
            module.forward = partial(_forward, module, choices)


def _is_right(experts: Any, choices: kernel_choice.Choices) -> bool:
    if not hasattr(experts, "_apply_gate") or experts.has_bias or experts.is_transposed:
        return False
    generator = torch.Generator().manual_seed(0)
    states = torch.randn(ROWS + 1, experts.gate_up_proj.shape[2], generator=generator)
    weights = torch.rand(len(states), 2, generator=generator)
    chosen = weights.argsort(1).clamp_(max=len(experts.gate_up_proj) - 1)
    expected = experts(states, chosen, weights)
    return bool((_forward(experts, choices, states, chosen, weights) - expected).norm() <= TOLERANCE * expected.norm())


def _forward(
    experts: Any, choices: kernel_choice.Choices, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor
) -> Tensor:
    chosen, weights, result = top_k_index.flatten(), top_k_weights.flatten(), torch.zeros_like(hidden_states)
    by_expert = chosen.argsort(stable=True).split(chosen.bincount().tolist())
    # A number past the last expert's stands for none.
    for expert, slots in enumerate(by_expert[: len(experts.gate_up_proj)]):
        if not len(slots):
            continue
        tokens, library = slots // top_k_index.shape[1], kernel_choice.for_rows(choices, len(slots)).library
        spare = -len(tokens) % ROWS if library != "torch" and len(tokens) > ROWS else 0
        rows = hidden_states.index_select(0, torch.nn.functional.pad(tokens, (0, spare)))
        inner = experts._apply_gate(activated(rows, experts.gate_up_proj[expert], None, library))
        output = activated(inner.contiguous(), experts.down_proj[expert], None, library)[: len(tokens)]
        result.index_add_(0, tokens, output.mul_(weights[slots, None]))
    return result
