"""Which rows a removal takes from each table: those that were named, and those that would keep their text."""

from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.storage.dataset_columns import references
from ambiguity_nlu.featurestore.storage.dataset_names import Version, versions
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables.core import DATASET_TABLES, KEYS, SNAPSHOT_RUNS
from ambiguity_nlu.featurestore.storage.tables.declaration import Table
from ambiguity_nlu.featurestore.upkeep.dataset_runs import cited, run_through
from ambiguity_nlu.featurestore.upkeep.dataset_texts import StoredTexts
from ambiguity_nlu.featurestore.upkeep.scope import Scope, among, result_tables
from ambiguity_nlu.progress import note
from ambiguity_nlu.sql_text import literal


@dataclass(frozen=True)
class Doomed:
    scope: Scope
    named: list[Version]
    """The datasets that the removal is limited to, if any."""
    dropped: list[Version]
    """The datasets whose own rows go."""
    texts: frozenset[str] = frozenset()
    """The hashes of the texts that only those datasets have."""
    outputs: frozenset[str] = frozenset()
    """The hashes of the texts that only removed rows wrote."""

    @classmethod
    def of(cls, store: Storage, scope: Scope, datasets: list[str]) -> Self:
        held = versions(store)
        named = [each for name in datasets for each in _versions_of(name, held)]
        doomed = cls(scope, named, named if scope.everything else [])
        if scope.layers and not named:
            return doomed
        stored = StoredTexts(store)
        if not named and scope.whole_models:
            doomed = replace(doomed, dropped=_orphans(store, scope, stored, held))
        chosen = named or doomed.dropped
        others = [each for each in held if each not in chosen]
        if chosen:
            doomed = replace(doomed, texts=frozenset(stored.only_of(chosen, others)))
        for other in others if named else ():
            if shared := len(stored.of(named) & stored.of([other])):
                note(f"{shared:,} of these texts are also in {other.name}, so what is stored about them stays.")
        outputs = doomed._outputs(store)
        return replace(doomed, outputs=frozenset(outputs - stored.of(others) if outputs else ()))

    def frames(self) -> dict[str, pl.DataFrame]:
        """What the conditions need beside the store's tables."""
        sets = {"doomed_texts": self.texts, "doomed_outputs": self.outputs}
        return {name: pl.Series("hash", list(hashes), pl.String).to_frame() for name, hashes in sets.items()}

    def rows(self, table: Table) -> str:
        """The condition on a table's rows. For `keys`, it does not tell layers apart: use `keys`."""
        if table in DATASET_TABLES:
            unrun = table is SNAPSHOT_RUNS and self.scope.model_ids and self.scope.whole_models
            of_models = f"{self.scope.rows(table)} AND {_is_one_of(self.named) if self.named else 'true'}"
            return f"({_is_one_of(self.dropped)} OR ({of_models if unrun else 'false'}))"
        if table.describes_model:
            return "false" if self.named else self.scope.rows(table)
        return f"(({self.scope.rows(table)} AND {self._about_datasets(table)}) OR {self._left_behind(table)})"

    def keys(self, source: str, inside: bool) -> str:
        if self.scope.layers:
            return self.scope.keys(source, inside, self._about_datasets(KEYS))
        return f"FROM {source} WHERE {self.rows(KEYS)} = {inside}"

    def _about_datasets(self, table: Table) -> str:
        if not self.named:
            return "true"
        found = [
            reference for each in self.named for reference in (f"@{each.snapshot}", f"{each.config}@{each.snapshot}")
        ]
        found += [f"{each.config}@" for each in self.named if each.latest]
        made_from = f"list_has_any({references(table)}, {literal(found)})" if table.datasets else "false"
        return f"({_has_text(table, 'doomed_texts')} OR {made_from})"

    def _left_behind(self, table: Table) -> str:
        """What is stored about removed samples, and the tokens and tags of a dataset that goes."""
        of_datasets = self.dropped and "model_id" not in table.columns
        return f"{_has_text(table, 'doomed_outputs')} OR {_has_text(table, 'doomed_texts') if of_datasets else 'false'}"

    def _outputs(self, store: Storage) -> set[str]:
        parts = [
            f"SELECT unnest([{name}, trim({name})]) AS text, {self.rows(table)} AS gone FROM stored.{table.name}"
            for table in result_tables()
            for name in table.outputs
        ]
        if not parts:
            return set()
        query = (
            f"SELECT sha256(text) FROM ({' UNION ALL '.join(parts)}) WHERE text != '' GROUP BY 1 HAVING bool_and(gone)"
        )
        return set(store.sql(query, None, **self.frames()).to_series())


def _versions_of(name: str, held: list[Version]) -> list[Version]:
    found = [each for each in held if name in (each.config, f"{each.config}@{each.snapshot[:8]}")]
    if not found:
        names = ", ".join(sorted({each.config for each in held})) or "none"
        raise BadInput(
            f"The store has no dataset {name!r}. It has: {names}. To remove texts that were stored under no name, "
            "give them one first: `store.snapshot(load_data(FILE))` in Python."
        )
    return found


def _orphans(store: Storage, scope: Scope, stored: StoredTexts, held: list[Version]) -> list[Version]:
    """The datasets that these models were run on, and that no other model has results for."""
    run = run_through(store, scope)
    touched = [each for each in held if (each.config, each.snapshot) in run]
    if not touched:
        return []
    staying = f"NOT ({among('model_id', scope.model_ids)})"
    tables = [table for table in (KEYS, *result_tables()) if "model_id" in table.columns]
    ids = " UNION ".join(f"SELECT model_id FROM stored.{table.name} WHERE {staying}" for table in tables)
    rest = Scope(tuple(store.sql(ids).to_series()))
    if not rest.model_ids:
        return touched
    needed = cited(store, rest) | {
        (row["config"], row["snapshot"]) for row in store.records(SNAPSHOT_RUNS) if row["model_id"] in rest.model_ids
    }
    unneeded = [each for each in touched if (each.config, each.snapshot) not in needed]
    # A model that has a dataset's texts with no record of the run, as an embedder has, keeps the dataset too.
    # Otherwise `remove --dataset` could no longer find those texts.
    parts = [f"SELECT {name}_hash FROM stored.{each.name} WHERE {staying}" for each in tables for name in each.texts]
    kept_texts = set(store.sql(" UNION ".join(parts)).to_series())
    kept_texts -= stored.of([each for each in held if each not in unneeded]) if unneeded else set()
    orphans = [each for each in unneeded if kept_texts.isdisjoint(stored.of([each]))]
    for each in touched:
        if each.latest and each not in orphans:
            note(f"{each.name} stays, as other models have results for it. Remove it with --dataset {each.name}.")
    return orphans


def _is_one_of(chosen: list[Version]) -> str:
    return f"list_contains({literal([f'{each.config}@{each.snapshot}' for each in chosen])}, config || '@' || snapshot)"


def _has_text(table: Table, frame: str) -> str:
    return " OR ".join(["false", *(f"coalesce({name}_hash IN (FROM {frame}), false)" for name in table.texts)])
