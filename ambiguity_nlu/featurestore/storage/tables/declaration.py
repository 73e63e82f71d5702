"""What a stored table declares."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    name: str
    """Its folder under `tables/`, and its name in SQL under the schema `stored`."""
    columns: dict[str, str]
    """Names and DuckDB types. Rows that belong to a model have `model_id`, and `template` where one applies."""
    key: tuple[str, ...]
    """Columns that identify a row. They are never null, and the first row committed with a key wins."""
    view: str | None = None
    """The query behind the public view of this name. None shows the rows as stored, with `model` for a `model_id`."""
