"""From a name to a model's files. Models are known by content; names are aliases that the store remembers."""

import time
from pathlib import Path
from typing import Any

from ambiguity_nlu.errors import ModelError
from ambiguity_nlu.featurestore.models import model_files
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables.core import ALIASES, MODELS

Row = dict[str, Any]


class Aliases:
    def __init__(self, store: Storage) -> None:
        self.store = store
        self.sightings: list[Row] = []
        """Aliases met in this process. They are stored once the model has loaded, and if the store is writable."""

    def stored_ids(self, name: str) -> list[str]:
        """Every stored model that a name or id has stood for, in any dtype. Touches no file of the model."""
        hub_name, _, revision = name.partition("@")
        aliases = self._named(str(Path(name).expanduser().resolve()), "") + self._named(hub_name, revision)
        contents = {alias["content"] for alias in aliases}
        rows = self.store.records(MODELS)
        return [row["model_id"] for row in rows if row["content"] in contents or row["model_id"] == name]

    def identify(self, name: str) -> tuple[str, str]:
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
        return self.store.records(ALIASES) + self.sightings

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
        self.sightings.append(seen | {"content": model_files.content(folder, files), "seen_ns": time.time_ns()})
        return str(self.sightings[-1]["content"])

    def remember(self, content: str) -> None:
        if (new := [alias for alias in self.sightings if alias["content"] == content]) and self.store.writable:
            self.store.append(ALIASES, new)
            self.sightings = [alias for alias in self.sightings if alias not in new]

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
                self.sightings = [seen for seen in self.sightings if seen["content"] == content]
        return None

    def required_folder(self, name: str, content: str) -> Path:
        if folder := self.folder(name, content, download=False) or self.folder(name, content, download=True):
            return folder
        raise ModelError(
            f"Not all of this is in the store, and {name} does not hold the files that the stored rows came from. "
            "Name a folder or a Hub model that has them."
        )
