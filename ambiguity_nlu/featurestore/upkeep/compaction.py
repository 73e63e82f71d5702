"""Join small segments, leave removed vectors behind, and delete the files that nothing needs."""

import shutil
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from ambiguity_nlu.featurestore.storage import segments
from ambiguity_nlu.featurestore.storage.log import Commit, Log
from ambiguity_nlu.featurestore.storage.segments import Segment, file_name, runs
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables import TABLES
from ambiguity_nlu.featurestore.storage.tables.core import KEYS
from ambiguity_nlu.progress import progress
from ambiguity_nlu.whole_files import names_in, put_in_place

GRACE_MINUTES = 60
"""How long a replaced file stays, for readers that found it before it was replaced."""
SMALL_BYTES = 64 * 2**20
TARGET_BYTES = 256 * 2**20
ABANDONED_SECONDS = 24 * 3600
"""A file in `incoming` that is this old has no writer."""


@dataclass(frozen=True)
class Compacted:
    segments_before: int
    segments_after: int
    freed_bytes: int
    waiting_bytes: int
    """In replaced files that a later `compact` deletes, once their grace has passed."""


def compact(store: Storage, grace_minutes: float = GRACE_MINUTES) -> Compacted:
    with store.folder.lock("upkeep"):
        before = _segment_count(store)
        freed = _sweep(store, grace_minutes)[0]  # First, as the disk may be full.
        units = live_units(store, store.log(KEYS).query())
        if moves := copy_out(store, units.filter(pl.col("segment").is_in(_worth_moving(store, units)))):
            repoint(store, "FROM stored_keys", moves)
        for log in map(store.log, TABLES.values()):
            with store.folder.lock(), store.cursor() as connection:
                if len(live := log.live()) > 1:
                    log.replace(connection, f"FROM {log.query(live)}")
        freed_now, waiting = _sweep(store, grace_minutes)
        return Compacted(before, _segment_count(store), freed + freed_now, waiting)


def live_units(store: Storage, keys: str, **frames: pl.DataFrame) -> pl.DataFrame:
    """Each stored input once, with the layers that some key still names. Those of one `kind` can share a segment."""
    with store.cursor() as connection:
        for name, frame in frames.items():
            connection.register(name, frame.to_arrow())
        return connection.sql(
            f"""SELECT segment, row, tokens, layers,
                       dense_rank() OVER (ORDER BY model_id, pooling, stack, layers) AS kind
                FROM (SELECT model_id, pooling, stack, segment, row, tokens,
                             list_sort(list_distinct(flatten(list(layers)))) AS layers FROM {keys} GROUP BY ALL)
                ORDER BY kind, segment, row"""
        ).pl()


