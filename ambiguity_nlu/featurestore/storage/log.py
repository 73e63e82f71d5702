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
from ambiguity_nlu.featurestore.storage.folder import REPAIR, Folder
from ambiguity_nlu.featurestore.storage.tables.declaration import Table
from ambiguity_nlu.sql_text import identifier, literal, read_parquet
from ambiguity_nlu.whole_files import names_in, put_in_place

FOLD = 64
"""Every 64th commit takes in the single commits before it, which keeps the files that a reader opens few."""
FOLD_BYTES = 2 * 2**20
"""Files of this size together are taken in sooner, and a larger one never. It takes ten times their size in memory."""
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
        nulls = ", ".join(f'NULL::{kind} AS "{name}"' for name, kind in table.columns.items())
        self._no_rows = f"SELECT {nulls} LIMIT 0"

    def listed(self) -> list[Commit]:
        """Every file, replaced ones too."""
        return [commit for name in names_in(self.path) if (commit := parse(name))]

    def live(self) -> list[Commit]:
        """The files that hold the table now, oldest first."""
        # A listing made while others commit can hold a newer file and miss an older one.
        self.folder.check_marker()
        for _ in range(5):
            head = self.head()
            commits = list(_chain_of(tuple(names_in(self.path))))
            if not (missing := gaps(commits, head)):
                return commits
        raise DamagedStore(f"{self.path} has lost the file of {missing[0]}. {REPAIR}")

    def head(self) -> int:
        """The table has reached at least this commit. Ask before listing its files, as the mark follows the file."""
        return self.folder.heads.get(self.table.name)

    def intact(self, commit: Commit) -> bool:
        """A file is read for this once, and again only if it has been touched since."""
        path = self.path / commit.name
        touched = path.stat().st_ctime_ns
        if self._checked.get(commit) != touched and checksum(path) == commit.checksum:
            self._checked[commit] = touched
        return self._checked.get(commit) == touched

    def query(self, commits: Sequence[Commit] | None = None, numbered: bool = False) -> str:
        """SQL for the rows of these files, by default the live ones, in today's columns. A damaged one is refused.

        With `numbered`, each row has its file's place among `commits` as `file_index`.
        """
        commits = self.live() if commits is None else commits
        for commit in commits:
            if not self.intact(commit):
                raise DamagedStore(f"{self.path / commit.name} does not match its checksum. {REPAIR}")
        if not commits:
            return f"({self._no_rows})"
        index, files = ", file_index" * numbered, read_parquet(self.path / commit.name for commit in commits)
        return f"({self.typed(f'SELECT *{index} FROM {files}', index)})"

    def append(self, connection: duckdb.DuckDBPyConnection, rows: str) -> None:
        """Commit the rows of a query. The caller holds the commit lock, and has dropped the keys already here."""
        live = self.live()
        number = live[-1].last + 1 if live else 1
        if folded := self._to_fold(live, number):
            rows = f"FROM {self.query(folded)} UNION ALL {self.typed(rows)}"
        self._write(connection, rows, folded[0].first if folded else number, number)

    def replace(self, connection: duckdb.DuckDBPyConnection, rows: str) -> None:
        """Commit the rows of a query as the whole table. The caller holds the commit lock."""
        self._write(connection, rows, 1, self.next_number())

    def next_number(self) -> int:
        return max([self.head(), *(commit.last for commit in self.listed())]) + 1

    def typed(self, rows: str, more: str = "") -> str:
        """The rows of a query in the table's columns. One that the query lacks has its default."""
        filled = {name: f"coalesce({identifier(name)}, {value})" for name, value in self.table.defaults.items()}
        kinds = self.table.columns.items()
        columns = ", ".join(f'{filled.get(name, identifier(name))}::{kind} AS "{name}"' for name, kind in kinds)
        return f"SELECT {columns}{more} FROM (({self._no_rows}) UNION ALL BY NAME ({rows}))"

    def _to_fold(self, live: list[Commit], number: int) -> list[Commit]:
        singles: list[Commit] = []
        size = 0
        for commit in reversed(live):
            if commit.first != commit.last or (own := (self.path / commit.name).stat().st_size) > FOLD_BYTES:
                break
            singles.insert(0, commit)
            if (size := size + own) > FOLD_BYTES:
                return singles
        return singles if number % FOLD == 0 else []

    def _write(self, connection: duckdb.DuckDBPyConnection, rows: str, first: int, last: int) -> None:
        with self.folder.staged(".parquet") as staged:
            try:
                connection.execute(f"COPY ({self.typed(rows)}) TO {literal(staged)} (FORMAT parquet, COMPRESSION zstd)")
            except duckdb.IOException as error:
                raise OSError(str(error)) from error
            commit = Commit(first, last, checksum(staged))
            put_in_place(staged, self.path / commit.name)
            self.folder.heads.set(self.table.name, last)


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


def gaps(commits: Sequence[Commit], head: int) -> list[str]:
    """The commits up to `head`, or up to the last file, that no file holds."""
    starts = [1, *(commit.last + 1 for commit in commits)]
    ends = [*(commit.first - 1 for commit in commits), head]
    return [
        f"commit {start}" if start == end else f"commits {start} to {end}"
        for start, end in zip(starts, ends, strict=True)
        if start <= end
    ]


def checksum(path: Path) -> str:
    digest = xxhash.xxh3_64()
    with path.open("rb", buffering=0) as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
