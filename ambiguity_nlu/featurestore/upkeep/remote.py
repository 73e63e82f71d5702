"""A Hub dataset repository that holds a store, seen through a temporary store with as much of it as is needed."""

import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi

from ambiguity_nlu.errors import DamagedStore
from ambiguity_nlu.featurestore.storage import log, segments
from ambiguity_nlu.featurestore.storage.folder import IN_USE, MARKER, read_format
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables import TABLES
from ambiguity_nlu.featurestore.storage.tables.core import KEYS, SNAPSHOT_USES
from ambiguity_nlu.whole_files import names_in

COMMIT_FILES = 100
FOLDER_FILES = 9_000
"""The Hub advises at most 100 files in a commit, and refuses more than 10,000 in a folder."""
COMMIT_BYTES = 2 * 2**30
"""About this much is staged before it is sent, and so this is what an interrupted push can cost."""
_SEGMENT = re.compile(r"segments(-\d+)?/[0-9a-f]{16}\.safetensors")


class Remote:
    def __init__(self, repo_id: str, path: Path) -> None:
        self.repo_id, self.path, self._api = repo_id, path, HfApi()
        self.commit = str(self._api.dataset_info(repo_id).sha)
        self.files = set(self._api.list_repo_files(repo_id, repo_type="dataset", revision=self.commit))
        self._segments = {name.partition("/")[2]: name for name in self.files if _SEGMENT.fullmatch(name)}
        self._marker = b""
        if MARKER in self.files:
            self._marker = self._download(MARKER).read_bytes()
            if read_format(self._marker, repo_id) is None:
                raise DamagedStore(f"{MARKER} in {repo_id} is damaged. Ask its owner to push into a new repository.")
            for name in _table_files(self.files)[0]:
                self._download(name)

    def fetch(self, wanted: Iterable[int]) -> None:
        for name in map(segments.file_name, wanted):
            if name not in self._segments:
                raise DamagedStore(f"{self.repo_id} lacks {name}. Ask its owner to push into a new repository.")
            if not (local := self.path / "segments" / name).exists():
                local.parent.mkdir(exist_ok=True)
                self._download(self._segments[name]).replace(local)

    def send_if_due(self) -> None:
        staged = self._staged_segments()
        # Each segment brings a key file, and the other tables need room too.
        if len(staged) >= COMMIT_FILES // 3 or sum(path.stat().st_size for path in staged) >= COMMIT_BYTES:
            self.send()

    def send(self) -> None:
        """Upload what the temporary store has gained, in an order that leaves a sound store after every commit."""
        staged, marker = self._staged_segments(), self.path / MARKER
        local = {f"tables/{table}/{name}" for table in TABLES for name in names_in(self.path / "tables" / table)}
        live, replaced = _table_files(local | self.files)
        new = {MARKER: marker} if marker.exists() and marker.read_bytes() != self._marker else {}
        new |= {self._place(path.name): path for path in staged}
        new |= {name: self.path / name for name in live if name not in self.files}
        operations: list[CommitOperationAdd | CommitOperationDelete] = [
            CommitOperationAdd(*each) for each in new.items()
        ]
        operations += [CommitOperationDelete(name) for name in replaced if new and name in self.files]
        for start in range(0, len(operations), COMMIT_FILES):
            # With its parent named, the Hub refuses a commit if someone else has pushed meanwhile.
            self.commit = self._api.create_commit(
                self.repo_id,
                operations[start : start + COMMIT_FILES],
                commit_message="Add to the store",
                repo_type="dataset",
                parent_commit=self.commit,
            ).oid
        if new:
            self.files, self._marker = self.files.union(new).difference(replaced), marker.read_bytes()
        for path in staged:
            path.unlink()

    def _staged_segments(self) -> list[Path]:
        return [self.path / "segments" / name for name in names_in(self.path / "segments")]

    def _place(self, name: str) -> str:
        number = len(self._segments) // FOLDER_FILES
        self._segments[name] = f"segments-{number + 1}/{name}" if number else f"segments/{name}"
        return self._segments[name]

    def _download(self, name: str) -> Path:
        self._api.hf_hub_download(self.repo_id, name, repo_type="dataset", revision=self.commit, local_dir=self.path)
        return self.path / name


@contextmanager
def mirrored(store: Storage, repo_id: str) -> Iterator[Remote]:
    """The temporary store is on the disk of `store`, where that can be written."""
    if store.writable:
        store.folder.create()
    parent = store.folder.incoming if store.writable else None
    with tempfile.TemporaryDirectory(dir=parent) as folder, FileLock(Path(folder) / IN_USE):
        yield Remote(repo_id, Path(folder))


def _table_files(files: Iterable[str]) -> tuple[list[str], list[str]]:
    """The live files and the replaced ones. No text from the repository becomes a path, only parsed numbers do."""
    tables = sorted(TABLES, key=lambda name: name in (KEYS.name, SNAPSHOT_USES.name))  # These point to the rest.
    found: dict[str, list[log.Commit]] = {f"tables/{name}": [] for name in tables}
    for folder, _, name in (file.rpartition("/") for file in files):
        if folder in found and (commit := log.parse(name)):
            found[folder].append(commit)
    live = [f"{folder}/{commit.name}" for folder, commits in found.items() for commit in log.chain(commits)]
    every = {f"{folder}/{commit.name}" for folder, commits in found.items() for commit in commits}
    return live, sorted(every.difference(live))
