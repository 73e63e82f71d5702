import numpy as np
import pytest

from ambiguity_nlu.featurestore.engine import head, sampler, vocabulary, waves
from ambiguity_nlu.featurestore.engine.decoding import Decoding
from ambiguity_nlu.featurestore.engine.shared_branches import SharedBranches


def drawn(loaded, jobs, stop, cap):
    samples = {}
    sampler.sample(loaded, jobs, samples.__setitem__, decoding=Decoding(), stop=stop, max_new_tokens=cap, seed=0)
    return [samples[number] for number in range(len(jobs))]


def test_a_word_is_the_next_one_and_ends_at_white_space(pair):
    loaded, _ = pair("gpt2")
    marks = vocabulary.boundaries(loaded)
    for prompt, after_boundary in ("Once upon a", True), ("Once upon ", False), ("<s>", False):
        samples = drawn(loaded, [(loaded.encode([prompt])[0], number) for number in range(30)], "word", 60)
        assert marks[[sample.tokens[0] for sample in samples]].all() == after_boundary
        words = [sample for sample in samples if sample.ended == "word"]
        assert len(words) > 5
        for sample in words:
            assert len(loaded.tokenizer.decode(sample.tokens, skip_special_tokens=True).encode().split()) == 1
            assert loaded.tokenizer.decode(sample.tokens[-1:]).isspace()


@pytest.mark.parametrize("architecture", ["llama", "t5", "bart"])
def test_the_batch_is_refilled_as_samples_end_and_no_sample_changes(pair, architecture, monkeypatch):
    loaded, _ = pair(architecture)
    monkeypatch.setattr(loaded.module.generation_config, "eos_token_id", list(range(2, 259, 5)))
    jobs = [([5 + length] * length, number) for length in range(1, 13) for number in range(5)]
    expected, advance, together = drawn(loaded, jobs, "eos", 12), SharedBranches.advance, []

    def counted(self, tokens, others):
        together.append(len(tokens))
        return advance(self, tokens, others)

    monkeypatch.setattr(waves, "CPU_ROWS", 16)
    monkeypatch.setattr(SharedBranches, "advance", counted)
    assert drawn(loaded, jobs, "eos", 12) == expected
    assert np.mean(np.array(together) > 1) > 0.3


@pytest.mark.parametrize("architecture", ["llama", "t5"])
def test_logits_are_made_a_few_rows_at_a_time_and_no_sample_changes(pair, architecture, monkeypatch):
    loaded, _ = pair(architecture)
    jobs = [([5 + length] * length, number) for length in range(1, 6) for number in range(4)]
    expected, rows = drawn(loaded, jobs, "eos", 6), []
    monkeypatch.setattr(head, "CPU_HEAD_ROWS", 3)
    with loaded.module.get_output_embeddings().register_forward_hook(lambda *call: rows.append(call[2].shape[1])):
        assert drawn(loaded, jobs, "eos", 6) == expected
    assert max(rows) == 3
