"""Remove results by model, layer or template. It is a commit: the files go later, in `compact`."""

from collections.abc import Callable, Sequence

import polars as pl

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.models.model import Layers
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables.core import ALIASES, KEYS, MODELS
from ambiguity_nlu.featurestore.storage.tables.declaration import Table
from ambiguity_nlu.featurestore.upkeep.scope import RESULTS, Scope


def remove(
    store: Storage,
    models: Sequence[str] = (),
    layers: Layers = None,
    templates: Sequence[str] = (),
    confirm: Callable[[pl.DataFrame], bool] = lambda doomed: True,
) -> pl.DataFrame:
    """Remove what matches all that is given, if `confirm` agrees. Returns a row for each table, model and template."""
    scope = Scope.of(store, models, layers, templates)
    if scope.everything:
        raise BadInput("Say what to remove: a model, layers or a template.")
    doomed = _preview(store, scope)
    if doomed.is_empty() or not confirm(doomed):
        return doomed.clear()
    _commit(store, scope)
    return doomed


def _preview(store: Storage, scope: Scope) -> pl.DataFrame:
    parts = [
        f"""SELECT 'activations' AS "table", model_id, template, list_sort(list(DISTINCT layer)) AS layers,
                   count(*) AS rows
            FROM (SELECT model_id, template, unnest(layers) AS layer FROM ({scope.keys("stored.keys")})) GROUP BY ALL"""
    ]
    for table in (*RESULTS, MODELS):
        template = "template" if "template" in table.columns else "NULL"
        parts.append(
            f"""SELECT '{table.name}', model_id, {template}, NULL, count(*)
                FROM stored.{table.name} WHERE {scope.rows(table)} GROUP BY ALL"""
        )
    return store.sql(
        f"""SELECT "table", model, model_id, template, layers, rows
            FROM ({" UNION ALL ".join(parts)}) LEFT JOIN stored.models USING (model_id) ORDER BY ALL"""
    )


def _commit(store: Storage, scope: Scope) -> None:
    def keep(table: Table, rows: str) -> None:
        if store.log(table).live():
            store.log(table).replace(connection, rows)

    with store.folder.lock("upkeep"), store.folder.lock(), store.cursor() as connection:
        keep(KEYS, scope.keys(store.log(KEYS).query(), inside=False))
        # The model's own entry goes last, so that a killed removal can be repeated under the same name.
        for table in (*RESULTS, MODELS):
            if (condition := scope.rows(table)) != "false":
                keep(table, f"FROM {store.log(table).query()} WHERE NOT ({condition})")
        if scope.whole_models:
            remaining = f"SELECT left(content, 64) FROM {store.log(MODELS).query()}"
            keep(ALIASES, f"FROM {store.log(ALIASES).query()} WHERE content IN ({remaining})")
