"""Delete the files that nothing needs: replaced ones after their grace, and those with removed text at once."""

import shutil
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ambiguity_nlu.featurestore.storage.folder import IN_USE, MARKER, Folder
from ambiguity_nlu.featurestore.storage.log import Commit, Log
from ambiguity_nlu.featurestore.storage.segments import file_name
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables import TABLES
from ambiguity_nlu.featurestore.storage.tables.core import KEYS
from ambiguity_nlu.whole_files import names_in

ABANDONED_SECONDS = 24 * 3600
"""A segment in `incoming` that is this old has no writer."""


def sweep(store: Storage, grace_minutes: float) -> tuple[int, int]:
    """Delete what was replaced long enough ago. Returns the bytes freed, and the bytes that must wait.

    The caller holds the upkeep lock.
    A segment that no key file has ever named is left to `verify`: it may be all that remains after a lost key file.
    """
    folder = store.folder
    due: list[Path] = []
    waiting: list[Path] = []
    with folder.lock():
        for log in map(store.log, TABLES.values()):
            live, listed = log.live(), log.listed()
            log.query(live)  # While a live file is damaged, the ones that it replaced may be needed.
            expired = _expired(log, listed, time.time() - 60 * grace_minutes)
            removal = folder.removals.get(log.table.name)
            expired |= {commit for commit in set(listed) - set(live) if commit.last < removal}
            lingering = set(listed) - set(live) - expired
            if log.table is KEYS:
                needed, wanted = named_segments(store, live), named_segments(store, lingering)
                # Segments go before the key files that name them, so that a kill leaves no stray segment.
                due += [folder.segments / file_name(n) for n in named_segments(store, expired) - needed - wanted]
                waiting += [folder.segments / file_name(segment) for segment in wanted - needed]
            due += [log.path / commit.name for commit in sorted(expired, key=lambda commit: commit.last)]
            waiting += [log.path / commit.name for commit in lingering]
        _clear_incoming(folder)
    if names_in(folder.removals.path):  # What a repair set aside cannot be searched for the removed text.
        due += [path for path in folder.aside.rglob("*") if path.is_file()]
    freed = _size(due)
    for path in due:
        path.unlink(missing_ok=True)
    for name in TABLES:
        folder.removals.clear(name)
    return freed, _size(waiting)


def _clear_incoming(folder: Folder) -> None:
    """Delete what killed processes left. The caller holds the commit lock, without which no table is written."""
    for path in (folder.incoming / name for name in names_in(folder.incoming)):
        with suppress(FileNotFoundError, Timeout):
            abandoned = path.stat().st_mtime < time.time() - ABANDONED_SECONDS
            if not path.is_dir():
                if abandoned or path.suffix == ".parquet":
                    path.unlink()
            elif abandoned or (path / MARKER).exists():
                with FileLock(path / IN_USE, timeout=0):
                    shutil.rmtree(path)


def named_segments(store: Storage, commits: Collection[Commit]) -> set[int]:
    """The segments named in those of these key files that can be read."""
    log = store.log(KEYS)
    with store.cursor() as connection:
        rows = connection.execute(f"SELECT DISTINCT segment FROM {log.query(list(filter(log.intact, commits)))}")
        return {segment for (segment,) in rows.fetchall()}


def _expired(log: Log, listed: list[Commit], before: float) -> set[Commit]:
    old = [each for each in listed if each.first < each.last and (log.path / each.name).stat().st_mtime <= before]
    return {commit for commit in listed if any(new.first <= commit.first and commit.last < new.last for new in old)}


def _size(paths: list[Path]) -> int:
    return sum(path.stat().st_size for path in paths if path.exists())
