"""The rows of one experiment: those that train the probe, those that make every choice, and those that test it."""

import json
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from ambiguity_nlu.data import Data
from ambiguity_nlu.probes.targets import AMBIGUITY, Target
from ambiguity_nlu.template import Template, text_hash

EXAMPLE = ["config", "id", "split", "group", "texts", "label", "gold", "votes"]


@dataclass(frozen=True)
class Study:
    examples: pl.DataFrame
    """EXAMPLE and any more, with train rows first, then validation, then test. `texts` lists the task's fields."""
    prompts: pl.DataFrame
    """`example` (a row number), `prompt` and `template` (a hash). An example's states are averaged over its prompts."""
    templates: dict[str, Template]
    """By hash."""
    datasets: dict[str, Data]
    notes: list[str]
    target: Target = AMBIGUITY
    folds: tuple["Study", ...] = ()
    """Under cross-validation, each fold's own study. The examples are then their test rows, fold after fold."""

    def rows(self, split: str) -> slice:
        numbers = self.examples["split"].eq(split).arg_true()
        return slice(numbers[0], numbers[-1] + 1)

    def names(self, split: str) -> list[str]:
        if self.folds:
            return self.folds[0].names(split)
        return self.examples[self.rows(split)]["config"].unique(maintain_order=True).to_list()

    def truth(self, split: str) -> np.ndarray:
        return self.target.truth(self.examples[self.rows(split)][self.target.column])

    def labelled(self, split: str) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of a split's rows that have an ambiguity label, and those labels."""
        rows = self.examples.with_row_index().filter(split=split).drop_nulls("label")
        return rows["index"].to_numpy(), rows["label"].to_numpy().astype(np.int64)

    def held_out_prompts(self) -> pl.DataFrame:
        """The last of `prompts`, which are those of validation and test rows, with each one's `config`."""
        first = 0 if self.folds else self.rows("validation").start
        prompts = self.prompts.filter(pl.col("example") >= first)
        return prompts.with_columns(self.examples["config"].gather(prompts["example"]))

    @cached_property
    def tuned(self) -> bool:
        """Whether the validation rows have the target. Only the label-free loss can do without."""
        if self.folds:
            return all(fold.tuned for fold in self.folds)
        return not self.examples[self.rows("validation")][self.target.column].has_nulls()

    def failed_audit(self, name: str) -> bool:
        """The audit looks for shortcuts to the ambiguity labels, and says nothing of another column."""
        audit = self.datasets[name].audit
        return self.target.column != "target" and audit is not None and not audit["passed"]

    def best_shortcut(self, name: str) -> tuple[str | None, float | None]:
        """The audit's shortcut with the highest balanced accuracy on the dataset's test split, and that accuracy."""
        audit = self.datasets[name].audit
        shortcuts = audit["shortcuts"] if audit and self.target == AMBIGUITY and not self.folds else {}
        return max(shortcuts.items(), key=lambda item: item[1], default=(None, None))

    @cached_property
    def hash(self) -> str:
        """Of all that a trained probe depends on."""
        parts = [self.examples.select(EXAMPLE).write_ndjson(), self.prompts.write_ndjson()]
        if self.target != AMBIGUITY:
            parts += [self.examples.select(self.target.column).write_ndjson(), json.dumps(self.target.described())]
        return text_hash("".join(parts + [fold.hash for fold in self.folds]))
