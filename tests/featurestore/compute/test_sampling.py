import json
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from ambiguity_nlu import FeatureStore
from ambiguity_nlu.errors import BadInput, ModelError
from ambiguity_nlu.featurestore.compute import row_writer
from ambiguity_nlu.featurestore.compute.counts import Counts
from ambiguity_nlu.featurestore.compute.sampling import Sampling
from ambiguity_nlu.featurestore.engine import checkpoint, sampler, stops, waves
from ambiguity_nlu.featurestore.engine.decoding import Decoding
from ambiguity_nlu.featurestore.engine.shared_branches import SharedBranches
from ambiguity_nlu.template import Template
from ambiguity_nlu.truncation import Truncation

PROMPTS = ["Once", "Once upon a time", "", "Twice"]


def fill(store, model, prompts, settings):
    return store.samples(store.language_model(model), prompts, settings)[1]


def texts(store, model, settings, prompts=PROMPTS):
    return store.samples(store.model(model), prompts, settings)[0]["text"].to_list()


def drawn(loaded, jobs, decoding="unbiased", stop="eos", cap=8):
    found = {}
    sampler.sample(
        loaded, jobs, found.__setitem__, decoding=Decoding.parse(decoding), stop=stop, max_new_tokens=cap, seed=0
    )
    return [found[number] for number in range(len(jobs))]


def with_generation_config(folder, copy, **settings):
    shutil.copytree(folder, copy)
    file = copy / "generation_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | settings))
    return str(copy)


def test_no_default_of_the_checkpoint_or_of_generate_is_applied(store, tiny, tmp_path):
    flat = tiny("gpt2", initializer_range=0.001)
    model = with_generation_config(flat, tmp_path / "model", do_sample=True, top_k=5, temperature=0.1)
    samples = drawn(store.runner.load(store.model(model), head=True), [([5], number) for number in range(2000)], cap=1)
    assert len({sample.tokens[0] for sample in samples}) > 250


@pytest.mark.parametrize("architecture", ["gpt2", "marian"])
def test_ten_and_ten_more_are_a_fresh_twenty(store, tiny, tmp_path, architecture):
    model, twenty = tiny(architecture), Sampling(20, decoding=Decoding(nucleus=0.9), max_new_tokens=6)
    assert fill(store, model, ["Once"], replace(twenty, n=10)) == Counts(10, 0)
    assert fill(store, model, ["Once", "Once"], twenty) == Counts(10, 10)
    grown = texts(store, model, twenty, ["Once"])
    fresh = FeatureStore(tmp_path / "fresh")
    fill(fresh, model, PROMPTS, twenty)
    assert texts(fresh, model, twenty, ["Once"]) == grown
    assert grown[:10] != grown[10:]


def test_each_setting_is_in_the_key(store, tiny):
    model, base = tiny("gpt2"), Sampling(3, max_new_tokens=4)
    first = texts(store, model, base)
    changes = {"seed": 1, "stop": "line", "max_new_tokens": 5, "decoding": Decoding(top_k=9)}
    for name, value in (changes | {"template": Template("raw", "{prompt}", chat=True)}).items():
        assert fill(store, model, PROMPTS, replace(base, **{name: value})) == Counts(12, 0)
    assert fill(store, tiny("opt"), PROMPTS, base) == Counts(12, 0)
    assert texts(store, model, replace(base, seed=1)) != first
    assert fill(store, model, PROMPTS, pickle.loads(pickle.dumps(base))) == Counts(0, 12)


@pytest.mark.parametrize(("architecture", "forced"), [("gpt2", None), ("t5", None), ("marian", None), ("bart", 1)])
def test_greedy_samples_are_those_of_generate(pair, tiny, architecture, forced):
    # A model remembers its trial, so the one that other tests share must keep its opening.
    loaded, (_, plain) = checkpoint.load(Path(tiny(architecture)), "float32", head=True), pair(architecture)
    loaded.module.generation_config.forced_bos_token_id = forced
    prompts = loaded.encode(["Hello there", "Hi"])
    banned = [[0]] if architecture == "marian" else None
    for prompt, sample in zip(prompts, drawn(loaded, [(prompt, 0) for prompt in prompts], "top-k=1"), strict=True):
        options = {"max_new_tokens": 8 + bool(forced), "forced_bos_token_id": forced, "bad_words_ids": banned}
        whole = plain.generate(torch.tensor([prompt]), do_sample=False, **options)[0].tolist()
        assert sample.tokens == whole[len(prompt) if architecture == "gpt2" else 1 + bool(forced) :]


def test_a_sample_ends_at_any_of_the_models_end_tokens(store, tiny, tmp_path):
    model = with_generation_config(tiny("gpt2"), tmp_path / "model", eos_token_id=list(range(100, 160)))
    samples = drawn(store.runner.load(store.model(model), head=True), [([5], number) for number in range(60)], cap=4)
    for sample in samples:
        ends = [token == 2 or 100 <= token < 160 for token in sample.tokens]
        assert not any(ends[:-1])
        assert (sample.ended, len(ends)) == (("eos", len(ends)) if ends[-1] else ("length", 4))
    assert {sample.ended for sample in samples} == {"eos", "length"}
    assert {sample.text for sample in samples if len(sample.tokens) == 1} == {""}


