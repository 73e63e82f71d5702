"""The rows of one experiment: those that train the probe, those that make every choice, and those that test it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.template import Template

MIN_ROWS = {"train": 20, "validation": 6, "test": 6}
MAX_TASK_LABELS = 1000
OPTIONAL = {"label": pl.Int8(), "gold": pl.String(), "votes": pl.List(pl.Float64)}
EXAMPLE = ["config", "id", "split", "group", "texts", *OPTIONAL]


@dataclass(frozen=True)
class Study:
    examples: pl.DataFrame
    """The columns of EXAMPLE, with train rows first, then validation, then test. `texts` lists the task's fields."""
    prompts: pl.DataFrame
    """`example` (a row number), `prompt` and `template` (a hash). An example's states are averaged over its prompts."""
    templates: dict[str, Template]
    """By hash."""
    datasets: dict[str, Data]
    notes: list[str]

    def rows(self, split: str) -> slice:
        numbers = self.examples["split"].eq(split).arg_true()
        return slice(numbers[0], numbers[-1] + 1)

    def names(self, split: str) -> list[str]:
        return self.examples[self.rows(split)]["config"].unique(maintain_order=True).to_list()

    def labels(self, split: str) -> np.ndarray | None:
        """None unless every row of the split has an ambiguity label."""
        column = self.examples[self.rows(split)]["label"]
        return None if column.has_nulls() else column.to_numpy().astype(np.int64)

    def failed_audit(self, name: str) -> bool:
        audit = self.datasets[name].audit
        return audit is not None and not audit["passed"]

    def best_shortcut(self, name: str) -> tuple[str | None, float | None]:
        """The audit's shortcut with the highest balanced accuracy on the dataset's test split, and that accuracy."""
        shortcuts = audit["shortcuts"] if (audit := self.datasets[name].audit) else {}
        return max(shortcuts.items(), key=lambda item: item[1], default=(None, None))

    @cached_property
    def hash(self) -> str:
        return hashlib.sha256((self.examples.write_ndjson() + self.prompts.write_ndjson()).encode()).hexdigest()


def make_study(
    train: Sequence[Data],
    tune: Sequence[Data],
    test: Sequence[Data],
    *,
    label_free: bool = False,
    average_templates: bool = False,
    keep_overlap: bool = False,
) -> Study:
    """Take the train split of `train`, the validation split of `tune` and the test split of `test`."""
    notes: list[str] = []
    tuned = not label_free or any(_rows(data, "validation")["label"].count() for data in tune)
    parts = []
    for data in test:
        scored = not label_free or _rows(data, "test")["label"].count()
        parts.append(_part(data, "test", "label" if scored else None, notes))
    for split, used, labelled in (("validation", tune, tuned), ("train", train, not label_free)):
        held_out = None if keep_overlap else pl.concat(parts)
        parts = [_part(data, split, "label" if labelled else "gold", notes, held_out) for data in used] + parts
    if not tuned:
        notes.append(
            "No validation row has an ambiguity label, so lambda is not tuned, the loss itself chooses the epoch and "
            "layer, and probabilities are not calibrated. --tune-on FILE takes a small labelled set."
        )

    datasets = {data.name: data for data in (*train, *tune, *test)}
    templates = {template.hash: template for data in datasets.values() for template in data.templates.values()}
    if average_templates:
        parts = [_under_each_template(part, datasets[part["config"][0]], templates) for part in parts]
    rows = pl.concat(parts)
    examples = rows.unique(["config", "id"], keep="first", maintain_order=True).with_row_index("example")
    prompts = rows.join(examples.select("config", "id", "example"), on=["config", "id"], maintain_order="left")
    return Study(examples.select(EXAMPLE), prompts.select("example", "prompt", "template"), templates, datasets, notes)


