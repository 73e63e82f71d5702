"""Copy vectors from one store to another. The source is data, never trusted.

Vectors are checked and written anew, and keys are derived again from their text, so no name or number in the source
decides where anything lands.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields
from typing import get_args

import numpy as np
import pyarrow as pa

from ambiguity_nlu.errors import DamagedStore
from ambiguity_nlu.featurestore.compute.extraction import Request, record, survey
from ambiguity_nlu.featurestore.compute.segment_writer import commit
from ambiguity_nlu.featurestore.compute.selection import Selection
from ambiguity_nlu.featurestore.models.model import Model
from ambiguity_nlu.featurestore.storage import segments
from ambiguity_nlu.featurestore.storage.keys import Keys, Pooling, Readout
from ambiguity_nlu.featurestore.storage.segments import Array, runs
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables.core import TEMPLATES
from ambiguity_nlu.featurestore.upkeep.portion import Portion
from ambiguity_nlu.progress import progress
from ambiguity_nlu.template import Template
from ambiguity_nlu.truncation import Truncation

BATCH_BYTES = 256 * 2**20
Fetch = Callable[[Iterable[int]], None]
"""Makes these segments of the source present, where they are not all there yet."""


def copy_vectors(portion: Portion, target: Storage, models: dict[str, Model], fetch: Fetch | None) -> Iterator[int]:
    """Yields the number of vectors after each commit. For the Hub, a segment holds one layer, to be fetched alone."""
    for request, lengths in _requests(portion, models):
        for layers in [[layer] for layer in request.layers] if portion.leaving else [request.layers]:
            yield from _copy(portion.source, target, Request(request.model, request.keys, layers), lengths, fetch)


def _requests(portion: Portion, models: dict[str, Model]) -> Iterator[tuple[Request, pa.Array]]:
    """The source's keys, as one request for each readout and set of layers, with each prompt's length in tokens."""
    templates = {(row["template"], row["template_hash"]): Template.of(row) for row in portion.source.records(TEMPLATES)}
    parts = [field.name for field in fields(Readout)]
    keys = portion.source.sql(
        f"""SELECT {", ".join(parts)}, prompt, template, template_hash, max(length) AS length,
                   list_sort(list_distinct(flatten(list(layers)))) AS layers, min(segment) AS segment, min(row) AS row
            FROM ({portion.keys}) GROUP BY ALL ORDER BY segment, row"""
    )
    for _, rows in keys.group_by(*parts, "layers", maintain_order=True):
        first = rows.row(0, named=True)
        try:
            model = models[first["model_id"]]
            used = [templates[key] for key in rows["template", "template_hash"].iter_rows()]
        except KeyError as error:
            raise DamagedStore(
                f"The source has vectors of a model or template that it does not list: {error}"
            ) from None
        if first["pooling"] not in get_args(Pooling):
            raise DamagedStore(f"The source has vectors with the unknown pooling {first['pooling']!r}.")
        first["truncation"] = Truncation.parse(first["truncation"])
        readout = Readout(*(first[part] for part in parts))
        wanted = Keys.of(readout, rows["prompt"].to_list(), used)
        yield Request(model, wanted, model.layers(first["layers"], first["pooling"])), rows["length"].to_arrow()


def _copy(source: Storage, target: Storage, request: Request, lengths: pa.Array, fetch: Fetch | None) -> Iterator[int]:
    missing, model = survey(target, request), request.model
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
                commit(target, keys, vectors, places.tokens[:, 0], lengths.take(keys.rows))
                advance(len(keys))
                yield len(keys) * len(layers)
    record(target, request, missing)


def _batches(source: Storage, keys: Keys, layers: list[int], width: int) -> Iterator[Keys]:
    tokens = source.index.locate(keys.numbers(), layers[:1]).tokens[:, 0].astype(np.int64)
    if tokens.max() > (1 if keys.readout.pooling != "none" else 2**20):
        raise DamagedStore("The source's keys claim more rows than a prompt can have.")
    return (keys[run] for run in runs((tokens.cumsum() - 1) * width * 4 // BATCH_BYTES))


def _finite(vectors: Array) -> Array:
    if not np.isfinite(segments.as_float32(vectors)).all():
        raise DamagedStore("The source holds vectors that are not finite, which no store computes.")
    return vectors
