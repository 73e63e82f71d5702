"""How models are run."""

from __future__ import annotations

import threading
import warnings
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from ambiguity_nlu.errors import ModelError
from ambiguity_nlu.progress import note

if TYPE_CHECKING:
    import torch

DTYPES = ("float32", "bfloat16", "float16")
MODEL_TURN = threading.RLock()
"""Held to load or run any model. Hooks and tokenizers keep state, and loading changes torch's defaults for the whole
process. One model run uses every core, so taking turns costs little."""


@dataclass(frozen=True)
class Runtime:
    dtype: str | None = None
    """None: the one the store holds for the model; else float32 on a CPU and the checkpoint's own on a GPU."""
    device: str | None = None
    """None: CUDA when present."""
    device_map: str | None = None
    """`auto` spreads a model over all devices."""
    trust_remote_code: bool = False
    bos: bool = True
    """Whether a decoder reads its start token before a text that it continues or scores."""


def pick_device(device: str | None) -> torch.device:
    import torch

    try:
        chosen = torch.device(device or _best_device())
        torch.empty(1, device=chosen)
    except (RuntimeError, AssertionError) as error:
        raise ModelError(f"Device {device!r} cannot be used: {str(error).splitlines()[0]}") from error
    return chosen


@cache
def _best_device() -> str:
    """A GPU that torch cannot use is worth a word, as the CPU will be many times slower."""
    import torch

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if torch.cuda.is_available():
            return "cuda"
    # torch counts GPUs through the driver's own library, which answers even when CUDA does not start.
    if caught or torch.cuda.device_count():
        cause = str(caught[0].message).partition(". ")[0] if caught else "CUDA did not start"
        note(
            f"Running on the CPU, as this build of torch, for CUDA {torch.version.cuda}, cannot use the GPU ({cause}). "
            "Update the NVIDIA driver, or install a torch built for the CUDA version that `nvidia-smi` shows. "
            "Pass --device cpu to choose the CPU."
        )
    return "cpu"
