"""From a name to a model's files. Models are known by content; names are aliases that the store remembers."""

import threading
import time
from pathlib import Path
from typing import Any

from ambiguity_nlu.errors import ModelError
from ambiguity_nlu.featurestore.models import hub_cache, model_files
from ambiguity_nlu.featurestore.models.variants import Variant
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables.core import ALIASES, MODELS

Row = dict[str, Any]


class Aliases:
    def __init__(self, store: Storage) -> None:
        self.store = store
        self.sightings: list[Row] = []
        """Aliases met in this process. They are stored once the model has loaded, and if the store is writable."""
        self._turn = threading.RLock()

    def stored_ids(self, name: str) -> list[str]:
        """Every stored model that a name or id has stood for, in any revision or dtype. Touches no file of it."""
        hub_name, _, revision = name.partition("@")
        on_hub = self._named(hub_name, revision) if revision else [a for a in self._aliases() if a["name"] == name]
        contents = {alias["content"] for alias in self._named(str(Path(name).expanduser().resolve()), "") + on_hub}
        return [
            row["model_id"]
            for row in self.store.records(MODELS)
            if Variant.of(row["content"]).files in contents or name in (row["model_id"], row["model"])
        ]

    def identify(self, name: str) -> tuple[str, str]:
        """The name in full, and the digest of the files that it stands for."""
        folder = Path(name).expanduser().resolve()
        if model_files.files_in(folder):
            return str(folder), self._sight(folder, str(folder))
        if lacking := [file.name for file in model_files.weights_in(folder) if not file.is_file()]:
            raise ModelError(f"The model in {folder} names the weights {lacking[0]}, which are not there.")
        if past := self._named(str(folder), ""):
            return str(folder), max(past, key=lambda alias: alias["seen_ns"])["content"]
        hub_name, _, revision = name.partition("@")
        pinned = {
            alias["content"]: f"{hub_name}@{alias['hub_commit'][:12]}" for alias in self._named(hub_name, revision)
        }
        # A colleague's local model comes with a name, and with no alias.
        named = [row for row in self.store.records(MODELS) if row["model"] == name and name.startswith("local/")]
        pinned = {Variant.of(row["content"]).files: row["model_id"] for row in named} or pinned
        if len(pinned) > 1:
            raise ModelError(f"The store holds several revisions of {name}. Choose one: {', '.join(pinned.values())}.")
        if pinned:
            return name, next(iter(pinned))
        if folder.is_dir() or name.startswith(("/", ".", "~")):
            raise ModelError(
                f"{folder} is not a folder with config.json and safetensors or PyTorch weights, or with a LoRA adapter."
            )
        snapshot = hub_cache.download(hub_name, revision or None)
        return name, self._sight(snapshot, hub_name, revision, snapshot.name)

    def adopt(self, sightings: list[Row]) -> None:
        """Take on what another process has met."""
        with self._turn:
            self.sightings = self.sightings + [alias for alias in sightings if alias not in self.sightings]

    def remember(self, content: str) -> None:
        variant = Variant.of(content)
        with self._turn:
            new = [alias for alias in self.sightings if alias["content"] in (variant.files, variant.base)]
            if new and self.store.writable:
                self.store.append(ALIASES, new)
                self.sightings = [alias for alias in self.sightings if alias not in new]

    def folder(self, name: str, files: str, download: bool) -> Path | None:
        """Where these exact files are, under the name that the user gave. Never a folder that holds others by now.

        Downloading also completes a cache that another library filled. A complete one costs no request.
        """
        if (local := Path(name)).is_absolute():
            return local if model_files.files_in(local) and self._sight(local, name) == files else None
        hub_name = name.partition("@")[0]
        for alias in self._aliases():
            if (alias["name"], alias["content"]) == (hub_name, files) and (commit := alias["hub_commit"]):
                snapshot = hub_cache.download(hub_name, commit) if download else hub_cache.cached(hub_name, commit)
                if snapshot and self._sight(snapshot, hub_name, alias["revision"], commit, only=files) == files:
                    return snapshot
        return None

    def _aliases(self) -> list[Row]:
        with self._turn:
            return self.store.records(ALIASES) + self.sightings

    def _named(self, name: str, revision: str) -> list[Row]:
        """A bare name has only the aliases made under it, and none of a revision that was asked for by name."""

        def is_revision(alias: Row) -> bool:
            return alias["revision"] == revision or (len(revision) >= 7 and alias["hub_commit"].startswith(revision))

        return [alias for alias in self._aliases() if alias["name"] == name and is_revision(alias)]

    def _sight(self, folder: Path, name: str, revision: str = "", commit: str = "", only: str | None = None) -> str:
        """The content of a folder, read in full only if its files have changed. With `only`, no other is recorded."""
        files = model_files.files_in(folder)
        wider = model_files.with_unread_weights(folder, files)
        signatures = [model_files.signature(folder, each) for each in (files, wider)]
        place: Row = {"name": name, "revision": revision, "hub_commit": commit}
        with self._turn:
            for alias in self._aliases():
                if place.items() <= alias.items() and alias["signature"].partition(" ")[0] in signatures:
                    return str(alias["content"])
            content, core = self._content(folder, files, wider, commit)
            if only in (None, content):
                self.adopt(
                    [place | {"signature": f"{signatures[0]} {core}", "content": content, "seen_ns": time.time_ns()}]
                )
            return content

    def _content(self, folder: Path, files: list[Path], wider: list[Path], commit: str) -> tuple[str, str]:
        """Their digest, unless the store knows the same model by another. Then the digest of their core."""
        digested, aliases = model_files.digests(files), self._aliases()
        content, core = model_files.content(folder, files, digested), model_files.core(folder, files, digested)
        for alias in aliases if commit else ():
            if alias["hub_commit"] == commit and alias["signature"].endswith(core):
                return alias["content"], core  # The same commit, from a fuller or a barer cache.
        known = {alias["content"] for alias in aliases}
        if known and content not in known and wider != files:
            digested |= model_files.digests(set(wider) - set(files))
            if (older := model_files.content(folder, wider, digested)) in known:
                return older, core
        return content, core
