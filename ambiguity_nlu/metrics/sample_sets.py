"""Whole sets of samples for a dataset: those brought in from a file, and those that a store holds."""

import re
import unicodedata
from collections import Counter
from dataclasses import replace
from pathlib import Path

import polars as pl

from ambiguity_nlu import readers
from ambiguity_nlu.builders.door import Source
from ambiguity_nlu.builders.own.own_table import open_table
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.compute.imported import PREFIX
from ambiguity_nlu.featurestore.compute.sampling import MOST_SAMPLES, Sampling
from ambiguity_nlu.featurestore.engine.decoding import Decoding
from ambiguity_nlu.featurestore.store import FeatureStore
from ambiguity_nlu.metrics.productions import as_productions, contexts, render
from ambiguity_nlu.readers.names import fold, header, place, quoted
from ambiguity_nlu.template import Template, text_hash
from ambiguity_nlu.truncation import Truncation

ONE = ("text", "production", "completion", "output", "response")
SEVERAL = ("samples", "productions", "completions", "outputs", "responses")
CONTEXTS = ("context", "prompt")
ENDED = ("ended", "finish_reason")
SETTINGS = ("model", "producer", "decoding", "temperature", "top_p", "top_k")
"""Samples that differ in one of these are of different distributions, and must not be pooled."""

_NUMBERED = re.compile(rf"(sample|{'|'.join(ONE)})\d+")
_SETS = """
    SELECT DISTINCT model, model_id, template, template_hash, decoding, stop, max_new_tokens, seed, t.text, chat,
        chat_settings
    FROM generations JOIN templates AS t USING (template, template_hash) ORDER BY ALL"""
_KEY = ("model_id", "template", "template_hash", "decoding", "stop", "max_new_tokens", "seed")


def read_sample_file(source: Source, data: Data) -> pl.DataFrame:
    """A user's samples, a row each or a list a row, as `prompt` (their context in `data`), `text` and `ended`."""
    frame, where, _ = open_table(source, ("id", *CONTEXTS, *ONE, *SEVERAL))
    try:
        for name in filter(None, (readers.find_column(frame, usual) for usual in SETTINGS)):
            if frame[name].drop_nulls().n_unique() > 1:
                raise BadInput(f"it has several values of {name!r}. Import each from a file of its own.")
        rows = pl.DataFrame({"prompt": _contexts_of(frame, data), "text": _texts(frame)})
    except BadInput as error:
        raise BadInput(f"{where}: {error}") from None
    why = readers.find_column(frame, *ENDED)
    ended = readers.texts(frame, why).str.to_lowercase() if why and not frame.schema[why].is_nested() else None
    rows = rows.with_columns(ended=pl.lit(ended, pl.String).fill_null("unknown"))
    # A model can end at once, so an empty sample is a sample.
    rows = rows.filter(pl.col("text").list.len() > 0).explode("text")
    rows = rows.with_columns(pl.col("text").fill_null("").str.strip_chars())
    if (rows["text"] == "").all():
        raise BadInput(f"{where}: every sample is empty. Check that it is the right file.")
    return rows


def _texts(frame: pl.DataFrame) -> pl.Series:
    found = [name for usual in (*ONE, *SEVERAL) if (name := readers.find_column(frame, usual))]
    numbered = [name for name in frame.columns if _NUMBERED.fullmatch(fold(name))]
    if numbered and not found:
        return pl.select(pl.concat_list(readers.texts(frame, name) for name in numbered).list.drop_nulls()).to_series()
    if len(found) != 1:
        fault = f"the columns {quoted(found)} could each hold" if found else f"none of {quoted(header(frame))} holds"
        raise BadInput(f"{fault} the samples. Keep one, named 'text' for a sample a row or 'samples' for a list.")
    if frame.schema[found[0]].is_nested() or readers.find_column(frame, *SEVERAL):
        return readers.lists(frame, found[0])
    return pl.select(pl.concat_list(readers.texts(frame, found[0]))).to_series()


def _contexts_of(frame: pl.DataFrame, data: Data) -> pl.Series:
    """By the text of the context where the file has it, else by id. A `prompt` may have been wrapped, so comes last."""
    own = contexts(data)
    name = readers.find_column(frame, "context", "id", "prompt")
    if name is None:
        raise BadInput(f"it needs a column 'id' or 'context', and has {quoted(header(frame))}. Add or rename one.")
    if name == readers.find_column(frame, "id"):
        written, known = readers.texts(frame, name, required=True), dict(zip(data.rows["id"], own, strict=True))
    else:
        written = readers.lists(frame, name).list.join("\n").fill_null("")
        # Psychometric data also takes alternatives from the empty context.
        exact = {context: context for context in [*own, *[""] * (data.kind == "psychometric")]}
        alike = {_look(context): context for context in exact}
        known = exact | {text: alike[look] for text in set(written) - set(exact) if (look := _look(text)) in alike}
    found = written.replace_strict(known, default=None, return_dtype=pl.String)
    if found.has_nulls():
        row = found.is_null().arg_true()[0]
        raise BadInput(
            f"{place(frame, row)} has the {name} {quoted([written[row]])}, which {data.name} does not have "
            f"({found.null_count():,} rows match nothing). Its own look like {quoted(list(known)[:1])}."
        )
    return found


def _look(text: str) -> str:
    """Other programs change a text's kinds of space and its Unicode form."""
    return " ".join(unicodedata.normalize("NFC", text).split())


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
