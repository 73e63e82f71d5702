"""Ten samples for each context, into a new store, against CTranslate2 in float32 and batched `generate`.

All sides have the same prompts and cap, and draw from the model's own distribution. Their random numbers differ, so
a peer's time is scaled to our number of tokens, and agreement is checked on greedy samples.
"""

import multiprocessing
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import Any

import torch
import transformers

from ambiguity_nlu import FeatureStore, load_data
from ambiguity_nlu.featurestore.compute.sampling import Sampling
from ambiguity_nlu.featurestore.engine.decoding import Decoding
from benchmarks.matmul_rate import against_rate, count_operations
from benchmarks.timing import ROUNDS, alternate, reach_peers, timed

JOBS = {"12": "google/flan-t5-base", "200": "google/flan-t5-small"}
"""By the number of contexts."""
SAMPLING = Sampling(10, max_new_tokens=60)
GREEDY = replace(SAMPLING, n=1, decoding=Decoding(top_k=1))
BATCH_CONTEXTS = 25
FAR_BEHIND = 1.5
"""A peer that takes this many times the other's time is timed only once."""

Peer = Callable[[list[str], Sampling], list[list[int]]]
"""Gives each sample's tokens, with the one that ended it."""


def batched_generate(name: str, tokenizer: Any) -> Peer:
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name, dtype=torch.float32)

    def run(prompts: list[str], settings: Sampling) -> list[list[int]]:
        samples = []
        for start in range(0, len(prompts), BATCH_CONTEXTS):
            ids = model.generate(
                **tokenizer(prompts[start : start + BATCH_CONTEXTS], padding=True, return_tensors="pt"),
                do_sample=True,
                top_k=settings.decoding.top_k or 0,
                num_return_sequences=settings.n,
                max_new_tokens=settings.max_new_tokens,
            )
            samples += [row[row != tokenizer.pad_token_id].tolist() for row in ids]
        return samples

    return run


def convert(name: str, folder: str) -> None:
    reach_peers()
    import ctranslate2

    ctranslate2.converters.TransformersConverter(name).convert(folder, quantization="float32", force=True)


def ctranslate(folder: str, tokenizer: Any) -> Peer:
    reach_peers()
    import ctranslate2

    model = ctranslate2.Translator(folder, compute_type="float32", intra_threads=torch.get_num_threads())

    def run(prompts: list[str], settings: Sampling) -> list[list[int]]:
        results = model.translate_batch(
            [tokenizer.convert_ids_to_tokens(ids) for ids in tokenizer(prompts).input_ids],
            max_batch_size=BATCH_CONTEXTS,
            beam_size=1,
            num_hypotheses=settings.n,
            sampling_topk=settings.decoding.top_k or 0,
            min_decoding_length=0,
            max_decoding_length=settings.max_new_tokens,
            return_end_token=True,
        )
        return [tokenizer.convert_tokens_to_ids(tokens) for result in results for tokens in result.hypotheses]

    return run


@cache
def _translator(name: str, folder: str) -> Peer:
    return ctranslate(folder, transformers.AutoTokenizer.from_pretrained(name))


def _translate(name: str, folder: str, prompts: list[str], settings: Sampling) -> list[list[int]]:
    return _translator(name, folder)(prompts, settings)


@contextmanager
def ctranslate_apart(name: str) -> Iterator[Peer]:
    """In a process of its own. Beside its threads, torch's small operations take a third longer."""
    process = partial(ProcessPoolExecutor, 1, multiprocessing.get_context("spawn"))
    with tempfile.TemporaryDirectory() as folder:
        with process() as converter:
            converter.submit(convert, name, folder).result()
        with process() as runner:
            yield lambda prompts, settings: runner.submit(_translate, name, folder, prompts, settings).result()


def ours(name: str, prompts: list[str], counted: bool = False) -> tuple[float, tuple[int, int, list[str]]]:
    """The time; then the tokens drawn, the linear layers' operations, and the first prompts' greedy samples.

    Counting the operations takes time in each of thousands of calls, so it has a run of its own.
    """
    with tempfile.TemporaryDirectory() as folder:
        store = FeatureStore(folder, dtype="float32", device="cpu")
        model = store.model(name, head=True)
        greedy = [store.samples(model, [prompt], GREEDY)[0]["text"].item() for prompt in prompts[:2]]
        operations = count_operations(store.runner.load(model, head=True).module) if counted else []
        seconds, (samples, _) = timed(store.samples, model, prompts, SAMPLING)
    return seconds, (samples["tokens"].sum(), sum(operations), greedy)


def per_token(peer: Peer, prompts: list[str]) -> tuple[float, None]:
    seconds, samples = timed(peer, prompts, SAMPLING)
    return seconds / sum(map(len, samples)), None


def asset_prompts(count: int) -> list[str]:
    contexts = load_data("asset").rows["context"].unique(maintain_order=True).head(count)
    return [f"Simplify this sentence: {text}" for text in contexts]


def compare(name: str, prompts: list[str], translator: Peer) -> Iterator[dict]:
    tokenizer, job = transformers.AutoTokenizer.from_pretrained(name), f"Sample 10 x {len(prompts)}, {name[7:]}"
    prompts.sort(key=lambda prompt: len(tokenizer(prompt).input_ids))
    peers = {"CTranslate2": translator, "batched generate": batched_generate(name, tokenizer)}
    greedy = {key: tokenizer.batch_decode(peer(prompts[:2], GREEDY), True, False) for key, peer in peers.items()}
    sides = {key: partial(per_token, peer, prompts) for key, peer in peers.items()}
    # A trial on a few contexts shows which peer is worth all the rounds.
    trial = {key: per_token(peer, prompts[:: max(1, len(prompts) // 12)])[0] for key, peer in peers.items()}
    near = {key: side for key, side in sides.items() if trial[key] < FAR_BEHIND * min(trial.values())}
    runs = alternate({"ours": partial(ours, name, prompts), **near})
    ours_s, _ = runs.pop("ours")
    _, (tokens, operations, texts) = ours(name, prompts, counted=True)
    once = {key: trial[key] if len(prompts) == 12 else sides[key]()[0] for key in sides.keys() - near.keys()}
    seconds = {key: taken for key, (taken, _) in runs.items()} | once
    agree = {key: [text.strip() for text in greedy[key]] == texts for key in peers}
    for key, taken in seconds.items():
        row = {"job": job, "against": key, "ours_s": ours_s, "theirs_s": taken * tokens, "agree": agree[key]}
        target = 2 if taken == min(seconds.values()) else None
        yield row | {"target": target, "notes": f"{tokens:,} tokens" + ", timed once" * (key in once and ROUNDS > 1)}
    yield against_rate(job, ours_s, operations) | {"agree": all(agree.values())}


def measure(*counts: str) -> Iterator[dict]:
    for count in counts or JOBS:
        with ctranslate_apart(JOBS[count]) as translator:
            yield from compare(JOBS[count], asset_prompts(int(count)), translator)
