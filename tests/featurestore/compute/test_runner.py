"""Threads that share stores get what one thread alone gets, from loading the model on."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from ambiguity_nlu import FeatureStore
from ambiguity_nlu.featurestore.compute.counts import Counts
from ambiguity_nlu.featurestore.compute.sampling import Sampling


def jobs(tiny, number):
    texts = [f"{number} text {'x' * (5 * place + number)}" for place in range(4)]
    gpt2, t5, bert = (tiny(name) for name in ("gpt2", "t5", "bert"))
    return [
        lambda store: store.activations(texts, gpt2, pooling="mean").float(),
        lambda store: store.activations(texts, bert, truncate=f"{('start', 'end')[number % 2]}:9").float(),
        lambda store: store.label_logprobs(store.model(t5), texts, ["yes", "no"]),
        lambda store: store.surprisal(store.model(gpt2), texts, ["a"] * 4)["token_surprisal"].list.sum().to_numpy(),
        lambda store: store.samples(store.model(gpt2), texts, Sampling(2, max_new_tokens=3))[0]["text"].to_list(),
    ]


def test_every_job_is_right_in_two_stores_that_threads_share(tiny, tmp_path):
    work = [job for number in range(2) for job in jobs(tiny, number)]
    alone, shared = FeatureStore(tmp_path / "alone"), FeatureStore(tmp_path / "shared")
    half = FeatureStore(tmp_path / "half", dtype="bfloat16")
    expected = [job(alone) for job in work]
    with ThreadPoolExecutor(4) as pool:
        other = [pool.submit(job, half) for job in work[:2]]
        found = list(pool.map(lambda job: job(shared), work))
    for ours, plain in zip(found, expected, strict=True):
        if isinstance(plain[0], str):
            assert ours == plain
        else:
            np.testing.assert_allclose(ours, plain, atol=1e-4)
    np.testing.assert_allclose(other[0].result(), expected[0], atol=0.3)
    assert shared.counts == alone.counts
    assert torch.get_default_dtype() == torch.float32


def test_threads_that_ask_for_the_same_compute_it_once(store, tiny):
    model = tiny("llama")
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: store.activations(["a", "b"], model), range(4)))
    assert all(torch.equal(each, found[0]) for each in found)
    assert store.counts == Counts(2, 6)
    assert store.sql("SELECT count(*) FROM aliases").item() == 1
