"""What a merge, pull or push takes from its source."""

from dataclasses import dataclass
from typing import Self

from ambiguity_nlu.featurestore.storage.dataset_names import Version, versions
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables.declaration import Table
from ambiguity_nlu.featurestore.upkeep.dataset_runs import cited, run_through
from ambiguity_nlu.featurestore.upkeep.scope import Scope, among, is_alias_of, result_tables
from ambiguity_nlu.sql_text import literal

# The last part of a folder's path, under a prefix that no Hub name is mistaken for.
_WITHOUT_PATH = "if(starts_with(model, '/'), 'local/' || parse_filename(model), model)"


@dataclass(frozen=True)
class Portion:
    source: Storage
    scope: Scope
    leaving: bool
    """It is for the Hub, so it has no local path."""
    datasets: list[Version]
    """The least recently used first."""

    @classmethod
    def of(cls, source: Storage, scope: Scope, leaving: bool = False) -> Self:
        """Anything less than a whole store at home brings only the datasets that its own results are about."""
        held = versions(source)
        if held and (leaving or not scope.everything):
            run, needed = run_through(source, scope), cited(source, scope)
            keys = ((each, (each.config, each.snapshot)) for each in held)
            held = [each for each, key in keys if key in needed or (each.latest and key in run)]
        return cls(source, scope, leaving, held)

    @property
    def whole(self) -> bool:
        return self.scope.everything and not self.leaving

    @property
    def keys(self) -> str:
        return self.scope.keys("stored.keys")

    def results(self) -> list[tuple[Table, str]]:
        """A query for each table. Those that belong to no model, such as tags, go only with a whole store."""
        tables = [table for table in result_tables() if self.whole or "model_id" in table.columns]
        tables = [table for table in tables if self.source.log(table).live()]
        return [(table, f"FROM stored.{table.name} WHERE {self.scope.rows(table)}") for table in tables]

    def templates(self) -> str:
        """The name and hash of each template that the results were made under."""
        if self.whole:
            return "SELECT template, template_hash FROM stored.templates"
        queries = [self.keys, *(query for table, query in self.results() if "template_hash" in table.columns)]
        return " UNION ".join(f"SELECT DISTINCT template, template_hash FROM ({query})" for query in queries)

    def about_models(self, table: Table) -> str:
        """A query of a table that describes models."""
        chosen = f"FROM stored.{table.name} WHERE {among('model_id', self.scope.model_ids)}"
        if self.scope.layers:
            chosen += f" AND model_id IN (SELECT model_id FROM ({self.keys}))"
        if self.leaving and "model" in table.columns:
            return f"SELECT * REPLACE ({_WITHOUT_PATH} AS model) {chosen}"
        return chosen

    def aliases(self, models: str, taken: set[tuple[str, str]]) -> str:
        """The names of `models`. One that is `taken`, with its revision, keeps its meaning in the target."""
        clashes = f"list_contains({literal([list(pair) for pair in taken])}::VARCHAR[][], [name, revision])"
        # A signature vouches for files on the machine where it was made, and must not vouch for any other.
        return f"""
            SELECT * REPLACE ('' AS signature, if({clashes}, hub_commit, revision) AS revision) FROM stored.aliases
            WHERE {is_alias_of(models)} AND hub_commit ~ '[0-9a-f]*'
              AND (hub_commit != '' OR NOT ({clashes} OR {self.leaving}))"""
