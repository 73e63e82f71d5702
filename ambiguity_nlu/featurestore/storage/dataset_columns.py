"""SQL over the columns by which a table's rows name the datasets that they were made from.

A reference is `CONFIG@SNAPSHOT`. Rows from format 1 have no snapshot, so theirs ends in the `@`.
"""

from ambiguity_nlu.featurestore.storage.tables.declaration import Table
from ambiguity_nlu.sql_text import identifier

_SEPARATOR = "' + '"


def references(table: Table) -> str:
    """A list of all the references in a row. Where a column has ids and no names, they start with the `@`."""
    lists = [
        _each_name(table, ids, "{reference}")
        if names
        else f"list_transform({_listed(table, ids)}, lambda id: '@' || id)"
        for ids, names in table.datasets.items()
    ]
    return f"list_concat({', '.join(lists)}, []::VARCHAR[])"


def renamed(table: Table, names: str) -> list[str]:
    """Terms for REPLACE that name each dataset as the map `names` names its reference."""
    looked_up = f"coalesce({names}[{{reference}}], each_name)"
    return [
        f"array_to_string({_each_name(table, ids, looked_up)}, {_SEPARATOR}) AS {identifier(column)}"
        for ids, column in table.datasets.items()
        if column
    ]


def renumbered(table: Table, ids: str) -> list[str]:
    """Terms for REPLACE that swap each snapshot id by the map `ids`."""
    return [
        f"list_transform({_listed(table, column)}, lambda id: coalesce({ids}[id], id))"
        f"{'' if _is_list(table, column) else '[1]'} AS {identifier(column)}"
        for column in table.datasets
    ]


def _each_name(table: Table, ids: str, expression: str) -> str:
    column = identifier(table.datasets[ids] or "")
    names = f"string_split({column}, {_SEPARATOR})" if _is_list(table, ids) else f"[{column}]"
    snapshot = f"coalesce({_listed(table, ids)}[place], '')"
    # A result made from an earlier version was recorded under that version's name, such as `snli@3fa2c1d0`.
    reference = f"replace(each_name, '@' || coalesce(nullif(left({snapshot}, 8), ''), chr(0)), '') || '@' || {snapshot}"
    return f"list_transform({names}, lambda each_name, place: {expression.format(reference=reference)})"


def _is_list(table: Table, column: str) -> bool:
    return table.columns[column].endswith("[]")


def _listed(table: Table, column: str) -> str:
    return identifier(column) if _is_list(table, column) else f"([{identifier(column)}])"
