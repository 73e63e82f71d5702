"""From a name to a `Model`. A new one is loaded once, to learn its shape."""

import json
from dataclasses import replace
from pathlib import Path

from ambiguity_nlu.errors import ModelError
from ambiguity_nlu.featurestore.compute.runner import Runner
from ambiguity_nlu.featurestore.models import languages, traits
from ambiguity_nlu.featurestore.models.aliases import Row
from ambiguity_nlu.featurestore.models.model import Model, model_id
from ambiguity_nlu.featurestore.models.model_files import ADAPTER, settings
from ambiguity_nlu.featurestore.models.model_sources import examine, locate
from ambiguity_nlu.featurestore.models.runtime import DTYPES, MODEL_TURN, pick_device
from ambiguity_nlu.featurestore.models.sentence_modules import sentence_modules
from ambiguity_nlu.featurestore.models.variants import Variant
from ambiguity_nlu.featurestore.storage.tables.core import MODELS


def resolve(runner: Runner, name: str, dtype: str | None, usual: str | None = None, head: bool = False) -> Model:
    """With no `dtype`, the stored one. Where the store has none or several, `usual` decides.

    `head` says that the head will be needed, so that a new model is not loaded without it first.
    """
    if dtype not in (None, *DTYPES):
        raise ModelError(f"Unknown dtype {dtype!r}. Choose from: {', '.join(DTYPES)}.")
    name, source, target = languages.split_languages(name)
    if stored := [row for row in runner.store.records(MODELS) if row["model_id"] == name]:
        variant, dtype = Variant.of(stored[0]["content"]), dtype or stored[0]["dtype"]
        name = variant.without_languages(stored[0]["model"])
        _refuse_outdated(runner, name, stored[0])
    else:
        name, files = runner.aliases.identify(name)
        variant = _variant(runner, name, files)
    if target:
        variant = _in_languages(runner, name, variant, source, target)
    name, content = name + languages.suffix(variant), str(variant)
    held = {row["dtype"]: row for row in runner.store.records(MODELS) if row["content"] == content}
    dtype = dtype or (next(iter(held)) if len(held) == 1 else usual)
    if dtype is None and held:
        choices = ", ".join(f"{row['dtype']} ({row['model_id']})" for row in held.values())
        raise ModelError(f"The store holds {name} in several dtypes: {choices}. Choose one with --dtype.")
    row = held.get(dtype) or next(runner.map(_register, [(name, content, dtype, head, runner.aliases.sightings)]))
    runner.aliases.remember(content)
    return Model.of(row, name, _traits(runner, name, row))


def adds_bos(runner: Runner, model: Model) -> bool | None:
    """Whether its tokenizer opens a text. That is recorded when first needed, and without the files stays unknown."""
    known: bool | None = traits.stored_traits(runner.store, model.id).get("adds_bos")
    if known is None and (sources := locate(runner.aliases, model.name, model.content, download=False)):
        with MODEL_TURN:
            from ambiguity_nlu.featurestore.engine.vocabulary import own_opening

            known = bool(own_opening(runner.tokenizer(model, sources)))
        traits.keep_traits(runner.store, model.id, {"adds_bos": known})
    return known


def _variant(runner: Runner, name: str, files: str) -> Variant:
    """What the files make. Where they are not at hand, what the store last knew them to make."""
    rows = [row for row in runner.store.records(MODELS) if Variant.of(row["content"]).files == files]
    vetted = [row for row in rows if traits.stored_traits(runner.store, row["model_id"])]
    if not Path(name).is_absolute() and any(row["content"] == files for row in vetted):
        return Variant(files)
    trusted = runner.runtime.trust_remote_code
    folder = runner.aliases.folder(name, files, download=False) or (not rows and runner.required(name, files).folder)
    if folder and (examined := examine(runner.aliases, folder, files, trusted)):
        return examined[0]
    if not rows:
        raise ModelError(f"The base of the adapter {name} is not on this machine. Run that base once, to fetch it.")
    known = [replace(Variant.of(row["content"]), source="", target="") for row in vetted or rows]
    return next((each for each in reversed(known) if (each.code == "own") == trusted), known[-1])


def _refuse_outdated(runner: Runner, name: str, row: Row) -> None:
    """An id from format 1 may be that of a model that was run wrongly. Its files show that."""
    if "+" in row["content"] or traits.stored_traits(runner.store, row["model_id"]):
        return
    if str(_variant(runner, name, row["content"])) != row["content"]:
        raise ModelError(
            f"The results under {row['model_id']} came from running {name} without regard to its adapter, code or "
            f"attention. Name {name} itself to compute them anew, and train again any detector that was made on them."
        )


def _in_languages(runner: Runner, name: str, variant: Variant, source: str, target: str) -> Variant:
    spelt = replace(variant, source=source, target=target)
    if any(row["content"] == str(spelt) for row in runner.store.records(MODELS)):
        return spelt
    return languages.in_languages(
        variant, runner.required(name, str(replace(spelt, source="", target=""))).weights, source, target
    )


def _traits(runner: Runner, name: str, row: Row) -> traits.Traits:
    known = traits.stored_traits(runner.store, row["model_id"])
    if "outdated" in known:
        return known
    if not (sources := locate(runner.aliases, name, row["content"], download=False)):
        return known | traits.guessed_traits(row["architecture"])
    found = traits.read_traits(sources.weights, row["kind"])
    if not Variant.of(row["content"]).adapter:  # Only loading shows an adapter's head.
        traits.keep_traits(runner.store, row["model_id"], found)
        return known | found
    next(runner.map(_register, [(name, row["content"], row["dtype"], False, runner.aliases.sightings)]))
    return traits.stored_traits(runner.store, row["model_id"])


def _register(runner: Runner, job: tuple[str, str, str | None, bool, list[Row]]) -> Row:
    """A new model's dtype depends on the device, so a worker does this."""
    from ambiguity_nlu.featurestore.engine import states

    name, content, dtype, head, sightings = job
    runner.aliases.adopt(sightings)
    runner.store.folder.create()
    sources = runner.required(name, content)
    config = settings(sources.weights, "config.json")
    if dtype is None:
        own = config.get("dtype") or config.get("torch_dtype")
        dtype = own if own in DTYPES and pick_device(runner.runtime.device).type != "cpu" else "float32"
    head = head and traits.has_head(config) and not Variant.of(content).code and not settings(sources.folder, ADAPTER)
    loaded = runner.load_content(name, content, dtype, head)
    reader, module = states.reader_of(loaded), loaded.module
    row = {
        "model_id": model_id(content, dtype),
        "model": name,
        "content": content,
        "dtype": dtype,
        "architecture": config.get("model_type") or module.config.model_type,
        "kind": loaded.kind,
        "max_tokens": loaded.max_tokens,
        "widths": reader.stack.widths,
        "decoder_widths": reader.decoder.widths if reader.decoder else [],
        "has_chat_template": bool(loaded.tokenizer.chat_template),
        "modules": json.dumps(sentence_modules(sources.folder)),
    }
    found = traits.read_traits(sources.weights, loaded.kind)
    if type(module).__name__.endswith("ForSequenceClassification"):
        names = [module.config.id2label[number] for number in range(module.config.num_labels)]
        found |= {"labels": traits.head_labels(names, module.config.problem_type), "head": False}
    traits.keep_traits(runner.store, model_id(content, dtype), found)
    runner.store.append(MODELS, [row])
    return row
