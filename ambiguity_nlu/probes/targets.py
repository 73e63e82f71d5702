"""What a probe predicts. A sweep knows its target only through this contract.

The truth of some rows is [rows, width], or [seeds, rows, width] once shuffled. Answers are [seeds, rows, width].
"""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import polars as pl

from ambiguity_nlu.stats import calibration
from ambiguity_nlu.stats.distributions import cross_entropy, shares, softmax

ColumnKind = Literal["class", "number"]
Line = tuple[np.ndarray, np.ndarray]
"""A slope and an offset that broadcast against answers."""


@dataclass(frozen=True)
class Target(ABC):
    name: str
    """As results show it."""
    labels: tuple[str, ...] = ()
    positions: tuple[float, ...] = ()
    """Where the labels stand, if they are a scale."""

    kind: ClassVar[str]
    column: ClassVar[str] = "target"
    """The column of a study's examples that holds the truth."""
    headline: ClassVar[tuple[str, str]]
    """The metrics that are shown first. The finding is stated in the first."""

    @abstractmethod
    def truth(self, cells: pl.Series) -> np.ndarray: ...

    @abstractmethod
    def calibration(self, raw: np.ndarray, truth: np.ndarray) -> Line:
        """From raw answers to calibrated ones, fitted on these rows. It never reverses a ranking."""

    @abstractmethod
    def score(self, raw: np.ndarray, truth: np.ndarray, select: str) -> np.ndarray:
        """For each seed, what choices are made on. Higher is better, and calibration does not change it."""

    @abstractmethod
    def shown(self, answers: np.ndarray) -> dict[str, Any]:
        """Columns for users, from calibrated answers, as means over seeds."""

    def described(self) -> dict[str, Any]:
        return {"kind": self.kind} | asdict(self)


class Ambiguity(Target):
    """An answer is the log-odds that people disagree."""

    kind, column, headline = "ambiguity", "label", ("auroc", "accuracy")

    def truth(self, cells: pl.Series) -> np.ndarray:
        return cells.to_numpy().astype(np.int64)[:, None]

    def calibration(self, raw: np.ndarray, truth: np.ndarray) -> Line:
        slope, offset = calibration.platt(raw[..., 0], truth[..., 0])
        return slope[..., None], offset[..., None]

    def score(self, raw: np.ndarray, truth: np.ndarray, select: str) -> np.ndarray:
        return calibration.selection_score(raw[..., 0], truth[..., 0], select)

    def shown(self, answers: np.ndarray) -> dict[str, Any]:
        return {}


class Votes(Target):
    """An answer is the logits of the shares of people who would give each label."""

    kind, column, headline = "votes", "votes", ("jsd", "kl")

    def truth(self, cells: pl.Series) -> np.ndarray:
        return shares(cells.list.to_array(len(self.labels)).to_numpy())

    def calibration(self, raw: np.ndarray, truth: np.ndarray) -> Line:
        slope = calibration.inverse_temperature(raw, truth)[:, None, None]
        return slope, np.zeros_like(slope)

    def score(self, raw: np.ndarray, truth: np.ndarray, select: str) -> np.ndarray:
        return -cross_entropy(truth, softmax(self.calibration(raw, truth)[0] * raw)).mean(1)

    def shown(self, answers: np.ndarray) -> dict[str, Any]:
        mean = softmax(answers).mean(0)
        likeliest = pl.Series(self.labels, dtype=pl.String).gather(mean.argmax(1))
        return {"prediction": likeliest} | {f"p_{label}": mean[:, at] for at, label in enumerate(self.labels)}

    def doubt(self, answers: np.ndarray) -> np.ndarray:
        """[seeds, rows]: the log-odds of any label but the likeliest, or on a scale the expected deviation."""
        p = softmax(answers)
        if self.positions:
            apart = np.array(self.positions) - (p @ self.positions)[..., None]
            return np.asarray(np.sqrt((p * apart**2).sum(-1)))
        p.sort(-1)
        return np.asarray(np.log(p[..., :-1].sum(-1) / p[..., -1]))


class Classes(Votes):
    """A column of classes is a vote of one person."""

    kind, column, headline = "class", "target", ("accuracy", "cross_entropy")

    def truth(self, cells: pl.Series) -> np.ndarray:
        return np.eye(len(self.labels))[cells.cast(pl.Enum(self.labels)).to_physical().to_numpy()]


class Number(Target):
    """An answer is the number, in its own units."""

    kind, headline = "number", ("spearman", "r2")

    def truth(self, cells: pl.Series) -> np.ndarray:
        return cells.to_numpy().astype(np.float64)[:, None]

    def calibration(self, raw: np.ndarray, truth: np.ndarray) -> Line:
        slope, offset = calibration.line(raw[..., 0], truth[..., 0])
        return slope[..., None], offset[..., None]

    def score(self, raw: np.ndarray, truth: np.ndarray, select: str) -> np.ndarray:
        return calibration.pearson(raw[..., 0], truth[..., 0])

    def shown(self, answers: np.ndarray) -> dict[str, Any]:
        return {"prediction": answers[..., 0].mean(0, dtype=np.float64)}


AMBIGUITY = Ambiguity("ambiguity")


def restored(described: dict[str, Any]) -> Target:
    """The reverse of `Target.described`."""
    kinds: dict[str, Any] = {kind.kind: kind for kind in (Ambiguity, Votes, Classes, Number)}
    made: Target = kinds[described["kind"]](
        described["name"], *(tuple(described[key]) for key in ("labels", "positions"))
    )
    return made
