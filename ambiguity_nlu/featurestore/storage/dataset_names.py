"""Which name a dataset's content gets in a store, so that no dataset hides another.

A name, such as `tweets` or `tweets~2`, stands for its latest version. An earlier one is `tweets@3fa2c1d0`.
"""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

from ambiguity_nlu.data import Data
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables.core import SNAPSHOT_USES, SNAPSHOTS
from ambiguity_nlu.template import text_hash

MERGED = "merged"
"""The origin of what came from another store."""
REBUILT = ("catalog:", "built:")


@dataclass(frozen=True)
class Version:
    config: str
    snapshot: str
    shared_as: str
    """The id of what a push sends of it."""
    origin: str | None
    """As `origin_of` gives it. None where no use of it is recorded, as after a repair."""
    used_ns: int
    latest: bool

    @property
    def name(self) -> str:
        return self.config if self.latest else f"{self.config}@{self.snapshot[:8]}"


def versions(store: Storage) -> list[Version]:
    """Every snapshot, the least recently used first."""
    with store.cursor() as connection:
        rows = connection.execute(
            f"""WITH used AS (
                    SELECT config, snapshot, arg_max(origin, used_ns) AS origin, max(used_ns) AS used_ns
                    FROM {store.log(SNAPSHOT_USES).query()} GROUP BY ALL
                ), kept AS (SELECT config, snapshot, shared_as FROM {store.log(SNAPSHOTS).query()})
                SELECT config, snapshot, coalesce(shared_as, snapshot), origin, coalesce(used_ns, 0) AS time,
                       snapshot = arg_max(snapshot, time) OVER (PARTITION BY config)
                FROM used FULL JOIN kept USING (config, snapshot) ORDER BY time, config, snapshot"""
        ).fetchall()
    return [Version(*row) for row in rows]


def stem(name: str) -> str:
    return re.sub(r"(~\d+)?(@[0-9a-f]{8})?$", "", name, count=1)


def free_name(wanted: str, taken: Collection[str]) -> str:
    numbered = (f"{stem(wanted)}~{number}" for number in count(2))
    return next(name for name in chain([wanted], numbered) if name not in taken)


def origin_of(data: Data) -> str:
    """A digest of where data came from and how it was read. For a file, a colon and a digest of its state follow."""
    if data.origin.startswith(REBUILT):
        return text_hash(data.origin)[:16]
    reading = json.dumps([data.origin, data.kind, data.roles, data.scale, data.rules], sort_keys=True)
    if not data.origin.startswith(("file:", "memory")):
        return text_hash(reading)[:16]
    paths = [Path(part) for part in re.split(r"\+?file:|:", data.origin) if part.startswith("/")]
    files = sorted(file for path in paths for file in (path, *path.glob("*")) if file.is_file())
    state = [(file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return f"{text_hash(reading)[:16]}:{text_hash(str(state))[:8]}"


def follows(origin: str, earlier: str | None) -> bool:
    """Whether other content from `origin` is a new version. From an unchanged file, it is another reading."""
    source, _, state = origin.partition(":")
    return (earlier or "").partition(":")[0] == source and (not state or origin != earlier)
