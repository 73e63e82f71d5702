"""The part of a store that a removal or a transfer is about, as SQL over its tables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.models.aliases import Aliases
from ambiguity_nlu.featurestore.models.model import Layers, Model
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables import TABLES
from ambiguity_nlu.featurestore.storage.tables.core import MODELS, TEMPLATES
from ambiguity_nlu.featurestore.storage.tables.declaration import Table
from ambiguity_nlu.sql_text import literal

RESULTS = [table for table in TABLES.values() if "model_id" in table.columns and table.name not in ("keys", "models")]
"""What models have computed, other than activations."""


@dataclass(frozen=True)
class Scope:
    """An empty field leaves everything in."""

    model_ids: tuple[str, ...] = ()
    layers: tuple[tuple[str, str, tuple[int, ...]], ...] = ()
    """For each model and stack, as -1 is a different layer in each."""
    templates: tuple[str, ...] = ()

    @classmethod
    def of(cls, store: Storage, models: Sequence[str], layers: Layers, templates: Sequence[str] = ()) -> Self:
        names, templates = ([each] if isinstance(each, str) else each for each in (models, templates))
        ids = tuple(model_id for name in names for model_id in _model_ids(store, str(name)))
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
        """The condition on a table that has `model_id`. Layers are a matter for activations alone."""
        if (self.layers and table.name != "keys") or (self.templates and "template" not in table.columns):
            return "false"
        return f"{among('model_id', self.model_ids)} AND {among('template', self.templates)}"

    def keys(self, source: str, inside: bool = True) -> str:
        """The rows of a `keys` query, each with only its layers that are inside the scope, or only those outside."""
        layers = " OR ".join(
            f"(model_id = {literal(model_id)} AND stack = {literal(stack)} AND n IN {list(numbers)})"
            for model_id, stack, numbers in self.layers
        )
        chosen = f"({self.rows(TABLES['keys'])} AND ({layers or 'true'})) = {inside}"
        kept = f"SELECT * REPLACE (list_filter(layers, lambda n: {chosen}) AS layers) FROM {source}"
        return f"FROM ({kept}) WHERE len(layers) > 0"


def among(column: str, values: Iterable[str]) -> str:
    listed = ", ".join(map(literal, values))
    return f"{column} IN ({listed})" if listed else "true"


def _model_ids(store: Storage, name: str) -> list[str]:
    ids = Aliases(store).stored_ids(name)
    if len(ids) > 1:
        choices = [f"{row['model_id']} ({row['dtype']})" for row in store.records(MODELS) if row["model_id"] in ids]
        raise BadInput(f"{name} has stood for several stored models. Name them by id: {', '.join(choices)}.")
    # Imported samples have an id and no entry among the models.
    if not ids and store.sql("SELECT 1 FROM generations WHERE model_id = ? LIMIT 1", [name]).is_empty():
        held = sorted({row["model"] for row in store.records(MODELS)})
        raise BadInput(f"The store has no model {name!r}. It has: {', '.join(held) or 'none'}.")
    return ids or [name]
