"""Samples from a model: draw those that the store lacks, and read them back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.compute.counts import Counts
from ambiguity_nlu.featurestore.compute.row_writer import stored, writing
from ambiguity_nlu.featurestore.compute.runner import Runner
from ambiguity_nlu.featurestore.engine.decoding import Decoding
from ambiguity_nlu.featurestore.models.model import Model
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables.model_outputs import GENERATIONS
from ambiguity_nlu.progress import progress
from ambiguity_nlu.template import RAW, Template, text_hash
from ambiguity_nlu.truncation import UNCUT, Truncation

UNBIASED = Decoding()
MAX_NEW_TOKENS = 100
MOST_SAMPLES = 20_000_000
"""In one call, which returns them all."""
JOB_SAMPLES = 8192
"""The most that a cluster's worker takes at once: a few full waves."""


@dataclass(frozen=True)
class Sampling:
    """All but the model and the prompt that decides what a prompt's samples are."""

    n: int
    """Samples 0 to n - 1 are wanted."""
    template: Template = RAW
    """Recorded as the one that made the prompts, and decides on chat wrapping."""
    decoding: Decoding = UNBIASED
    stop: str = "eos"
    max_new_tokens: int = MAX_NEW_TOKENS
    seed: int = 0
    truncation: Truncation = UNCUT

    def key(self, model_id: str) -> dict[str, Any]:
        names = {"model_id": model_id, "template": self.template.name, "template_hash": self.template.hash}
        ending = {"stop": self.stop, "max_new_tokens": self.max_new_tokens}
        return names | {"decoding": str(self.decoding), "seed": self.seed} | ending


def read_samples(store: Storage, model_id: str, prompts: Sequence[str], sampling: Sampling) -> pl.DataFrame:
    """The stored ones among the wanted samples, by prompt and number: `prompt`, `sample`, `text`, `ended`, `tokens`."""
    keys = pl.DataFrame({"prompt_hash": pl.Series(map(text_hash, set(prompts)), dtype=pl.String)})
    keys = keys.with_columns(**{name: pl.lit(value) for name, value in sampling.key(model_id).items()})
    rows = stored(store, GENERATIONS, keys, sampling.truncation).filter(pl.col("sample") < sampling.n)
    return rows.select("prompt", "sample", "text", "ended", "tokens", "truncated").sort("prompt", "sample")


def fill_samples(runner: Runner, model: Model, prompts: Sequence[str], sampling: Sampling) -> Counts:
    """Draw the samples of these rendered prompts that the store lacks, committing them as they end."""
    prompts = list(dict.fromkeys(prompts))
    if (wanted := len(prompts) * sampling.n) > MOST_SAMPLES:
        raise BadInput(f"That is {wanted:,} samples, and one run takes {MOST_SAMPLES:,}. Split the contexts.")
    lacking = _lacking(runner.store, model, prompts, sampling)
    if computed := sum(map(len, lacking.values())):
        runner.store.folder.create()
        with progress("Sampling", computed, "samples") as advance:
            if runner.workers.remote:
                ordered = sorted(lacking, key=len, reverse=True)
                parts = runner.workers.parts(len(ordered), max(1, JOB_SAMPLES // sampling.n))
                for done in runner.map(_job, ((model, ordered[part], sampling) for part in parts)):
                    advance(done)
            else:
                _draw(runner, model, lacking, sampling, advance)
    return Counts(computed, wanted - computed)


def _lacking(store: Storage, model: Model, prompts: Sequence[str], sampling: Sampling) -> dict[str, list[int]]:
    held = dict(read_samples(store, model.id, prompts, sampling).group_by("prompt").agg("sample").iter_rows())
    return {
        prompt: sorted(set(range(sampling.n)).difference(held.get(prompt, ())))
        for prompt in prompts
        if len(held.get(prompt, ())) < sampling.n
    }


def _job(runner: Runner, job: tuple[Model, list[str], Sampling]) -> int:
    """A worker's part. If another worker died doing it, what that one committed is not drawn again."""
    model, prompts, sampling = job
    if lacking := _lacking(runner.store, model, prompts, sampling):
        _draw(runner, model, lacking, sampling, lambda done: None)
    return sum(map(len, lacking.values()))


def _draw(
    runner: Runner, model: Model, lacking: dict[str, list[int]], sampling: Sampling, advance: Callable[[int], None]
) -> None:
    from ambiguity_nlu.featurestore.engine import sampler, vocabulary

    loaded, key, cap = runner.load(model, head=True), sampling.key(model.id), sampling.max_new_tokens
    opened = vocabulary.open_prompts(loaded, list(lacking), sampling.template.chat, cap, bool(sampling.truncation))
    runner.store.remember_templates([sampling.template])
    jobs, shared = [], []
    for (prompt, numbers), (ids, cut) in zip(lacking.items(), opened, strict=True):
        jobs += [(ids, number) for number in numbers]
        shared += [key | {"prompt": prompt, "prompt_hash": text_hash(prompt), "truncated": cut}] * len(numbers)

    with writing(runner.store, GENERATIONS, advance) as add:

        def emit(job: int, sample: sampler.Sample) -> None:
            drawn = {"text": sample.text, "ended": sample.ended, "tokens": len(sample.tokens)}
            add(shared[job] | drawn | {"sample": jobs[job][1]})

        decoding, stop, seed = sampling.decoding, sampling.stop, sampling.seed
        sampler.sample(loaded, jobs, emit, decoding=decoding, stop=stop, max_new_tokens=cap, seed=seed)
