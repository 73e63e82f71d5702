"""The catalog and the built configs, for SQL."""

from pathlib import Path

import duckdb

from ambiguity_nlu.builders.listing import Entry, entries
from ambiguity_nlu.builders.manifest import read_manifest
from ambiguity_nlu.catalog.configs import DEFAULT_FOLDER
from ambiguity_nlu.sql_text import identifier, literal, read_parquet


def attach(connection: duckdb.DuckDBPyConnection, folder: str | Path = DEFAULT_FOLDER) -> None:
    """Create the view `catalog`, and one in the schema `datasets` for each config that is built in `folder`."""
    # Literals, because a view takes no parameters.
    rows = ", ".join(f"({', '.join(map(literal, entry))})" for entry in entries(folder))
    columns = ", ".join(map(identifier, Entry._fields))
    statements = [f"CREATE OR REPLACE VIEW catalog({columns}) AS VALUES {rows}", "CREATE SCHEMA IF NOT EXISTS datasets"]
    for name, built in read_manifest(folder).items():
        paths = {split: Path(folder, file).absolute() for split, file in built["files"].items()}
        if all(path.is_file() for path in paths.values()):
            selects = (
                f"SELECT *, {literal(split)} AS split FROM {read_parquet([path])}" for split, path in paths.items()
            )
            statements.append(f"CREATE OR REPLACE VIEW datasets.{identifier(name)} AS {' UNION ALL '.join(selects)}")
    connection.execute(";\n".join(statements))
