"""Which models have been run on which datasets."""

from ambiguity_nlu.featurestore.storage.dataset_columns import references
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables.core import FORMAT_1
from ambiguity_nlu.featurestore.upkeep.scope import Scope, among, result_tables

Key = tuple[str, str]
"""A snapshot's config and id."""

_UNRECORDED = f"""
    SELECT config, snapshot FROM stored.snapshot_uses WHERE origin = '{FORMAT_1}'
    UNION (SELECT config, snapshot FROM stored.snapshot_uses
           EXCEPT SELECT config, snapshot FROM stored.snapshot_runs)"""


def run_through(store: Storage, scope: Scope) -> set[Key]:
    """The snapshots that a model of the scope was run on. With layers, it must have those for a whole rendering.

    Where no run was recorded, a model counts if it has activations for every prompt of a rendering.
    """
    covered = f"""
        SELECT config, snapshot FROM (
            SELECT config, snapshot, template, template_hash, model_id, count(*) AS found FROM stored.examples
            JOIN (SELECT DISTINCT model_id, prompt_hash, template_hash FROM ({scope.keys("stored.keys")}))
            USING (prompt_hash, template_hash) GROUP BY ALL
        ) SEMI JOIN (
            SELECT config, snapshot, template, template_hash, count(*) AS found FROM stored.examples GROUP BY ALL
        ) USING (config, snapshot, template, template_hash, found)"""
    recorded = f"SELECT config, snapshot FROM stored.snapshot_runs WHERE {among('model_id', scope.model_ids)}"
    if scope.layers:
        return set(store.sql(f"({covered}) INTERSECT (({recorded}) UNION ({_UNRECORDED}))").iter_rows())
    found = store.sql(f"({recorded}) UNION (({covered}) INTERSECT ({_UNRECORDED}))")
    return set(found.iter_rows()) | cited(store, scope)


def cited(store: Storage, scope: Scope) -> set[Key]:
    """The snapshots that the scope's results were made from."""
    parts = [
        f"SELECT unnest({references(table)}) FROM stored.{table.name} WHERE {scope.rows(table)}"
        for table in result_tables()
        if table.datasets
    ]
    named = " UNION ".join(["SELECT '' AS reference", *parts])
    return set(store.sql(f"SELECT config, snapshot FROM stored.refs SEMI JOIN ({named}) USING (reference)").iter_rows())
