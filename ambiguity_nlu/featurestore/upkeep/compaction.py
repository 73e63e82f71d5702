"""Join small segments and table files, and leave removed vectors behind."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ambiguity_nlu.checks import checked
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.storage import segments
from ambiguity_nlu.featurestore.storage.segments import Segment, file_name, runs
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables import TABLES
from ambiguity_nlu.featurestore.storage.tables.core import KEYS
from ambiguity_nlu.featurestore.upkeep.sweeping import named_segments, sweep
from ambiguity_nlu.progress import progress
from ambiguity_nlu.whole_files import put_in_place

GRACE_MINUTES = 60
"""How long a replaced file stays, for readers that found it before it was replaced."""
SMALL_BYTES = 64 * 2**20
TARGET_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Compacted:
    """What `compact` did."""

    segments_before: int
    segments_after: int
    freed_bytes: int
    waiting_bytes: int
    """In replaced files that a later `compact` deletes, once their grace has passed."""


@checked
def compact(store: Storage, grace: float = GRACE_MINUTES) -> Compacted:
    """Join small segments, and free the space of removed rows.

    A replaced file is kept for `grace` minutes, for those who are reading it, and goes in a later call. Files that
    hold removed text are deleted at once, and so then is the folder `set-aside`.
    """
    if not grace >= 0:
        raise BadInput(f"grace is a number of minutes from 0 up, not {grace}.")
    if not store.folder.exists:
        return Compacted(0, 0, 0, 0)
    with store.folder.lock("upkeep"):
        before = _segment_count(store)
        freed = sweep(store, grace)[0]  # First, as the disk may be full.
        units = live_units(store, store.log(KEYS).query())
        if moves := copy_out(store, units.filter(pl.col("segment").is_in(_worth_moving(store, units)))):
            repoint(store, "FROM stored_keys", moves)
        for log in map(store.log, TABLES.values()):
            with store.folder.lock(), store.cursor() as connection:
                if len(live := log.live()) > 1:
                    log.replace(connection, f"FROM {log.query(live)}")
        freed_now, waiting = sweep(store, grace)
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


def _segment_count(store: Storage) -> int:
    return len(named_segments(store, store.log(KEYS).live()))
