"""Give a loaded model's innermost modules faster code, and keep it only if the model then computes the same.

Modules are told by what they do on a few tokens, so any architecture gains. Each keeps its class, weights and hooks.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import torch
from torch import nn
from transformers.pytorch_utils import Conv1D

from ambiguity_nlu.featurestore.engine import experts, heap, kernel_choice, nonlinearities, onednn
from ambiguity_nlu.featurestore.engine.fast_linear import Activation, FastLinear
from ambiguity_nlu.featurestore.engine.leaf_calls import Trace
from ambiguity_nlu.featurestore.engine.matrices import HiddenWeight, Matrix

SMALLEST_MODEL = 2_000_000
"""With fewer weights in its linear layers, a model would not earn back the time that choosing and checking take."""
SMALLEST_LAYER = 16_384
LARGEST_WIDENED = 300_000_000
"""A larger model's linear layers stay in half precision between products, so that it takes no more memory."""


def accelerate(model: Any) -> None:
    if is_spread(model):
        return
    on_cpu = all(parameter.is_cpu for parameter in model.parameters())
    linears = [module for module in model.modules() if _is_linear(module)]
    if on_cpu and not onednn.is_native(model.dtype) and not hasattr(model.config, "quantization_config"):
        _widen(model, linears)
    if sum(linear.weight.numel() for linear in linears) >= SMALLEST_MODEL and (plain := Trace.of(model)):
        if on_cpu:
            heap.trim_if_grown()  # A model that was loaded before this one may have left its memory there.
            heap.keep_freed_buffers()
            _replace_linears(model, linears)
        _replace_checked(model, linears, plain)


def stored_dtype(model: Any) -> torch.dtype:
    """The dtype that the model came in. On a CPU without instructions for that one, `model.dtype` is float32."""
    dtype: torch.dtype = getattr(model, "widened_from", model.dtype)
    return dtype


def is_spread(model: nn.Module) -> bool:
    """Whether accelerate's hooks move its inputs and weights between devices. They must not be bypassed."""
    return any(hasattr(module, "_hf_hook") for module in model.modules())


def _is_linear(module: Any) -> bool:
    """Falcon's subclass only spells the same product out. Quantised and parametrised weights are of other types."""
    known = type(module).forward in (nn.Linear.forward, Conv1D.forward) or type(module).__name__ == "FalconLinear"
    if not known or "forward" in vars(module) or type(vars(module)["_parameters"].get("weight")) is not nn.Parameter:
        return False
    return bool(module.weight.is_floating_point() and module.weight.numel() >= SMALLEST_LAYER)


def _widen(model: Any, linears: list[Any]) -> None:
    model.widened_from = model.dtype
    if sum(parameter.numel() for parameter in model.parameters()) > LARGEST_WIDENED:
        shared = _shared(model)
        for linear in linears:
            if id(linear.weight) not in shared:
                _take_over(linear, False, torch.float32)
    for tensor in (*model.parameters(), *model.buffers()):
        if tensor.dtype in onednn.HALF_INSTRUCTIONS:
            tensor.data = tensor.data.float()


def _shared(model: nn.Module) -> set[int]:
    uses = Counter(id(weight) for _, weight in model.named_parameters(remove_duplicate=False))
    return {weight for weight, count in uses.items() if count > 1}


def _take_over(linear: Any, shared: bool, dtype: torch.dtype) -> None:
    linear.forward = FastLinear(Matrix(linear.weight, isinstance(linear, Conv1D), shared, dtype), linear.bias)


def _replace_linears(model: Any, linears: list[Any]) -> None:
    dtype, shared = model.dtype, _shared(model)
    choices = kernel_choice.choose(dtype, torch.get_num_threads()) if onednn.supports(dtype) else None
    for linear in linears:
        if linear.weight.dtype != dtype:
            continue
        if not isinstance(linear.forward, FastLinear):
            _take_over(linear, id(linear.weight) in shared, dtype)
        if choices:
            linear.forward.choices, matrix = choices, linear.forward.matrix
            # A shared weight is packed only once it has been used enough, as that takes a copy.
            if isinstance(linear.weight, HiddenWeight):
                matrix.lay_out(matrix.packable and choices[-1].saving > 0)
    if choices:
        experts.replace_experts(model, choices)


@torch.inference_mode()
def _replace_checked(model: Any, linears: list[Any], plain: Trace) -> None:
    """Try all the replacements, then without moving activations into linear layers, and at last give all up."""
    others = _replace_others(plain)
    fast = [linear for linear in linears if isinstance(linear.forward, FastLinear)]
    readers = {id(plain.inputs(module)[0]): module for module in others if isinstance(module.forward, Activation)}
    for linear in (linear for linear in fast if linear in plain.calls):
        reader = readers.get(id(plain.calls[linear][0].output))
        if reader is not None and plain.feeds(linear, reader):
            linear.forward.activation = reader.forward
    if plain.matches(Trace.of(model), linears, model.dtype):
        return
    for linear in fast:
        linear.forward.activation = None
    if not plain.matches(Trace.of(model), linears, model.dtype):
        _restore([*fast, *others])


def _replace_others(plain: Trace) -> list[Any]:
    """The activations and norms, which now have a `forward` of ours."""
    replaced = []
    for module in plain.calls:
        if not (taken := plain.inputs(module)) or "forward" in vars(module) or list(module.buffers()):
            continue
        forward: Any = None
        weights = len(list(module.parameters()))
        if weights == 0 and not isinstance(module, nn.Dropout) and (name := nonlinearities.activation_of(module)):
            forward = Activation(name)
        elif weights == 1:
            forward = nonlinearities.norm_of(module, taken[0])
        if forward:
            module.forward = forward
            replaced.append(module)
    return replaced


def _restore(modules: Iterable[Any]) -> None:
    for module in modules:
        del module.forward
        if isinstance(weight := getattr(module, "weight", None), HiddenWeight):
            weight.reveal()
