"""Cells as labels: in one spelling, one or several to a cell, in their order and under their names."""

import math
import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from ambiguity_nlu.builders.labels import MOST_LABELS
from ambiguity_nlu.builders.own.vote_columns import DATE
from ambiguity_nlu.builders.scheme import NO_LABEL, Scheme, one_spelling
from ambiguity_nlu.catalog.templates import TASK_LABELS
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.readers.cells import literal
from ambiguity_nlu.readers.names import quoted

MOST_VALUES = 100_000
"""Of an interval scale, whose labels can be any numbers."""
_NUMBER = re.compile(r"-?\d*\.?\d+")
_MARKS = re.compile(r"\s*[;|,]\s*")


class LabelCells(NamedTuple):
    labels: pl.Series
    """For each cell, its labels in their order, as a list that may be empty."""
    task_labels: list[str]
    values: list[float]
    spellings: dict[str, str]
    """The name of the label that each spelling stands for."""


def read_labels(cells: pl.Series, scheme: Scheme, where: Callable[[int], str], one_each: bool = False) -> LabelCells:
    """`where` gives the place of a cell by its number. `one_each` says that the cells are gold labels."""
    distinct = cells.drop_nulls().unique(maintain_order=True)
    if len(distinct) > MOST_VALUES:
        raise _too_many(len(distinct), MOST_VALUES, where(0))
    spelled = one_spelling(distinct).to_list()
    named = dict(
        zip(one_spelling(pl.Series(scheme.names.values(), dtype=pl.String)), scheme.names.values(), strict=True)
    )
    named |= scheme.names
    parts = _parts(distinct.to_list(), spelled, named, scheme, lambda cell: where(cells.index_of(cell) or 0))

    def first(label: str) -> str:
        cell = next(cell for cell, labels in zip(distinct, parts, strict=True) if label in labels)
        return where(cells.index_of(cell) or 0)

    seen = {label for labels in parts for label in labels if label in named or label not in NO_LABEL}
    if "+" in seen and "-" in spelled and not named:
        seen.add("-")
    seen -= scheme.ignored
    if "-1" in seen and "-1" not in named and (named or not _minus_one_is_label(seen, scheme, one_each, first)):
        seen.remove("-1")
    if named and (unlisted := sorted(seen - set(named))):
        raise BadInput(
            f"{first(unlisted[0])}: {quoted(unlisted[:1])} is not among --labels ({quoted(scheme.names)}). "
            f"Add it as it is, with a name ({unlisted[0]}=NAME), or as no label ({unlisted[0]}=)."
        )
    names = scheme.names or {label: label for label in _in_order(seen, scheme, len(cells), first)}
    named = named or names
    task_labels = list(names.values())
    position = {name: number for number, name in enumerate(task_labels)}
    chosen = [sorted({named[label] for label in labels if label in seen}, key=position.__getitem__) for labels in parts]
    lists = pl.Series([*chosen, []], dtype=pl.List(pl.String)).cast(pl.List(pl.Enum(task_labels)))
    codes = cells.cast(pl.Enum(distinct)).to_physical().cast(pl.UInt32).fill_null(len(distinct))
    values = [float(label) for label in names] if all(map(_NUMBER.fullmatch, names)) else []
    if scheme.scale == "ordinal" and values not in (sorted(values), sorted(values, reverse=True)):
        values = []  # The numbers are only codes, and --labels gave the order.
    return LabelCells(lists.gather(codes).alias("labels"), task_labels, values, named)


