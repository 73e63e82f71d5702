"""States and label scores from one pass equal those of the two separate paths."""

import numpy as np
import pytest

from ambiguity_nlu.featurestore.engine import scorer
from ambiguity_nlu.featurestore.engine.answers import read_with_answers
from ambiguity_nlu.featurestore.engine.states import reader_of
from tests.plain import assert_close

PROMPTS = [[9], [9, 4, 2, 8], [9, 4, 7, 8, 3], [5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16], [9, 4, 2, 8]]
LABELS = [[30], [31, 32, 33], [31, 34], [30, 35]]


def by_prompt(batches):
    batches = list(batches)
    states = {n: [layer[place] for layer in each.vectors] for each in batches for place, n in enumerate(each.prompts)}
    return states, {n: own for each in batches for n, own in zip(each.prompts, each.logprobs, strict=False)}


@pytest.mark.parametrize("architecture", ["gpt2", "gemma2", "bloom", "t5", "bart"])
@pytest.mark.parametrize(("pooling", "layers"), [("last", [0, 3]), ("last", [1]), ("mean", [2])])
def test_one_pass_equals_two(pair, architecture, pooling, layers):
    loaded, _ = pair(architecture)
    answers = [[(prompt, label) for label in LABELS] for prompt in PROMPTS]
    # A label may take in the prompt's last token, and a prompt may have other labels, or none.
    answers[1], answers[2], answers[4] = [(PROMPTS[1][:-1], [40, 41])], answers[2][:2], []
    states, logprobs = by_prompt(read_with_answers(loaded, PROMPTS, answers, layers, pooling))
    expected, _ = by_prompt(reader_of(loaded).read(PROMPTS, layers, pooling))
    for number, own in enumerate(answers):
        scores = {}
        scorer.score(loaded, own, scores.__setitem__)
        np.testing.assert_allclose(logprobs[number], [scores[n].tokens.sum() for n in range(len(own))], atol=3e-4)
        for ours, separate in zip(states[number], expected[number], strict=True):
            assert_close(ours, separate)


@pytest.mark.parametrize("architecture", ["gpt2", "bloom", "t5", "bart"])
def test_the_prompts_run_once(pair, architecture):
    loaded, _ = pair(architecture)
    prompts, passes = [[5, 6, 7, 8, 9], [5, 6, 7, 9, 9]], []
    job = loaded, prompts, [[(prompt, label) for label in LABELS] for prompt in prompts], [3], "last"
    list(read_with_answers(*job))
    with reader_of(loaded).stack.blocks[0].register_forward_hook(lambda *_: passes.append(1)):
        list(read_with_answers(*job))
    assert len(passes) == 1
