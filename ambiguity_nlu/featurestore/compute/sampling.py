"""Samples from a model: draw those that the store lacks, and read them back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import polars as pl

from ambiguity_nlu.errors import BadInput, ModelError
from ambiguity_nlu.featurestore.compute.row_writer import stored, writing
from ambiguity_nlu.featurestore.engine.decoding import Decoding
from ambiguity_nlu.featurestore.engine.stops import STOPS
from ambiguity_nlu.featurestore.models.runtime import Counts
from ambiguity_nlu.featurestore.storage.tables.model_outputs import GENERATIONS
from ambiguity_nlu.progress import progress
from ambiguity_nlu.template import RAW, Template, text_hash

if TYPE_CHECKING:
    from ambiguity_nlu.featurestore.models.model import Model
    from ambiguity_nlu.featurestore.store import FeatureStore, ModelName

__all__ = ["Decoding", "Sampling", "fill", "language_model", "read"]

UNBIASED = Decoding()
MAX_NEW_TOKENS = 100
LIMITS = {"n": (1, 100_000), "max_new_tokens": (1, 32_768), "seed": (0, 2**32 - 1)}
MOST_SAMPLES = 20_000_000
"""In one call, which returns them all."""
JOB_SAMPLES = 8192
"""The most that a cluster's worker takes at once: a few full waves."""


@dataclass(frozen=True)
class Sampling:
    """All but the prompt that decides what a prompt's samples are. Plain values, to be sent to other processes."""

    model: str
    n: int
    """Samples 0 to n - 1 are wanted."""
    template: Template = RAW
    """Recorded as the one that made the prompts, and decides on chat wrapping."""
    decoding: Decoding = UNBIASED
    stop: str = "eos"
    max_new_tokens: int = MAX_NEW_TOKENS
    seed: int = 0
    truncate: bool = False
    """Keep the end of a prompt that leaves no room for the new tokens, instead of refusing it."""
    dtype: str | None = None

    def __post_init__(self) -> None:
        for name, (least, most) in LIMITS.items():
            if not isinstance(value := getattr(self, name), int) or not least <= value <= most:
                raise BadInput(f"{name} is a whole number from {least} to {most:,}, not {value!r}.")
        if self.stop not in STOPS:
            raise BadInput(f"Unknown stop rule {self.stop!r}. Choose from: {', '.join(STOPS)}.")

    def key(self, model: Model) -> dict[str, Any]:
        return {
            "model_id": model.id,
            "template": self.template.name,
            "template_hash": self.template.hash,
            "decoding": str(self.decoding),
            "stop": self.stop,
            "max_new_tokens": self.max_new_tokens,
            "seed": self.seed,
        }


def language_model(store: FeatureStore, model: ModelName, dtype: str | None = None) -> Model:
    found = store.model(model, dtype)
    if found.kind == "encoder":
        raise ModelError(
            f"{found.name} is an encoder, which gives no probability to a next token. "
            "Name a decoder or an encoder-decoder, such as openai-community/gpt2."
        )
    return found


def read(store: FeatureStore, prompts: Sequence[str], settings: Sampling) -> pl.DataFrame:
    """The stored ones among the wanted samples, by prompt and number: `prompt`, `sample`, `text`, `ended`, `tokens`."""
    key = settings.key(language_model(store, settings.model, settings.dtype))
    return read_key(store, prompts, key, settings.truncate).filter(pl.col("sample") < settings.n)


def read_key(store: FeatureStore, prompts: Sequence[str], key: dict[str, Any], truncate: bool) -> pl.DataFrame:
    hashes = pl.DataFrame({"prompt_hash": pl.Series(map(text_hash, set(prompts)), dtype=pl.String)})
    rows = stored(store, GENERATIONS, hashes.with_columns(**{name: pl.lit(key[name]) for name in key}), truncate)
    return rows.select("prompt", "sample", "text", "ended", "tokens", "truncated").sort("prompt", "sample")


def fill(store: FeatureStore, prompts: Sequence[str], settings: Sampling) -> Counts:
    """Draw the samples of these rendered prompts that the store lacks, committing them as they end."""
    prompts = list(dict.fromkeys(prompts))
    if (wanted := len(prompts) * settings.n) > MOST_SAMPLES:
        raise BadInput(f"That is {wanted:,} samples, and one run takes {MOST_SAMPLES:,}. Split the contexts.")
    lacking = _lacking(store, prompts, settings)
    if computed := sum(map(len, lacking.values())):
        store.folder.create()
        with progress("Sampling", computed, "samples") as advance:
            if store.workers.remote:
                ordered = sorted(lacking, key=len, reverse=True)
                parts = store.workers.parts(len(ordered), max(1, JOB_SAMPLES // settings.n))
                for done in store.workers.map(store, _job, ((ordered[part], settings) for part in parts)):
                    advance(done)
            else:
                _draw(store, lacking, settings, advance)
    counts = Counts(computed, wanted - computed)
    store.counts += counts
    return counts


def _lacking(store: FeatureStore, prompts: Sequence[str], settings: Sampling) -> dict[str, list[int]]:
    held = dict(read(store, prompts, settings).group_by("prompt").agg("sample").iter_rows())
    return {
        prompt: sorted(set(range(settings.n)).difference(held.get(prompt, ())))
        for prompt in prompts
        if len(held.get(prompt, ())) < settings.n
    }


def _job(store: FeatureStore, job: tuple[list[str], Sampling]) -> int:
    """A worker's part. If another worker died doing it, what that one committed is not drawn again."""
    if lacking := _lacking(store, *job):
        _draw(store, lacking, job[1], lambda done: None)
    return sum(map(len, lacking.values()))


def _draw(
    store: FeatureStore, lacking: dict[str, list[int]], settings: Sampling, advance: Callable[[int], None]
) -> None:
    from ambiguity_nlu.featurestore.engine import sampler, vocabulary

    model = language_model(store, settings.model, settings.dtype)
    loaded, key = model.load(head=True), settings.key(model)
    opened = vocabulary.open_prompts(
        loaded, list(lacking), settings.template.chat, settings.max_new_tokens, settings.truncate
    )
    store.remember_templates([settings.template])
    jobs, shared = [], []
    for (prompt, numbers), (ids, cut) in zip(lacking.items(), opened, strict=True):
        jobs += [(ids, number) for number in numbers]
        shared += [key | {"prompt": prompt, "prompt_hash": text_hash(prompt), "truncated": cut}] * len(numbers)

    with writing(store, GENERATIONS, advance) as add:

        def emit(job: int, sample: sampler.Sample) -> None:
            drawn = {"text": sample.text, "ended": sample.ended, "tokens": len(sample.tokens)}
            add(shared[job] | drawn | {"sample": jobs[job][1]})

        sampler.sample(
            loaded,
            jobs,
            emit,
            decoding=settings.decoding,
            stop=settings.stop,
            max_new_tokens=settings.max_new_tokens,
            seed=settings.seed,
        )
