"""The part of a store that a removal or a transfer is about, as SQL over its tables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.compute.imported import PREFIX
from ambiguity_nlu.featurestore.models.aliases import Aliases
from ambiguity_nlu.featurestore.models.model import Layers, Model
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables import TABLES
from ambiguity_nlu.featurestore.storage.tables.core import ALIASES, DATASET_TABLES, KEYS, MODELS, TEMPLATES
from ambiguity_nlu.featurestore.storage.tables.declaration import Table
from ambiguity_nlu.sql_text import literal

Names = str | Path | Sequence[str | Path]
"""One name or several."""


def result_tables() -> list[Table]:
    """What has been computed from texts or datasets, other than activations."""
    others = (KEYS, ALIASES, TEMPLATES, *DATASET_TABLES)
    return [table for table in TABLES.values() if table not in others and not table.describes_model]


def model_tables() -> list[Table]:
    """`models` is last."""
    return sorted((table for table in TABLES.values() if table.describes_model), key=lambda table: table is MODELS)


@dataclass(frozen=True)
class Scope:
    """An empty field leaves everything in."""

    model_ids: tuple[str, ...] = ()
    layers: tuple[tuple[str, str, tuple[int, ...]], ...] = ()
    """For each model and stack, as -1 is a different layer in each."""
    templates: tuple[str, ...] = ()

    @classmethod
    def of(cls, store: Storage, models: Sequence[str], layers: Layers, templates: Sequence[str] = ()) -> Self:
        ids = tuple(model_id for name in models for model_id in _model_ids(store, name))
        known = {row["template"] for row in store.records(TEMPLATES)}
        if unknown := set(templates) - known:
            raise BadInput(f"The store has no template {min(unknown)!r}. It has: {', '.join(sorted(known)) or 'none'}.")
        if layers is None:
            return cls(ids, (), tuple(templates))
        chosen, refusal = [], BadInput("The store has no activations of such a model.")
        for row in store.records(MODELS):
            model = Model.of(row, row["model"])
            for pooling in ("last", "mean") if not ids or model.id in ids else ():
                try:
                    chosen.append((model.id, model.stack(pooling), tuple(model.layers(layers, pooling))))
                except BadInput as error:
                    if ids and pooling == "last":
                        raise
                    refusal = error
        if not chosen:
            raise refusal
        return cls(ids, tuple(dict.fromkeys(chosen)), tuple(templates))

    @property
    def everything(self) -> bool:
        return self == Scope()

    @property
    def whole_models(self) -> bool:
        return not self.layers and not self.templates

    def rows(self, table: Table) -> str:
        """The condition on a table's rows. Layers are a matter for activations alone."""
        if "model_id" not in table.columns:
            return "true" if self.everything else "false"
        if (self.layers and table.name != "keys") or (self.templates and "template" not in table.columns):
            return "false"
        return f"{among('model_id', self.model_ids)} AND {among('template', self.templates)}"

    def keys(self, source: str, inside: bool = True, condition: str = "true") -> str:
        """The rows of a `keys` query, each with only its layers that are inside the scope, or only those outside.

        Rows that fail `condition` are outside.
        """
        layers = " OR ".join(
            f"(model_id = {literal(model_id)} AND stack = {literal(stack)} AND n IN {list(numbers)})"
            for model_id, stack, numbers in self.layers
        )
        marked = f"SELECT *, {self.rows(TABLES['keys'])} AND ({condition}) AS chosen FROM {source}"
        remaining = f"list_filter(layers, lambda n: (chosen AND ({layers or 'true'})) = {inside})"
        kept = f"SELECT * EXCLUDE (chosen) REPLACE ({remaining} AS layers) FROM ({marked})"
        return f"FROM ({kept}) WHERE len(layers) > 0"


def listed(*given: Names) -> list[str]:
    return [str(name) for names in given for name in ([names] if isinstance(names, str | Path) else names)]


def is_alias_of(models: str) -> str:
    """The condition on `aliases`. A model's content has its files' digest, and for an adapter that of its base."""
    return f"content IN (SELECT unnest(regexp_extract_all(content, '[0-9a-f]{{64}}')) FROM ({models}))"


def among(column: str, values: Iterable[str]) -> str:
    listed = ", ".join(map(literal, values))
    return f"{column} IN ({listed})" if listed else "true"


def _model_ids(store: Storage, name: str) -> list[str]:
    ids = Aliases(store).stored_ids(name)
    if len(ids) > 1:
        choices = [f"{row['model_id']} ({row['dtype']})" for row in store.records(MODELS) if row["model_id"] in ids]
        raise BadInput(f"{name} has stood for several stored models. Name them by id: {', '.join(choices)}.")
    if ids:
        return ids
    # Imported samples have an id and no entry among the models.
    samplers = set(store.sql("SELECT DISTINCT model_id FROM stored.generations").to_series())
    if found := samplers & {name, PREFIX + name}:
        return sorted(found)
    held = {row["model"] for row in store.records(MODELS)} | {each for each in samplers if each.startswith(PREFIX)}
    raise BadInput(f"The store has no model {name!r}. It has: {', '.join(sorted(held)) or 'none'}.")
