"""A model's productions for a dataset's contexts, in the same shape as the humans'."""

from dataclasses import dataclass, replace
from itertools import compress

import polars as pl

from ambiguity_nlu.builders.language_data import has_word_rows
from ambiguity_nlu.catalog import generation
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.compute.imported import Imported
from ambiguity_nlu.featurestore.compute.sampling import Sampling
from ambiguity_nlu.featurestore.compute.workers import Shard, in_shard
from ambiguity_nlu.featurestore.models.model import Model
from ambiguity_nlu.featurestore.store import FeatureStore
from ambiguity_nlu.metrics.word_rows import word_contexts
from ambiguity_nlu.progress import note
from ambiguity_nlu.readers.names import find_column
from ambiguity_nlu.template import Template

CAPPED = (pl.col("ended").filter(pl.col("ended") != "unknown") == "length").mean().alias("capped")
"""The share of samples that hit the cap on length. Null for imported samples that do not say how they ended."""
_ENDS = {
    "eos": "where the model ends it",
    "line": "after its first line",
    "sentence": "after its first sentence",
    "word": "after its first word",
}


@dataclass(frozen=True)
class Producer:
    """A model and how it is sampled, with nothing left to look up."""

    name: str
    """As results show it."""
    model: Model | Imported
    sampling: Sampling

    def draw(
        self, store: FeatureStore, data: Data, out_of_context: bool = False, shard: Shard | None = None
    ) -> tuple[list[str], pl.DataFrame]:
        """Each row's prompt, and those prompts' samples. With a `shard`, the samples are those of its prompts alone."""
        prompts = render(data, self.sampling.template, out_of_context)
        own = list(compress(prompts, in_shard(prompts, shard))) if shard else prompts
        samples, counts = store.samples(self.model, own, self.sampling)
        note(f"{data.name}: samples{' out of context' * out_of_context} by {self.name}: {counts}")
        if cut := samples.filter("truncated")["prompt"].n_unique():
            note(f"{data.name}: {cut:,} contexts were cut from the left to fit the model's window.")
        if share := samples.select(CAPPED).item():
            note(f"{data.name}: {share:.1%} of those samples hit the cap on length, and were cut off there.")
        return prompts, samples

    def prompting(self, data: Data) -> str:
        """How the model was asked, in a sentence."""
        if isinstance(self.model, Imported):
            return f"{data.name}: the samples of {self.name} were imported."
        template, task = self.sampling.template, f"the task {data.task}" if data.task else "no --task"
        wrapped = " in its chat template" if template.chat else ""
        merely = " So it only continues each context." if not data.task and template.text == "{context}" else ""
        return (
            f"{data.name}: with {task}, {self.name} gets the prompt {template.text!r}{wrapped}, and a sample ends "
            f"{_ENDS[self.sampling.stop]} or at {self.sampling.max_new_tokens} tokens.{merely}"
        )


def capped_shares(prompts: list[str], samples: pl.DataFrame) -> pl.Series:
    """For each prompt, the share of its samples that hit the cap."""
    shares = samples.group_by("prompt").agg(CAPPED)
    return pl.DataFrame({"prompt": prompts}).join(shares, on="prompt", how="left", maintain_order="left")["capped"]


def contexts(data: Data) -> pl.Series:
    """Data that has no contexts is continued from its prompts."""
    if has_word_rows(data) and "context" not in data.rows.columns:
        return word_contexts(data)
    name = "context" if data.kind in ("productions", "psychometric") else "prompt"
    return data.rows[name].alias("context")


def render(data: Data, template: Template, out_of_context: bool = False) -> list[str]:
    columns = {field: find_column(data.rows, field) for field in template.fields}
    if "language" in columns and not columns["language"] and data.language not in generation.LANGUAGES:
        raise BadInput(
            f"Template {template.name!r} names the language to write in, and that of {data.name} is not known. "
            "Give its code with --language, or write it out, as in --template 'Translate to Welsh: {context}'."
        )
    prompts = []
    for row, context in zip(data.rows.iter_rows(named=True), contexts(data), strict=True):
        context = "" if out_of_context else context
        own = {field: row[column] for field, column in columns.items() if column}
        fields = generation.derived_fields(context, data.language) | row | own
        prompt = template.render(fields | {"context": context, "prompt": context})
        # With no turn before it, a line break would be a context of its own.
        prompts.append(prompt if context or prompt.strip() else "")
    return prompts


def as_productions(data: Data, prompts: list[str], samples: pl.DataFrame, producer: str) -> Data:
    """The rows of `data` whose prompts have samples."""
    texts = samples.group_by("prompt", maintain_order=True).agg(productions="text")
    rows = data.rows.select("id", "split", contexts(data), prompt=pl.Series(prompts, dtype=pl.String))
    rows = rows.join(texts, on="prompt", maintain_order="left").drop("prompt").with_columns(producer=pl.lit(producer))
    return Data(data.name, "productions", rows, task=data.task, language=data.language)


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
