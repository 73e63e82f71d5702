"""The catalog and the built configs, for SQL."""

from __future__ import annotations

import glob
from pathlib import Path
from typing import TYPE_CHECKING

from ambiguity_nlu.builders.listing import Entry, entries
from ambiguity_nlu.builders.manifest import read_manifest
from ambiguity_nlu.catalog.configs import DEFAULT_FOLDER

if TYPE_CHECKING:
    import duckdb


def attach(connection: duckdb.DuckDBPyConnection, folder: str | Path = DEFAULT_FOLDER) -> None:
    """Create the view `catalog`, and one in the schema `datasets` for each config that is built in `folder`."""
    # Literals, because a view takes no parameters.
    rows = ", ".join(f"({', '.join(map(_literal, entry))})" for entry in entries(folder))
    columns = ", ".join(map(_name, Entry._fields))
    statements = [f"CREATE OR REPLACE VIEW catalog({columns}) AS VALUES {rows}", "CREATE SCHEMA IF NOT EXISTS datasets"]
    for name, built in read_manifest(folder).items():
        paths = {split: Path(folder, file).absolute() for split, file in built["files"].items()}
        if all(path.is_file() for path in paths.values()):
            selects = (
                f"SELECT *, {_literal(split)} AS split "
                f"FROM read_parquet({_literal(glob.escape(str(path)))}, hive_partitioning = false)"
                for split, path in paths.items()
            )
            statements.append(f"CREATE OR REPLACE VIEW datasets.{_name(name)} AS {' UNION ALL '.join(selects)}")
    connection.execute(";\n".join(statements))


def _name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _literal(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return "NULL" if value is None else str(value)
