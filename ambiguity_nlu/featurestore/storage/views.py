"""The store as SQL views. `vector` is a function of the keys, so a query reads only the vectors that it selects."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import duckdb

from ambiguity_nlu.errors import BadInput, DamagedStore
from ambiguity_nlu.featurestore.storage.dataset_columns import references, renamed
from ambiguity_nlu.featurestore.storage.log import Log
from ambiguity_nlu.featurestore.storage.tables import TABLES
from ambiguity_nlu.featurestore.storage.tables.core import FORMAT_1, SNAPSHOT_RUNS
from ambiguity_nlu.featurestore.storage.tables.declaration import Table
from ambiguity_nlu.sql_text import identifier

_ABOUT = "model, model_id, dtype, layer, pooling, stack, truncation, method, token"
_VECTOR = "stored_vector(segment, layer, row) AS vector"
VIEWS = {
    "stored.places": """
        SELECT * EXCLUDE (layers, row, step), row + step AS row, unnest(layers) AS layer,
               CASE WHEN pooling = 'none' THEN step END AS token
        FROM (SELECT *, unnest(range(tokens))::INTEGER AS step FROM stored.keys)
        LEFT JOIN (SELECT model_id, model, dtype FROM stored.models) USING (model_id)""",
    "stored.versions": f"""
        SELECT config, snapshot, snapshot = arg_max(snapshot, used) OVER (PARTITION BY config) AS latest,
               if(latest, config, config || '@' || left(snapshot, 8)) AS name,
               snapshot = arg_max(snapshot, used_in_1) OVER (PARTITION BY config) AS latest_in_1
        FROM (SELECT config, snapshot, max(used_ns) AS used, max(used_ns) FILTER (origin = '{FORMAT_1}') AS used_in_1
              FROM stored.snapshot_uses GROUP BY ALL)""",
    "stored.renderings": """
        SELECT config, snapshot, name, latest, template, arg_max(template_hash, used_ns) AS template_hash
        FROM stored.snapshot_uses JOIN stored.versions USING (config, snapshot) GROUP BY ALL""",
    # A result from format 1 names no snapshot, and belongs to the one that was then the latest.
    "stored.refs": """
        SELECT config || '@' || snapshot AS reference, config, snapshot, name, latest FROM stored.versions
        UNION ALL SELECT config || '@', config, snapshot, name, latest FROM stored.versions WHERE latest_in_1""",
    "example_versions": """
        SELECT own.* REPLACE (name AS config), latest
        FROM stored.examples AS own JOIN stored.renderings USING (config, snapshot, template, template_hash)""",
    "activations": f"SELECT {_ABOUT}, prompt_hash, template, template_hash, prompt, {_VECTOR} FROM stored.places",
    # Joined before `vector` is named, so that the join neither reads nor holds vectors.
    "features": f"""
        SELECT {_ABOUT}, own.*, {_VECTOR}
        FROM stored.places JOIN (
            FROM stored.examples SEMI JOIN snapshot_uses USING (config, snapshot, template, template_hash)
        ) AS own USING (prompt_hash, template, template_hash)""",
    "prompts": "SELECT prompt_hash, any_value(prompt) AS prompt FROM stored.keys GROUP BY prompt_hash",
}


def new_connection() -> duckdb.DuckDBPyConnection:
    """In memory: a database file open for writing would lock every other process out."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "python_enable_replacements": False})
    connection.execute("SET enable_progress_bar = false")
    return connection


class Views:
    """A connection to a store. A view shows the files that were live when it was made."""

    def __init__(self, logs: Mapping[str, Log]) -> None:
        self._logs = logs
        self._definitions = {table.name: _public(table) for table in TABLES.values() if table.name != "keys"}
        self._definitions |= VIEWS | {"stored.cited": _cited()}
        self._names = [*self._definitions, *(f"stored.{name}" for name in TABLES)]
        self._made: set[str] = set()
        self._connection = new_connection()
        # Each view opens the files of those below it again, and no file ever changes.
        self._connection.execute("CREATE SCHEMA stored; SET parquet_metadata_cache = true")

    def for_query(self, query: str = "") -> duckdb.DuckDBPyConnection:
        """The connection, with the views that the query names. If it names none, with all."""
        for name in _named_in(query, self._names) or self._names:
            self._make(name)
        return self._connection

    def _make(self, name: str) -> None:
        if name in self._made:
            return
        self._made.add(name)
        if body := self._definitions.get(name):
            for needed in _named_in(body, self._names):
                self._make(needed)
            if _VECTOR in body and _VECTOR not in self._made:
                self._made.add(_VECTOR)
                _add_vector_function(self._connection, self._logs["keys"].folder.segments)
        else:
            body = f"FROM {self._logs[name.removeprefix('stored.')].query()}"
        self._connection.execute(f"CREATE VIEW {name} AS {body}")


