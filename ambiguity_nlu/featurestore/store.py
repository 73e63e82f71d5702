"""`FeatureStore`: the one door to everything stored."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.compute.workers import Shard, Workers, in_shard
from ambiguity_nlu.featurestore.models.model import Layers, Model
from ambiguity_nlu.featurestore.models.registry import Registry
from ambiguity_nlu.featurestore.models.runtime import Counts, Runtime
from ambiguity_nlu.featurestore.storage import views as sql
from ambiguity_nlu.featurestore.storage.folder import Folder
from ambiguity_nlu.featurestore.storage.log import Commit, Log
from ambiguity_nlu.featurestore.storage.tables.core import KEYS, TEMPLATES
from ambiguity_nlu.featurestore.storage.tables.declaration import Table
from ambiguity_nlu.template import RAW, Template

if TYPE_CHECKING:
    import polars as pl
    from torch import Tensor

    from ambiguity_nlu.data import Data
    from ambiguity_nlu.featurestore.compute.extraction import Request
    from ambiguity_nlu.featurestore.storage.index import Index

Prompts = Iterable[str] | Path | str
"""Rendered prompts, or a .txt, .csv, .jsonl or .parquet file of them."""
Templates = Template | Sequence[Template]
ModelName = str | Path | Model


class FeatureStore:
    """A folder of model results that any number of processes read and write at once.

    `path` defaults to AMBI_STORE, else to a folder in the user's data directory. `cluster` is as in `Workers`,
    and the rest as in `Runtime`.
    """

    def __init__(
        self,
        path: str | Path | None = None,
        *,
        dtype: object = None,
        device: str | None = None,
        device_map: str | None = None,
        trust_remote_code: bool = False,
        cluster: Any = None,
    ) -> None:
        self.path = Path(path or os.environ.get("AMBI_STORE") or _default_path()).expanduser().absolute()
        self.folder = Folder(self.path)
        self.runtime = Runtime(_dtype_name(dtype), device, device_map, trust_remote_code)
        self.workers = Workers(cluster)
        self.counts = Counts()
        self.registry = Registry(self)
        self._logs: dict[str, Log] = {}
        self._records: dict[str, tuple[list[Commit], list[dict[str, Any]]]] = {}

    @classmethod
    def of(cls, store: FeatureStore | str | Path | None) -> FeatureStore:
        return store if isinstance(store, FeatureStore) else cls(store)

    def __repr__(self) -> str:
        return f"FeatureStore({str(self.path)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _opened, (self.path, self.runtime)

    @property
    def writable(self) -> bool:
        return self.folder.writable

    def model(self, model: ModelName, dtype: object = None) -> Model:
        """The model that a Hub name (`NAME` or `NAME@REVISION`), a folder or a `model_id` stands for."""
        if isinstance(model, Model):
            return model if _dtype_name(dtype) in (None, model.dtype) else self.model(model.id, dtype)
        return self.registry.resolve(str(model), _dtype_name(dtype) or self.runtime.dtype)

    def activations(
        self,
        prompts: Prompts,
        model: ModelName,
        layers: Layers = None,
        pooling: str = "last",
        template: Templates = RAW,
        truncate: str | None = None,
        dtype: object = None,
        allow_empty: bool = False,
    ) -> Any:
        """A tensor [prompts, layers, width] in the order asked, computing only what is missing.

        With `pooling="none"`, a list with one tensor [tokens, layers, width] for each prompt. `template` is recorded
        as the one that made the prompts, and decides on chat wrapping. `truncate` names the part of an over-long
        prompt to keep: `end`, `start`, or either with a cap, as in `start:100`.
        """
        from ambiguity_nlu.featurestore.compute import selection as reading

        return reading.read(
            self, *self.request(prompts, model, layers, pooling, template, truncate, dtype, allow_empty)
        )

    def batches(self, prompts: Prompts, model: ModelName, size: int = 1024, **options: Any) -> Iterator[Tensor]:
        """What `activations` gives, `size` prompts at a time, for selections larger than memory."""
        return self.torch_dataset(prompts, model, **options).batches(size)

    def torch_dataset(self, prompts: Prompts, model: ModelName, **options: Any) -> Any:
        """A torch Dataset of what `activations` gives, which reads each item from disk when it is asked for."""
        from ambiguity_nlu.featurestore.compute.torch_dataset import StoredVectors

        return StoredVectors(self, *self.request(prompts, model, **options))

    def extract(
        self, prompts: Prompts, model: ModelName, *args: Any, shard: Shard | None = None, **options: Any
    ) -> Counts:
        """Compute what `activations` with the same arguments would lack, and read nothing."""
        from ambiguity_nlu.featurestore.compute import extraction

        request, _ = self.request(prompts, model, *args, **options)
        return extraction.fill(self, request.only(in_shard(request.keys.prompts, shard)) if shard else request)

    def extract_data(
        self,
        data: Data,
        model: ModelName,
        layers: Layers = None,
        pooling: str | None = None,
        truncate: str | None = None,
        shard: Shard | None = None,
    ) -> Counts:
        """Extract a dataset's prompts and snapshot its rows, which then show in the `features` view."""
        if "prompt" not in data.rows.columns:
            raise BadInput(f"{data.name} has no prompts. Give a --template that makes them from its columns.")
        model = self.model(model)
        templates = [data.templates[name] for name in data.rows["template"]]
        prompts = data.rows["prompt"].to_list()
        counts = self.extract(
            prompts, model, layers, pooling or model.default_pooling, templates, truncate, shard=shard
        )
        self.snapshot(data)
        return counts

    def request(
        self,
        prompts: Prompts,
        model: ModelName,
        layers: Layers = None,
        pooling: str = "last",
        template: Templates = RAW,
        truncate: str | None = None,
        dtype: object = None,
        allow_empty: bool = False,
    ) -> tuple[Request, list[int]]:
        """The arguments of `activations`, checked and keyed, and the layers in the order asked."""
        from ambiguity_nlu.featurestore.compute.extraction import Request
        from ambiguity_nlu.featurestore.storage.keys import Keys, Readout

        texts = _read_prompts(prompts) if isinstance(prompts, str | Path) else list(prompts)
        model = self.model(model, dtype)
        asked = model.layers(layers, pooling)
        readout = Readout(model.id, pooling, model.stack(pooling), "end" if truncate is True else truncate or "none")
        return Request(model, Keys.of(readout, texts, template), sorted(set(asked)), allow_empty), asked

    def snapshot(self, data: Data) -> str:
        """Keep a dataset's rows as its config's latest snapshot, and return their content hash."""
        from ambiguity_nlu.featurestore.storage import snapshots

        return snapshots.save(self, data)

    def dataset(self, config: str) -> Data | None:
        """A config's latest snapshot."""
        from ambiguity_nlu.featurestore.storage import snapshots

        return snapshots.load(self, config)

    def sql(self, query: str, params: Sequence[Any] | Mapping[str, Any] | None = None, **frames: Any) -> pl.DataFrame:
        """Run a query over the views in docs/store.md. Each keyword names a data frame that the query may use."""
        with sql.connected(self, query) as connection:
            for name, frame in frames.items():
                connection.register(name, frame)
            result = connection.sql(query, params=params)
            return (connection if result is None else result).pl()

    def connect(self) -> duckdb.DuckDBPyConnection:
        """A DuckDB connection of your own, with every view, showing the store as it is now."""
        return sql.connect(self)

    def append(self, table: Table, rows: pl.DataFrame | list[dict[str, Any]]) -> int:
        """Commit the rows whose keys are new, and return their number."""
        import pyarrow as pa

        if not len(rows):
            return 0
        log, key = self.log(table), ", ".join(f'"{column}"' for column in table.key)
        with self.cursor() as connection:
            connection.register("offered", pa.Table.from_pylist(rows) if isinstance(rows, list) else rows.to_arrow())
            connection.execute(f"CREATE TEMP TABLE fresh AS {log.typed('FROM offered')}")
            connection.execute(f"DELETE FROM fresh WHERE rowid NOT IN (SELECT min(rowid) FROM fresh GROUP BY {key})")
            same = " AND ".join(f'fresh."{column}" = old."{column}"' for column in table.key)
            with self.folder.lock():
                connection.execute(f"DELETE FROM fresh USING {log.query()} AS old WHERE {same}")
                if count := connection.execute("SELECT count(*) FROM fresh").fetchall()[0][0]:
                    log.append(connection, "FROM fresh")
        return int(count)

    def lookup(self, table: Table, keys: pl.DataFrame) -> pl.DataFrame:
        """The stored rows that match some row of `keys` on all its columns, in any order."""
        columns = ", ".join(f'"{column}"' for column in keys.columns)
        with self.cursor() as connection:
            connection.register("wanted", keys.to_arrow())
            return connection.sql(f"FROM {self.log(table).query()} SEMI JOIN wanted USING ({columns})").pl()

    def records(self, table: Table) -> list[dict[str, Any]]:
        """All the rows of a small table, read again only when it has changed."""
        live = self.log(table).live()
        if table.name not in self._records or self._records[table.name][0] != live:
            with self.cursor() as connection:
                rows = connection.execute(f"FROM {self.log(table).query(live)}").fetchall()
            self._records[table.name] = live, [dict(zip(table.columns, row, strict=True)) for row in rows]
        return self._records[table.name][1]

    def remember_templates(self, templates: Iterable[Template]) -> None:
        rows = [
            {"template": template.name, "template_hash": template.hash, "text": template.text, "chat": template.chat}
            for template in set(templates)
        ]
        if self.writable:
            known = self.records(TEMPLATES)
            self.append(TEMPLATES, [row for row in rows if row not in known])

    def log(self, table: Table) -> Log:
        return self._logs.setdefault(table.name, Log(self.folder, table))

    def cursor(self) -> duckdb.DuckDBPyConnection:
        return self._database.cursor()

    @cached_property
    def index(self) -> Index:
        from ambiguity_nlu.featurestore.storage.index import Index

        return Index(self.log(KEYS), self.cursor())

    @cached_property
    def _database(self) -> duckdb.DuckDBPyConnection:
        return sql.new_connection()


@lru_cache(maxsize=1)
def _opened(path: Path, runtime: Runtime) -> FeatureStore:
    """A worker opens the store for itself, once, and so keeps its model loaded from job to job."""
    return FeatureStore(path, **vars(runtime))


def _default_path() -> Path:
    from platformdirs import user_data_path

    return user_data_path("ambiguity-nlu") / "store"


def _dtype_name(dtype: object) -> str | None:
    return None if dtype is None else str(dtype).removeprefix("torch.")


def _read_prompts(file: str | Path) -> list[str]:
    from ambiguity_nlu import readers

    if not os.path.isfile(file):  # noqa: PTH113 (Path raises on text too long for a name)
        raise BadInput(f"{str(file)[:60]!r} is not a file. For one prompt, pass a list of one.")
    return readers.read_prompts(Path(file))
