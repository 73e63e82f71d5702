"""What a user says about their labels: their scale, their order and names, and the question that they answer."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from ambiguity_nlu.checks import checked
from ambiguity_nlu.data import Scale
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.readers.cells import MISSING

NO_LABEL = MISSING - {"none"} | {"#div/0!", "#value!", "#ref!", "#name?", "#num!"}
"""Cells that stand for no label, unless --labels lists them. `none` can be a task's label."""
Labels = str | Mapping[Any, str] | Sequence[str | int | float]
"""The labels in order: a list, a dict from each to its name, or text such as `0=no,1=yes`, `low,high` or `1..5`.

One with an empty name, as in `1..5,skip=`, is no label.
"""


@checked
@dataclass(frozen=True)
class Scheme:
    """An annotation scheme. What is None is read from the file."""

    scale: Scale | None = None
    labels: Labels | None = None
    question: str | None = None

    @cached_property
    def names(self) -> dict[str, str]:
        """The name of each listed label, by its one spelling, in order."""
        return {label: name for label, name in self._listed.items() if name}

    @cached_property
    def ignored(self) -> set[str]:
        """The cells that the user says are no label, by giving them an empty name."""
        return self._listed.keys() - self.names.keys()

    @cached_property
    def _listed(self) -> dict[str, str]:
        pairs = [(str(label).strip(), str(name).strip()) for label, name in _pairs(self.labels or ())]
        if not all(label for label, _ in pairs):
            raise BadInput("--labels has an empty label. Write it as no,yes or 0=no,1=yes.")
        written = one_spelling(pl.Series([label for label, _ in pairs], dtype=pl.String))
        names = dict(zip(written, (name for _, name in pairs), strict=True))
        given = [name for name in names.values() if name]
        if len(names) < len(pairs) or len(set(given)) < len(given):
            raise BadInput("--labels repeats a label or a name. Give each once.")
        return names


def one_spelling(cells: pl.Series) -> pl.Series:
    """Labels in lower case, with no final full stop, and no `.0` that a spreadsheet added to a number."""
    cells = cells.str.normalize("NFKC").str.strip_chars().str.to_lowercase().str.replace_all(r"\s+", " ")
    in_full = cells.cast(pl.Float64, strict=False).cast(pl.String)
    cells = in_full.zip_with(cells.str.contains(r"^-?\d(\.\d+)?e[+-]\d\d?$").fill_null(False), cells)
    cells = cells.str.replace(r"^[−–](\d)", "-$1").str.replace(r"^\+(\d)", "$1")
    return (
        cells.str.replace(r"^(-?\d+)[.,]0+$", "$1").str.replace(r"^(-?\d+\.\d*[1-9])0+$", "$1").str.strip_chars_end(".")
    )


def _pairs(labels: Labels) -> list[tuple[Any, Any]]:
    if isinstance(labels, Mapping):
        return list(labels.items())
    if not isinstance(labels, str):
        return [(label, label) for label in labels]
    pairs: list[tuple[Any, Any]] = []
    for part in labels.split(";" if ";" in labels else ","):
        if ends := re.fullmatch(r"\s*(-?\d{1,3})\.\.(-?\d{1,3})\s*", part):
            pairs += [(number, number) for number in range(int(ends[1]), int(ends[2]) + 1)] or [("", "")]
        else:
            label, equals, name = part.partition("=")
            pairs.append((label, name if equals else label))
    return pairs
