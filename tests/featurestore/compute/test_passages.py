import numpy as np
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from ambiguity_nlu import FeatureStore
from ambiguity_nlu.featurestore.compute.passages import Window
from ambiguity_nlu.featurestore.engine import windows

TEXT = "The  small dog ran home, and a naïve cat\nsat on the mat. Unbelievably-long-words too."


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 40), st.integers(1, 90), st.integers(2, 20), st.data())
def test_every_token_is_scored_once_after_the_least_context(context, length, room, data):
    least = data.draw(st.integers(1, room - 1))
    spans = list(windows.spans(context, context + length, room, least))
    assert [token for span in spans for token in range(span.first, span.end)] == list(range(context, context + length))
    assert all(span.end - span.start <= room and span.first - span.start >= min(least, span.first) for span in spans)


@pytest.mark.parametrize(("architecture", "bos"), [("gpt2", True), ("llama", False)])
def test_each_window_equals_plain_transformers(tmp_path, tiny, architecture, bos):
    store, folder = FeatureStore(tmp_path / "store", bos=bos), tiny(architecture)
    row = store.passages(store.model(folder), [""], [TEXT], "space", Window(24, 9)).row(0, named=True)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    ids = transformers.AutoTokenizer.from_pretrained(folder)(TEXT, add_special_tokens=False).input_ids
    room, expected = 24 - bos, []
    for place, token in enumerate(ids):
        start = 0 if place < room else (place - 9) // (room - 9) * (room - 9)
        if not (before := [1] * bos + ids[start:place]):
            expected.append((np.nan, np.nan))
            continue
        with torch.no_grad():
            logprobs = model(torch.tensor([before])).logits[0, -1].log_softmax(-1)
        expected.append((-logprobs[token].item(), -(logprobs.exp() @ logprobs).item()))
    found = np.array([row["token_surprisal"], row["token_entropy"]], float).T
    assert found == pytest.approx(np.array(expected), abs=1e-4, nan_ok=True)
    assert (row["slid"], row["words"], sum(row["word_tokens"])) == (True, TEXT.split(), len(ids))


def test_a_text_that_fits_has_the_values_of_an_utterance_under_any_window(store, tiny):
    model, contexts, texts = store.model(tiny("gpt2")), ["", "Well, then"], [TEXT, "go home"]
    found = store.passages(model, contexts, texts, "space", Window(200, 50))
    for name, expected in store.surprisal(model, contexts, texts, entropy=True).to_dict().items():
        if name in ("token_surprisal", "token_entropy", "word_surprisal", "word_tokens"):
            assert found[name].explode().to_numpy() == pytest.approx(expected.explode().to_numpy(), abs=1e-4)
    computed = store.counts.computed
    assert store.passages(model, contexts, texts, "space", Window(300, 7)).equals(found)
    assert store.counts.computed == computed
    assert store.passages(model, contexts, texts, "space", Window(30, 7))["slid"].to_list() == [True, False]


def test_an_interrupted_text_goes_on_from_its_finished_windows(store, tiny, monkeypatch):
    model, score_spans, asked = store.model(tiny("gpt2")), windows.score_spans, []

    def two_at_most(loaded, jobs, bos, emit):
        asked.append(len(jobs))
        score_spans(loaded, jobs[:2], bos, emit)
        if len(jobs) > 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(windows, "score_spans", two_at_most)
    with pytest.raises(KeyboardInterrupt):
        store.passages(model, [""], [TEXT], "space", Window(41, 10))
    assert store.passages(model, [""], [TEXT], "space", Window(41, 10))["word_surprisal"][0].len() == len(TEXT.split())
    assert asked == [3, 1]
