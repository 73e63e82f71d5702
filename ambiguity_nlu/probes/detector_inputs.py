"""A detector's inputs: the user's table as it came, and the texts that the templates read from it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from ambiguity_nlu.builders.door import Door, Source
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.progress import note
from ambiguity_nlu.readers import LINE, column, find_column, texts


def read_inputs(
    inputs: Source, door: Door, fields: Sequence[str], trained_from: Mapping[str, str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The table to hand back, and row for row its `fields`, which are null where a cell is blank.

    `trained_from` names the column that each field came from in training, which is tried if no other has its role.
    """
    if isinstance(inputs, str) and " " in inputs and not Path(inputs[:255]).exists():
        raise BadInput("Pass a list of inputs. For one input, pass a list of one.")
    if isinstance(inputs, list | tuple) and (not inputs or not all(isinstance(each, Mapping) for each in inputs)):
        records = [_record(number, each, fields) for number, each in enumerate(inputs, 1)]
        table = rows = pl.DataFrame(records, schema=dict.fromkeys(fields, pl.String), orient="row")
    else:
        data = door.as_given(inputs)
        rows = (data.base or data).rows.unique("id", keep="first", maintain_order=True)
        table = rows.drop({"prompt", "template", "prompt_hash"} - set(fields), strict=False)
        if data.table is not None:
            table = data.table.drop(LINE, strict=False)
            if table.columns == ["prompt"] and data.origin.removesuffix(".gz").endswith(".txt") and len(fields) == 1:
                table = table.rename({"prompt": fields[0]})  # Lines of text have no heading of their own.
            table = table if "id" in table.columns else table.with_columns(rows["id"])
    try:
        names = [find_column(rows, field, trained_from.get(field, field)) or column(table, field) for field in fields]
    except BadInput as error:
        advice = f"Say which is which, as in --column {fields[0]}=NAME."
        raise BadInput(f"This detector reads {' and '.join(fields)}. {error} {advice}") from None
    for field, name in zip(fields, names, strict=True):
        if name != field and name == trained_from.get(field):
            note(f"The {field} is read from {name!r}, as in training.")
    cells = {field: texts(rows, name, strip=field != "prompt") for field, name in zip(fields, names, strict=True)}
    return table, pl.DataFrame(cells)


def with_scores(table: pl.DataFrame, scores: pl.DataFrame, scored: pl.Series) -> pl.DataFrame:
    """`scores` has a row for each true value of `scored`. The user's own columns are never overwritten."""
    if blank := len(scored) - len(scores):
        note(f"{blank:,} of {len(scored):,} rows have no text to read, and so no score.")
    position = pl.select(pl.when(scored).then(scored.cum_sum() - 1)).to_series()
    prefix = ""
    while taken := [name for name in scores.columns if prefix + name in table.columns]:
        prefix += "ambi_"
        note(f"The table has a column {prefix[5:] + taken[0]!r} of its own, so the scores' names start with {prefix}.")
    return table.with_columns(each.gather(position).alias(prefix + each.name) for each in scores)


def _record(number: int, given: Any, fields: Sequence[str]) -> list[Any]:
    if isinstance(given, Mapping):
        values = [given[field] for field in fields if field in given]
    else:
        values = list(given) if isinstance(given, list | tuple) else [given] * (len(fields) if given is None else 1)
    # pandas writes a missing text as NaN.
    values = [None if isinstance(value, float) and value != value else value for value in values]
    if len(values) != len(fields) or not all(isinstance(value, str | None) for value in values):
        raise BadInput(f"This detector reads {' and '.join(fields)}, as text, and input {number} does not give that.")
    return values
