"""A column among the votes that cannot be an annotator's is refused by name."""

from collections.abc import Sequence

import polars as pl

from ambiguity_nlu.builders.scheme import NO_LABEL, one_spelling
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.readers.names import quoted

DATE = r"^(\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d\d(\d\d)?\b|\d\d?:\d\d(:\d\d)?$)"
MANY_VALUES = 20
_NUMBER = r"^-?[\d.,]+$"


def check_vote_columns(columns: Sequence[pl.Series]) -> None:
    values = {cells.name: set(one_spelling(cells.unique().drop_nulls())) - NO_LABEL for cells in columns}
    for name, own in values.items():
        others = set().union(*(seen for other, seen in values.items() if other != name))
        if own and others and (reason := _mismatch(own, others, len(columns))):
            rest = ",".join(other for other in values if other != name)
            examples = quoted(sorted(own - others or own)[:2])
            raise BadInput(
                f"column {name!r} cannot hold votes: it has {reason}, such as {examples}. "
                f"Name the others alone, with --column 'votes={rest}'."
            )


def _mismatch(own: set[str], others: set[str], columns: int) -> str | None:
    if _all(own, DATE):
        return "dates or times"
    numeric = _all(own, _NUMBER)
    if numeric and columns > 2 and not _any(others, _NUMBER):
        return "numbers where the others have words"
    if _all(others, _NUMBER) and not _any(own, _NUMBER):
        return "words where the others have numbers"
    if not numeric and len(own - others) > max(MANY_VALUES, len(others)):
        return f"{len(own - others):,} values that no other column has"
    return None


def _any(values: set[str], pattern: str) -> bool:
    return bool(pl.Series(list(values)).str.contains(pattern).any())


def _all(values: set[str], pattern: str) -> bool:
    return bool(pl.Series(list(values)).str.contains(pattern).all())
