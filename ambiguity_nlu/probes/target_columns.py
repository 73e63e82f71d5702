"""From what the user asks to predict to a `Target`, and to rows that hold it in one form."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from ambiguity_nlu.builders.scheme import one_spelling
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.probes.design import MAX_TASK_LABELS
from ambiguity_nlu.probes.targets import Classes, ColumnKind, Number, Target, Votes
from ambiguity_nlu.progress import note
from ambiguity_nlu.readers import find_column, numbers, texts
from ambiguity_nlu.readers.cells import MISSING
from ambiguity_nlu.readers.names import header, quoted

FEW_CODES = 10
"""Up to this many whole numbers could as well be the codes of classes."""


def with_votes(datasets: Sequence[Data]) -> tuple[Target, list[Data]]:
    """Every dataset's votes in one order of labels, and null for an item that has none."""
    widest = max(datasets, key=lambda data: len(data.task_labels))
    labels, aligned = tuple(widest.task_labels), []
    for data in datasets:
        if not data.rows["votes"].count():
            raise BadInput(f"{data.name} has no votes. --target votes needs each annotator's label, or counts of them.")
        if other := set(data.task_labels) - set(labels):
            raise BadInput(
                f"{data.name} has the labels {quoted(sorted(other))}, which {widest.name} lacks. "
                "Give your files the same labels with --labels."
            )
        own = {label: pl.col("votes").list.get(at) for at, label in enumerate(data.task_labels)}
        votes = pl.concat_list(own.get(label, pl.lit(0, pl.Int64)) for label in labels)
        rows = data.rows.with_columns(votes=pl.when(pl.col("votes").list.sum() > 0).then(votes))
        aligned.append(replace(data, rows=rows, task_labels=labels))
    if not 2 <= len(labels) <= MAX_TASK_LABELS:
        raise BadInput(f"--target votes takes 2 to {MAX_TASK_LABELS:,} labels, and {widest.name} has {len(labels):,}.")
    positions = widest.label_values if widest.scale == "interval" and widest.label_values else range(len(labels))
    return Votes("votes", labels, () if widest.scale == "nominal" else tuple(map(float, positions))), aligned


def with_column(datasets: Sequence[Data], name: str, kind: ColumnKind | None) -> tuple[Target, list[Data]]:
    """The column as `target` in every dataset's rows: floats, or the names of classes."""
    frames = [_cells(data, name) for data in datasets]
    kind = kind or _kind(frames, name)
    if kind == "number":
        columns = [_numbers(data, frame, name) for data, frame in zip(datasets, frames, strict=True)]
        target: Target = Number(name)
    else:
        columns = [texts(frame, name).str.replace(r"^(-?\d+)\.0+$", "$1") for frame in frames]
        written = pl.concat(columns).drop_nulls()
        distinct = written.unique(maintain_order=True).to_frame("cell")
        distinct = distinct.with_columns(first=pl.col("cell").first().over(one_spelling(distinct["cell"])))
        spelled = set(distinct["first"])
        if len(spelled) > min(MAX_TASK_LABELS, max(FEW_CODES, len(written) / 2)):
            raise BadInput(
                f"The column {name!r} has {len(spelled):,} different values in {len(written):,} rows, too many for "
                f"classes, of which there can be {MAX_TASK_LABELS:,}. Is it the right column?"
            )
        columns = [cells.replace(distinct["cell"], distinct["first"]) for cells in columns]
        target = Classes(name, tuple(sorted(spelled)))
    note(f"The target {name!r} is read as {'a number' if kind == 'number' else f'classes: {quoted(target.labels)}'}.")
    pairs = zip(datasets, columns, strict=True)
    return target, [
        replace(data, rows=data.rows.drop("sampled", strict=False).with_columns(target=cells)) for data, cells in pairs
    ]


def _cells(data: Data, name: str) -> pl.DataFrame:
    """The column alone, under `name`."""
    # The user's own column takes the prefix where one of ours has its name.
    found = "target" if "target" in data.roles else find_column(data.rows, f"file_{name}", name)
    if found is None:
        columns = [each for each in header(data.rows) if each not in ("prompt", "template", "prompt_hash")]
        raise BadInput(
            f"{data.name} has no column {name!r}. --target takes ambiguity, votes, variability, or one of its "
            f"columns: {quoted(columns)}."
        )
    cells = data.rows[found].alias(name)
    if isinstance(cells.dtype, pl.List) and cells.dtype.inner.is_numeric():
        note(f"{data.name}: the target is the mean of each row's {found!r}.")
        cells = cells.list.mean()
    return cells.to_frame()


def _kind(frames: Sequence[pl.DataFrame], name: str) -> ColumnKind:
    cells = pl.concat([texts(frame, name) for frame in frames]).drop_nulls()
    cells = cells.filter(~cells.str.to_lowercase().is_in(list(MISSING)))
    numeric = cells.str.contains(r"^[-+−]?[\d.,\s']*\d[\d.,]*([eE][-+]?\d+)?$")
    if numeric.sum() <= len(cells) / 2 or (numeric.all() and cells.n_unique() <= 2):
        return "class"
    if cells.n_unique() <= FEW_CODES and cells.str.contains(r"^-?\d+(\.0+)?$").all():
        raise BadInput(
            f"The column {name!r} holds only {quoted(cells.unique().sort())}, which could be amounts or the codes of "
            "classes. Say which, with --target-kind number or --target-kind class."
        )
    return "number"


def _numbers(data: Data, frame: pl.DataFrame, name: str) -> pl.Series:
    try:
        return numbers(frame, name)
    except BadInput as error:
        raise BadInput(f"{data.name}: {error} If the column holds classes, add --target-kind class.") from None
