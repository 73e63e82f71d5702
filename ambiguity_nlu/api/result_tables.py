"""What the commands with several tables share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ParamSpec, Protocol, cast, overload

import polars as pl

from ambiguity_nlu.checks import checked
from ambiguity_nlu.progress import note

Arguments = ParamSpec("Arguments")
Frames = pl.DataFrame | list[pl.DataFrame]
Makers = Mapping[str, Callable[[], pl.DataFrame]]
"""What a run can give, by name. Each is made only when it is asked for."""


class WithTables(Protocol[Arguments]):
    """Tells editors that one `table` gives a frame, and a list of them a list of frames."""

    @overload
    def __call__(self, *args: Any, table: list[Any], **keywords: Any) -> list[pl.DataFrame]: ...  # type: ignore[overload-overlap]

    @overload
    def __call__(self, *args: Arguments.args, **keywords: Arguments.kwargs) -> pl.DataFrame: ...


def with_tables(function: Callable[Arguments, Frames]) -> WithTables[Arguments]:
    return cast(Any, checked(function))


def pick(table: str | Sequence[str], makers: Makers) -> Any:
    return makers[table]() if isinstance(table, str) else [makers[name]() for name in table]


def stacked(parts: Sequence[Any], name: str) -> pl.DataFrame:
    return pl.concat([getattr(part, name) for part in parts], how="diagonal_relaxed")


def said(parts: Sequence[Any]) -> list[str]:
    """Print what each part left out or could not define, and keep it for the report."""
    notes = list(dict.fromkeys(text for part in parts for text in part.notes))
    for text in notes:
        note(text)
    return notes
