"""Values and names as SQL, for the places that take no parameter."""

import glob
from collections.abc import Iterable
from pathlib import Path


def literal(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if value is None or isinstance(value, int):
        return "NULL" if value is None else str(value)
    return "'" + str(value).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def read_parquet(paths: Iterable[Path]) -> str:
    """A column that only some of the files have is null in the others."""
    files = literal([glob.escape(str(path)) for path in paths])
    return f"read_parquet({files}, hive_partitioning = false, union_by_name = true)"
