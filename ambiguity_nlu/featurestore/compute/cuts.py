"""Which truncation belongs in each prompt's key: the one asked for if the prompt is cut, and otherwise none.

Format 1 put it in the key of every prompt. Those keys still serve, so their vectors are not computed again.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from ambiguity_nlu.featurestore.compute.prompt_inputs import check_sizes, measured, surely_within, token_limit
from ambiguity_nlu.featurestore.compute.request import Request
from ambiguity_nlu.featurestore.compute.runner import Runner
from ambiguity_nlu.featurestore.storage.keys import Keys
from ambiguity_nlu.featurestore.storage.segments import Array
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables.core import KEYS
from ambiguity_nlu.truncation import UNCUT, Truncation

LOOKUP_PROMPTS = 16_384


def settled(runner: Runner, request: Request) -> Request:
    """The same request, under the keys that hold or will hold its vectors. It tokenises only where it must."""
    if request.settled:
        return request
    store, model, keys, asked = runner.store, request.model, request.keys, request.keys.readout.truncation
    check_sizes(keys.prompts, "prompt")
    older = [cut for cut in _older_cuts(store, keys) if cut != asked]
    if not asked and not older:
        return replace(request, settled=True)

    def held(cut: Truncation, rows: Array) -> Array:
        return _held(store, keys[rows].under(cut, np.arange(len(rows))), len(model.widths(keys.readout.pooling)))

    def within(limit: int, rows: Array) -> Array:
        fits = surely_within(keys[rows], limit)
        fits[~fits] = measured(runner, request, rows[~fits]) <= limit
        return fits

    limit, rows = token_limit(model, asked), np.arange(len(keys))
    rows = rows[~held(asked, rows)]
    if asked:
        # A prompt that is stored uncut fitted the window, but it may not fit a lower cap.
        uncut = held(UNCUT, rows)
        fits = uncut.copy()
        if limit < model.max_tokens:
            stored = keys[rows[uncut]].under(UNCUT, np.arange(uncut.sum()))
            fits[uncut] = _stored_lengths(store, stored) <= limit
        fits[~fits] = within(limit, rows[~fits])
        keys, rows = keys.under(UNCUT, rows[fits]), rows[fits & ~uncut]
    for cut in older:
        found = rows[held(cut, rows)]
        found = found[within(token_limit(model, cut), found)]
        keys, rows = keys.under(cut, found), np.setdiff1d(rows, found)
    return replace(request, keys=keys, settled=True)


def _held(store: Storage, keys: Keys, layers: int) -> Array:
    """Whether each has a vector at any layer."""
    found = np.zeros(len(keys), bool)
    for start in range(0, len(keys), LOOKUP_PROMPTS):
        part = slice(start, start + LOOKUP_PROMPTS)
        found[part] = store.index.locate(keys[part].numbers(), range(layers)).segment.any(axis=1)
    return found


def _older_cuts(store: Storage, keys: Keys) -> list[Truncation]:
    """Those that may stand in the key of a prompt that was not cut. Such a key has no `length`."""
    query = f"""SELECT DISTINCT truncation FROM {store.log(KEYS).query()}
                WHERE model_id = ? AND pooling = ? AND truncation != 'none' AND length IS NULL ORDER BY ALL"""
    with store.cursor() as connection:
        found = connection.execute(query, [keys.readout.model_id, keys.readout.pooling]).fetchall()
    return [Truncation.parse(cut) for (cut,) in found]


def _stored_lengths(store: Storage, keys: Keys) -> Array:
    """In tokens, and infinite where none was recorded."""
    lengths = np.full(len(keys), np.inf)
    query = f"""SELECT place, length FROM {store.log(KEYS).query()} JOIN wanted USING (input_high, input_low)
                WHERE length IS NOT NULL"""
    with store.cursor() as connection:
        connection.register("wanted", pa.table({"place": np.arange(len(keys)), **keys.numbers()}))
        found = connection.execute(query).fetchnumpy()
    lengths[found["place"]] = found["length"]
    return lengths
