"""Push to and pull from a Hub dataset repository, which holds a store with one layer in each segment."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import CommitOperationAdd, HfApi

from ambiguity_nlu.errors import BadInput, DamagedStore
from ambiguity_nlu.featurestore.models.model import Layers
from ambiguity_nlu.featurestore.storage import log, segments
from ambiguity_nlu.featurestore.storage.folder import MARKER, read_format
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables import TABLES
from ambiguity_nlu.featurestore.upkeep.scope import Scope
from ambiguity_nlu.featurestore.upkeep.transfer import Copied, transfer
from ambiguity_nlu.hub import hub_errors, writable_repo


@dataclass(frozen=True)
class _Remote:
    """One commit of a repository, and a local store that mirrors as much of it as is needed."""

    repo_id: str
    commit: str
    files: set[str]
    path: Path

    def download(self, name: str) -> None:
        if name not in self.files:
            raise DamagedStore(f"{self.repo_id} lacks {name}. Ask its owner to push into a new repository.")
        if not (self.path / name).exists():
            HfApi().hf_hub_download(self.repo_id, name, repo_type="dataset", revision=self.commit, local_dir=self.path)

    def fetch(self, wanted: Iterable[int]) -> None:
        for segment in wanted:
            self.download(f"segments/{segments.file_name(segment)}")


def push(
    store: Storage, repo_id: str, models: Sequence[str] = (), layers: Layers = None, public: bool = False
) -> Copied:
    """Upload what the repository lacks, in one commit. It is made private unless `public`."""
    if not store.folder.exists:
        raise BadInput(f"There is no store in {store.path}.")
    scope = Scope.of(store, models, layers)
    with hub_errors(repo_id), _mirror(store, writable_repo(repo_id, public).id) as remote:
        if MARKER not in remote.files and (foreign := remote.files - {".gitattributes", "README.md"}):
            raise BadInput(f"{repo_id} holds other files, such as {min(foreign)}, and no store. Name a new repository.")
        staging = Storage(remote.path)
        copied = transfer(store, staging, scope, by_layer=True)
        made = [
            MARKER,
            *_live_tables(_files_in(staging)),
            *(f for f in _files_in(staging) if f.startswith("segments/")),
        ]
        new = [CommitOperationAdd(name, remote.path / name) for name in made if name not in remote.files]
        if new:
            # With its parent named, the Hub refuses this commit if someone else has pushed meanwhile.
            HfApi().create_commit(
                remote.repo_id, new, commit_message="Add to the store", repo_type="dataset", parent_commit=remote.commit
            )
        return copied


def pull(store: Storage, repo_id: str, models: Sequence[str] = (), layers: Layers = None) -> Copied:
    """Add what the repository has and this store lacks, downloading only the segments that hold it."""
    with hub_errors(repo_id, "What was copied is kept."), _mirror(store, repo_id) as remote:
        if MARKER not in remote.files:
            raise BadInput(f"{repo_id} holds no store. It must be made by `ambi store push`.")
        source = Storage(remote.path)
        try:
            return transfer(source, store, Scope.of(source, models, layers), remote.fetch)
        except DamagedStore as error:
            fault = str(error).replace(str(remote.path), repo_id).partition(" Run `ambi")[0]
            raise DamagedStore(f"{fault} Nothing unsound was copied.") from None


@contextmanager
def _mirror(store: Storage, repo_id: str) -> Iterator[_Remote]:
    """The repository's tables in a temporary store, on the store's own disk where that can be written."""
    api = HfApi()
    commit = str(api.dataset_info(repo_id).sha)
    files = set(api.list_repo_files(repo_id, repo_type="dataset", revision=commit))
    if store.writable:
        store.folder.create()
    with tempfile.TemporaryDirectory(dir=store.folder.incoming if store.writable else None) as folder:
        remote = _Remote(repo_id, commit, files, Path(folder))
        if MARKER in files:
            remote.download(MARKER)
            read_format((remote.path / MARKER).read_bytes(), repo_id)
            for name in _live_tables(files):
                remote.download(name)
        yield remote


def _live_tables(files: Iterable[str]) -> list[str]:
    """Paths made from known tables and parsed numbers: no text from the repository ever becomes a path."""
    found: dict[str, list[log.Commit]] = {f"tables/{name}": [] for name in TABLES}
    for folder, _, name in (file.rpartition("/") for file in files):
        if folder in found and (commit := log.parse(name)):
            found[folder].append(commit)
    return [f"{folder}/{commit.name}" for folder, commits in found.items() for commit in log.chain(commits)]


def _files_in(store: Storage) -> list[str]:
    return [path.relative_to(store.path).as_posix() for path in store.path.rglob("*") if path.is_file()]
