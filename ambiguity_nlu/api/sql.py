"""Queries over the store together with the catalog and the built datasets, streamed."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import duckdb

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.progress import note
from ambiguity_nlu.sql_text import literal
from ambiguity_nlu.whole_files import replacing

FETCHED_ROWS = 256
GROUP_ROWS = 4096
"""DuckDB holds a Parquet row group in memory, and its usual 122,880 rows of vectors would take gigabytes."""
_CATALOG_WORDS = ("catalog", "datasets", "tables", "information_schema", "duckdb_")


@contextmanager
def run(store: Storage, query: str, folder: Path) -> Iterator[tuple[list[str], Iterator[tuple[Any, ...]]]]:
    """Yield the result's column names, and its rows as they come."""
    with _connected(store, query, folder) as connection:
        connection.execute(query)
        first = connection.fetchmany(FETCHED_ROWS)  # So that most errors come before anything is printed.
        rest = chain.from_iterable(iter(lambda: connection.fetchmany(FETCHED_ROWS), []))
        yield [column[0] for column in connection.description], chain(first, rest)


def export(store: Storage, query: str, folder: Path, output: Path) -> int:
    """Write the result as Parquet, and return its number of rows. A failed query leaves an older file as it was."""
    with _connected(store, query, folder) as connection, replacing(output.absolute()) as staged:
        if (result := connection.sql(query)) is None:
            raise BadInput("This statement gives no rows to write. Use a SELECT.")
        result.create_view("exported")
        options = f"FORMAT parquet, ROW_GROUP_SIZE {GROUP_ROWS}"
        return int(connection.execute(f"COPY exported TO {literal(staged)} ({options})").fetchall()[0][0])


@contextmanager
def _connected(store: Storage, query: str, folder: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    if not query.strip(" ;\n\t"):
        raise BadInput('The query is empty. Try: ambi sql "SHOW TABLES"')
    with store.connected(query) as connection:
        if any(word in query.lower() for word in _CATALOG_WORDS):
            from ambiguity_nlu.builders.catalog_views import attach

            attach(connection, folder)
        elif not store.folder.exists:
            note(f"There is no store in {store.path} yet, so its views are empty.")
        yield connection
