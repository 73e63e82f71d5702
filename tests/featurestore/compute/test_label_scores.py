import numpy as np
import polars as pl
import pytest
import torch
import transformers

from ambiguity_nlu import FeatureStore, Template, extract, generate, load_data
from ambiguity_nlu.errors import BadInput, ModelError
from ambiguity_nlu.featurestore.compute.counts import Counts
from ambiguity_nlu.featurestore.engine import checkpoint
from tests.plain import assert_close, solo
from tests.tiny_models import save_classifier

PAIRS = [("A cat sat.", "It is sitting."), ("No.", "Somebody said a longer thing {here}."), ("A", "B")]
LABELS = ("yes", "no way")


@pytest.fixture(scope="module")
def votes():
    rows = [
        {"premise": f"Premise {n}.", "hypothesis": f"So {n * n}.", "split": ("train", "validation", "test")[n % 3]}
        | {
            "votes": [
                "entailment",
                "entailment",
                "neutral" if n % 2 else "entailment",
                "neutral" if n % 2 else "entailment",
            ]
        }
        for n in range(12)
    ]
    return load_data(pl.DataFrame(rows))


def stored_scores(store, model, data):
    rows = data.rows.filter(pl.col("split") != "train")
    templates = [data.templates[name] for name in rows["template"]]
    return rows["prompt"].to_list(), store.labels_for(data, model), templates


@pytest.mark.parametrize("architecture", ["gpt2", "llama", "t5"])
def test_extract_scores_the_held_out_rows_so_that_no_model_is_loaded_again(
    store, tiny, votes, tmp_path, monkeypatch, architecture
):
    loads, load = [], checkpoint.load
    monkeypatch.setattr(checkpoint, "load", lambda *given, **named: loads.append(1) or load(*given, **named))
    done = extract(votes, tiny(architecture), store=store)
    assert (done["computed"][0], len(loads)) == (12, 1)
    model = store.model(tiny(architecture))
    prompts, labels, templates = stored_scores(store, model, votes)
    assert store.counts["label scores"] == Counts(8 * len(labels), 0)
    apart = FeatureStore(tmp_path / "apart")
    expected = apart.label_logprobs(apart.model(tiny(architecture)), prompts, labels, templates)
    monkeypatch.delattr(checkpoint, "load")
    later = FeatureStore(store.path)
    np.testing.assert_allclose(later.stored_label_logprobs(model, prompts, labels, templates), expected, atol=1e-3)
    assert later.stored_label_logprobs(model, prompts, ["other"], templates) is None
    assert_close(later.activations(prompts[:2], model), solo(tiny(architecture), prompts[:2]))


def test_a_prompt_is_read_once_for_its_states_and_its_labels(store, tiny):
    model, read = store.model(tiny("llama"), head=True), []
    store.fill(store.request(["warm"], model), [LABELS])
    embedding = store.runner.load(model, head=True).module.get_input_embeddings()
    with embedding.register_forward_pre_hook(lambda _, ids: read.append(ids[0].numel())):
        counts = store.fill(store.request(["a" * 50, "b" * 50], model), [LABELS, ()])
    assert sum(read) <= 1 + 100 + len(" yes no way")
    assert str(counts) == "2 computed, 0 reused (prompts)\n2 computed, 0 reused (label scores)"
    counts = store.fill(store.request(["a" * 50, "b" * 50], model), [LABELS, LABELS])
    assert (counts["prompts"], counts["label scores"]) == (Counts(0, 2), Counts(2, 2))


def test_templates_that_give_one_prompt_share_its_label_scores(store, tiny):
    model, first, second = store.model(tiny("gpt2")), Template("first", "Q: {q}"), Template("second", "{q}")
    found = store.label_logprobs(model, ["Q: why"] * 3, LABELS, [first, second, first.in_chat()])
    assert store.counts == Counts(4, 0)
    assert (found[0] == found[1]).all() and (found[0] != found[2]).all()
    assert (store.label_logprobs(model, ["Q: why"], LABELS) == found[0]).all()
    assert store.counts == Counts(4, 2)
    assert store.sql("SELECT count(DISTINCT template) FROM label_scores").item() == 4


@pytest.mark.parametrize(("architecture", "pooling"), [("bert", "first"), ("bart", "last"), ("llama", "last")])
@torch.no_grad()
def test_a_classifier_reads_its_own_pair_and_its_head_is_stored(store, tmp_path, architecture, pooling):
    folder = save_classifier(tmp_path / "model", architecture)
    plain = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    outputs = [plain(**tokenizer(*pair, return_tensors="pt"), output_hidden_states=True) for pair in PAIRS]
    states = [each.decoder_hidden_states if architecture == "bart" else each.hidden_states for each in outputs]
    expected = torch.stack([torch.stack(own)[:, 0, 0 if pooling == "first" else -1] for own in states])

    frame = pl.DataFrame(PAIRS, ["premise", "hypothesis"], orient="row")
    assert extract(frame, folder, store=store).select("pooling", "computed").row(0) == (pooling, 3)
    model = store.model(folder)
    assert model.labels == ("contradiction", "neutral", "entailment")
    assert_close(store.activations(PAIRS, folder, pooling=pooling), expected)
    assert_close(store.activations(frame, folder, pooling=pooling), expected)
    assert store.counts["prompts"] == Counts(3, 6)

    data = store.inputs(load_data(frame, prompted=True), model)
    asked = data.rows["prompt"].to_list(), model.labels[::-1], data.templates["own-pair"]
    logprobs = torch.cat([each.logits for each in outputs]).log_softmax(-1).flip(1)
    np.testing.assert_allclose(store.stored_label_logprobs(model, *asked), logprobs, atol=1e-4)
    alone = plain(**tokenizer("One text", return_tensors="pt")).logits.log_softmax(-1)
    np.testing.assert_allclose(store.label_logprobs(model, ["One text"], model.labels), alone, atol=1e-4)
    with pytest.raises(BadInput, match=r"no class 'maybe'.*contradiction, neutral"):
        store.label_logprobs(model, ["a"], ["maybe"])
    with pytest.raises(ModelError, match="is a classifier"):
        generate(["a"], folder, store=store)


@torch.no_grad()
def test_a_long_pair_loses_the_start_of_its_longer_text(store, tmp_path):
    folder = save_classifier(tmp_path / "model", "bert", max_position_embeddings=16)
    long = [("the first text runs on and on", "two")]
    with pytest.raises(BadInput, match="35 tokens"):
        store.activations(long, folder)
    assert_close(store.activations(long, folder, truncate=True), store.activations([(long[0][0][-10:], "two")], folder))
    assert store.sql("SELECT truncated, count(*) FROM label_scores GROUP BY ALL ORDER BY 1").rows() == [
        (False, 3),
        (True, 3),
    ]
    with pytest.raises(BadInput, match="is no pair"):
        store.activations([("a\x1fb", "c")], folder)


def test_a_head_that_predicts_a_number_has_states_and_no_labels(store, tmp_path):
    folder = save_classifier(tmp_path / "model", "bert", ["score"])
    assert store.activations(PAIRS, folder).shape == (3, 4, 32)
    assert store.model(folder).classifier
    assert store.sql("FROM label_scores").is_empty()
