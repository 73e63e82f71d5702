"""From datasets to a study: which rows train, tune and test, and which are left out."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import polars as pl

from ambiguity_nlu.builders.splits import balanced
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.probes.study import Study
from ambiguity_nlu.probes.targets import AMBIGUITY, Target
from ambiguity_nlu.template import Template

MIN_ROWS = {"train": 20, "validation": 6, "test": 6}
MAX_TASK_LABELS = 1000
OPTIONAL = {"label": pl.Int8(), "gold": pl.String(), "votes": pl.List(pl.Float64)}
EXTRA = ("target", "sampled")
"""Kept where the rows have them: a column to predict, and the variability of the model's own samples."""
NEEDS = {"label": "ambiguity label", "gold": "task label", "votes": "votes"}


@dataclass(frozen=True)
class Design:
    """How datasets become a study."""

    target: Target = AMBIGUITY
    label_free: bool = False
    average_templates: bool = False
    keep_overlap: bool = False
    balance: Collection[str] = ()
    """The datasets whose training rows are cut to as many clear as ambiguous ones."""


def make_study(train: Sequence[Data], tune: Sequence[Data], test: Sequence[Data], design: Design = Design()) -> Study:
    """Take the train split of `train`, the validation split of `tune` and the test split of `test`."""
    notes: list[str] = []
    label_free, column = design.label_free, design.target.column
    tuned = not label_free or any(_rows(data, "validation", design)["label"].count() for data in tune)
    parts = []
    for data in test:
        scored = not label_free or _rows(data, "test", design)["label"].count()
        parts.append(_part(data, "test", column if scored else None, design, notes))
    for split, used, labelled in (("validation", tune, tuned), ("train", train, not label_free)):
        held_out = None if design.keep_overlap else pl.concat(parts)
        parts = [_part(data, split, column if labelled else "gold", design, notes, held_out) for data in used] + parts
    if not tuned:
        notes.append(
            "No validation row has an ambiguity label, so lambda is not tuned, the loss itself chooses the epoch and "
            "layer, and probabilities are not calibrated. --tune-on FILE takes a small labelled set."
        )

    datasets = {data.name: data for data in (*train, *tune, *test)}
    templates = {template.hash: template for data in datasets.values() for template in data.templates.values()}
    if design.average_templates:
        parts = [_under_each_template(part, datasets[part["config"][0]], templates) for part in parts]
    rows = pl.concat(parts)
    examples = rows.unique(["config", "id"], keep="first", maintain_order=True).with_row_index("example")
    prompts = rows.join(examples.select("config", "id", "example"), on=["config", "id"], maintain_order="left")
    examples, prompts = examples.drop("example", "prompt", "template"), prompts.select("example", "prompt", "template")
    return Study(examples, prompts, templates, datasets, notes, design.target)


def lacking(count: int, row: str, name: str, what: str) -> str:
    if count == 1:
        return f"One {row} of {name} has no {what} and is left out."
    return f"{count:,} {row}s of {name} have no {what} and are left out."


def groups(data: Data) -> pl.Series:
    return data.rows["group" if "group" in data.rows.columns else "id"].cast(pl.String)


def _rows(data: Data, split: str, design: Design) -> pl.DataFrame:
    """One split, in the columns that every dataset of a study shares."""
    rows = data.rows.with_columns(group=groups(data)).filter(pl.col("split") == split)
    own = rows.columns if data.kind == "ambiguity" else ()
    return rows.select(
        config=pl.lit(data.name),
        id="id",
        split=pl.col("split").cast(pl.String),
        group="group",
        texts=pl.concat_list(pl.col(list(data.fields) or ["prompt"]).cast(pl.String).fill_null("")),
        **{name: (pl.col(name) if name in own else pl.lit(None)).cast(to) for name, to in OPTIONAL.items()},
        **{name: name for name in EXTRA if design.target.column == "target" and name in rows.columns},
        prompt="prompt",
        template=pl.col("template")
        .cast(pl.String)
        .replace({name: template.hash for name, template in data.templates.items()}),
    )


def _part(
    data: Data, split: str, needs: str | None, design: Design, notes: list[str], held_out: pl.DataFrame | None = None
) -> pl.DataFrame:
    """The rows of a split that have a value in the column `needs`."""
    rows, what = _rows(data, split, design), NEEDS.get(needs or "", design.target.name)
    if rows.is_empty():
        present = ", ".join(sorted(data.rows["split"].unique()))
        raise BadInput(
            f"{data.name} has no {split} split (it has: {present}). A probe needs train, validation and test rows: "
            "add them, use --folds, or leave out the file's split column to have it split for you."
        )
    if needs and (missing := rows.filter(pl.col(needs).is_null())["id"].n_unique()):
        rows = rows.drop_nulls(needs)
        if rows.is_empty():
            advice = {"gold": "Train without --label-free.", "label": "With task labels alone, use --label-free."}
            raise BadInput(
                f"No {split} row of {data.name} has any {what}. {advice.get(needs, 'Use another --target.')}"
            )
        notes.append(lacking(missing, f"{split} row", data.name, what))
    if held_out is not None:
        rows = _apart_from(rows, held_out, notes)
    if split == "train" and needs == "label" and data.name in design.balance:
        rows = _balanced(rows, notes)

    count = rows["id"].n_unique()
    if count < MIN_ROWS[split]:
        raise BadInput(
            f"Too few rows: the {split} split of {data.name} has {count} usable ones, and a probe needs at least "
            f"{MIN_ROWS[split]}. Add rows, or use --folds; a few hundred in all give a usable result."
        )
    values = rows[needs].n_unique() if needs else 2
    if values < 2:
        only = ("clear", "ambiguous")[rows["label"][0]] if needs == "label" else rows.select(needs).row(0)[0]
        raise BadInput(f"One class only: every {split} row of {data.name} is {only!r}. Add rows with another {what}.")
    if needs == "gold" and values > MAX_TASK_LABELS:
        raise BadInput(f"{data.name} has {values} task labels; the limit is {MAX_TASK_LABELS}. Is that column right?")
    return rows


def _balanced(rows: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    kept = balanced(rows.with_columns(text=pl.col("texts").list.join("\n")), ["text"]).drop("text")
    if kept["id"].n_unique() < MIN_ROWS["train"]:
        notes.append(f"The train rows of {rows['config'][0]} are not balanced, as that would leave too few.")
        return rows
    if len(kept) < len(rows):
        notes.append(
            f"Training uses {kept['id'].n_unique():,} of the {rows['id'].n_unique():,} labelled train rows of "
            f"{rows['config'][0]}, as many clear as ambiguous. Validation and test rows are not balanced. "
            "--no-balance trains on every row."
        )
    return kept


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