def _parts(
    cells: list[str], spelled: list[str], named: dict[str, str], scheme: Scheme, where: Callable[[str], str]
) -> list[list[str]]:
    """Each cell's labels. Marks such as commas separate labels where the other cells, or --labels, show that."""
    marked = {
        cell: [part for part in _MARKS.split(one) if part]
        for cell, one in zip(cells, spelled, strict=True)
        if one not in named and _MARKS.search(one) and literal(cell.strip()) is None
    }
    decimals = [cell for cell in marked if re.fullmatch(r"-?\d+,\d+", cell.strip())]
    if decimals and scheme.scale in ("ordinal", "interval"):
        return [[one.replace(",", ".")] for one in spelled]
    if decimals and len(decimals) == len(marked) and not named:
        raise BadInput(
            f"{where(decimals[0])}: {decimals[0]!r} could be one number or two labels. "
            "For one, add --scale interval; for two, list the labels with --labels."
        )
    alone = set(spelled)
    cut = bool(named) or any(set(parts) <= alone for parts in marked.values())
    uses = Counter(part for parts in {tuple(parts) for parts in marked.values()} for part in parts)
    for cell, parts in () if cut else marked.items():
        if any(part in alone or uses[part] > 1 for part in parts):
            raise BadInput(
                f"{where(cell)}: {quoted([cell])} could be one label or several. List the labels to say which, as "
                f"in --labels '{';'.join(parts)};…' or --labels '{cell.strip()};…'."
            )
    found = []
    for cell, one in zip(cells, spelled, strict=True):
        listed = literal(cell.strip())
        if isinstance(listed, dict) or any(isinstance(each, list | dict) for each in listed or ()):
            raise BadInput(
                f"{where(cell)}: {quoted([cell])} is not a label or a flat list of labels. Name another column."
            )
        if listed is None:
            found.append(marked[cell] if cut and cell in marked else [one])
        else:
            found.append([str(each) for each in listed if each is not None])
    flat = pl.Series(list({part for parts in found for part in parts}), dtype=pl.String)
    spelling = dict(zip(flat, one_spelling(flat), strict=True))
    return [[spelling[part] for part in parts] for parts in found]


def _minus_one_is_label(seen: set[str], scheme: Scheme, one_each: bool, first: Callable[[str], str]) -> bool:
    """Many datasets write -1 for no label, and many scales have it as a point."""
    others = seen - {"-1"}
    if not all(map(_NUMBER.fullmatch, others)):
        return False
    if others <= {"1"} or any(label.startswith("-") for label in others):
        return True
    if scheme.scale in ("ordinal", "interval") and "0" in others:
        return True
    if one_each and {"0", "1", "2"} <= others:
        return False
    rest = ",".join(sorted(others, key=float)[:12])
    raise BadInput(
        f"{first('-1')} has the label -1, which could be a class or mean no label. "
        f"Say which with --labels=-1,{rest} or --labels {rest}."
    )


def _in_order(seen: set[str], scheme: Scheme, annotations: int, first: Callable[[str], str]) -> list[str]:
    """Numbers by size, a known task's labels in its order, and any others by the alphabet."""
    words = sorted(label for label in seen if not _NUMBER.fullmatch(label))
    if len(seen) > MOST_LABELS and (words or scheme.scale != "interval"):
        raise _too_many(len(seen), MOST_LABELS, first(min(seen)))
    if scheme.scale == "ordinal" and len(seen) > 1 and all(re.fullmatch(r"0|-?[1-9]\d{0,2}", label) for label in seen):
        # A point that nobody chose still lies between its neighbours.
        points = sorted(map(int, seen))
        step = math.gcd(*(point - points[0] for point in points))
        return [str(point) for point in range(points[0], points[-1] + 1, step)]
    if not words:
        return sorted(seen, key=lambda label: (float(label), label))
    if pl.Series(words).str.contains(DATE).all() or len(words) > max(50, annotations * 0.8):
        raise BadInput(
            f"{first(words[0])}: {quoted(words[:2])} look like dates or free text, not labels. "
            "Name the right column with --column, or list the labels with --labels."
        )
    if len(words) <= 2 < len(seen) - len(words):
        numbers = ",".join(sorted(seen - set(words), key=float)[:12])
        raise BadInput(
            f"{first(words[0])}: {quoted(words[:1])} stands among numbers. Mend it, or say that it is a label with "
            f"--labels='{numbers},{words[0]}' or none with --labels='{words[0]}='."
        )
    if scheme.scale in ("ordinal", "interval"):
        raise BadInput(
            f"{first(words[0])}: {quoted(words[:1])} is not a number, so its place on the scale is unknown. "
            f"List the labels from lowest to highest with --labels; they are {quoted(sorted(seen))}."
        )
    known = [labels for labels in TASK_LABELS.values() if seen == set(labels)]
    return list(known[0]) if known else sorted(seen, key=lambda label: (len(label) * label.isdigit(), label))


def _too_many(count: int, most: int, where: str) -> BadInput:
    return BadInput(
        f"{where}: the column has {count:,} different labels, over the limit of {most:,}. "
        "Check that it is the column of labels. For measurements, add --scale interval."
    )