def _rows(data: Data, split: str) -> pl.DataFrame:
    """One split, in the columns that every dataset of a study shares."""
    rows = data.rows.filter(pl.col("split") == split)
    return rows.select(
        config=pl.lit(data.name),
        id="id",
        split=pl.col("split").cast(pl.String),
        group=pl.col("group" if "group" in rows.columns else "id").cast(pl.String),
        texts=pl.concat_list(pl.col(list(data.fields) or ["prompt"]).cast(pl.String).fill_null("")),
        **{name: (pl.col(name) if name in rows.columns else pl.lit(None)).cast(to) for name, to in OPTIONAL.items()},
        prompt="prompt",
        template=pl.col("template")
        .cast(pl.String)
        .replace({name: template.hash for name, template in data.templates.items()}),
    )


def _part(
    data: Data, split: str, needs: str | None, notes: list[str], held_out: pl.DataFrame | None = None
) -> pl.DataFrame:
    """The rows of a split that have a value in the column `needs`."""
    if data.kind != "ambiguity":
        raise BadInput(
            f"{data.name} holds {data.kind}, and a probe needs ambiguity or task labels: see `ambi catalog`."
        )
    rows = _rows(data, split)
    if rows.is_empty():
        present = ", ".join(sorted(data.rows["split"].unique()))
        raise BadInput(
            f"{data.name} has no {split} split (it has: {present}). A probe needs train, validation and test rows: "
            "add them, or leave out the file's split column to have it split for you."
        )
    what = "task label" if needs == "gold" else "ambiguity label"
    if needs and (missing := rows.filter(pl.col(needs).is_null())["id"].n_unique()):
        rows = rows.drop_nulls(needs)
        if rows.is_empty():
            advice = "Train without --label-free." if needs == "gold" else "With task labels alone, use --label-free."
            raise BadInput(f"No {split} row of {data.name} has any {what}. {advice}")
        notes.append(f"{missing} {split} rows of {data.name} have no {what} and are left out.")
    if held_out is not None:
        rows = _apart_from(rows, held_out, notes)

    count = rows["id"].n_unique()
    if count < MIN_ROWS[split]:
        raise BadInput(
            f"Too few rows: the {split} split of {data.name} has {count} usable ones, and a probe needs at least "
            f"{MIN_ROWS[split]}. Add rows; a few hundred in all give a usable result."
        )
    classes = rows[needs].n_unique() if needs else 2
    if classes < 2:
        only = rows["gold"][0] if needs == "gold" else ("clear", "ambiguous")[rows["label"][0]]
        raise BadInput(f"One class only: every {split} row of {data.name} is {only!r}. Add rows with another {what}.")
    if classes > MAX_TASK_LABELS:
        raise BadInput(f"{data.name} has {classes} task labels; the limit is {MAX_TASK_LABELS}. Is that column right?")
    return rows


def _apart_from(rows: pl.DataFrame, held_out: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """Leave out rows whose first field another dataset holds out. Within one dataset, its own splits stand."""
    name, split = rows["config"][0], rows["split"][0]
    others = held_out.filter(pl.col("config") != name)["texts"].list.first()
    kept = rows.filter(~pl.col("texts").list.first().is_in(others.implode()))
    cause = "first field is in another dataset's held-out rows"
    if kept.is_empty():
        raise BadInput(f"No {split} row of {name} is left: each one's {cause}. Use other rows, or --keep-overlap.")
    if lost := rows["id"].n_unique() - kept["id"].n_unique():
        notes.append(f"{lost} {split} rows of {name} are left out, as their {cause}. --keep-overlap keeps them.")
    return kept


def _under_each_template(part: pl.DataFrame, data: Data, templates: dict[str, Template]) -> pl.DataFrame:
    """Repeat a split's rows under each template that the split uses, so that the test's stay unseen in training."""
    rows = part.unique("id", keep="first", maintain_order=True)
    if len(part) == len(rows) * part["template"].n_unique():
        return part
    values = rows.select("id").join(data.rows.unique("id"), on="id", maintain_order="left").to_dicts()
    return pl.concat(
        rows.with_columns(prompt=pl.Series([templates[key].render(row) for row in values]), template=pl.lit(key))
        for key in sorted(part["template"].unique())
    )
