"""A stand-in model whose vectors are known without running anything, written through the store's real commit path."""

import zlib

import numpy as np

from ambiguity_nlu.featurestore.compute import extraction, segment_writer
from ambiguity_nlu.featurestore.compute.selection import Selection
from ambiguity_nlu.featurestore.models.model import model_id
from ambiguity_nlu.featurestore.storage.tables.core import MODELS
from ambiguity_nlu.template import RAW, text_hash


def register(store, name="synthetic", layers=4, width=8):
    row = {"model_id": model_id(text_hash(name), "float32"), "model": name, "content": text_hash(name)}
    row |= {"dtype": "float32", "architecture": "none", "kind": "decoder", "max_tokens": 512, "modules": "null"}
    store.append(MODELS, [row | {"widths": [width] * layers, "decoder_widths": [], "has_chat_template": False}])
    return store.model(row["model_id"])


def vectors(prompts, layer, width=8, writer_number=0):
    """The last component says who wrote the vector; the others say what it is."""
    seeds = np.array([zlib.crc32(prompt.encode()) % 100_000 for prompt in prompts], np.float32)
    result = seeds[:, None] + layer / 8 + np.arange(width, dtype=np.float32)
    result[:, -1] = writer_number
    return result


def put(store, model, prompts, layers=None, template=RAW, writer_number=0):
    """What `extract` does, without the model. Returns how many prompts it had to write."""
    request = store.request(prompts, model, layers, template=template)
    missing = extraction.survey(store, request)
    store.remember_templates([template])
    for rows, lacking in missing.groups(request.layers):
        keys = request.keys[rows]
        values = {layer: vectors(keys.prompts, layer, model.widths()[layer], writer_number) for layer in lacking}
        segment_writer.commit(store, keys, values, np.ones(len(rows), int))
    extraction.record(store, request, missing)
    return len(missing.rows)


def get(store, model, prompts, layer):
    """The stored ones of these prompts, with their vectors."""
    places = store.index.locate(store.request(prompts, model).keys.numbers(), [layer])
    held = np.flatnonzero(places.segment[:, 0])
    rows = Selection(store.folder.segments, places[held], [layer], model.widths()[layer], model.dtype).rows()
    return {prompts[number]: vector for number, vector in zip(held, rows[:, 0], strict=True)}


def contents(store):
    """Every row by key, after checking that each is right and that none is there twice."""
    rows = store.sql("SELECT model, prompt, layer, template, vector FROM activations").rows()
    found = {row[:4]: row[4] for row in rows}
    assert len(found) == len(rows)
    for (_, prompt, layer, _), vector in found.items():
        assert vector[:-1] == vectors([prompt], layer, len(vector))[0, :-1].tolist()
    return found
