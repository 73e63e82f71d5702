"""How much running a request needed."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Counts:
    """Prompts, samples or scored texts: those that a model ran on, and those that the store already held."""

    computed: int = 0
    reused: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(self.computed + other.computed, self.reused + other.reused)

    def __str__(self) -> str:
        return f"{self.computed} computed, {self.reused} reused"
