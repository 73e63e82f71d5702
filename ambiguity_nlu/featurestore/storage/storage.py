"""An open store's tables: commits, lookups and SQL. It knows no model, and runs none."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb
from platformdirs import user_data_path

from ambiguity_nlu.featurestore.storage import views
from ambiguity_nlu.featurestore.storage.folder import Folder
from ambiguity_nlu.featurestore.storage.log import Commit, Log
from ambiguity_nlu.featurestore.storage.tables import TABLES
from ambiguity_nlu.featurestore.storage.tables.core import KEYS, TEMPLATES
from ambiguity_nlu.featurestore.storage.tables.declaration import Table
from ambiguity_nlu.sql_text import identifier
from ambiguity_nlu.template import Template

if TYPE_CHECKING:
    import polars as pl

    from ambiguity_nlu.featurestore.storage.index import Index


class Storage:
    def __init__(self, path: str | Path | None = None) -> None:
        path = path or os.environ.get("AMBI_STORE") or user_data_path("ambiguity-nlu") / "store"
        self.path = Path(path).expanduser().absolute()
        self.folder = Folder(self.path)
        self._logs = {name: Log(self.folder, table) for name, table in TABLES.items()}
        self._records: dict[str, tuple[list[Commit], list[dict[str, Any]]]] = {}
        self._database: duckdb.DuckDBPyConnection | None = None
        self._index: Index | None = None
        self._opening = threading.RLock()

    @property
    def writable(self) -> bool:
        return self.folder.writable

    def sql(self, query: str, params: Sequence[Any] | Mapping[str, Any] | None = None, **frames: Any) -> pl.DataFrame:
        """Run a query over the views in docs/store.md. Each keyword names a data frame that the query may use."""
        with self.connected(query) as connection:
            for name, frame in frames.items():
                connection.register(name, frame)
            result = connection.sql(query, params=params)
            return (connection if result is None else result).pl()

    def connect(self) -> duckdb.DuckDBPyConnection:
        """A DuckDB connection of your own, with every view, showing the store as it is now."""
        return views.Views(self._logs).for_query()

    def connected(self, query: str) -> AbstractContextManager[duckdb.DuckDBPyConnection]:
        return views.connected(self._logs, query)

    def append(self, table: Table, rows: pl.DataFrame | list[dict[str, Any]]) -> int:
        """Commit the rows whose keys are new, and return their number."""
        import pyarrow as pa

        if not len(rows):
            return 0
        log, key = self.log(table), ", ".join(map(identifier, table.key))
        with self.cursor() as connection:
            connection.register("offered", pa.Table.from_pylist(rows) if isinstance(rows, list) else rows.to_arrow())
            connection.execute(f"CREATE TEMP TABLE fresh AS {log.typed('FROM offered')}")
            connection.execute(f"DELETE FROM fresh WHERE rowid NOT IN (SELECT min(rowid) FROM fresh GROUP BY {key})")
            same = " AND ".join(f'fresh."{column}" = old."{column}"' for column in table.key)
            with self.folder.lock():
                connection.execute(f"DELETE FROM fresh USING {log.query()} AS old WHERE {same}")
                if count := connection.execute("SELECT count(*) FROM fresh").fetchall()[0][0]:
                    log.append(connection, "FROM fresh")
        return int(count)

    def lookup(self, table: Table, keys: pl.DataFrame) -> pl.DataFrame:
        """The stored rows that match some row of `keys` on all its columns, in any order."""
        columns = ", ".join(map(identifier, keys.columns))
        with self.cursor() as connection:
            connection.register("wanted", keys.to_arrow())
            return connection.sql(f"FROM {self.log(table).query()} SEMI JOIN wanted USING ({columns})").pl()

    def records(self, table: Table) -> list[dict[str, Any]]:
        """All the rows of a small table, read again only when it has changed."""
        live = self.log(table).live()
        held = self._records.get(table.name)
        if held is None or held[0] != live:
            with self.cursor() as connection:
                rows = connection.execute(f"FROM {self.log(table).query(live)}").fetchall()
            held = self._records[table.name] = live, [dict(zip(table.columns, row, strict=True)) for row in rows]
        return held[1]

    def remember_templates(self, templates: Iterable[Template]) -> None:
        rows = [template.row() for template in set(templates)]
        if self.writable:
            known = self.records(TEMPLATES)
            self.append(TEMPLATES, [row for row in rows if row not in known])

    def log(self, table: Table) -> Log:
        return self._logs[table.name]

    def cursor(self) -> duckdb.DuckDBPyConnection:
        """A connection of its own for each caller, as threads must not share one."""
        with self._opening:
            if self._database is None:
                self._database = views.new_connection()
                # Each of its threads would otherwise keep 128 MB that it has freed.
                self._database.execute("SET allocator_flush_threshold = '16MB'")
            return self._database.cursor()

    @property
    def index(self) -> Index:
        from ambiguity_nlu.featurestore.storage.index import Index

        with self._opening:
            self._index = self._index or Index(self.log(KEYS), self.cursor())
            return self._index
