"""Where a model's inputs go, and the settings under which it runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

CPU_TOKENS = 1024
"""Enough rows for matmul's full rate, and few enough that states stay in the processor's cache."""
NARROW = 768
"""A model of less width takes twice as many, as its calls into torch would count for more."""
GPU_TOKENS = 16_384


def input_device(module: Any) -> torch.device:
    """Offloaded weights are on no real device, and their hooks move inputs themselves."""
    return torch.device("cpu" if module.device.type == "meta" else module.device)


def batch_tokens(module: Any) -> int:
    if input_device(module).type != "cpu":
        return GPU_TOKENS
    width = getattr(module.config.get_text_config(), "hidden_size", None)
    return 2 * CPU_TOKENS if isinstance(width, int) and width < NARROW else CPU_TOKENS


def as_input(module: Any, values: ArrayLike) -> Tensor:
    return torch.as_tensor(np.asarray(values), device=input_device(module))


def take_rows(tensor: Tensor, rows: Tensor | np.ndarray) -> Tensor:
    """A model that is spread over several GPUs may have put `tensor` on any of them."""
    return tensor.index_select(0, torch.as_tensor(rows, device=tensor.device))


@contextmanager
def running() -> Iterator[None]:
    """No gradients, and no cuDNN attention, which builds a plan for each shape when nearly every shape is new."""
    usual = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        with torch.inference_mode():
            yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(usual)
