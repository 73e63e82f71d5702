"""Copy what one store has and another lacks. The source is data, never trusted.

Vectors are checked and written anew, and keys are derived again from their text, so no name or number in the source
decides where anything lands.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np

from ambiguity_nlu.errors import BadInput, DamagedStore
from ambiguity_nlu.featurestore.compute.extraction import Request, record, survey
from ambiguity_nlu.featurestore.compute.segment_writer import commit
from ambiguity_nlu.featurestore.compute.selection import Selection
from ambiguity_nlu.featurestore.models.model import Layers, Model, model_id
from ambiguity_nlu.featurestore.storage import segments
from ambiguity_nlu.featurestore.storage.keys import Keys, Pooling, Readout
from ambiguity_nlu.featurestore.storage.segments import RAW_TYPES, Array, runs
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables import TABLES, core
from ambiguity_nlu.featurestore.upkeep.scope import RESULTS, Scope, among
from ambiguity_nlu.progress import progress
from ambiguity_nlu.template import Template
from ambiguity_nlu.truncation import Truncation

BATCH_BYTES = 256 * 2**20
Fetch = Callable[[Iterable[int]], None]
"""Makes these segments of the source present, where they are not all there yet."""


@dataclass(frozen=True)
class Copied:
    vectors: int
    other_rows: int


def merge(target: Storage, source: str | Path, models: Sequence[str] = (), layers: Layers = None) -> Copied:
    """Add another store's results to `target`, whose own values win. The source is only read."""
    other = Storage(source)
    if not other.folder.exists:
        raise BadInput(f"There is no store in {other.path}.")
    return transfer(other, target, Scope.of(other, models, layers))


def transfer(
    source: Storage, target: Storage, scope: Scope, fetch: Fetch | None = None, by_layer: bool = False
) -> Copied:
    """With `by_layer`, each new segment holds one layer, so that layers can be fetched separately."""
    models = {row["model_id"]: _checked(row) for row in source.records(core.MODELS)}
    other_rows = sum(target.append(TABLES[name], source.sql(query)) for name, query in _tables(scope).items())
    vectors = 0
    for request in _requests(source, scope, models):
        for layers in [[layer] for layer in request.layers] if by_layer else [request.layers]:
            vectors += _copy(source, target, Request(request.model, request.keys, layers), fetch)
    return Copied(vectors, other_rows)


def _tables(scope: Scope) -> dict[str, str]:
    """A query for each table but the keys. Part of a store brings only the texts that its own results are about."""
    models = f"FROM stored.models WHERE {among('model_id', scope.model_ids)}"
    queries = {name: f"FROM stored.{name}" for name in TABLES if name != "keys"}
    if not scope.everything:
        keys, pair = scope.keys("stored.keys"), "prompt_hash, template_hash"
        covered = f"""SELECT config, snapshot, template, template_hash FROM stored.examples GROUP BY ALL
                      HAVING bool_and(({pair}) IN (SELECT ({pair}) FROM ({keys})))"""
        results = {table.name: f"FROM stored.{table.name} WHERE {scope.rows(table)}" for table in RESULTS}
        templated = [keys, *(results[table.name] for table in RESULTS if "template_hash" in table.columns)]
        used = " UNION ".join(f"SELECT template, template_hash FROM ({query})" for query in templated)
        rendering = "config, snapshot, template, template_hash"
        queries = {
            "templates": f"FROM stored.templates SEMI JOIN ({used}) USING (template, template_hash)",
            "snapshots": f"FROM stored.snapshots SEMI JOIN ({covered}) USING (config, snapshot)",
            "examples": f"FROM stored.examples SEMI JOIN ({covered}) USING ({rendering})",
            **results,
            "snapshot_uses": f"FROM stored.snapshot_uses SEMI JOIN ({covered}) USING ({rendering})",
        }
    # A signature vouches for files on the machine where it was made, and must not vouch for any here.
    contents = f"SELECT left(content, 64) AS content FROM ({models})"
    aliases = f"SELECT * REPLACE ('' AS signature) FROM stored.aliases SEMI JOIN ({contents}) USING (content)"
    uses = queries.pop("snapshot_uses")  # Last: it makes a snapshot current.
    return queries | {"models": models, "aliases": f"{aliases} WHERE hub_commit ~ '[0-9a-f]*'", "snapshot_uses": uses}