def copy_out(store: Storage, units: pl.DataFrame) -> list[pl.DataFrame]:
    """Write these units into new segments, and say where each went. The caller holds the upkeep lock."""
    moves = []
    with progress("Copying", len(units), "prompts") as advance:
        for alike in units.partition_by("kind"):
            layers = alike["layers"][0].to_list()
            size = Segment(store.folder.segments, alike["segment"][0]).row_bytes(layers)
            ends = alike["tokens"].cast(pl.Int64).cum_sum().to_numpy()
            for part in (alike[run] for run in runs((ends - 1) * size // TARGET_BYTES)):
                moves.append(_copy(store, part, layers))
                advance(len(part))
    return moves


def repoint(store: Storage, kept: str, moves: list[pl.DataFrame], **frames: pl.DataFrame) -> None:
    """Commit the keys that the query `kept` gives from `stored_keys`, each pointing to where its vectors went."""
    schema = dict.fromkeys(("segment", "row", "new_segment", "new_row"), pl.Int64)
    with store.folder.lock(), store.cursor() as connection:
        connection.execute(f"CREATE TEMP VIEW stored_keys AS FROM {store.log(KEYS).query()}")
        for name, frame in {"moves": pl.concat([pl.DataFrame(schema=schema), *moves]), **frames}.items():
            connection.register(name, frame.to_arrow())
        store.log(KEYS).replace(
            connection,
            f"""SELECT * REPLACE (coalesce(new_segment, segment) AS segment, coalesce(new_row, row) AS row)
                FROM ({kept}) LEFT JOIN moves USING (segment, row)""",
        )


def _copy(store: Storage, units: pl.DataFrame, layers: list[int]) -> pl.DataFrame:
    files, rows, tokens = (units[name].to_numpy() for name in ("segment", "row", "tokens"))
    parts: dict[int, list[segments.Array]] = {layer: [] for layer in layers}
    for run in runs(files):
        opened, wanted = Segment(store.folder.segments, int(files[run.start])), segments.spans(rows[run], tokens[run])
        for layer in layers:
            parts[layer].append(opened.read(layer, wanted))
    with segments.staged(store.folder, {layer: np.concatenate(parts.pop(layer)) for layer in layers}) as new:
        put_in_place(new.path, store.folder.segments / file_name(new.id))
    return units.select("segment", "row", new_segment=new.id, new_row=tokens.cumsum() - tokens).cast(pl.Int64)


def _worth_moving(store: Storage, units: pl.DataFrame) -> list[int]:
    """Segments that hold removed vectors, and small ones that have others of their kind to join."""
    live = units.group_by("segment").agg(
        pl.col("kind").first(), cells=(pl.col("tokens") * pl.col("layers").list.len()).sum()
    )
    wasteful, small = [], []
    for segment, cells in live.select("segment", "cells").iter_rows():
        opened = Segment(store.folder.segments, segment)
        if cells < opened.cells():
            wasteful.append(segment)
        elif opened.size < SMALL_BYTES:
            small.append(segment)
    candidates = live.filter(pl.col("segment").is_in(wasteful + small))
    return [*wasteful, *candidates.filter(pl.len().over("kind") > 1)["segment"]]


def _sweep(store: Storage, grace_minutes: float) -> tuple[int, int]:
    """Delete what was replaced long enough ago. Returns the bytes freed, and the bytes that must wait.

    A segment that no key file has ever named is left to `verify`: it may be all that remains after a lost key file.
    """
    due: list[Path] = []
    waiting: list[Path] = []
    with store.folder.lock():
        for log in map(store.log, TABLES.values()):
            live, listed = log.live(), log.listed()
            log.query(live)  # While a live file is damaged, the ones that it replaced may be needed.
            expired = _expired(log, listed, time.time() - 60 * grace_minutes)
            lingering = set(listed) - set(live) - expired
            if log.table is KEYS:
                needed, wanted = named_segments(store, live), named_segments(store, lingering)
                # Segments go before the key files that name them, so that a kill leaves no stray segment.
                due += [store.folder.segments / file_name(n) for n in named_segments(store, expired) - needed - wanted]
                waiting += [store.folder.segments / file_name(segment) for segment in wanted - needed]
            due += [log.path / commit.name for commit in sorted(expired, key=lambda commit: commit.last)]
            waiting += [log.path / commit.name for commit in lingering]
    freed = _size(due)
    for path in due:
        path.unlink(missing_ok=True)
    for path in (store.folder.incoming / name for name in names_in(store.folder.incoming)):
        with suppress(FileNotFoundError):
            if path.stat().st_mtime < time.time() - ABANDONED_SECONDS:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
    return freed, _size(waiting)


def named_segments(store: Storage, commits: Collection[Commit]) -> set[int]:
    """The segments named in those of these key files that can be read."""
    log = store.log(KEYS)
    with store.cursor() as connection:
        rows = connection.execute(f"SELECT DISTINCT segment FROM {log.query(list(filter(log.intact, commits)))}")
        return {segment for (segment,) in rows.fetchall()}


def _expired(log: Log, listed: list[Commit], before: float) -> set[Commit]:
    old = [each for each in listed if each.first < each.last and (log.path / each.name).stat().st_mtime <= before]
    return {commit for commit in listed if any(new.first <= commit.first and commit.last < new.last for new in old)}


def _segment_count(store: Storage) -> int:
    return len(named_segments(store, store.log(KEYS).live()))


def _size(paths: list[Path]) -> int:
    return sum(path.stat().st_size for path in paths if path.exists())
