"""Swap a loaded model's slow leaves for fast ones that compute the same thing."""

from collections import Counter
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from ambiguity_nlu.featurestore.engine import heap, onednn

ACTIVATIONS = {
    "NewGELUActivation": "gelu_tanh",
    "GELUTanh": "gelu_tanh",
    "GELUActivation": "gelu",
    "SiLUActivation": "silu",
    "SiLU": "silu",
    "ReLU": "relu",
}
"""By class name."""

FEEDS = [
    ("c_fc", "act"),
    ("fc1", "activation_fn"),
    ("gate_proj", "act_fn"),
    ("wi", "act"),
    ("wi_0", "act"),
    ("dense", "intermediate_act_fn"),
    ("lin1", "activation"),
    ("dense_h_to_4h", "act"),
]
"""Sibling modules: a linear layer, and the activation that reads its output and nothing else."""

RMS_NORMS = {"LlamaRMSNorm", "MistralRMSNorm", "Qwen2RMSNorm", "Qwen3RMSNorm", "Phi3RMSNorm", "T5LayerNorm"}


def accelerate(model: nn.Module) -> None:
    """Only for `architectures.TUNED`: other models may read a layer's weight without calling the layer."""
    if is_spread(model):
        return
    if all(parameter.device.type == "cpu" for parameter in model.parameters()):
        _pack_linears(model)
        heap.keep_freed_buffers()
    for module in model.modules():
        for linear_name, activation_name in FEEDS:
            linear = getattr(module, linear_name, None)
            activation = ACTIVATIONS.get(type(getattr(module, activation_name, None)).__name__)
            if isinstance(linear, onednn.PackedLinear) and activation:
                linear.activation = activation
                setattr(module, activation_name, nn.Identity())
            elif linear is not None and activation == "gelu_tanh":
                setattr(module, activation_name, nn.GELU(approximate="tanh"))
        for name, child in module.named_children():
            if type(child).__name__ in RMS_NORMS:
                setattr(module, name, RMSNorm(child))


def is_spread(model: nn.Module) -> bool:
    """Whether accelerate's hooks move its inputs and weights between devices. They must not be bypassed."""
    return any(hasattr(module, "_hf_hook") for module in model.modules())


def _pack_linears(model: nn.Module) -> None:
    uses = Counter(weight.data_ptr() for _, weight in model.named_parameters(remove_duplicate=False))
    # T5's first decoder step multiplies by these two from the other side: see first_step.py.
    kept = ("EncDecAttention.k", "EncDecAttention.v")
    names = [name for name, module in model.named_modules() if type(module) in (nn.Linear, Conv1D)]
    for name in names:
        linear: Any = model.get_submodule(name)
        if onednn.supports(linear.weight.dtype) and not name.endswith(kept):
            weight = linear.weight.T if isinstance(linear, Conv1D) else linear.weight
            model.set_submodule(name, onednn.PackedLinear(weight, linear.bias))
            if uses[weight.data_ptr()] == 1:
                heap.release(linear.weight)


class RMSNorm(nn.Module):
    """One kernel on a GPU and three passes on a CPU, where transformers' takes up to eight."""

    def __init__(self, original: Any) -> None:
        super().__init__()
        self.weight = original.weight
        self.epsilon = original.variance_epsilon

    def forward(self, x: Tensor) -> Tensor:
        if x.is_cuda and x.dtype == self.weight.dtype:
            return nn.functional.rms_norm(x, x.shape[-1:], self.weight, self.epsilon)
        wide = x.float()
        scale = torch.linalg.vector_norm(wide, dim=-1, keepdim=True).square_().div_(x.shape[-1]).add_(self.epsilon)
        return (wide * scale.rsqrt_()).to(self.weight.dtype).mul_(self.weight)
