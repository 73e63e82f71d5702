"""How models are run, and how much running was needed."""

from dataclasses import dataclass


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

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(self.computed + other.computed, self.reused + other.reused)

    def __str__(self) -> str:
        return f"{self.computed} computed, {self.reused} reused"
