"""Commit a table's rows while a model is still making them."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ambiguity_nlu.featurestore.compute.runner import COMMIT_SECONDS
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables.declaration import Table

MOST_CHARACTERS = 32_000_000
"""Every sample's row repeats its prompt, so long ones are committed sooner."""


@contextmanager
def writing(store: Storage, table: Table, advance: Callable[[int], None]) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Yield a function that takes a finished row. On leaving, even by Ctrl-C or an error, all are committed."""
    rows: list[dict[str, Any]] = []
    since, characters = time.monotonic(), 0

    def add(row: dict[str, Any]) -> None:
        nonlocal since, characters
        rows.append(row)
        advance(1)
        characters += len(row.get("prompt", ""))
        if time.monotonic() - since >= COMMIT_SECONDS or characters >= MOST_CHARACTERS:
            store.append(table, rows)
            rows.clear()
            since, characters = time.monotonic(), 0

    try:
        yield add
    finally:
        store.append(table, rows)
