"""How models are run, and how much running was needed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ambiguity_nlu.errors import ModelError

if TYPE_CHECKING:
    import torch

COMMIT_SECONDS = 5.0
"""Finished work waits this long for more to share its commit, and so this is what a kill can cost."""


@dataclass(frozen=True)
class Runtime:
    dtype: str | None = None
    """None: the one the store holds for the model; else float32 on a CPU and the checkpoint's own on a GPU."""
    device: str | None = None
    """None: CUDA when present."""
    device_map: str | None = None
    """`auto` spreads a model over all devices."""
    trust_remote_code: bool = False


@dataclass(frozen=True)
class Counts:
    """Prompts, samples or scored texts: those that a model ran on, and those that the store already held."""

    computed: int = 0
    reused: int = 0

    def __add__(self, other: Counts) -> Counts:
        return Counts(self.computed + other.computed, self.reused + other.reused)

    def __str__(self) -> str:
        return f"{self.computed} computed, {self.reused} reused"


def pick_device(device: str | None) -> torch.device:
    import torch

    try:
        chosen = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.empty(1, device=chosen)
    except (RuntimeError, AssertionError) as error:
        raise ModelError(f"Device {device!r} cannot be used: {str(error).splitlines()[0]}") from error
    return chosen
