import json
import shutil

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from transformers import AutoModel, AutoTokenizer

from ambiguity_nlu.errors import ModelError
from ambiguity_nlu.featurestore.compute.counts import Counts
from ambiguity_nlu.featurestore.models.hub_cache import download
from ambiguity_nlu.metrics.distances import embedding

TEXTS = ["A short one.", "", "A Text that Runs on well past the limit of tokens.", "A short one."]


def embedder(tiny, folder, pooling, extra=(), **text):
    shutil.copytree(tiny("bert"), folder)
    kinds = ["Transformer", "Pooling", *extra]
    modules = [
        {"path": f"{i}_{kind}" * bool(i), "type": f"sentence_transformers.models.{kind}"}
        for i, kind in enumerate(kinds)
    ]
    (folder / "1_Pooling").mkdir()
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "1_Pooling/config.json").write_text(json.dumps(pooling))
    (folder / "sentence_bert_config.json").write_text(json.dumps(text))
    return str(folder)


def plainly(folder, texts, pool, limit):
    model, tokenizer = AutoModel.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    with torch.no_grad():
        ids = (tokenizer(text, truncation=True, max_length=limit, return_tensors="pt").input_ids for text in texts)
        return torch.nn.functional.normalize(torch.stack([pool(model(own)[0][0]) for own in ids])).numpy()


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        ({"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": False}, lambda states: states.mean(0)),
        ({"pooling_mode_mean_tokens": False, "pooling_mode_cls_token": True}, lambda states: states[0]),
        ({"pooling_mode": "max"}, lambda states: states.amax(0)),
    ],
)
def test_the_embedders_own_pooling_length_and_casing_are_followed(store, tiny, tmp_path, pooling, pool):
    folder = embedder(tiny, tmp_path / "model", pooling, ["Normalize"], max_seq_length=20, do_lower_case=True)
    expected = plainly(folder, [text.lower() for text in TEXTS], pool, 20)
    np.testing.assert_allclose(embedding.embeddings(store, TEXTS, store.model(folder)), expected, atol=1e-5)


def test_a_plain_encoder_is_mean_pooled_once_for_each_text_and_keeps_a_texts_start(store, tiny):
    expected = plainly(tiny("bert"), TEXTS, lambda states: states.mean(0), 16)
    np.testing.assert_allclose(embedding.embeddings(store, TEXTS, store.model(tiny("bert")), 16), expected, atol=1e-5)
    assert store.counts.computed == 3
    store.counts = Counts()
    embedding.embeddings(store, TEXTS, store.model(tiny("bert")), 16)
    assert store.counts.computed == 0


@pytest.mark.parametrize(
    ("pooling", "extra", "message"),
    [
        ({"pooling_mode": "mean"}, ["Dense"], "Transformer, Pooling, Dense"),
        ({"pooling_mode_weightedmean_tokens": True}, [], "pools by weightedmean"),
        ({"pooling_mode": ["cls", "mean"]}, [], "pools by cls and mean"),
    ],
)
def test_what_cannot_be_followed_is_refused(store, tiny, tmp_path, pooling, extra, message):
    with pytest.raises(ModelError, match=message):
        embedding.embeddings(store, TEXTS, store.model(embedder(tiny, tmp_path / "model", pooling, extra)))


@pytest.mark.parametrize("name", ["cosine", "euclidean"])
def test_distances_equal_scipys_and_a_text_is_at_zero_from_itself(name):
    vectors = np.random.default_rng(0).normal(size=(5, 33)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    left, right = np.array([0, 3, 3]), np.array([1, 3, 4, 2])
    found = getattr(embedding, name)(vectors, left, right)
    np.testing.assert_allclose(found, cdist(vectors[left], vectors[right], name), atol=1e-6)
    assert found[1, 1] == 0


def test_all_minilm_equals_sentence_transformers(store, sources):
    """It downloads a model, and so runs with the tests on real data."""
    from sentence_transformers import SentenceTransformer

    folder = download("sentence-transformers/all-MiniLM-L6-v2", None)
    texts = [*TEXTS, "Grüße, {x} [SEP]", "a long text " * 200]
    expected = SentenceTransformer(str(folder)).encode(texts)
    np.testing.assert_allclose(embedding.embeddings(store, texts, store.model(folder)), expected, atol=1e-6)


def test_a_limit_kept_with_the_tokenizer_and_a_default_prompt_are_followed(store, tiny, tmp_path):
    folder = tmp_path / "model"
    embedder(tiny, folder, {"pooling_mode": "mean"})
    AutoTokenizer.from_pretrained(folder, model_max_length=20).save_pretrained(folder)
    prompts = {"prompts": {"query": "q: "}, "default_prompt_name": "query"}
    (folder / "config_sentence_transformers.json").write_text(json.dumps(prompts))
    expected = plainly(folder, ["q: " + text for text in TEXTS], lambda states: states.mean(0), 20)
    np.testing.assert_allclose(embedding.embeddings(store, TEXTS, store.embedder(str(folder))), expected, atol=1e-5)


def test_a_causal_model_is_pooled_by_its_last_token(store, tiny):
    expected = plainly(tiny("llama"), TEXTS, lambda states: states[-1], 512)
    np.testing.assert_allclose(embedding.embeddings(store, TEXTS, store.embedder(tiny("llama"))), expected, atol=1e-5)
