"""How a probe is trained and chosen."""

from dataclasses import dataclass
from typing import Literal

from ambiguity_nlu.errors import BadInput

MAX_SEEDS = 100
MAX_EPOCHS = 1000
LAMBDAS = (0.3, 0.5, 0.7)
UNTUNED_LAMBDA = 0.5
"""For data with no ambiguity label to tune on."""
Form = Literal["mlp", "linear", "ridge"]
Criterion = Literal["auroc", "accuracy"]


@dataclass(frozen=True)
class Settings:
    probe: Form = "mlp"
    """`ridge` is linear too, but is solved under a penalty on its weights, with no epochs and no randomness."""
    label_free: bool = False
    """Train on task labels alone, with Equation 1 of the paper."""
    lambdas: tuple[float, ...] = ()
    """Weights of the task term in that loss, to choose among on validation. Empty means LAMBDAS."""
    seeds: int = 5
    seed: int = 0
    """The first seed. The others count up from it. A ridge probe uses them only to shuffle labels for its control."""
    epochs: int | None = None
    """None means 20, and 5 for the label-free loss, whose signal fades as the probe learns its labels."""
    learning_rate: float | None = None
    """None means the paper's 5e-3, and 1e-3 for the linear probe."""
    select: Criterion = "auroc"
    """The validation score that chooses the epoch, lambda and layer."""

    def __post_init__(self) -> None:
        rules = {
            f"seeds must be from 1 to {MAX_SEEDS}": 1 <= self.seeds <= MAX_SEEDS,
            "seed must be from 0 to 2**32": 0 <= self.seed <= 2**32,
            f"epochs must be from 1 to {MAX_EPOCHS}": self.epochs is None or 1 <= self.epochs <= MAX_EPOCHS,
            "the learning rate must be between 0 and 1": self.learning_rate is None or 0 < self.learning_rate < 1,
            "each lambda must be between 0 and 1": all(0 < value < 1 for value in self.lambdas),
            "lambda belongs to the label-free loss, so add --label-free": self.label_free or not self.lambdas,
            "the label-free loss needs --probe mlp or linear": not (self.label_free and self.probe == "ridge"),
        }
        for rule, holds in rules.items():
            if not holds:
                raise BadInput(f"Cannot train this probe: {rule}.")

    @property
    def epoch_count(self) -> int:
        return self.epochs or (5 if self.label_free else 20)

    @property
    def rate(self) -> float:
        return self.learning_rate or (1e-3 if self.probe == "linear" else 5e-3)
