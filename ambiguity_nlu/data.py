"""The record that passes from the builders to the store and the probes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from ambiguity_nlu.template import Template, text_hash

if TYPE_CHECKING:
    import polars as pl

Kind = Literal["ambiguity", "productions", "psychometric", "prompts"]


@dataclass(frozen=True)
class Data:
    name: str
    """The config's name, or the stem of the user's file."""
    kind: Kind
    rows: pl.DataFrame
    """All splits together, with `id` (a string, unique under one template) and `split`; see docs/datasets.md."""
    templates: dict[str, Template] = field(default_factory=dict)
    """Every template that the `template` column names."""
    info: dict[str, Any] = field(default_factory=dict)
    """JSON values: `task`, `fields`, `task_labels`, `language`, `base_rate`, `audit`, `notes`."""
    base: Data | None = None
    """The data as it was built, when `rows` are its rows rendered under other templates."""


def without_bytes(rows: pl.DataFrame) -> pl.DataFrame:
    """JSON cannot hold bytes, such as an image's, so a column that has any stands as the hash of each value."""
    import polars as pl

    binary = [column for column in rows if "Binary" in str(column.dtype)]
    return rows.with_columns(
        pl.Series(each.name, [text_hash(repr(value)) for value in each.to_list()]) for each in binary
    )
