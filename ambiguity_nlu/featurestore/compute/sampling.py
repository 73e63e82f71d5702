"""Samples from a model: draw those that the store lacks, and read them back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.compute.counts import Counts
from ambiguity_nlu.featurestore.compute.prompt_inputs import check_sizes
from ambiguity_nlu.featurestore.compute.row_writer import writing
from ambiguity_nlu.featurestore.compute.runner import Runner
from ambiguity_nlu.featurestore.compute.shared_rows import asked, asked_of, shared
from ambiguity_nlu.featurestore.engine.decoding import Decoding
from ambiguity_nlu.featurestore.models.model import Model
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables.model_outputs import GENERATIONS
from ambiguity_nlu.progress import progress
from ambiguity_nlu.template import RAW, Template
from ambiguity_nlu.truncation import UNCUT, Truncation

SAMPLING_METHOD = 2
"""Raise it when the same key would give other samples, and mark the older ones outdated in models/traits.py."""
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
    """As `stored_samples`, for samples that no model of the store drew."""
    distinct = list(dict.fromkeys(prompts))
    return _read(store, asked(model_id, distinct, [sampling.template] * len(distinct)), sampling)


def stored_samples(runner: Runner, model: Model, prompts: Sequence[str], sampling: Sampling) -> pl.DataFrame:
    """The stored ones among the wanted samples, by prompt and number: `prompt`, `sample`, `text`, `ended`, `tokens`."""
    return _read(runner.store, _wanted(runner, model, prompts, sampling), sampling)


def fill_samples(runner: Runner, model: Model, prompts: Sequence[str], sampling: Sampling) -> Counts:
    """Draw the samples of these rendered prompts that the store lacks, committing them as they end."""
    prompts = list(dict.fromkeys(prompts))
    if (wanted := len(prompts) * sampling.n) > MOST_SAMPLES:
        raise BadInput(f"That is {wanted:,} samples, and one run takes {MOST_SAMPLES:,}. Split the contexts.")
    check_sizes(prompts, "context")
    runner.store.remember_templates([sampling.template])
    computed = 0
    if lacking := _lacking(runner, model, prompts, sampling):
        runner.store.folder.create()
        total = sum(map(len, lacking.values()))
        with runner.turn(), progress("Sampling", total, "samples") as advance:
            if runner.workers.remote:
                ordered, computed = sorted(lacking, key=len, reverse=True), total
                parts = runner.workers.parts(len(ordered), max(1, JOB_SAMPLES // sampling.n))
                for done in runner.map(_job, ((model, ordered[part], sampling) for part in parts)):
                    advance(done)
            else:
                computed = _job(runner, (model, list(lacking), sampling), advance)
    return Counts(computed, wanted - computed, "samples")


def _wanted(runner: Runner, model: Model, prompts: Sequence[str], sampling: Sampling) -> pl.DataFrame:
    distinct = list(dict.fromkeys(prompts))
    return asked_of(runner, model, distinct, [sampling.template] * len(distinct), "samples", SAMPLING_METHOD)


def _read(store: Storage, wanted: pl.DataFrame, sampling: Sampling) -> pl.DataFrame:
    settings = {name: pl.lit(value) for name, value in sampling.key("").items() if name not in wanted.columns}
    wanted = wanted.with_columns(**settings).cast({"seed": pl.Int64, "max_new_tokens": pl.Int32})
    rows = shared(store, GENERATIONS, wanted, sampling.truncation, pl.col("sample") < sampling.n)
    return rows.select("prompt", "sample", "text", "ended", "tokens", "truncated").sort("prompt", "sample")


def _lacking(runner: Runner, model: Model, prompts: Sequence[str], sampling: Sampling) -> dict[str, list[int]]:
    held = dict(stored_samples(runner, model, prompts, sampling).group_by("prompt").agg("sample").iter_rows())
    return {
        prompt: sorted(set(range(sampling.n)).difference(held.get(prompt, ())))
        for prompt in prompts
        if len(held.get(prompt, ())) < sampling.n
    }


def _job(
    runner: Runner, job: tuple[Model, list[str], Sampling], advance: Callable[[int], None] = lambda done: None
) -> int:
    """What another thread drew meanwhile, or a worker that died doing this part, is not drawn again."""
    model, prompts, sampling = job
    if lacking := _lacking(runner, model, prompts, sampling):
        _draw(runner, model, lacking, sampling, advance)
    return sum(map(len, lacking.values()))


def _draw(
    runner: Runner, model: Model, lacking: dict[str, list[int]], sampling: Sampling, advance: Callable[[int], None]
) -> None:
    from ambiguity_nlu.featurestore.engine import sampler, vocabulary

    loaded, cap, cutting = runner.load(model, head=True), sampling.max_new_tokens, bool(sampling.truncation)
    opened = vocabulary.open_prompts(loaded, list(lacking), sampling.template.chat, cap, cutting, runner.runtime.bos)
    wanted = _wanted(runner, model, list(lacking), sampling).select("prompt_hash", "opening").iter_rows(named=True)
    jobs, common, key = [], [], sampling.key(model.id) | {"method": SAMPLING_METHOD}
    for (prompt, numbers), (ids, cut), own in zip(lacking.items(), opened, wanted, strict=True):
        jobs += [(ids, number) for number in numbers]
        common += [key | own | {"prompt": prompt, "truncated": cut}] * len(numbers)

    with writing(runner.store, GENERATIONS, advance) as add:

        def emit(job: int, sample: sampler.Sample) -> None:
            drawn = {"text": sample.text, "ended": sample.ended, "tokens": len(sample.tokens)}
            add(common[job] | drawn | {"sample": jobs[job][1]})

        decoding, stop, seed = sampling.decoding, sampling.stop, sampling.seed
        sampler.sample(loaded, jobs, emit, decoding=decoding, stop=stop, max_new_tokens=cap, seed=seed)
