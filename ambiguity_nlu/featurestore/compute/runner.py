"""What computing needs beside the store: a model resolved from its name, its weights, and the workers."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ambiguity_nlu.errors import ModelError
from ambiguity_nlu.featurestore.compute.workers import Done, Workers
from ambiguity_nlu.featurestore.models import model_files
from ambiguity_nlu.featurestore.models.aliases import Aliases, Row
from ambiguity_nlu.featurestore.models.model import Model, model_id
from ambiguity_nlu.featurestore.models.runtime import DTYPES, MODEL_TURN, Runtime, pick_device
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables.core import MODELS

if TYPE_CHECKING:
    from ambiguity_nlu.featurestore.engine.checkpoint import Loaded

COMMIT_SECONDS = 5.0
"""Finished work waits this long for more to share its commit, and so this is what a kill can cost."""


class Runner:
    def __init__(self, store: Storage, runtime: Runtime, workers: Workers) -> None:
        self.store, self.runtime, self.workers = store, runtime, workers
        self.aliases = Aliases(store)
        self._loaded: tuple[tuple[str, str], Loaded] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _on_worker, (self.store.path, self.runtime)

    def map(self, function: Callable[[Runner, Any], Done], jobs: Iterable[Any]) -> Iterator[Done]:
        return self.workers.map(partial(function, self), jobs, self.store.folder)

    def resolve(self, name: str, dtype: str | None, usual: str | None = None) -> Model:
        """With no `dtype`, the stored one. Where the store has none or several, `usual` decides."""
        if dtype not in (None, *DTYPES):
            raise ModelError(f"Unknown dtype {dtype!r}. Choose from: {', '.join(DTYPES)}.")
        if stored := [row for row in self.store.records(MODELS) if row["model_id"] == name]:
            name, content, dtype = stored[0]["model"], stored[0]["content"], dtype or stored[0]["dtype"]
        else:
            name, content = self.aliases.identify(name)
        held = {row["dtype"]: row for row in self.store.records(MODELS) if row["content"] == content}
        dtype = dtype or (next(iter(held)) if len(held) == 1 else usual)
        if dtype is None and held:
            choices = ", ".join(f"{row['dtype']} ({row['model_id']})" for row in held.values())
            raise ModelError(f"The store holds {name} in several dtypes: {choices}. Choose one with --dtype.")
        row = held.get(dtype) or next(self.map(_register, [(name, content, dtype, self.aliases.sightings)]))
        self.aliases.remember(content)
        return Model.of(row, name)

    def load(self, model: Model, head: bool = False) -> Loaded:
        """The weights, which stay in memory until another model's are needed."""
        return self._load(model.name, model.content, model.dtype, head)

    @contextmanager
    def running(self, model: Model, head: bool = False) -> Iterator[Loaded]:
        with MODEL_TURN:
            yield self.load(model, head)

    def _load(self, name: str, content: str, dtype: str, head: bool) -> Loaded:
        from ambiguity_nlu.featurestore.engine import checkpoint

        if not self._loaded or self._loaded[0] != (content, dtype) or (head and not self._loaded[1].head):
            self._loaded = None  # One model in memory at a time.
            folder = self.aliases.required_folder(name, content)
            options = {name: value for name, value in vars(self.runtime).items() if name not in ("dtype", "bos")}
            self._loaded = (content, dtype), checkpoint.load(folder, dtype, head=head, **options)
        return self._loaded[1]


@lru_cache(maxsize=1)
def _on_worker(path: Path, runtime: Runtime) -> Runner:
    """A worker opens the store for itself, once, and so keeps its model loaded from job to job."""
    return Runner(Storage(path), runtime, Workers())


def _register(runner: Runner, job: tuple[str, str, str | None, list[Row]]) -> Row:
    """Load a new model once, to learn its shape. Its dtype depends on the device, so a worker does this."""
    from ambiguity_nlu.featurestore.engine.states import reader_of

    name, content, dtype, runner.aliases.sightings = job
    runner.store.folder.create()
    folder = runner.aliases.required_folder(name, content)
    if dtype is None:
        config = model_files.read_json(folder / "config.json")
        own = config.get("dtype") or config.get("torch_dtype")
        dtype = own if own in DTYPES and pick_device(runner.runtime.device).type != "cpu" else "float32"
    loaded = runner._load(name, content, dtype, head=False)
    reader = reader_of(loaded)
    row = {
        "model_id": model_id(content, dtype),
        "model": name,
        "content": content,
        "dtype": dtype,
        "architecture": loaded.module.config.model_type,
        "kind": loaded.kind,
        "max_tokens": loaded.max_tokens,
        "widths": reader.stack.widths,
        "decoder_widths": reader.decoder.widths if reader.decoder else [],
        "has_chat_template": bool(loaded.tokenizer.chat_template),
        "modules": json.dumps(model_files.sentence_modules(folder)),
    }
    runner.store.append(MODELS, [row])
    return row
