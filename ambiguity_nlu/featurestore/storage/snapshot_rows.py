"""A dataset as rows of the tables `snapshots`, `snapshot_parts` and `examples`, and back."""

import hashlib
import io
import json
import math
from collections.abc import Iterator
from dataclasses import asdict, replace

import polars as pl

from ambiguity_nlu.data import Data, without_bytes
from ambiguity_nlu.featurestore.storage.mapped_rows import slices
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables.core import EXAMPLES, SNAPSHOT_PARTS, SNAPSHOTS
from ambiguity_nlu.template import Template

PART_ROWS = 16_384
"""It is part of the format, as one process may finish what another began to write."""
_NUMERIC = {"label": pl.Int32(), "votes": pl.List(pl.Int32)}


def content_id(data: Data) -> str:
    digest = hashlib.sha256(json.dumps(_about(data)).encode())
    for frame in (data.rows, data.annotations):
        for part in () if frame is None else slices(frame, PART_ROWS):
            digest.update(without_bytes(part).write_ndjson().encode())
    return digest.hexdigest()[:16]


def keep(store: Storage, name: dict[str, str], data: Data, shared_as: str) -> int:
    """Commit `data` under this config and snapshot, a part at a time. Returns the number of new rows."""
    frames = [data.rows] if data.annotations is None else [data.rows, data.annotations]
    count = max(1, *(math.ceil(frame.height / PART_ROWS) for frame in frames))
    parts = zip(*(_as_parquet(frame, count) for frame in frames), strict=True)
    blobs = (dict(zip(("parquet", "annotations"), part, strict=False)) for part in parts)
    # This row goes first, so that whatever a killed run leaves has a name, and can be removed.
    added = store.append(SNAPSHOTS, [name | _about(data) | next(blobs) | {"shared_as": shared_as, "parts": count}])
    for number, part in enumerate(blobs, 1):
        added += store.append(SNAPSHOT_PARTS, [name | {"part": number} | part])
    return added


def restored(store: Storage, name: dict[str, str]) -> Data | None:
    """None unless all its parts are there."""
    key = pl.DataFrame([name])
    first = store.lookup(SNAPSHOTS, key)
    if first.is_empty():
        return None
    row = first.row(0, named=True)
    later = store.lookup(SNAPSHOT_PARTS, key).sort("part").to_dicts() if row["parts"] > 1 else []
    if 1 + len(later) < row["parts"]:
        return None
    templates = {entry["name"]: Template.of(entry) for entry in json.loads(row["templates"])}
    rows = pl.concat(pl.read_parquet(part["parquet"]) for part in (row, *later))
    data = Data.restored(row["config"], row["kind"], rows, templates, json.loads(row["info"]))
    if not row["annotations"]:
        return data
    return replace(data, annotations=pl.concat(pl.read_parquet(part["annotations"]) for part in (row, *later)))


def is_kept(store: Storage, name: dict[str, str]) -> bool:
    own = "WHERE config = $config AND snapshot = $snapshot"
    later = f"SELECT count(*) FROM {store.log(SNAPSHOT_PARTS).query()} {own}"
    with store.cursor() as connection:
        query = f"SELECT 1 FROM {store.log(SNAPSHOTS).query()} {own} AND parts <= 1 + ({later})"
        return bool(connection.execute(query, name).fetchall())


def _about(data: Data) -> dict[str, str]:
    return {
        "kind": data.kind,
        "info": json.dumps(data.details(), sort_keys=True),
        "templates": json.dumps([asdict(data.templates[name]) for name in sorted(data.templates)]),
    }


def _as_parquet(frame: pl.DataFrame, count: int) -> Iterator[bytes]:
    """So many parts, of which the last may have no rows."""
    parts = slices(frame, PART_ROWS)
    for _ in range(count):
        next(parts, frame.clear()).write_parquet(file := io.BytesIO())
        yield file.getvalue()


def example_rows(data: Data) -> Iterator[pl.DataFrame]:
    """The standard columns that the rows have, and the rest of each row as JSON in `other`."""
    rows, standard = without_bytes(data.rows), {}
    for column in EXAMPLES.columns.keys() & set(data.rows.columns) - {"config", "snapshot", "other", "template_hash"}:
        values, wanted = rows[column], _NUMERIC.get(column, pl.String())
        # A user's own `label` may be words, or `source` a list.
        if values.dtype.is_nested() == wanted.is_nested() and not values.dtype.is_float():
            converted = values.cast(wanted, strict=False)
            if converted.null_count() == values.null_count():
                standard[column] = pl.col(column).cast(wanted)
    rest = [column for column in data.rows.columns if column not in standard]
    columns = {name: standard.get(name, pl.lit(None)) for name in EXAMPLES.columns}
    columns["other"] = pl.struct(pl.selectors.by_name(rest)).struct.json_encode() if rest else pl.lit(None)
    hashes = {name: each.hash for name, each in data.templates.items()}
    columns["template_hash"] = pl.col("template").replace_strict(hashes)
    return (part.select(**columns) for part in slices(rows, PART_ROWS))
