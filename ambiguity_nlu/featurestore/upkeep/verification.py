"""Check every file against its checksums, and set the bad ones aside so that only their rows are computed again."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from ambiguity_nlu.checks import checked
from ambiguity_nlu.errors import BadInput, DamagedStore
from ambiguity_nlu.featurestore.storage import segments
from ambiguity_nlu.featurestore.storage.folder import MARKER
from ambiguity_nlu.featurestore.storage.log import chain, gaps
from ambiguity_nlu.featurestore.storage.segments import Array, Segment, file_name
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables import TABLES
from ambiguity_nlu.featurestore.storage.tables.core import KEYS
from ambiguity_nlu.featurestore.upkeep.compaction import copy_out, live_units, repoint
from ambiguity_nlu.featurestore.upkeep.sweeping import named_segments
from ambiguity_nlu.progress import progress
from ambiguity_nlu.whole_files import names_in

_SURVIVORS = """
    FROM (SELECT * EXCLUDE (lost) REPLACE (list_filter(layers, lambda n: n NOT IN coalesce(lost, [])) AS layers)
          FROM {keys} LEFT JOIN losses USING (segment, row))
    WHERE len(layers) > 0"""


@dataclass(frozen=True)
class Fault:
    fault: Literal["missing", "truncated", "altered", "orphaned"]
    file: str
    """Within the store."""
    prompts: int | None = None
    """How many prompts lose vectors, where that can be told."""


@checked
def verify(store: Storage, repair: bool = False) -> pl.DataFrame:
    """Check every file, and return a row for each one that is missing, truncated, altered or orphaned.

    An orphan, a segment that no key names, is harmless: a killed writer can leave one. `repair` moves bad files to
    `set-aside` and keeps all good rows, so that a rerun of the same commands computes only what was lost.
    """
    if not store.folder.exists:
        raise BadInput(f"There is no store in {store.path}.")
    store = Storage(store.path)  # One that has trusted no file yet.
    if repair:
        store.folder.create()
    with _locked(store, "upkeep"):
        with _locked(store, "commit"):
            marker = list(_check_marker(store, repair))
            faults = list(_check_tables(store, repair))
            present = [name for name in names_in(store.folder.segments) if not name.startswith(".")]
            named = set(map(file_name, named_segments(store, store.log(KEYS).listed())))
            faults += [Fault("orphaned", f"segments/{name}", 0) for name in sorted(set(present) - named)]
        log = store.log(KEYS)
        units = live_units(store, log.query(list(filter(log.intact, chain(log.listed())))))
        damaged, losses = _check_segments(store, units)
        if repair and damaged:
            hurt = f"(FROM {log.query()} SEMI JOIN losses USING (segment))"
            moves = copy_out(store, live_units(store, f"({_SURVIVORS.format(keys=hurt)})", losses=losses))
            repoint(store, _SURVIVORS.format(keys="stored_keys"), moves, losses=losses)
        faults += damaged
        for fault in faults if repair else ():
            _set_aside(store, store.path / fault.file)
    schema = {"fault": pl.String, "file": pl.String, "prompts": pl.Int64}
    return pl.DataFrame(map(astuple, marker + faults), schema=schema, orient="row")


def _locked(store: Storage, name: str) -> AbstractContextManager[Any]:
    return store.folder.lock(name) if store.writable else nullcontext()


def _check_marker(store: Storage, repair: bool) -> Iterator[Fault]:
    if not store.folder.marked:
        yield Fault("altered" if (store.path / MARKER).exists() else "missing", MARKER, 0)
        if repair:
            store.folder.write_marker()


def _check_tables(store: Storage, repair: bool) -> Iterator[Fault]:
    for log in map(store.log, TABLES.values()):
        head, listed, place = log.head(), log.listed(), f"tables/{log.table.name}"
        faults = [Fault("missing", f"{place}/{gap}") for gap in gaps(chain(listed), head)]
        for commit in chain(listed):
            if not log.intact(commit):
                whole = (log.path / commit.name).read_bytes().endswith(b"PAR1")
                faults.append(Fault("altered" if whole else "truncated", f"{place}/{commit.name}"))
        if repair and faults:
            # The files that a damaged one replaced stand in for it, unless they hold text that has been removed.
            removal = store.folder.removals.get(log.table.name)
            sound = [commit for commit in listed if commit.last >= removal and log.intact(commit)]
            with store.cursor() as connection:
                log.replace(connection, f"FROM {log.query(chain(sound))}")
        yield from faults


def _check_segments(store: Storage, units: pl.DataFrame) -> tuple[list[Fault], pl.DataFrame]:
    """The damaged segments, and for each of their prompts the layers that it has lost."""
    faults, losses = [], [pl.DataFrame(schema={"segment": pl.Int64, "row": pl.Int32, "lost": pl.Int16})]
    with progress("Verifying", len(units), "prompts") as advance:
        for (segment,), held in units.group_by("segment"):
            rows, tokens, found = held["row"].to_numpy(), held["tokens"].to_numpy(), []
            for layer in held["layers"].explode().unique():
                bad = _bad_rows(store, segment, layer, int((rows + tokens).max()))
                hit = np.searchsorted(bad, rows + tokens) > np.searchsorted(bad, rows)
                if hit.any():
                    found.append(held.filter(hit).select("segment", "row", lost=pl.lit(layer, pl.Int16)))
            if found:
                losses += found
                lost = pl.concat(found)["row"].n_unique()
                faults.append(Fault(_kind(store, segment), f"segments/{file_name(segment)}", lost))
            advance(len(held))
    return faults, pl.concat(losses).group_by("segment", "row").agg("lost")


def _bad_rows(store: Storage, segment: int, layer: int, needed: int) -> Array:
    try:
        return Segment(store.folder.segments, segment).altered_rows(layer, needed)
    except DamagedStore:
        return np.arange(needed)


def _kind(store: Storage, segment: int) -> Literal["missing", "truncated", "altered"]:
    path = store.folder.segments / file_name(segment)
    if not path.exists():
        return "missing"
    return "truncated" if segments.is_cut_short(path) else "altered"


def _set_aside(store: Storage, path: Path) -> None:
    if path.exists():
        target = store.folder.aside / path.relative_to(store.path)
        target.parent.mkdir(parents=True, exist_ok=True)
        path.replace(target)
