"""From a name to a model. Models are known by content; names are aliases that the store remembers."""

from __future__ import annotations

import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ambiguity_nlu.errors import ModelError
from ambiguity_nlu.featurestore.models import model_files
from ambiguity_nlu.featurestore.models.model import Model, model_id
from ambiguity_nlu.featurestore.models.runtime import pick_device
from ambiguity_nlu.featurestore.storage.tables.core import ALIASES, MODELS

if TYPE_CHECKING:
    from ambiguity_nlu.featurestore.engine.checkpoint import Loaded
    from ambiguity_nlu.featurestore.store import FeatureStore

Row = dict[str, Any]
DTYPES = ("float32", "bfloat16", "float16")


class Registry:
    def __init__(self, store: FeatureStore) -> None:
        self.store = store
        self._sightings: list[Row] = []
        """Aliases met in this process. They are stored once the model has loaded, and if the store is writable."""
        self._loaded: tuple[object, Loaded] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.store, "registry")

    def resolve(self, name: str, dtype: str | None) -> Model:
        if dtype not in (None, *DTYPES):
            raise ModelError(f"Unknown dtype {dtype!r}. Choose from: {', '.join(DTYPES)}.")
        if stored := [row for row in self.store.records(MODELS) if row["model_id"] == name]:
            name, content, dtype = stored[0]["model"], stored[0]["content"], dtype or stored[0]["dtype"]
        else:
            name, content = self._identify(name)
        held = [row for row in self.store.records(MODELS) if row["content"] == content]
        matching = [row for row in held if dtype in (None, row["dtype"])]
        if len(matching) > 1:
            choices = ", ".join(f"{row['dtype']} ({row['model_id']})" for row in matching)
            raise ModelError(f"The store holds {name} in several dtypes: {choices}. Choose one with --dtype.")
        if matching:
            row = matching[0]
        else:
            (row,) = self.store.workers.map(self.store, _register, [(name, content, dtype, self._sightings)])
        self._store_sightings(content)
        return self.described(row, name)

    def described(self, row: Row, name: str) -> Model:
        widths = {"encoder": row["widths"], "decoder": row["decoder_widths"] or row["widths"]}
        return Model(
            id=row["model_id"],
            name=name,
            **{
                key: row[key] for key in ("content", "dtype", "architecture", "kind", "max_tokens", "has_chat_template")
            },
            modules=json.loads(row["modules"]),
            _widths=widths,
            _registry=self,
        )

    def stored_ids(self, name: str) -> list[str]:
        """Every stored model that a name or id has stood for, in any dtype. Touches no file of the model."""
        hub_name, _, revision = name.partition("@")
        aliases = self._named(str(Path(name).expanduser().resolve()), "") + self._named(hub_name, revision)
        contents = {alias["content"] for alias in aliases}
        rows = self.store.records(MODELS)
        return [row["model_id"] for row in rows if row["content"] in contents or row["model_id"] == name]

    def _identify(self, name: str) -> tuple[str, str]:
        """The name in full, and the content it stands for."""
        folder = Path(name).expanduser().resolve()
        if model_files.files_in(folder):
            return str(folder), self._sight(folder, str(folder))
        if past := self._named(str(folder), ""):
            return str(folder), max(past, key=lambda alias: alias["seen_ns"])["content"]
        hub_name, _, revision = name.partition("@")
        pinned = {alias["content"]: alias["hub_commit"] for alias in self._named(hub_name, revision)}
        if len(pinned) > 1:
            choices = ", ".join(f"{hub_name}@{commit[:12]}" for commit in pinned.values())
            raise ModelError(f"The store holds several revisions of {name}. Choose one: {choices}.")
        if pinned:
            return name, next(iter(pinned))
        if folder.is_dir() or name.startswith(("/", ".", "~")):
            raise ModelError(f"{folder} is not a folder with config.json and safetensors or PyTorch weights.")
        snapshot = model_files.download(hub_name, revision or None)
        return name, self._sight(snapshot, hub_name, revision, snapshot.name)

    def _aliases(self) -> list[Row]:
        return self.store.records(ALIASES) + self._sightings

    def _named(self, name: str, revision: str) -> list[Row]:
        def is_revision(alias: Row) -> bool:
            abbreviates = len(revision) >= 7 and alias["hub_commit"].startswith(revision)
            return not revision or alias["revision"] == revision or abbreviates

        return [alias for alias in self._aliases() if alias["name"] == name and is_revision(alias)]

    def _sight(self, folder: Path, name: str, revision: str = "", commit: str = "") -> str:
        """The content of a folder, read in full only if its files have changed since they were last seen."""
        files = model_files.files_in(folder)
        seen: Row = {"name": name, "revision": revision, "hub_commit": commit}
        seen["signature"] = model_files.signature(folder, files)
        for alias in self._aliases():
            if seen.items() <= alias.items():
                return str(alias["content"])
        self._sightings.append(seen | {"content": model_files.content(folder, files), "seen_ns": time.time_ns()})
        return str(self._sightings[-1]["content"])

    def _store_sightings(self, content: str) -> None:
        if (new := [alias for alias in self._sightings if alias["content"] == content]) and self.store.writable:
            self.store.append(ALIASES, new)
            self._sightings = [alias for alias in self._sightings if alias not in new]

    def load(self, name: str, content: str, dtype: str, head: bool) -> Loaded:
        from ambiguity_nlu.featurestore.engine import checkpoint

        runtime = self.store.runtime
        identity = (content, dtype, runtime.device, runtime.device_map)
        if not self._loaded or self._loaded[0] != identity or (head and not self._loaded[1].head):
            self._loaded = None  # One model in memory at a time.
            options = {name: value for name, value in vars(runtime).items() if name != "dtype"}
            self._loaded = identity, checkpoint.load(self._required_folder(name, content), dtype, head=head, **options)
        return self._loaded[1]

    def folder(self, name: str, content: str, download: bool) -> Path | None:
        """Where these exact files are, under the name that the user gave. Never a folder that holds others by now."""
        local = Path(name)
        if local.is_absolute():
            return local if model_files.files_in(local) and self._sight(local, name) == content else None
        hub_name, _, revision = name.partition("@")
        for alias in self._named(hub_name, revision):
            if alias["content"] == content and (commit := alias["hub_commit"]):
                snapshot = model_files.download(hub_name, commit) if download else model_files.cached(hub_name, commit)
                if snapshot and self._sight(snapshot, hub_name, alias["revision"], commit) == content:
                    return snapshot
                # A cache that lacks some of the files is not what this commit means.
                self._sightings = [seen for seen in self._sightings if seen["content"] == content]
        return None

    def _required_folder(self, name: str, content: str) -> Path:
        if folder := self.folder(name, content, download=False) or self.folder(name, content, download=True):
            return folder
        raise ModelError(
            f"Not all of this is in the store, and {name} does not hold the files that the stored rows came from. "
            "Name a folder or a Hub model that has them."
        )


def _register(store: FeatureStore, job: tuple[str, str, str | None, list[Row]]) -> Row:
    """Load a new model once, to learn its shape. Its dtype depends on the device, so a worker does this."""
    from ambiguity_nlu.featurestore.engine.states import reader_of

    name, content, dtype, store.registry._sightings = job
    store.folder.create()
    folder = store.registry._required_folder(name, content)
    if dtype is None:
        config = model_files.read_json(folder / "config.json")
        own = config.get("dtype") or config.get("torch_dtype")
        dtype = own if own in DTYPES and pick_device(store.runtime.device).type != "cpu" else "float32"
    loaded = store.registry.load(name, content, dtype, head=False)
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
    store.append(MODELS, [row])
    return row
