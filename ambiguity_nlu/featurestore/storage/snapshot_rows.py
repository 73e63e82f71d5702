"""A dataset as rows of the tables `snapshots` and `examples`, and back."""

import hashlib
import io
import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from typing import Any

import polars as pl

from ambiguity_nlu.data import Data, without_bytes
from ambiguity_nlu.featurestore.storage.tables.core import EXAMPLES
from ambiguity_nlu.template import Template

PART_ROWS = 50_000
_NUMERIC = {"label": pl.Int32(), "votes": pl.List(pl.Int32)}


def content_id(data: Data) -> str:
    digest = hashlib.sha256(json.dumps(_about(data)).encode())
    for frame in (data.rows, data.annotations):
        for part in () if frame is None else frame.iter_slices(PART_ROWS):
            digest.update(without_bytes(part).write_ndjson().encode())
    return digest.hexdigest()[:16]


def snapshot_row(data: Data) -> dict[str, Any]:
    """All but the columns that name it."""
    return _about(data) | {"parquet": _parquet(data.rows), "annotations": _parquet(data.annotations)}


def restored(row: Mapping[str, Any]) -> Data:
    templates = {entry["name"]: Template.of(entry) for entry in json.loads(row["templates"])}
    rows, details = pl.read_parquet(row["parquet"]), json.loads(row["info"])
    data = Data.restored(row["config"], row["kind"], rows, templates, details)
    return replace(data, annotations=pl.read_parquet(row["annotations"]) if row["annotations"] else None)


def _about(data: Data) -> dict[str, str]:
    return {
        "kind": data.kind,
        "info": json.dumps(data.details(), sort_keys=True),
        "templates": json.dumps([asdict(data.templates[name]) for name in sorted(data.templates)]),
    }


def _parquet(frame: pl.DataFrame | None) -> bytes | None:
    if frame is None:
        return None
    frame.write_parquet(file := io.BytesIO(), row_group_size=PART_ROWS)
    return file.getvalue()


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
