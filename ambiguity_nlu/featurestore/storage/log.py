"""One table on disk: a chain of immutable Parquet files, each named for the commits it holds and its checksum.

`0000000001-0000000064-<checksum>.parquet` holds commits 1 to 64 and replaces every other file within that range, so
one rename can add rows, fold small files into one, or rewrite the whole table.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import duckdb
import xxhash

from ambiguity_nlu.errors import DamagedStore
from ambiguity_nlu.featurestore.storage.folder import REPAIR, Folder, names_in
from ambiguity_nlu.featurestore.storage.tables.declaration import Table
from ambiguity_nlu.sql_text import literal, read_parquet
from ambiguity_nlu.whole_files import put_in_place

FOLD = 64
"""Every 64th commit takes in the single commits before it, which keeps the files that a reader opens few."""
NAME = re.compile(r"(\d{10})-(\d{10})-([0-9a-f]{16})\.parquet")


class Commit(NamedTuple):
    first: int
    last: int
    checksum: str

    @property
    def name(self) -> str:
        return f"{self.first:010}-{self.last:010}-{self.checksum}.parquet"


class Log:
    def __init__(self, folder: Folder, table: Table) -> None:
        self.folder = folder
        self.table = table
        self.path = folder.tables / table.name
        self._checked: dict[Commit, int] = {}

    def listed(self) -> list[Commit]:
        """Every file, replaced ones too."""
        return [commit for name in names_in(self.path) if (commit := parse(name))]

    def live(self) -> list[Commit]:
        """The files that hold the table now, oldest first."""
        # A listing made while others commit can hold a newer file and miss an older one.
        for _ in range(5):
            commits = list(_chain_of(tuple(names_in(self.path))))
            if not (missing := gaps(commits)):
                return commits
        raise DamagedStore(f"{self.path} has lost the file of {missing[0]}. {REPAIR}")

    def intact(self, commit: Commit) -> bool:
        """A file is read for this once, and again only if it has been touched since."""
        path = self.path / commit.name
        touched = path.stat().st_ctime_ns
        if self._checked.get(commit) != touched and checksum(path) == commit.checksum:
            self._checked[commit] = touched
        return self._checked.get(commit) == touched

    def query(self, commits: Sequence[Commit] | None = None) -> str:
        """SQL for the rows of these files, by default the live ones. A damaged one is refused."""
        commits = self.live() if commits is None else commits
        for commit in commits:
            if not self.intact(commit):
                raise DamagedStore(f"{self.path / commit.name} does not match its checksum. {REPAIR}")
        if not commits:
            nulls = ", ".join(f'NULL::{kind} AS "{name}"' for name, kind in self.table.columns.items())
            return f"(SELECT {nulls} LIMIT 0)"
        return read_parquet(self.path / commit.name for commit in commits)

    def append(self, connection: duckdb.DuckDBPyConnection, rows: str) -> None:
        """Commit the rows of a query. The caller holds the commit lock, and has dropped the keys already here."""
        live = self.live()
        number = live[-1].last + 1 if live else 1
        kept = len(live)
        while number % FOLD == 0 and kept and live[kept - 1].first == live[kept - 1].last:
            kept -= 1
        if folded := live[kept:]:
            rows = f"FROM {self.query(folded)} UNION ALL {self.typed(rows)}"
        self._write(connection, rows, folded[0].first if folded else number, number)

    def replace(self, connection: duckdb.DuckDBPyConnection, rows: str) -> None:
        """Commit the rows of a query as the whole table. The caller holds the commit lock."""
        self._write(connection, rows, 1, max((commit.last for commit in self.listed()), default=0) + 1)

    def typed(self, rows: str) -> str:
        columns = ", ".join(f'"{name}"::{kind} AS "{name}"' for name, kind in self.table.columns.items())
        return f"SELECT {columns} FROM ({rows})"

    def _write(self, connection: duckdb.DuckDBPyConnection, rows: str, first: int, last: int) -> None:
        with self.folder.staged() as staged:
            try:
                connection.execute(f"COPY ({self.typed(rows)}) TO {literal(staged)} (FORMAT parquet, COMPRESSION zstd)")
            except duckdb.IOException as error:
                raise OSError(str(error)) from error
            commit = Commit(first, last, checksum(staged))
            put_in_place(staged, self.path / commit.name)


@lru_cache(maxsize=65_536)
def parse(name: str) -> Commit | None:
    match = NAME.fullmatch(name)
    return Commit(int(match[1]), int(match[2]), match[3]) if match else None


def chain(commits: Iterable[Commit]) -> list[Commit]:
    """Those that no later commit replaces, oldest first."""
    live: list[Commit] = []
    for commit in sorted(commits, key=lambda commit: -commit.last):
        if not live or commit.last < live[-1].first:
            live.append(commit)
    return live[::-1]


@lru_cache(maxsize=32)
def _chain_of(names: tuple[str, ...]) -> list[Commit]:
    return chain(filter(None, map(parse, names)))


def gaps(commits: Sequence[Commit]) -> list[str]:
    starts = [1, *(commit.last + 1 for commit in commits)]
    return [
        f"commit {start}" if start == commit.first - 1 else f"commits {start} to {commit.first - 1}"
        for start, commit in zip(starts, commits, strict=False)
        if start != commit.first
    ]


def checksum(path: Path) -> str:
    digest = xxhash.xxh3_64()
    with path.open("rb", buffering=0) as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