@pytest.mark.parametrize("stop", ["line", "sentence"])
def test_stopping_early_gives_the_text_that_cutting_afterwards_would(pair, stop):
    loaded, _ = pair("gpt2", initializer_range=0.001)
    jobs = [([5], number) for number in range(100)]
    early = drawn(loaded, jobs, stop=stop, cap=30)
    for short, whole in zip(early, drawn(loaded, jobs, cap=30), strict=True):
        text = loaded.tokenizer.decode(whole.tokens, skip_special_tokens=True)
        length, why = stops.end(text, stop) or (len(text), whole.ended)
        assert (short.text, short.ended) == (text[:length].strip(), why)
    assert any(sample.ended == "line" and len(sample.tokens) < 20 for sample in early)


def test_each_context_is_read_once_and_equal_samples_share_a_row(pair):
    loaded, _ = pair("gpt2")
    drawn(loaded, [([5], 0)])  # The model's one trial is not to be counted.
    read = []
    with loaded.module.get_input_embeddings().register_forward_pre_hook(lambda _, ids: read.append(ids[0].numel())):
        samples = drawn(loaded, [(prompt, n) for prompt in ([5, 6, 7], [5, 6, 9, 9]) for n in range(50)], "top-k=1")
    assert sum(read) == 5 + len(samples[0].tokens) - 1 + len(samples[-1].tokens) - 1


def test_running_out_of_memory_shrinks_the_wave_and_changes_no_sample(pair, monkeypatch):
    loaded, _ = pair("llama")
    jobs = [(prompt, number) for prompt in ([5, 6, 7], [8]) for number in range(9)]
    expected, step = drawn(loaded, jobs), SharedBranches.advance

    def small(self, tokens, others):
        if sum(map(len, tokens)) > 5 and self.steps == 3:
            raise torch.OutOfMemoryError
        return step(self, tokens, others)

    monkeypatch.setattr(SharedBranches, "advance", small)
    assert drawn(loaded, jobs) == expected


def test_samples_are_committed_as_they_end_and_an_interrupted_run_goes_on(store, tiny, tmp_path, monkeypatch):
    model, settings = tiny("gpt2"), Sampling(2, max_new_tokens=4)
    start, held = SharedBranches.start, []
    fill(store, model, ["So that the model's trial is over"], settings)

    def interrupted(self):
        held.append(FeatureStore(store.path).stored_samples(store.model(model), PROMPTS, settings).height)
        if len(held) == 3:
            raise KeyboardInterrupt
        return start(self)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(waves, "CPU_ROWS", 2)
        patch.setattr(row_writer, "COMMIT_SECONDS", 0)
        patch.setattr(SharedBranches, "start", interrupted)
        fill(store, model, PROMPTS, settings)
    assert held == [0, 2, 4]
    assert fill(store, model, PROMPTS, settings) == Counts(4, 4)
    assert texts(store, model, settings) == texts(FeatureStore(tmp_path / "fresh"), model, settings)


def test_a_long_context_is_refused_unless_its_end_may_be_kept(store, tiny):
    model, settings = tiny("gpt2", n_positions=16), Sampling(2, max_new_tokens=5)
    long = "a long way before the end"
    with pytest.raises(BadInput, match=r"a long way.* 25 tokens.* 11 .*--truncate"):
        fill(store, model, ["short", long], settings)
    assert texts(store, model, replace(settings, truncation=Truncation("end")), [long]) == texts(
        store, model, settings, [long[-11:]]
    )
    with pytest.raises(BadInput, match="--truncate"):
        fill(store, model, [long], settings)
    with pytest.raises(BadInput, match="16 new tokens do not fit"):
        fill(store, model, ["a"], replace(settings, max_new_tokens=16))


def test_the_empty_context_is_bos(store, tiny):
    model, settings = tiny("gpt2"), Sampling(3, max_new_tokens=5)
    without = FeatureStore(store.path, bos=False)
    assert texts(store, model, settings, [""]) == texts(without, model, settings, ["<s>"])


def test_an_encoder_cannot_generate(store, tiny):
    with pytest.raises(ModelError, match="is an encoder"):
        fill(store, tiny("bert"), ["a"], Sampling(1))


@pytest.mark.parametrize("architecture", ["llama", "t5"])
def test_bfloat16_samples_mostly_agree_with_float32(store, tiny, architecture):
    model, settings = tiny(architecture), Sampling(10, max_new_tokens=3)
    both = [texts(store, store.model(model, dtype), settings) for dtype in ("float32", "bfloat16")]
    assert sum(left == right for left, right in zip(*both, strict=True)) > 24
