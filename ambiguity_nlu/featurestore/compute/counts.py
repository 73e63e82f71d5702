"""How much running a request needed."""

from dataclasses import dataclass, field

PROMPTS = "prompts"


@dataclass(frozen=True)
class Counts:
    """How many things a model ran for, and how many the store already held. A sum keeps its units apart."""

    computed: int = 0
    reused: int = 0
    unit: str = field(default=PROMPTS, compare=False)
    """What is counted: `prompts` for hidden states, or `label scores`, `samples` and so on. `results` for a mix."""
    parts: tuple["Counts", ...] = field(default=(), compare=False, repr=False)

    def __add__(self, other: "Counts") -> "Counts":
        units: dict[str, Counts] = {}
        for part in (*self._units(), *other._units()):
            so_far = units.get(part.unit, Counts())
            units[part.unit] = Counts(so_far.computed + part.computed, so_far.reused + part.reused, part.unit)
        if len(units) < 2:
            return next(iter(units.values()), self)
        return Counts(self.computed + other.computed, self.reused + other.reused, "results", tuple(units.values()))

    def __getitem__(self, unit: str) -> "Counts":
        """The counts of one unit, as in `store.counts["samples"]`."""
        return next((part for part in self._units() if part.unit == unit), Counts(unit=unit))

    def __str__(self) -> str:
        return f"{self.computed} computed, {self.reused} reused" if self.unit == PROMPTS else self.by_unit()

    def by_unit(self) -> str:
        """A line for each unit, which names it."""
        lines = [f"{part.computed} computed, {part.reused} reused ({part.unit})" for part in self._units()]
        return "\n".join(lines) or "0 computed, 0 reused"

    def _units(self) -> tuple["Counts", ...]:
        return self.parts or ((self,) if self.computed or self.reused else ())
