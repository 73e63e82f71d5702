"""Commit a table's rows while a model is still making them."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl

from ambiguity_nlu.featurestore.compute.runner import COMMIT_SECONDS
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables.declaration import Table
from ambiguity_nlu.truncation import Truncation


@contextmanager
def writing(store: Storage, table: Table, advance: Callable[[int], None]) -> Iterator[Callable[[dict[str, Any]], None]]:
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


def stored(store: Storage, table: Table, keys: pl.DataFrame, truncation: Truncation) -> pl.DataFrame:
    """The rows for `keys`. Those made from a cut input count only where cutting is allowed."""
    return store.lookup(table, keys if truncation else keys.with_columns(truncated=False))
