"""What a stored table declares. SQL, verify, remove, merge, push and pull need nothing else."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Table:
    name: str
    """Its folder under `tables/`, and its name in SQL under the schema `stored`."""
    columns: dict[str, str]
    """Names and DuckDB types. Rows that belong to a model have `model_id`, and `template` where one applies."""
    key: tuple[str, ...]
    """Columns that identify a row. They are never null, and the first row committed with a key wins.

    A key may gain a column that has a default. It never loses one, as rows of older stores would then collide.
    """
    view: str | None = None
    """The query behind the public view of this name. None shows the rows as stored, with `model` for a `model_id`."""
    defaults: dict[str, str] = field(default_factory=dict)
    """SQL for a column's value in files written before it existed. Without a default, it is null there."""
    datasets: dict[str, str | None] = field(default_factory=dict)
    """Each column of snapshot ids that a row was made from, and the column of those datasets' names, if any.

    The names of a list of ids are joined by ` + `.
    """
    outputs: tuple[str, ...] = ()
    """Columns of text that a model wrote. What other tables hold about such a text is removed with it."""

    @property
    def describes_model(self) -> bool:
        """Its rows are about a model and no input, so they go wherever any part of the model's results goes."""
        return "model_id" in self.columns and not self.texts and not self.datasets

    @property
    def texts(self) -> list[str]:
        """The users' texts that a row is about: each `X` with a column `X_hash`. The column `X` itself is optional."""
        return [
            name.removesuffix("_hash") for name in self.columns if name.endswith("_hash") and name != "template_hash"
        ]
