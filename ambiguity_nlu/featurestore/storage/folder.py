"""A store's folder: its format, its locks, and files that appear whole or not at all."""

import json
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from ambiguity_nlu.errors import DamagedStore, StoreError
from ambiguity_nlu.whole_files import put_in_place

FORMAT = 1
MARKER = "store.json"
PARTS = ("locks", "incoming", "segments", "tables")
REPAIR = "Run `ambi store verify --repair`, then repeat the command: only the lost rows are computed again."


class Folder:
    """Nothing is created until something is written, so reading never needs write access."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.segments = path / "segments"
        self.tables = path / "tables"
        self.incoming = path / "incoming"
        self._created = False
        if path.is_file():
            raise StoreError(f"{path} is a file. A store is a folder.")
        foreign = [name for name in names_in(path) if name not in (*PARTS, MARKER) and not name.startswith(".")]
        if self.exists:
            check_format((path / MARKER).read_bytes(), str(path))
        elif foreign:
            raise StoreError(f"{path} holds other files, such as {foreign[0]}, and no store. Name a new folder.")

    @property
    def exists(self) -> bool:
        return (self.path / MARKER).exists()

    @property
    def writable(self) -> bool:
        return os.access(next(path for path in (self.path, *self.path.parents) if path.exists()), os.W_OK)

    def create(self) -> None:
        if self._created:
            return
        if not self.writable:
            raise StoreError(f"The store {self.path} is read-only, and this needs to write. Work on a copy of it.")
        for part in PARTS:
            (self.path / part).mkdir(parents=True, exist_ok=True)
        self._created = True
        if not self.exists:
            with self.staged() as staged:
                staged.write_text(json.dumps({"format": FORMAT}) + "\n")
                put_in_place(staged, self.path / MARKER)

    def lock(self, name: str = "commit") -> AbstractContextManager[Any]:
        """An operating-system lock, which a killed process lets go of."""
        from filelock import FileLock

        self.create()
        return FileLock(self.path / "locks" / name, is_singleton=True, poll_interval=0.005)

    @contextmanager
    def staged(self) -> Iterator[Path]:
        """A path to write to, unseen by readers. It is deleted unless it has been published."""
        self.create()
        path = self.incoming / os.urandom(8).hex()
        try:
            yield path
        except OSError as error:
            raise StoreError(
                f"Writing to {self.path} failed: {error.strerror or error}. What was committed is kept."
            ) from error
        finally:
            path.unlink(missing_ok=True)


def check_format(marker: bytes, place: str) -> None:
    try:
        found = int(json.loads(marker)["format"])
    except (ValueError, KeyError, TypeError):
        raise DamagedStore(f'{MARKER} in {place} is damaged. It should read {{"format": {FORMAT}}}.') from None
    if found > FORMAT:
        raise StoreError(f"{place} is in store format {found}; this release reads {FORMAT}. Upgrade ambiguity-nlu.")


def names_in(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208 (every read lists a folder, and Path objects cost ten times more)
    except FileNotFoundError:
        return []
