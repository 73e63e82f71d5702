"""A store's folder: its format, its locks, and files that appear whole or not at all."""

import json
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from ambiguity_nlu.errors import DamagedStore, StoreError
from ambiguity_nlu.featurestore.storage.marks import Marks
from ambiguity_nlu.whole_files import names_in, put_in_place

FORMAT = 2
MARKER = "store.json"
IN_USE = ".in-use"
"""The lock in a temporary store under `incoming`, which its push or pull holds."""
PARTS = ("locks", "incoming", "segments", "tables")
REPAIR = "Run `ambi store verify --repair`, then repeat the command: only the lost rows are computed again."
_OWN = (*PARTS, MARKER, "heads", "removals", "set-aside")


class Folder:
    """Nothing is created until something is written, so reading never needs write access."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.segments = path / "segments"
        self.tables = path / "tables"
        self.incoming = path / "incoming"
        self.aside = path / "set-aside"
        self.heads = Marks(path / "heads")
        """Each table's newest commit, by which the loss of its newest files is noticed."""
        self.removals = Marks(path / "removals")
        """Each table's last commit that removed rows, until `compact` has deleted the files that held them."""
        self._created = False
        if path.is_file():
            raise StoreError(f"{path} is a file. A store is a folder.")
        foreign = [name for name in names_in(path) if name not in _OWN and not name.startswith(".")]
        if foreign and not (path / MARKER).exists() and not names_in(path / "locks"):
            raise StoreError(f"{path} holds other files, such as {foreign[0]}, and no store. Name a new folder.")
        self._format = self._read_format()

    @property
    def exists(self) -> bool:
        return (self.path / MARKER).exists() or bool(names_in(self.tables))

    @property
    def writable(self) -> bool:
        return os.access(next(path for path in (self.path, *self.path.parents) if path.exists()), os.W_OK)

    @property
    def marked(self) -> bool:
        """False while the marker is lost or damaged. Such a store opens only to be repaired."""
        if self._format is None:
            self._format = self._read_format()
        return self._format is not None

    def check_marker(self) -> None:
        if not self.marked:
            raise DamagedStore(f"{self.path / MARKER} is missing or damaged. {REPAIR}")

    def create(self) -> None:
        if self._created:
            return
        if not self.writable:
            raise StoreError(f"The store {self.path} is read-only, and this needs to write. Work on a copy of it.")
        for part in PARTS:
            (self.path / part).mkdir(parents=True, exist_ok=True)
        if not self.exists:
            self.write_marker()
        self._created = True

    def write_marker(self) -> None:
        with self._staged() as staged:
            staged.write_text(json.dumps({"format": FORMAT}) + "\n")
            put_in_place(staged, self.path / MARKER)
        self._format = FORMAT

    def lock(self, name: str = "commit") -> AbstractContextManager[Any]:
        """An operating-system lock, which a killed process lets go of. Threads wait for each other too."""
        from filelock import FileLock

        self.create()
        return FileLock(self.path / "locks" / name, is_singleton=True, poll_interval=0.005)

    def staged(self, suffix: str = "") -> AbstractContextManager[Path]:
        """A path to write to, unseen by readers. It is deleted unless it has been published."""
        self.create()
        self.check_marker()
        if self._format != FORMAT:
            self._upgrade()
        return self._staged(suffix)

    @contextmanager
    def _staged(self, suffix: str = "") -> Iterator[Path]:
        path = self.incoming / (os.urandom(8).hex() + suffix)
        try:
            yield path
        except OSError as error:
            raise StoreError(
                f"Writing to {self.path} failed: {error.strerror or error}. What was committed is kept."
            ) from error
        finally:
            path.unlink(missing_ok=True)

    def _upgrade(self) -> None:
        """Files of format 1 stay as they are. The new marker keeps out releases that would drop the new columns."""
        with self.lock():
            if self._read_format() != FORMAT:
                for table in names_in(self.tables):
                    lasts = [name[11:21] for name in names_in(self.tables / table)]
                    self.heads.set(table, max(map(int, filter(str.isdecimal, lasts)), default=0))
            self.write_marker()

    def _read_format(self) -> int | None:
        has_tables = bool(names_in(self.tables))  # Asked first, as a new store gets its marker before any table.
        try:
            return read_format((self.path / MARKER).read_bytes(), str(self.path))
        except FileNotFoundError:
            return None if has_tables else 0


def read_format(marker: bytes, place: str) -> int | None:
    """None for a damaged marker. A newer format is refused."""
    try:
        found = int(json.loads(marker)["format"])
    except (ValueError, KeyError, TypeError, OverflowError):
        return None
    if found > FORMAT:
        raise StoreError(f"{place} is in store format {found}; this release reads {FORMAT}. Upgrade ambiguity-nlu.")
    return found if found > 0 else None
