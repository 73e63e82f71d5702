"""What computing needs beside the store: a model's files, its weights, and the workers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ambiguity_nlu.errors import ModelError
from ambiguity_nlu.featurestore.compute.workers import Done, Workers
from ambiguity_nlu.featurestore.models.aliases import Aliases
from ambiguity_nlu.featurestore.models.model import Model
from ambiguity_nlu.featurestore.models.model_sources import ModelSources, locate
from ambiguity_nlu.featurestore.models.runtime import MODEL_TURN, Runtime
from ambiguity_nlu.featurestore.models.variants import Variant
from ambiguity_nlu.featurestore.storage.storage import Storage

if TYPE_CHECKING:
    from ambiguity_nlu.featurestore.engine.loaded import Loaded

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
        return self.workers.map(partial(_in_turn, function, self), jobs, self.store.folder)

    def turn(self) -> AbstractContextManager[Any]:
        """Held from finding what is missing until it is stored, so that two threads do not both compute it."""
        return nullcontext() if self.workers.remote else MODEL_TURN

    @contextmanager
    def running(self, model: Model, head: bool = False) -> Iterator[Loaded]:
        """The loaded model, which no other thread uses meanwhile."""
        with MODEL_TURN:
            yield self.load(model, head)

    def load(self, model: Model, head: bool = False) -> Loaded:
        """The weights, which stay in memory until another model's are needed. The caller holds the turn."""
        return self.load_content(model.name, model.content, model.dtype, head)

    def load_content(self, name: str, content: str, dtype: str, head: bool) -> Loaded:
        variant = Variant.of(content)
        with MODEL_TURN:
            if self._loaded and self._loaded[0] == (content, dtype):
                # A checkpoint's own code may give the model with a head another body than the one without.
                has_head = self._loaded[1].head
                if has_head == head or (has_head and variant.code != "own"):
                    return self._loaded[1]
            if variant.code == "own" and not self.runtime.trust_remote_code:
                raise ModelError(f"This needs {name}'s own code to run. Pass --trust-remote-code if you trust it.")
            self._loaded = None  # One model in memory at a time.
            self._loaded = (content, dtype), self._read(self.required(name, content, head), variant, dtype, head)
            return self._loaded[1]

    def tokenizer(self, model: Model, sources: ModelSources) -> Any:
        """Without the weights, unless they are loaded anyway. The caller holds the turn."""
        from ambiguity_nlu.featurestore.engine.checkpoint import load_tokenizer

        if self._loaded and self._loaded[0][0] == model.content:
            return self._loaded[1].tokenizer
        trusted = self.runtime.trust_remote_code and Variant.of(model.content).code == "own"
        return load_tokenizer(sources.folder, sources.weights, trusted)

    def required(self, name: str, content: str, head: bool = False) -> ModelSources:
        sources = locate(self.aliases, name, content, download=False)
        # A cache that `AutoModel` filled lacks the file that says where samples end.
        if not sources or (head and not (sources.weights / "generation_config.json").is_file()):
            sources = locate(self.aliases, name, content, download=True)
        if sources:
            return sources
        raise ModelError(
            f"Not all of this is in the store, and {name} does not hold the files that the stored rows came from. "
            "Name a folder or a Hub model that has them."
        )

    def _read(self, sources: ModelSources, variant: Variant, dtype: str, head: bool) -> Loaded:
        from ambiguity_nlu.featurestore.engine import checkpoint

        return checkpoint.load(
            sources.folder,
            dtype,
            head=head,
            device=self.runtime.device,
            device_map=self.runtime.device_map,
            trust_remote_code=variant.code == "own",
            base=sources.weights,
            languages=(variant.source, variant.target),
        )


def _in_turn(function: Callable[[Runner, Any], Done], runner: Runner, job: Any) -> Done:
    with MODEL_TURN:
        return function(runner, job)


@lru_cache(maxsize=1)
def _on_worker(path: Path, runtime: Runtime) -> Runner:
    """A worker opens the store for itself, once, and so keeps its model loaded from job to job."""
    return Runner(Storage(path), runtime, Workers())
