"""The record that passes from the builders to the store and the probes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from ambiguity_nlu.template import Template, text_hash

if TYPE_CHECKING:
    import polars as pl

Kind = Literal["ambiguity", "productions", "psychometric", "prompts"]
Scale = Literal["nominal", "ordinal", "interval"]


class Audit(TypedDict):
    passed: bool
    findings: list[str]
    shortcuts: dict[str, float]
    checks: list[list[Any]]


@dataclass(frozen=True)
class Data:
    """A dataset, as `load_data` gives it."""

    name: str
    """The config's name, or the stem of the user's file."""
    kind: Kind
    rows: pl.DataFrame
    """All splits together, with `id` (a string, unique under one template) and `split`; see docs/datasets.md."""
    templates: dict[str, Template] = field(default_factory=dict)
    """Every template that the `template` column names."""
    base: Data | None = None
    """The data as it was built, when `rows` are its rows rendered under other templates."""
    annotations: pl.DataFrame | None = None
    """The record behind `votes`: a row for each annotation, with its item's `id`, its `annotator` (or null) and its
    `labels` (a list of one or more of `task_labels`), then any of the user's columns that vary within an item."""
    table: pl.DataFrame | None = None
    """The user's table as given. For prompts, it is row for row with `rows` as they were built."""
    origin: str = ""
    """Where it came from: `catalog:NAME`, `built:PATH`, `file:PATH`, `hf:NAME` or `memory`. It is never saved."""
    task: str | None = None
    fields: Sequence[str] = ()
    """The columns that a model reads."""
    task_labels: Sequence[str] = ()
    """The labels by name, in their true order, which is that of `votes`."""
    label_values: Sequence[float] = ()
    """The number that each task label stands for, where all are numbers."""
    scale: Scale = "nominal"
    question: str | None = None
    """What the annotators were asked."""
    roles: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Which columns of the user's table took which role."""
    own_columns: Sequence[str] = ()
    """The columns of `rows` that came from the user's table and have no role."""
    left_out: Mapping[str, int] = field(default_factory=dict)
    """What was not used, by reason. Each key reads on from its count, as in "3 rejected assignments"."""
    language: str | None = None
    measure: str | None = None
    max_new_tokens: int | None = None
    base_rate: float | None = None
    """The share of labelled items that are ambiguous, before balancing."""
    own_splits: bool = False
    counts: Mapping[str, int] = field(default_factory=dict)
    rules: Mapping[str, Any] = field(default_factory=dict)
    sampling: Mapping[str, Any] = field(default_factory=dict)
    audit: Audit | None = None
    description: str = ""
    corpora: Sequence[str] = ()
    licence: str | None = None
    notes: Sequence[str] = ()

    def details(self) -> dict[str, Any]:
        """The fields from `task` on that are set, as JSON values for a manifest or a snapshot."""
        return {name: value for name in _DETAILS if (value := getattr(self, name)) and (name, value) != _USUAL}

    @classmethod
    def restored(cls, name: str, kind: Kind, rows: pl.DataFrame, templates: dict[str, Template], details: Any) -> Data:
        return cls(name, kind, rows, templates, **{key: details[key] for key in _DETAILS if key in details})


_DETAILS = list(Data.__annotations__)[list(Data.__annotations__).index("task") :]
_USUAL = ("scale", "nominal")


def without_bytes(rows: pl.DataFrame) -> pl.DataFrame:
    """JSON cannot hold bytes, such as an image's, so a column that has any stands as the hash of each value."""
    import polars as pl

    binary = [column for column in rows if "Binary" in str(column.dtype)]
    return rows.with_columns(
        pl.Series(each.name, [text_hash(repr(value)) for value in each.to_list()]) for each in binary
    )
