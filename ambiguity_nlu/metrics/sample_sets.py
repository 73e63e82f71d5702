"""The sets of samples that a store holds for a dataset, each as a dataset of its own."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import polars as pl

from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.compute.imported import PREFIX
from ambiguity_nlu.featurestore.compute.sampling import MOST_SAMPLES, Sampling
from ambiguity_nlu.featurestore.engine.decoding import Decoding
from ambiguity_nlu.featurestore.store import FeatureStore
from ambiguity_nlu.metrics.productions import as_productions, render
from ambiguity_nlu.template import Template, text_hash
from ambiguity_nlu.truncation import Truncation

_SETS = """
    SELECT DISTINCT model, model_id, template, template_hash, decoding, stop, max_new_tokens, seed, t.text, chat,
        chat_settings
    FROM generations JOIN templates AS t USING (template, template_hash) ORDER BY ALL"""
_KEY = ("model_id", "template", "template_hash", "decoding", "stop", "max_new_tokens", "seed")


def stored_sets(store: FeatureStore, data: Data, model: str | None = None) -> list[Data]:
    """A dataset for each model and settings that the store has samples of `data`'s contexts under."""
    ids = None if model is None else {model, PREFIX + model, *store.runner.aliases.stored_ids(model)}
    sets = []
    for settings in store.sql(_SETS).iter_rows(named=True):
        if ids is not None and settings["model_id"] not in ids:
            continue
        template = Template.of(settings)
        try:
            prompts = render(data, template)
        except BadInput:
            continue  # A template for other data's columns.
        decoding, ending = Decoding.parse(settings["decoding"]), (settings["stop"], settings["max_new_tokens"])
        sampling = Sampling(MOST_SAMPLES, template, decoding, *ending, settings["seed"], Truncation("end"))
        samples = store.stored_samples(store.generator(settings["model_id"]), prompts, sampling)
        # Every dataset's out-of-context samples have the empty prompt.
        if samples.filter(pl.col("prompt") != "").is_empty():
            continue
        # A local model's folder is no business of those who get the dataset.
        name = settings["model"].removeprefix(PREFIX)
        name = Path(name).name if Path(name).is_absolute() else name
        made = as_productions(data, prompts, samples, f"{name} {settings['decoding']}")
        about = {key: settings[key] for key in _KEY} | {"model": name, "template_text": settings["text"]}
        sizes = made.rows["productions"].list.len()
        size = f"{sizes.min()!s} to {sizes.max()!s}" if sizes.n_unique() > 1 else str(sizes[0])
        covers = f"{size} samples for each of {made.rows.height:,} of the {data.rows.height:,} rows of {data.name}."
        config = re.sub(r"[^a-z0-9]+", "-", f"{Path(name).name} {settings['decoding']}".lower()).strip("-")
        sets.append(replace(made, name=f"{data.name}-{config}", sampling=about, notes=[covers]))
    uses = Counter(each.name for each in sets)
    return [
        replace(each, name=f"{each.name}-{text_hash(str(each.sampling))[:6]}") if uses[each.name] > 1 else each
        for each in sets
    ]
