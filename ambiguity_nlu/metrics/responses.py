"""What is to be predicted: a dataset's ratings or reading times, or any of its columns of numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from ambiguity_nlu import readers
from ambiguity_nlu.builders.language_data import ITEM, OBSERVED
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.metrics.given_rows import source_table
from ambiguity_nlu.readers.names import header, quoted

MIN_ITEMS = 5
WITHOUT_CONTEXT = "judgements_without_context"
_CATALOG_NAMES = {"acceptability": "rating", "reading-time": "reading time"}


@dataclass(frozen=True)
class Response:
    name: str
    mean_name: str
    """Of `means`, which may be per word where the observations are not."""
    means: np.ndarray
    """One for each item, NaN where it has no observation."""
    observations: pl.DataFrame
    """In the items' order: the `item`'s position, the `row` of the source table, `value`, and any `participant`."""
    words: tuple[str, np.ndarray] | None = None
    """The name and the values of the words fixated in each reading, which are always controlled for."""


def responses(data: Data, names: Sequence[str], without_context: bool = False) -> list[Response]:
    """The columns with these names, or else the dataset's own. Refuses one in which there is nothing to predict."""
    table = source_table(data)
    own = [*data.roles.get("times", ()), *data.roles.get("ratings", ())]
    found = []
    for name in dict.fromkeys(names or data.roles.get("response", ())):
        column = column_of(table, name, data)
        found.append(_judgements(data, table, False) if [column] == own else _column(data, table, column))
    found = found or [_judgements(data, table, without_context and WITHOUT_CONTEXT in table.columns)]
    for response in found:
        means = response.means[~np.isnan(response.means)]
        if len(means) < MIN_ITEMS:
            raise BadInput(f"{data.name} has {len(means)} items with a {response.name}, and {MIN_ITEMS} are needed.")
        if np.ptp(means) == 0:
            raise BadInput(
                f"Every item of {data.name} has the mean response {means[0]:g}, so there is nothing to predict. "
                "Check which column holds the ratings or reading times."
            )
    return found


def column_of(table: pl.DataFrame, name: str, data: Data) -> str:
    if not (column := readers.find_column(table, name)):
        shown = [own for own in header(table) if not own.startswith("__")]
        raise BadInput(f"{data.name} has no column {name!r}. It has {quoted(shown, 40)}.")
    return column


def column_numbers(table: pl.DataFrame, column: str, data: Data) -> pl.Series:
    try:
        return readers.numbers(table, column)
    except BadInput as error:
        raise BadInput(f"{data.name}: {error}") from None


def item_positions(data: Data, table: pl.DataFrame) -> pl.Series:
    """For each row of the source table, where its item stands in `data.rows`."""
    return table[ITEM].replace_strict(data.rows["id"], range(data.rows.height), return_dtype=pl.Int64).alias("item")


def _judgements(data: Data, table: pl.DataFrame, without_context: bool) -> Response:
    lists = {"value": WITHOUT_CONTEXT if without_context else OBSERVED["judgements"]}
    if lists["value"] not in table.columns or not table[lists["value"]].list.len().sum():
        raise BadInput(
            f"{data.name} has no ratings or reading times. Name the column that is to be predicted with --response."
        )
    for name, column in ("words", OBSERVED["controls"]), ("participant", OBSERVED["participants"]):
        if column in table.columns and table[column].null_count() < table.height:
            lists[name] = column
    rows = table.select(item_positions(data, table), **lists).with_row_index("row")
    rows = rows.filter(pl.col("value").list.len() > 0).explode(*lists).sort("item", maintain_order=True)

    columns = data.roles.get("times") or data.roles.get("ratings")
    name = ", ".join(columns) if columns else _CATALOG_NAMES.get(data.measure or "", "response")
    if without_context:
        return Response(f"{name} without context", f"{name} without context", _means(data, rows), rows)
    means = data.rows["response"].cast(pl.Float64).to_numpy()
    if "words" not in lists:
        return Response(name, name, means, rows)
    words = ", ".join(data.roles.get("words", ["words fixated"]))
    return Response(name, f"{name} divided by {words}", means, rows, (words, rows["words"].to_numpy()))


def _column(data: Data, table: pl.DataFrame, column: str) -> Response:
    rows = pl.DataFrame([item_positions(data, table), column_numbers(table, column, data).alias("value")])
    if data.table is not None and (who := data.roles.get("participant")):
        rows = rows.with_columns(participant=readers.texts(table, who[0]))
    rows = rows.with_row_index("row").drop_nulls("value").sort("item", maintain_order=True)
    # A value of the item, repeated on each participant's row, is still one observation.
    if rows.height > rows["item"].n_unique() == rows.n_unique(["item", "value"]):
        rows = rows.unique("item", keep="first", maintain_order=True).drop("participant", strict=False)
    return Response(column, column, _means(data, rows), rows)


def _means(data: Data, observations: pl.DataFrame) -> np.ndarray:
    found, means = observations.group_by("item").agg(pl.mean("value")), np.full(data.rows.height, np.nan)
    means[found["item"].to_numpy()] = found["value"].to_numpy()
    return means
