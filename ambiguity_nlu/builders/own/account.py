"""What a command says about the data that it has read, so that nobody has to recount it."""

import re

import polars as pl

from ambiguity_nlu.builders.scheme import Scheme
from ambiguity_nlu.data import Data
from ambiguity_nlu.progress import note
from ambiguity_nlu.readers.names import quoted

_PLURAL = re.compile(r"\b(annotation|assignment|item|label|repeat|row|word|reading|rating|context|production|time)s\b")


def say_how_read(where: str, data: Data, scheme: Scheme) -> None:
    """Say on stderr which column took which role, what was found, and what was left out."""
    kind = "annotations" if data.kind == "ambiguity" else data.kind
    taken = roles_taken(data)
    lines = [f"{where}: read as {kind}{f', with {taken}' * bool(taken)}."]
    extra = [] if data.annotations is None else data.annotations.columns[3:]
    if others := [*data.own_columns, *extra]:
        lines.append(f"Kept with no role: {quoted(others, 8)}.")
    if data.kind == "ambiguity":
        lines += [summary(data), *_cautions(data, scheme)]
    note("\n  ".join([*lines, *left_out(data)]))


def roles_taken(data: Data) -> str:
    return "; ".join(f"{role} from {quoted(names, 6)}" for role, names in data.roles.items())


def summary(data: Data) -> str:
    """What labelling found."""
    if "target" in data.roles and not data.task_labels and "ambiguous" not in data.roles:
        return f"{counted(data.rows.height, 'items')}."
    counts = {kind: data.counts[kind] for kind in ("clear", "ambiguous", "undecided")}
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
    found = f"{counted(sum(counts.values()), 'items')}: {kinds}."
    return found + (f" Labels ({data.scale}): {quoted(data.task_labels, 12)}." if data.task_labels else "")


def left_out(data: Data) -> list[str]:
    reasons = "; ".join(counted(count, reason) for reason, count in data.left_out.items())
    return [f"Left out: {reasons}."] if reasons else []


def counted(count: int, things: str) -> str:
    """The count before a phrase whose first plural noun follows it."""
    phrase = things if count != 1 else _PLURAL.sub(r"\1", things, count=1)
    return f"{count:,} {phrase}"


def _cautions(data: Data, scheme: Scheme) -> list[str]:
    cautions = []
    if scheme.scale is None and len(data.label_values) > 2:
        cautions.append("The labels count as classes. If they are points on a scale, add --scale ordinal or interval.")
    if data.fields and (repeats := data.rows.height - data.rows.select(data.fields).n_unique()):
        cautions.append(
            f"Kept apart: {counted(repeats, 'items with the text of an earlier one')}. --column id=NAME can join them."
        )
    for cells in (
        *data.rows.select(pl.selectors.by_name(data.own_columns)),
        *(() if data.annotations is None else data.annotations),
    ):
        if "status" in cells.name.lower() and cells.dtype == pl.String and cells.str.contains("(?i)^rejected$").any():
            cautions.append(
                f"Rows whose {cells.name!r} is 'rejected' count like any other. Remove them if they should not."
            )
    if data.own_splits and "validation" not in data.rows["split"] and "train" in data.rows["split"]:
        cautions.append("There is no validation split, so a tenth of the training rows will serve as one.")
    return cautions
