"""Commit a table's rows while a model is still making them."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import polars as pl

from ambiguity_nlu.featurestore.models.runtime import COMMIT_SECONDS
from ambiguity_nlu.featurestore.storage.tables.declaration import Table

if TYPE_CHECKING:
    from ambiguity_nlu.featurestore.store import FeatureStore


@contextmanager
def writing(
    store: FeatureStore, table: Table, advance: Callable[[int], None]
) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Yield a function that takes a finished row. On leaving, even by Ctrl-C or an error, all are committed."""
    rows: list[dict[str, Any]] = []
    since = time.monotonic()

    def add(row: dict[str, Any]) -> None:
        nonlocal since
        rows.append(row)
        advance(1)
        if time.monotonic() - since >= COMMIT_SECONDS:
            store.append(table, rows)
            rows.clear()
            since = time.monotonic()

    try:
        yield add
    finally:
        store.append(table, rows)


def stored(store: FeatureStore, table: Table, keys: pl.DataFrame, truncate: bool) -> pl.DataFrame:
    """The rows for `keys`. Those made from a cut input count only where cutting is allowed."""
    return store.lookup(table, keys if truncate else keys.with_columns(truncated=False))
