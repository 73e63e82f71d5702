"""A model's productions for a dataset's contexts, in the same shape as the humans'."""

from __future__ import annotations

from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from ambiguity_nlu.catalog import generation
from ambiguity_nlu.catalog.resolve import resolve
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.compute import imported, sampling
from ambiguity_nlu.featurestore.compute.sampling import MAX_NEW_TOKENS, UNBIASED, Decoding, Sampling
from ambiguity_nlu.featurestore.compute.workers import Shard, in_shard
from ambiguity_nlu.progress import note
from ambiguity_nlu.readers import find_column
from ambiguity_nlu.template import Template

if TYPE_CHECKING:
    from ambiguity_nlu.featurestore.store import FeatureStore, ModelName


def productions(
    store: FeatureStore, data: Data, model: ModelName, n: int, decoding: Decoding | str = UNBIASED, **options: Any
) -> Data:
    """`data`'s rows with `n` samples each as their `productions`. `options` are those of `plan`."""
    prompts, samples = sample(store, data, model, n, decoding, **options)
    producer = f"{getattr(model, 'name', model)} {Decoding.parse(decoding)}"
    return as_productions(data, prompts, samples, producer)


def sample(
    store: FeatureStore,
    data: Data,
    model: ModelName,
    n: int,
    decoding: Decoding | str = UNBIASED,
    shard: Shard | None = None,
    **options: Any,
) -> tuple[list[str], pl.DataFrame]:
    """Each row's prompt, and those prompts' samples as `sampling.read` gives them. Draws only what is missing.

    With a `shard`, the samples are those of its prompts alone.
    """
    if model_id := imported.model_id(store, model):
        prompts = render(data, imported.TEMPLATE, options.get("out_of_context", False))
        return prompts, imported.read(store, model_id, prompts, n, Decoding.parse(decoding), options.get("seed", 0))
    prompts, settings = plan(store, data, model, n, decoding, **options)
    own = list(compress(prompts, in_shard(prompts, shard))) if shard else prompts
    sampling.fill(store, own, settings)
    samples = sampling.read(store, own, settings)
    if cut := samples.filter("truncated")["prompt"].n_unique():
        note(f"{data.name}: {cut:,} contexts were cut from the left to fit the model's window.")
    return prompts, samples


def plan(
    store: FeatureStore,
    data: Data,
    model: ModelName,
    n: int,
    decoding: Decoding | str = UNBIASED,
    *,
    template: str | Path | Template | None = None,
    chat: bool = False,
    stop: str | None = None,
    max_new_tokens: int | None = None,
    seed: int = 0,
    truncate: bool = False,
    out_of_context: bool = False,
) -> tuple[list[str], Sampling]:
    """Each row's prompt, and the settings for `sampling.fill`. Defaults follow the task and the kind of model."""
    cap = data.info.get("max_new_tokens", MAX_NEW_TOKENS) if max_new_tokens is None else max_new_tokens
    # Checked before a model is downloaded.
    settings = Sampling("", n, decoding=Decoding.parse(decoding), max_new_tokens=cap, seed=seed, truncate=truncate)
    given = [] if template is None else resolve([template], generation.TEMPLATES)
    if len(given) > 1:
        raise BadInput(f"Samples are drawn under one template at a time: {', '.join(generation.TEMPLATES)}, or yours.")
    model, task = sampling.language_model(store, model), data.info.get("task")
    instructed = chat or any(each.chat for each in given) or model.kind == "encoder-decoder"
    chosen = given[0] if given else generation.default_template(task, model.name, model.architecture, instructed)
    stop = stop or generation.default_stop(task, chosen, instructed)
    if chat and not chosen.chat:
        chosen = replace(chosen, name=f"{chosen.name}+chat", chat=True)
    settings = replace(settings, model=model.name, dtype=model.dtype, template=chosen, stop=stop)
    return render(data, chosen, out_of_context), settings


def contexts(data: Data) -> pl.Series:
    """Data that has no contexts is continued from its prompts."""
    name = "context" if data.kind in ("productions", "psychometric") else "prompt"
    return data.rows[name].alias("context")


def render(data: Data, template: Template, out_of_context: bool = False) -> list[str]:
    columns = {field: find_column(data.rows, field) for field in template.fields}
    if "language" in columns and not columns["language"] and data.info.get("language") not in generation.LANGUAGES:
        raise BadInput(
            f"Template {template.name!r} names the language to write in, and that of {data.name} is not known. "
            "Write it out, as in --template 'Translate to Welsh: {context}'."
        )
    prompts = []
    for row, context in zip(data.rows.iter_rows(named=True), contexts(data), strict=True):
        context = "" if out_of_context else context
        own = {field: row[column] for field, column in columns.items() if column}
        fields = generation.derived_fields(context, data.info.get("language")) | row | own
        prompt = template.render(fields | {"context": context, "prompt": context})
        # With no turn before it, a line break would be a context of its own.
        prompts.append(prompt if context or prompt.strip() else "")
    return prompts


def as_productions(data: Data, prompts: list[str], samples: pl.DataFrame, producer: str) -> Data:
    """The rows of `data` whose prompts have samples."""
    texts = samples.group_by("prompt", maintain_order=True).agg(productions="text")
    rows = data.rows.select("id", "split", contexts(data), prompt=pl.Series(prompts, dtype=pl.String))
    rows = rows.join(texts, on="prompt", maintain_order="left").drop("prompt").with_columns(producer=pl.lit(producer))
    info = {name: data.info[name] for name in ("task", "language") if name in data.info}
    return Data(data.name, "productions", rows, {}, info | {"notes": []})


def first_contexts(data: Data, limit: int | None = None, split: str | None = None) -> Data:
    """The rows of one split, and of those the rows of the first `limit` distinct contexts."""
    if split is not None:
        if split not in (splits := data.rows["split"].unique(maintain_order=True).to_list()):
            raise BadInput(f"{data.name} has no split {split!r}. It has: {', '.join(splits)}.")
        data = replace(data, rows=data.rows.filter(pl.col("split") == split))
    if limit is None:
        return data
    if limit < 1:
        raise BadInput(f"The limit is a number of contexts from 1, not {limit}.")
    # Utterances that have no context have nothing in common.
    groups = data.rows["context_id"] if "context_id" in data.rows.columns else contexts(data)
    return replace(data, rows=data.rows.filter(groups.is_in(groups.unique(maintain_order=True)[:limit].implode())))