@contextmanager
def connected(logs: Mapping[str, Log], query: str) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection for one query, whose errors come without a traceback."""
    with Views(logs).for_query(query) as connection:
        try:
            yield connection
        except duckdb.Error as error:
            # DuckDB wraps a failed checksum too, which is no fault of the query.
            if damage := re.search(r"DamagedStore: (.*)", str(error)):
                raise DamagedStore(damage[1]) from None
            raise BadInput(f"The query failed. {error}") from None
        finally:
            connection.interrupt()  # After Ctrl-C, closing would wait for the query to end.


def _public(table: Table) -> str:
    if table.view:
        return table.view
    rows = f"FROM stored.{table.name}"
    if terms := renamed(table, "earlier"):
        earlier = "SELECT map_from_entries(list((reference, name))) AS earlier FROM stored.refs WHERE NOT latest"
        rows = f"SELECT own.* REPLACE ({', '.join(terms)}) {rows} AS own, ({earlier})"
    if "model_id" in table.columns and "model" not in table.columns:
        names = "SELECT model_id, model FROM stored.models"
        columns = "coalesce(model, model_id) AS model, own.*"
        return f"SELECT {columns} FROM ({rows}) AS own LEFT JOIN ({names}) USING (model_id)"
    return rows


def _cited() -> str:
    """The names of the datasets that stored results were made from."""
    parts = ["SELECT '' AS reference"]
    for table in TABLES.values():
        if table is not SNAPSHOT_RUNS and any(table.datasets.values()):
            columns = ", ".join(identifier(name) for pair in table.datasets.items() for name in pair if name)
            parts.append(
                f"SELECT unnest({references(table)}) FROM (SELECT DISTINCT {columns} FROM stored.{table.name})"
            )
    return f"SELECT name FROM stored.refs SEMI JOIN ({' UNION ALL '.join(parts)}) USING (reference)"


def _named_in(query: str, names: list[str]) -> list[str]:
    words = set(re.findall(r"(?:stored\.)?\w+", query.lower().replace('"', "")))
    return [name for name in names if name in words]


def _add_vector_function(connection: duckdb.DuckDBPyConnection, folder: Path) -> None:
    types: Any = [duckdb.sqltypes.BIGINT, duckdb.sqltypes.SMALLINT, duckdb.sqltypes.INTEGER]
    arrow: Any = "arrow"
    connection.create_function("stored_vector", partial(_vectors, folder), types, duckdb.list_type("FLOAT"), type=arrow)


def _vectors(folder: Path, segment: Any, layer: Any, row: Any) -> Any:
    import numpy as np
    import pyarrow as pa

    from ambiguity_nlu.featurestore.storage.segments import Segment, as_float32, runs

    def as_arrow(values: Any) -> Any:
        return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), values.size, [None, pa.py_buffer(values)])

    # Through buffers, as pyarrow's usual conversions import pandas, which doubles the time of a small query.
    files, layers, rows = (np.from_dlpack(column.combine_chunks()) for column in (segment, layer, row))
    order, parts = np.lexsort((layers, files)), []
    for file in runs(files[order]):
        opened = Segment(folder, int(files[order[file.start]]))
        for run in runs(layers[order[file]]):
            chosen = order[file][run]
            values = as_float32(opened.read(int(layers[chosen[0]]), rows[chosen]))
            offsets = np.arange(0, values.size + 1, values.shape[1], dtype=np.int32)
            parts.append(pa.ListArray.from_arrays(as_arrow(offsets), as_arrow(values)))
    vectors = pa.concat_arrays(parts)
    return vectors if (np.diff(order) == 1).all() else vectors.take(as_arrow(np.argsort(order)))
