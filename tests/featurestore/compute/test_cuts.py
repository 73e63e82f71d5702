import numpy as np
import pytest
import torch

from ambiguity_nlu import Chat, FeatureStore, Template
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.compute import segment_writer
from ambiguity_nlu.featurestore.compute.counts import Counts
from ambiguity_nlu.featurestore.compute.sampling import Sampling
from ambiguity_nlu.featurestore.engine import checkpoint, long_texts
from ambiguity_nlu.truncation import Truncation
from tests.plain import assert_close, solo

FITS, LONG = ["short", "é" * 12], "x" * 40 + " Answer:"


@pytest.fixture
def model(store, tiny):
    return store.model(tiny("llama", max_position_embeddings=32))


def cuts(store):
    return dict(store.sql("SELECT prompt, list(truncation ORDER BY truncation) FROM stored.keys GROUP BY 1").rows())


def test_truncation_is_in_the_key_only_of_a_prompt_that_was_cut(store, model, monkeypatch):
    assert store.extract(FITS[:1], model) == Counts(1, 0)
    assert store.extract([*FITS, LONG], model, truncate="end") == Counts(2, 1)
    assert store.extract(FITS, model) == store.extract(FITS, model, truncate="start") == Counts(0, 2)
    assert store.extract(FITS, model, truncate="start:20") == Counts(1, 1)
    assert_close(store.activations(FITS, model, truncate="start:21"), solo(model.name, ["short", "é" * 10]))
    assert cuts(store) == {FITS[0]: ["none"], FITS[1]: ["none", "start:20", "start:21"], LONG: ["end"]}
    monkeypatch.delattr(checkpoint, "load")
    later = FeatureStore(store.path)
    assert later.activations([*FITS, LONG], model, truncate="end").shape[0] == 3
    assert later.extract(FITS, model, truncate="start:25") == Counts(0, 2)


def test_what_format_1_stored_under_a_truncation_is_served_and_not_doubled(store, model):
    keys = store.request([*FITS, LONG], model, truncate="end").keys
    vectors = np.arange(3 * 32, dtype=np.float32).reshape(3, 32)
    segment_writer.commit(store, keys, {1: vectors}, np.ones(3, int))
    for truncate in "end", None, "start:30":
        assert (store.activations(FITS, model, [1], truncate=truncate)[:, 0].numpy() == vectors[:2]).all()
    assert store.counts.computed == 0
    assert set(map(tuple, cuts(store).values())) == {("end",)}
    with pytest.raises(BadInput, match="49 tokens"):
        store.activations([LONG], model, [1])


def test_a_huge_text_is_refused_or_cut_without_being_tokenised_whole(store, model, monkeypatch):
    sizes, tokenise = [], long_texts._batches
    monkeypatch.setattr(long_texts, "_batches", lambda texts: sizes.extend(map(len, texts)) or tokenise(texts))
    monkeypatch.setattr(long_texts, "WHOLE_CHARACTERS", 2000)
    huge, cut, chat = "start " + "ab c" * 25_000 + " end", Truncation("end"), Template("t", "{x}", Chat())
    for refused in [
        lambda text: store.extract([text], model),
        lambda text: store.extract([text], model, template=chat),
        lambda text: store.samples(model, [text], Sampling(1, max_new_tokens=2)),
        lambda text: store.surprisal(model, [text], ["a"]),
        lambda text: store.surprisal(model, ["a"], [text], cut=cut),
        lambda text: store.label_logprobs(model, [text], ["a"]),
    ]:
        with pytest.raises(BadInput, match=r"at least [\d,]+ tokens"):
            refused(huge)
        with pytest.raises(BadInput, match="12,000,000 bytes, and the limit is 10,000,000"):
            refused("é" * 6_000_000)
    for keep, kept in ("end", huge[-31:]), ("start", huge[:31]):
        assert torch.allclose(
            store.activations([huge], model, truncate=keep), store.activations([kept], model), atol=1e-5
        )
    store.extract([huge], model, template=chat, truncate=True)
    np.testing.assert_allclose(*store.label_logprobs(model, [huge, huge[-30:]], ["a"], cut=cut), atol=1e-5)
    np.testing.assert_allclose(
        *store.surprisal(model, [huge, huge[-29:]], ["a"] * 2, cut=cut)["token_surprisal"], atol=1e-5
    )
    assert store.samples(model, [huge], Sampling(1, max_new_tokens=2, truncation=cut))[0]["truncated"].all()
    assert max(sizes) < 2100


def test_a_huge_text_with_hardly_a_token_is_not_read_to_its_end():
    def one_token(texts, **_):
        assert len(texts[0]) <= 400_000
        return {"input_ids": [[0]]}

    with pytest.raises(BadInput, match="9,000,000 characters, and hardly a token"):
        long_texts.clipped(one_token, "a" * 9_000_000, "end", 512)