def _checked(row: dict[str, str]) -> Model:
    sound = (
        None not in row.values()
        and row["dtype"] in RAW_TYPES
        and re.fullmatch(r"[0-9a-f]{64}(\+[\w:.-]+)*", row["content"])
    )
    if not sound or row["model_id"] != model_id(row["content"], row["dtype"]):
        raise DamagedStore(f"The source's entry for model {row['model']!r} is not valid, so nothing was copied.")
    return Model.of(row, row["model"])


def _requests(source: Storage, scope: Scope, models: dict[str, Model]) -> Iterator[Request]:
    """The source's keys, as one request for each readout and set of layers."""
    templates = {
        (row["template"], row["template_hash"]): Template(row["template"], row["text"], row["chat"])
        for row in source.records(core.TEMPLATES)
    }
    keys = source.sql(
        f"""SELECT model_id, pooling, stack, truncation, prompt, template, template_hash,
                   list_sort(list_distinct(flatten(list(layers)))) AS layers, min(segment) AS segment, min(row) AS row
            FROM ({scope.keys("stored.keys")}) GROUP BY ALL ORDER BY segment, row"""
    )
    for (model_key, pooling, stack, cut, layers), rows in keys.group_by(
        "model_id", "pooling", "stack", "truncation", "layers"
    ):
        try:
            model, used = models[model_key], [templates[key] for key in rows["template", "template_hash"].iter_rows()]
        except KeyError as error:
            raise DamagedStore(
                f"The source has vectors of a model or template that it does not list: {error}"
            ) from None
        if pooling not in get_args(Pooling):
            raise DamagedStore(f"The source has vectors with the unknown pooling {pooling!r}.")
        readout = Readout(model.id, pooling, stack, Truncation.parse(cut))
        yield Request(model, Keys.of(readout, rows["prompt"].to_list(), used), model.layers(layers, pooling))


def _copy(source: Storage, target: Storage, request: Request, fetch: Fetch | None) -> int:
    missing, model, copied = survey(target, request), request.model, 0
    widths = model.widths(request.keys.readout.pooling)
    with progress(f"Copying {model.name}", len(missing.rows), "prompts") as advance:
        for rows, layers in missing.groups(request.layers):
            for keys in _batches(source, request.keys[np.sort(rows)], layers, sum(widths[layer] for layer in layers)):
                places = source.index.locate(keys.numbers(), layers)
                if not places.segment.all() or (places.tokens < 1).any() or np.ptp(places.tokens, axis=1).any():
                    raise DamagedStore("The source's keys do not match their prompts, or were removed meanwhile.")
                if fetch:
                    fetch(np.unique(places.segment).tolist())
                vectors = {}
                for column, layer in enumerate(layers):
                    selection = Selection(
                        source.folder.segments, places[:, [column]], [layer], widths[layer], model.dtype
                    )
                    vectors[layer] = _finite(selection.rows()[:, 0])
                commit(target, keys, vectors, places.tokens[:, 0])
                copied += len(keys) * len(layers)
                advance(len(keys))
    record(target, request, missing)
    return copied


def _batches(source: Storage, keys: Keys, layers: list[int], width: int) -> Iterator[Keys]:
    tokens = source.index.locate(keys.numbers(), layers[:1]).tokens[:, 0].astype(np.int64)
    if tokens.max() > (1 if keys.readout.pooling != "none" else 2**20):
        raise DamagedStore("The source's keys claim more rows than a prompt can have.")
    return (keys[run] for run in runs((tokens.cumsum() - 1) * width * 4 // BATCH_BYTES))


def _finite(vectors: Array) -> Array:
    if not np.isfinite(segments.as_float32(vectors)).all():
        raise DamagedStore("The source holds vectors that are not finite, which no store computes.")
    return vectors
