"""Copy what one store has and another lacks, table by table."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ambiguity_nlu.checks import checked
from ambiguity_nlu.errors import BadInput, DamagedStore
from ambiguity_nlu.featurestore.models.model import Layers, Model, model_id
from ambiguity_nlu.featurestore.storage.held_storage import HeldStorage
from ambiguity_nlu.featurestore.storage.segments import RAW_TYPES
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables.core import ALIASES, MODELS, TEMPLATES
from ambiguity_nlu.featurestore.upkeep.dataset_transfer import DatasetCopy, under_new_names
from ambiguity_nlu.featurestore.upkeep.imported_names import new_model_id
from ambiguity_nlu.featurestore.upkeep.portion import Portion
from ambiguity_nlu.featurestore.upkeep.scope import Names, Scope, listed, model_tables
from ambiguity_nlu.featurestore.upkeep.vector_transfer import Fetch, copy_vectors


@dataclass(frozen=True)
class Copied:
    """How much a merge, push or pull added."""

    vectors: int
    other_rows: int


@checked
def merge(
    store: Storage, source: str | Path, model: Names = (), layers: Layers = None, *, models: Names = ()
) -> Copied:
    """Add what the store in the folder `source` has and `store` lacks. The source is only read.

    Values and names in `store` keep their meaning: a different dataset of the same name arrives as `NAME~2`. With
    `model` (or `models`) or `layers`, only that part is taken, and of its datasets only the columns that have a role.
    """
    other = HeldStorage(source)
    if not other.folder.exists:
        raise BadInput(f"There is no store in {other.path}.")
    return transfer(Portion.of(other, Scope.of(other, listed(model, models), layers)), store)


def transfer(
    portion: Portion, target: Storage, fetch: Fetch | None = None, committed: Callable[[], None] = lambda: None
) -> Copied:
    """`committed` is called whenever the target has gained a segment."""
    source = portion.source
    models = {row["model_id"]: _checked(row) for row in source.records(MODELS)}
    queries = [(table, portion.about_models(table)) for table in model_tables()]
    queries += [
        (ALIASES, portion.aliases(portion.about_models(MODELS), _clashing_names(source, target))),
        (TEMPLATES, f"FROM stored.templates SEMI JOIN ({portion.templates()}) USING (template, template_hash)"),
    ]
    other_rows = sum(target.append(table, source.sql(query)) for table, query in queries)
    maker = new_model_id(portion, target)
    moves, dataset_rows = DatasetCopy(portion, target, maker).run()
    for table, query in portion.results():
        if "model_id" in table.columns:
            query = f"SELECT * REPLACE ({maker} AS model_id) FROM ({query})"
        other_rows += target.append(table, source.sql(under_new_names(table, query, moves)))
    vectors = 0
    for copied in copy_vectors(portion, target, models, fetch):
        vectors += copied
        committed()
    return Copied(vectors, other_rows + dataset_rows)


def _clashing_names(source: Storage, target: Storage) -> set[tuple[str, str]]:
    """The names and revisions of models by which the source means files that the target has never meant."""
    ours, theirs = (
        {(row["name"], row["revision"], row["content"]) for row in store.records(ALIASES)} for store in (target, source)
    )
    return {alias[:2] for alias in theirs - ours} & {alias[:2] for alias in ours}


def _checked(row: dict[str, Any]) -> Model:
    whole = None not in row.values() and row["dtype"] in RAW_TYPES
    if (
        not whole
        or not re.fullmatch(r"[0-9a-f]{64}(\+[\w:.-]+)*", row["content"])
        or row["model_id"] != model_id(row["content"], row["dtype"])
    ):
        raise DamagedStore(f"The source's entry for model {row['model']!r} is not valid, so nothing was copied.")
    return Model.of(row, row["model"])
