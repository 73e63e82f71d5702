"""Copy stored vectors out of their segments, in the order asked."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ambiguity_nlu.errors import BadInput, DamagedStore, StoreError
from ambiguity_nlu.featurestore.compute.counts import Counts
from ambiguity_nlu.featurestore.compute.cuts import settled
from ambiguity_nlu.featurestore.compute.extraction import fill_vectors
from ambiguity_nlu.featurestore.compute.request import Request
from ambiguity_nlu.featurestore.compute.runner import Runner
from ambiguity_nlu.featurestore.storage.index import Places
from ambiguity_nlu.featurestore.storage.segments import RAW_TYPES, Array, Segment, as_tensor, runs, spans


@dataclass(frozen=True)
class Selection:
    """Vectors that are all stored, and where."""

    folder: Path
    places: Places
    layers: list[int]
    width: int
    dtype: str
    unpooled: bool = False

    def read(self, prompts: slice | list[int] = slice(None)) -> Any:
        tensor = as_tensor(self.rows(prompts))
        return list(tensor.split(self.places.tokens[prompts, 0].tolist())) if self.unpooled else tensor

    def rows(self, prompts: slice | list[int] = slice(None)) -> Array:
        """[rows, layers, width]: a row for each prompt, or for each of its tokens."""
        segment, row, tokens = self.places.segment[prompts], self.places.row[prompts], self.places.tokens[prompts, 0]
        if (tokens > 1).any():
            segment, row = np.repeat(segment, tokens, axis=0), spans(row, tokens)
        result = np.empty((len(row), len(self.layers), self.width), RAW_TYPES[self.dtype])

        # Layers that were computed together lie in the same places: they are sorted once, and each file opened once.
        together: dict[bytes, list[int]] = {}
        for column in range(len(self.layers)):
            together.setdefault(segment[:, column].tobytes() + row[:, column].tobytes(), []).append(column)
        for columns in together.values():
            order = np.lexsort((row[:, columns[0]], segment[:, columns[0]]))
            files, rows = segment[order, columns[0]], row[order, columns[0]]
            for run in runs(files):
                targets = [(self.layers[column], result[:, column]) for column in columns]
                Segment(self.folder, int(files[run.start])).copy(rows[run], targets, order[run])
        return result


def select(runner: Runner, request: Request) -> tuple[Selection, Counts]:
    """Find the request's vectors, after computing whatever is missing."""
    store, model, layers, pooling = runner.store, request.model, request.asked, request.keys.readout.pooling
    widths = {model.widths(pooling)[layer]: layer for layer in layers}
    if len(widths) > 1:
        found = " and ".join(f"layer {layer} is {width} wide" for width, layer in widths.items())
        raise BadInput(f"In {model.name}, {found}, so they make no one tensor. Ask for them separately.")
    places = store.index.locate(request.keys.numbers(), request.layers)
    if places.keyed.all():
        counts = Counts(reused=len(request.keys))
        store.remember_templates(request.keys.used_templates())
    else:
        request = settled(runner, request)
        counts = fill_vectors(runner, request)
        places = store.index.locate(request.keys.numbers(), request.layers)
    if not places.segment.all():
        raise StoreError("These rows were removed from the store while they were being read. Repeat the command.")
    if layers != request.layers:
        places = places[:, np.searchsorted(request.layers, layers)]
    return Selection(store.folder.segments, places, layers, next(iter(widths)), model.dtype, pooling == "none"), counts


def read_vectors(runner: Runner, request: Request) -> tuple[Any, Counts]:
    selection, counts = select(runner, request)
    try:
        return selection.read(), counts
    except (DamagedStore, FileNotFoundError):
        # Upkeep may have moved the rows and deleted their files since they were found. Real damage fails again.
        return select(runner, request)[0].read(), counts
