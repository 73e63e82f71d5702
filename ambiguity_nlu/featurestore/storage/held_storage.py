"""A store for a run of queries, in which each view is made once and then keeps showing the same rows."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import duckdb

from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.views import Views


class HeldStorage(Storage):
    """For one thread that only reads. Making a connection and its views costs more than most queries do."""

    def __init__(self, path: str | Path) -> None:
        super().__init__(path)
        self._views = Views(self._logs)

    def connected(self, query: str) -> AbstractContextManager[duckdb.DuckDBPyConnection]:
        return nullcontext(self._views.for_query(query))
