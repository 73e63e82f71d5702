"""Sampling and scoring equal single-sequence runs, on the fast path and off it."""

import numpy as np
import pytest
import torch

from ambiguity_nlu.featurestore.engine import scorer, waves
from ambiguity_nlu.featurestore.engine.branches import fork
from ambiguity_nlu.featurestore.engine.continuing import fastest_way, mixes
from tests import plain_generation

PROMPTS = [[9], [9, 4, 2], [9, 4, 7], [5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16], [9, 4, 2, 8, 8, 8, 8, 8, 8]]
ALL = pytest.mark.parametrize(("architecture", "config"), plain_generation.FAST + plain_generation.PLAIN, ids=str)


@ALL
@pytest.mark.parametrize("rows", [512, 7])
def test_branches_that_fork_end_and_join_have_the_logits_of_their_own_sequences(
    pair, architecture, config, rows, monkeypatch
):
    monkeypatch.setattr(waves, "CPU_ROWS", rows)
    monkeypatch.setattr(waves, "REFILL", 0.8)
    loaded, plain = pair(architecture, **config)
    random = np.random.default_rng(0)
    prompts = PROMPTS * 3
    paths = [random.integers(3, 5, random.integers(1, 7)).tolist() for _ in prompts]
    seen = plain_generation.forced(loaded, prompts, paths)
    for prompt, path, own in zip(prompts, paths, seen, strict=True):
        torch.testing.assert_close(own, plain_generation.logits(plain, prompt, path), atol=3e-4, rtol=1e-4)
    fast = (architecture, config) in plain_generation.FAST
    assert fastest_way(loaded, 20).layout == (
        "packed" if fast else "equal lengths" if architecture == "rwkv" else "padded"
    )
    assert not fast or mixes(loaded)


@ALL
def test_scores_are_those_of_each_pair_alone(pair, architecture, config):
    loaded, plain = pair(architecture, **config)
    pairs = [(prompt, tokens) for prompt in PROMPTS[::2] for tokens in ([4], [4, 2, 30, 31, 32])] + [([9], [4])]
    marks = np.arange(250) % 3 == 0
    scores, bare = {}, {}
    scorer.score(loaded, pairs, scores.__setitem__, marks)
    scorer.score(loaded, pairs, bare.__setitem__)
    for number, (prompt, tokens) in enumerate(pairs):
        logs = plain_generation.logits(plain, prompt, tokens).log_softmax(-1)
        for found in scores, bare:
            np.testing.assert_allclose(found[number].tokens, logs[range(len(tokens)), tokens], atol=3e-4)
            np.testing.assert_allclose(found[number].entropies, -(logs.exp() * logs).sum(-1)[:-1], atol=3e-4)
        np.testing.assert_allclose(scores[number].boundaries, logs[:, :250][:, marks].logsumexp(-1), atol=3e-4)


def test_forking_gives_each_distinct_continuation_one_row():
    random = np.random.default_rng(0)
    for _ in range(200):
        rows, tokens = random.integers(0, [[12], [3]], (2, random.integers(1, 30)))
        parents, new_tokens, new_rows = fork(rows, tokens)
        assert (parents[new_rows] == rows).all()
        assert (new_tokens[new_rows] == tokens).all()
        assert len(parents) == len(set(zip(rows, tokens, strict=True)))
        assert all(parents[row] == row for row in set(rows) if row < len(parents))
