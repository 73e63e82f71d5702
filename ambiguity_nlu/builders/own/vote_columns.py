"""A column among the votes that cannot be an annotator's is refused by name."""

from collections.abc import Sequence

import polars as pl

from ambiguity_nlu.builders.own.roles import numbered_runs
from ambiguity_nlu.builders.scheme import NO_LABEL, one_spelling
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.readers.names import quoted

DATE = r"^(\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d\d(\d\d)?\b|\d\d?:\d\d(:\d\d)?$)"
MANY_VALUES = 20
_NUMBER = r"^-?[\d.,]+$"


def check_vote_columns(columns: Sequence[pl.Series]) -> None:
    values = {cells.name: set(one_spelling(cells.unique().drop_nulls())) - NO_LABEL for cells in columns}
    values = {name: seen for name, seen in values.items() if seen}
    users = pl.Series([value for seen in values.values() for value in seen], dtype=pl.String)
    every, shared = set(users), set(users.filter(users.is_duplicated()))
    numbered = {name for run in numbered_runs(values).values() for name in run}
    for name, own in values.items() if len(values) > 1 else ():
        alone = own - shared
        others = every - alone
        reason = _other_kind(own, others, len(values))
        if not reason and len(alone) > max(MANY_VALUES, 3 * len(others)):
            reason = f"{len(alone):,} values that no other column has"
        if not reason and name not in numbered and own == alone and 2 * len(shared) >= len(others):
            reason = "none of the labels that the others share"
        if reason:
            rest = ",".join(cells.name for cells in columns if cells.name != name)
            raise BadInput(
                f"column {name!r} cannot hold votes: it has {reason} ({quoted(sorted(alone or own), 2)}). Name the "
                f"others alone, with --column 'votes={rest}', or list every label with --labels."
            )


def _other_kind(own: set[str], others: set[str], columns: int) -> str | None:
    if _matches(own, DATE).all():
        return "dates or times"
    numbers, their_numbers = _matches(own, _NUMBER), _matches(others, _NUMBER)
    if numbers.all() and not their_numbers.any() and columns > 2:
        return "numbers where the others have words"
    return "words where the others have numbers" if their_numbers.all() and not numbers.any() else None


def _matches(values: set[str], pattern: str) -> pl.Series:
    return pl.Series(list(values), dtype=pl.String).str.contains(pattern)
