"""Remove results by model, layer, template or dataset. It is a commit: the files go later, in `compact`."""

from collections.abc import Callable

import polars as pl

from ambiguity_nlu.checks import checked
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.models.model import Layers
from ambiguity_nlu.featurestore.storage.held_storage import HeldStorage
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables.core import (
    ALIASES,
    DATASET_TABLES,
    EXAMPLES,
    KEYS,
    MODELS,
    SNAPSHOTS,
    TEMPLATES,
)
from ambiguity_nlu.featurestore.storage.tables.declaration import Table
from ambiguity_nlu.featurestore.upkeep.asking import ask
from ambiguity_nlu.featurestore.upkeep.doomed import Doomed
from ambiguity_nlu.featurestore.upkeep.scope import Names, Scope, is_alias_of, listed, model_tables, result_tables


@checked
def remove(
    store: Storage,
    model: Names = (),
    layers: Layers = None,
    template: Names = (),
    dataset: Names = (),
    *,
    yes: bool = True,
    models: Names = (),
    show: Callable[[pl.DataFrame], None] | None = None,
) -> pl.DataFrame:
    """Remove the results that match all that is given, and return how many rows went from each table.

    A dataset goes with everything that was computed from its texts, unless another dataset has them too. A `model`
    (or `models`) goes with the datasets that no other model has results for. `compact` then deletes the files.
    `show` is given the counts before anything is removed, and `yes=False` asks at that point, as the command does.
    """
    held = HeldStorage(store.path)
    scope, datasets = Scope.of(held, listed(model, models), layers, listed(template)), listed(dataset)
    if scope.everything and not datasets:
        raise BadInput("Say what to remove: a model, layers, a template or a dataset.")
    doomed = Doomed.of(held, scope, datasets)
    counts = _count(held, doomed)
    if show:
        show(counts)
    if len(counts):
        if not yes:
            ask(f"Remove these {counts['rows'].sum():,} rows from {store.path}?", "Nothing was removed.")
        _commit(store, doomed)
    return counts


def _count(store: Storage, doomed: Doomed) -> pl.DataFrame:
    keys = doomed.keys("stored.keys", inside=True)
    parts = [
        f"""SELECT 'activations' AS "table", model_id, NULL AS dataset, template,
                   list_sort(list(DISTINCT layer)) AS layers, count(*) AS rows
            FROM (SELECT model_id, template, unnest(layers) AS layer FROM ({keys})) GROUP BY model_id, template"""
    ]
    for table in (*result_tables(), SNAPSHOTS, EXAMPLES, MODELS):
        about = ", ".join(
            name if name in table.columns else "NULL::VARCHAR" for name in ("model_id", "config", "template")
        )
        parts.append(
            f"""SELECT '{table.name}', {about}, NULL, count(*) FROM stored.{table.name}
                WHERE {doomed.rows(table)} GROUP BY 2, 3, 4"""
        )
    return store.sql(
        f"""SELECT "table", coalesce(model, model_id) AS model, model_id, dataset, template, layers, rows
            FROM ({" UNION ALL ".join(parts)}) LEFT JOIN stored.models USING (model_id) ORDER BY ALL""",
        None,
        **doomed.frames(),
    )


def _commit(store: Storage, doomed: Doomed) -> None:
    """A killed removal can be repeated, as what leads to a row goes after it: samples, then datasets, then models."""
    tables = [*sorted(result_tables(), key=lambda table: bool(table.outputs)), *DATASET_TABLES, *model_tables()]
    templated = [table for table in (KEYS, *tables) if "template_hash" in table.columns]

    def rows(table: Table) -> str:
        return store.log(table).query()

    def drop(table: Table, condition: str) -> None:
        if connection.execute(f"SELECT 1 FROM {rows(table)} WHERE {condition} LIMIT 1").fetchall():
            replace(table, f"FROM {rows(table)} WHERE ({condition}) IS NOT TRUE")

    def replace(table: Table, kept: str) -> None:
        store.log(table).replace(connection, kept)
        if not doomed.scope.layers:
            store.folder.removals.set(table.name, store.log(table).head())

    def templates_in_use() -> str:
        return " UNION ".join(f"SELECT (template, template_hash) FROM {rows(table)}" for table in templated)

    folder = store.folder
    with folder.lock("upkeep"), folder.lock("datasets"), folder.lock(), store.cursor() as connection:
        for name, frame in doomed.frames().items():
            connection.register(name, frame.to_arrow())
        connection.execute(f"CREATE TEMP TABLE used_before AS {templates_in_use()}")
        if connection.execute(f"FROM ({doomed.keys(rows(KEYS), inside=True)}) LIMIT 1").fetchall():
            replace(KEYS, doomed.keys(rows(KEYS), inside=False))
        for table in tables:
            drop(table, doomed.rows(table))
        if doomed.scope.whole_models:
            drop(TEMPLATES, f"(template, template_hash) IN (FROM used_before EXCEPT ({templates_in_use()}))")
        if doomed.scope.whole_models and not doomed.named:
            drop(ALIASES, f"NOT {is_alias_of(f'FROM {rows(MODELS)}')}")
