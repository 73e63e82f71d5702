"""Datasets' rows, kept by content hash, so that a rebuild cannot change the labels under an old result."""

import hashlib
import io
import json
import time
from collections.abc import Iterator
from dataclasses import asdict

import polars as pl

from ambiguity_nlu.data import Data, without_bytes
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables.core import EXAMPLES, SNAPSHOT_USES, SNAPSHOTS
from ambiguity_nlu.template import Template

PART_ROWS = 50_000
_NUMERIC = {"label": pl.Int32(), "votes": pl.List(pl.Int32)}


def save(store: Storage, data: Data) -> str:
    """Make `data` its config's latest snapshot. Other renderings of the same rows join that snapshot."""
    built = data.base or data
    about = {
        "kind": built.kind,
        "info": json.dumps(built.details(), sort_keys=True),
        "templates": json.dumps([asdict(built.templates[name]) for name in sorted(built.templates)]),
    }
    digest = hashlib.sha256(json.dumps(about).encode())
    for part in built.rows.iter_slices(PART_ROWS):
        digest.update(without_bytes(part).write_ndjson().encode())
    name = {"config": data.name, "snapshot": digest.hexdigest()[:16]}
    if not store.writable:
        return name["snapshot"]

    rendered = "prompt" in data.rows.columns
    used = {(each, data.templates[each].hash) for each in data.rows["template"].unique()} if rendered else {("", "")}
    current = store.sql(
        "SELECT template, template_hash FROM snapshot_uses WHERE config = $config AND snapshot = $snapshot", name
    )
    if used <= set(current.iter_rows()):
        return name["snapshot"]

    built.rows.write_parquet(parquet := io.BytesIO(), row_group_size=PART_ROWS)
    store.append(SNAPSHOTS, [name | about | {"parquet": parquet.getvalue()}])
    if rendered:
        store.remember_templates(data.templates.values())
        for examples in _examples(data):
            store.append(EXAMPLES, examples.with_columns(**{key: pl.lit(value) for key, value in name.items()}))
    # Last, so that a snapshot is never the latest before all its rows are there. Later than any other clock, too.
    latest = max((row["used_ns"] for row in store.records(SNAPSHOT_USES)), default=0)
    use = name | {"used_ns": max(time.time_ns(), latest + 1)}
    store.append(SNAPSHOT_USES, [use | {"template": each, "template_hash": digest} for each, digest in used])
    return name["snapshot"]


def load(store: Storage, config: str) -> Data | None:
    found = store.sql(
        "FROM stored.snapshots SEMI JOIN snapshot_uses USING (config, snapshot) WHERE config = ?", [config]
    )
    if found.is_empty():
        return None
    row = found.row(0, named=True)
    templates = {entry["name"]: Template(**entry) for entry in json.loads(row["templates"])}
    return Data.restored(config, row["kind"], pl.read_parquet(row["parquet"]), templates, json.loads(row["info"]))


def _examples(data: Data) -> Iterator[pl.DataFrame]:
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
    shaped = rows.lazy().select(
        *(
            standard.get(name, pl.lit(None).alias(name))
            for name in EXAMPLES.columns
            if name not in ("other", "template_hash")
        ),
        other=pl.struct(pl.selectors.by_name(rest)).struct.json_encode() if rest else None,
        template_hash=pl.col("template").replace_strict({name: each.hash for name, each in data.templates.items()}),
    )
    return (shaped.slice(start, PART_ROWS).collect() for start in range(0, len(rows), PART_ROWS))
