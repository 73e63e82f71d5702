"""Datasets' rows, kept by content, so that neither a rebuild nor a namesake changes the labels under a result."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

import polars as pl

from ambiguity_nlu.data import Data
from ambiguity_nlu.featurestore.storage.dataset_names import (
    MERGED,
    REBUILT,
    Version,
    follows,
    free_name,
    origin_of,
    stem,
    versions,
)
from ambiguity_nlu.featurestore.storage.shareable import shareable
from ambiguity_nlu.featurestore.storage.snapshot_rows import content_id, example_rows, is_kept, keep, restored
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables.core import EXAMPLES, FORMAT_1, SNAPSHOT_RUNS, SNAPSHOT_USES
from ambiguity_nlu.progress import note

_STORED = "store:"


@dataclass(frozen=True)
class Snapshot:
    """A dataset as a store holds it."""

    name: str
    """What SQL calls it, in the column `config`."""
    id: str
    """The hash of its content."""


def save(store: Storage, data: Data, model_ids: Sequence[str] = ()) -> Snapshot:
    """Keep `data`, and that these models were run on it. Other renderings of the same rows join one snapshot."""
    with store.folder.lock("datasets") if store.writable else nullcontext():
        held = versions(store)
        version = _place(store, data.name, data.base or data, held)
        if store.writable:
            _keep_rows(store, data, version)
            key = {"config": version.config, "snapshot": version.snapshot}
            if new := [
                run for each in model_ids if (run := key | {"model_id": each}) not in store.records(SNAPSHOT_RUNS)
            ]:
                store.append(SNAPSHOT_RUNS, new)
            _keep_use(store, data, version, held)  # Last, so that it is never the latest before its rows are there.
    if version.name != data.name:
        note(f"The store holds another dataset named {data.name}, so this one is {version.name} there.")
    earlier = next((each for each in held if each.name == version.name and each.snapshot != version.snapshot), None)
    if earlier and store.writable:
        note(
            f"{version.name} now means this version. The earlier one is kept as {replace(earlier, latest=False).name}."
        )
    return Snapshot(version.name, version.snapshot)


def load(store: Storage, name: str) -> Data | None:
    """The dataset that SQL shows under this name."""
    named = (each for each in versions(store) if name in (each.name, f"{each.config}@{each.snapshot[:8]}"))
    version = next(named, None)
    return read(store, version) if version else None


def read(store: Storage, version: Version) -> Data | None:
    data = restored(store, {"config": version.config, "snapshot": version.snapshot})
    return data and replace(data, name=version.name, origin=_STORED + version.snapshot)


def _place(store: Storage, name: str, built: Data, held: list[Version]) -> Version:
    """The version that `built` is, or is to become."""
    namesakes = [each for each in reversed(held) if stem(each.config) == stem(name)]
    namesakes.sort(key=lambda each: each.name != name)
    for each in namesakes:
        if built.origin == _STORED + each.snapshot and _is_same(built, read(store, each)):
            return each
    snapshot, origin = content_id(built), origin_of(built)
    new = Version("", snapshot, "", origin, 0, latest=True)
    latest = [each for each in namesakes if each.latest]
    for each in namesakes:
        if each.snapshot == snapshot and (each.latest or each.origin is None):
            # A copy of a file does not take over the name, or editing the copy would hide the original.
            owned = each.origin not in (None, FORMAT_1, MERGED)
            return each if owned else replace(new, config=each.config)
    for each in latest:
        if follows(origin, each.origin):
            return replace(new, config=each.config)
    for each in latest:
        if each.origin == MERGED and each.snapshot == content_id(shareable(built)):
            return replace(new, config=each.config)
        if each.origin == FORMAT_1 and (built.origin.startswith(REBUILT) or _extends(built, read(store, each))):
            return replace(new, config=each.config)
    return replace(new, config=free_name(stem(name) if "@" in name else name, {each.config for each in held}))


def _is_same(data: Data, stored: Data | None) -> bool:
    return stored is not None and content_id(data) == content_id(stored)


def _extends(data: Data, stored: Data | None) -> bool:
    """Whether it has all the stored texts, with their labels. Format 1 did not record where a dataset came from."""
    if stored is None or stored.kind != data.kind:
        return False
    columns = [*(stored.fields or ["prompt"]), *{"label"}.intersection(stored.rows.columns)]
    if not set(columns) <= set(data.rows.columns) & set(stored.rows.columns):
        return False
    old, new = (each.rows.select(pl.struct(columns).struct.json_encode()).to_series() for each in (stored, data))
    return bool(old.is_in(new.implode()).all())


def _keep_rows(store: Storage, data: Data, version: Version) -> None:
    """Each table is asked for itself, as a repair can have left any one of them short."""
    built, name = data.base or data, {"config": version.config, "snapshot": version.snapshot}
    own = "WHERE config = $config AND snapshot = $snapshot"
    with store.cursor() as connection:
        counting = f"SELECT (template, template_hash), count(*) FROM {store.log(EXAMPLES).query()} {own} GROUP BY ALL"
        counts = dict(connection.execute(counting, name).fetchall())
    if not is_kept(store, name):
        keep(store, name, built, content_id(shareable(built)))
    if _is_rendered(data):
        store.remember_templates(data.templates.values())
        if not counts or _has_more(data, counts):
            for examples in example_rows(data):
                store.append(EXAMPLES, examples.with_columns(**{key: pl.lit(value) for key, value in name.items()}))


def _has_more(data: Data, counts: dict[tuple[str, str], int]) -> bool:
    """Whether it has more rows under some template than `counts` gives for that template's name and hash."""
    sizes = data.rows.group_by("template").agg(pl.col("id").n_unique()).iter_rows()
    return any(counts.get((each, data.templates[each].hash), 0) < size for each, size in sizes)


def _keep_use(store: Storage, data: Data, version: Version, held: list[Version]) -> None:
    used = (
        {(each, data.templates[each].hash) for each in data.rows["template"].unique()}
        if _is_rendered(data)
        else {("", "")}
    )
    name = {"config": version.config, "snapshot": version.snapshot}
    uses = sorted(
        (row for row in store.records(SNAPSHOT_USES) if name.items() <= row.items()), key=lambda row: row["used_ns"]
    )
    if version in held and used <= {row["template"]: row["template_hash"] for row in uses}.items():
        return
    # Later than any other clock, unless it is an earlier version, which must stay one.
    now = max([time.time_ns(), *(each.used_ns + 1 for each in held)]) if version.latest else version.used_ns + 1
    use = name | {"used_ns": now, "origin": version.origin or MERGED}
    store.append(SNAPSHOT_USES, [use | {"template": each, "template_hash": digest} for each, digest in used])


def _is_rendered(data: Data) -> bool:
    return bool(data.templates) and "prompt" in data.rows.columns
