"""One distribution for samples and scores, and which stored ones may be served."""

import json
import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from ambiguity_nlu import FeatureStore, Template
from ambiguity_nlu.featurestore.compute.counts import Counts
from ambiguity_nlu.featurestore.compute.sampling import Sampling
from ambiguity_nlu.featurestore.engine.decoding import Decoding
from ambiguity_nlu.featurestore.storage.tables.core import MODELS
from ambiguity_nlu.featurestore.storage.tables.model_outputs import GENERATIONS, SURPRISAL
from ambiguity_nlu.template import RAW, text_hash
from tests import plain_generation

GREEDY = Sampling(1, decoding=Decoding(top_k=1), max_new_tokens=4)
ROTARY = {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1.0] * 4, "long_factor": [4.0] * 4}


@pytest.mark.parametrize("bos", [True, False])
@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_sampling_surprisal_and_labels_begin_a_text_alike(store, tiny, pair, architecture, bos):
    loaded, plain = pair(architecture)
    other, store = FeatureStore(store.path, bos=not bos), FeatureStore(store.path, bos=bos)
    model, context = store.model(tiny(architecture), head=True), "Once upon a"
    prompt, tokens = [1] * bos + loaded.bare([context])[0], loaded.bare([" time"])[0]
    logprobs = plain_generation.logits(plain, prompt, tokens).log_softmax(-1)[:-1]
    expected, greedy = logprobs[range(5), tokens].sum().item(), []
    for _ in range(4):
        greedy.append(plain_generation.logits(plain, prompt, greedy)[-1].argmax().item())
    for each in other, store:
        text = each.samples(model, [context], GREEDY)[0]["text"].item()
        scored = each.surprisal(model, [context], ["time"]).row(0, named=True)
        label = each.label_logprobs(model, [context], ["time"]).item()
    assert text == loaded.tokenizer.decode(greedy, skip_special_tokens=True).strip()
    assert label == pytest.approx(expected, abs=1e-3) == -sum(scored["token_surprisal"])
    np.testing.assert_allclose(scored["token_entropy"], -(logprobs.exp() * logprobs).sum(1), atol=1e-4)
    assert store.counts == Counts(3, 0)


def test_without_bos_a_texts_first_token_has_no_surprisal(tmp_path, tiny):
    store = FeatureStore(tmp_path / "bare", bos=False)
    rows = store.surprisal(store.model(tiny("llama")), ["", "", "a"], ["a b c", "a", "b c"])
    assert rows["token_surprisal"][1].to_list() == rows["word_surprisal"][1].to_list() == [None]
    assert rows["word_tokens"][0].to_list() == [1, 2, 2]
    for column in "token_surprisal", "token_entropy", "word_surprisal":
        assert rows[column][0][0] is None
        np.testing.assert_allclose(rows[column][0][1:], rows[column][2], atol=1e-5)


def test_templates_that_give_one_prompt_share_its_samples(store, tiny):
    model, settings = store.model(tiny("gpt2")), Sampling(2, Template("first", "Q: {q}"), max_new_tokens=4)
    first = store.samples(model, ["Q: why"], settings)[0]
    second, counts = store.samples(model, ["Q: why"], replace(settings, n=3, template=Template("second", "{q}")))
    assert counts == Counts(1, 2)
    assert second.head(2).equals(first)
    assert dict(store.sql("SELECT template, count(*) FROM generations GROUP BY 1").rows()) == {"first": 2, "second": 3}


def as_format_1(folder, path, template=RAW):
    """A store that knows the model as format 1 did, with two samples and a score that no model would give."""
    store, source = FeatureStore(path), FeatureStore(path.with_name("source"))
    model = source.model(folder)
    store.append(MODELS, source.sql("FROM stored.models"))
    store.remember_templates([template])
    made = replace(GREEDY, template=template).key(model.id) | {"sample": 0, "text": "old", "truncated": False}
    store.append(GENERATIONS, [made | {"prompt": prompt, "prompt_hash": text_hash(prompt)} for prompt in ("", "Hi")])
    key = {"model_id": model.id, "context_hash": text_hash(""), "utterance_hash": text_hash("a"), "joined": "separate"}
    store.append(SURPRISAL, [key | {"truncated": False, "token_surprisal": [99.0]}])
    return store


def served(store, folder, template=RAW):
    rows = store.samples(store.model(folder), ["", "Hi"], replace(GREEDY, template=template))[0]
    return rows.filter(pl.col("text") == "old")["prompt"].to_list()


@pytest.mark.parametrize(
    ("architecture", "config", "template", "still_right"),
    [
        ("gpt2", {}, RAW, [""]),
        ("gpt2", {}, RAW.in_chat(), ["", "Hi"]),
        ("llama", {}, RAW, ["", "Hi"]),
        ("t5", {}, RAW, ["", "Hi"]),
        ("phi3", {"rope_parameters": ROTARY, "original_max_position_embeddings": 22}, RAW, []),
    ],
)
def test_samples_of_format_1_are_served_only_where_they_are_right(
    tiny, tmp_path, architecture, config, template, still_right
):
    folder = tiny(architecture, **config)
    assert served(as_format_1(folder, tmp_path / "old", template), folder, template) == still_right


def test_format_1_keeps_its_samples_without_bos_and_its_surprisal(tiny, tmp_path):
    store = as_format_1(tiny("gpt2"), tmp_path / "old")
    assert served(FeatureStore(store.path, bos=False), tiny("gpt2")) == ["", "Hi"]
    model = store.model(tiny("gpt2"))
    assert store.surprisal(model, [""], ["a"])["token_surprisal"][0][0] == 99
    assert store.surprisal(model, [""], ["a"], entropy=True)["token_entropy"][0][0] > 0


def test_what_was_read_inside_a_thought_is_not_served(tiny, tmp_path):
    folder, chat = shutil.copytree(tiny("llama"), tmp_path / "model"), RAW.in_chat()
    (folder / "chat_template.jinja").write_text("{{ messages[0].content }}{{ '!' if enable_thinking is false }}")
    store = as_format_1(folder, tmp_path / "old", chat)
    assert served(store, folder, chat) == []
    assert [store.request(["a"], folder, template=each).keys.readout.method for each in (RAW, chat)] == [1, 2]
    assert json.loads(store.sql("SELECT value FROM traits WHERE trait = 'outdated'").item()) == ["chat"]
