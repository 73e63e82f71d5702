import json
import shutil

import numpy as np
import peft
import pytest
import torch
import transformers

from ambiguity_nlu import FeatureStore
from ambiguity_nlu.errors import ModelError
from tests import plain_generation
from tests.plain import assert_close, solo
from tests.tiny_models import byte_tokenizer

TEXTS = ["The bank was steep.", "No."]
CAUSAL = transformers.AutoModelForCausalLM


def adapted(base, folder, auto=CAUSAL, task="CAUSAL_LM", targets=("q_proj", "v_proj"), **loading):
    """Save an adapter in `folder`, and return its base with it merged."""
    torch.manual_seed(1)
    config = peft.LoraConfig(r=4, target_modules=list(targets), init_lora_weights=False, task_type=task)
    tuned = peft.get_peft_model(auto.from_pretrained(base, **loading), config)
    tuned.save_pretrained(folder, save_embedding_layers=False)
    return tuned.merge_and_unload().eval()


def states_of(merged, base, folder):
    shutil.copytree(base, folder, ignore=shutil.ignore_patterns("adapter_*"))
    merged.save_pretrained(folder)
    return solo(folder, TEXTS)


@pytest.mark.parametrize(
    ("architecture", "beside", "how"),
    [
        ("llama", True, {"targets": ["k_proj", "v_proj"]}),
        ("llama", False, {}),
        ("llama", False, {"auto": transformers.AutoModel, "task": "FEATURE_EXTRACTION"}),
        ("llama", True, {"task": None}),
        ("t5", False, {"auto": transformers.AutoModelForSeq2SeqLM, "task": "SEQ_2_SEQ_LM", "targets": "qv"}),
    ],
)
def test_an_adapter_gives_the_merged_models_states(store, tiny, tmp_path, architecture, beside, how):
    base = shutil.copytree(tiny(architecture), tmp_path / "base")
    folder = base if beside else tmp_path / "adapter"
    expected = states_of(adapted(base, folder, **how), base, tmp_path / "merged")
    assert not torch.allclose(expected, solo(tiny(architecture), TEXTS), atol=1e-2)
    assert_close(store.activations(TEXTS, folder), expected)


def test_an_adapter_scores_and_its_base_is_in_its_id(store, tiny, tmp_path):
    base, folder = shutil.copytree(tiny("llama"), tmp_path / "base"), tmp_path / "adapter"
    merged, model = adapted(base, folder), store.language_model(folder)
    tokens = byte_tokenizer()("Hi").input_ids
    expected = -plain_generation.logits(merged, [1], tokens).log_softmax(-1)[range(2), tokens]
    np.testing.assert_allclose(store.surprisal(model, [""], ["Hi"])["token_surprisal"][0], expected, atol=1e-4)
    shutil.copytree(tiny("llama", seed=1), base, dirs_exist_ok=True)
    retrained = store.model(folder).id
    assert retrained != model.id
    with pytest.raises(ModelError, match="does not hold the files"):
        FeatureStore(store.path).activations(["new"], model)
    shutil.rmtree(base)
    assert FeatureStore(store.path).model(folder).id == retrained
    with pytest.raises(ModelError, match="holds an adapter, and its base is needed"):
        FeatureStore(tmp_path / "fresh").model(folder)


def test_an_adapter_and_its_base_come_from_the_hub(store, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    base, folder = (tmp_path / f"models--lab--{name}" / "snapshots" / ("a" * 40) for name in ("base", "lora"))
    expected = states_of(adapted(shutil.copytree(tiny("llama"), base), folder), base, tmp_path / "merged")
    config = folder / "adapter_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"base_model_name_or_path": "lab/base"}))
    for snapshot in base, folder:
        (snapshot.parents[1] / "refs").mkdir()
        (snapshot.parents[1] / "refs/main").write_text(snapshot.name)
    assert_close(store.activations(TEXTS[:1], "lab/lora"), expected[:1])
    assert_close(FeatureStore(store.path).activations(TEXTS, "lab/lora"), expected)


@torch.no_grad()
def test_an_adapter_with_a_new_head_is_a_classifier(store, tiny, tmp_path):
    auto = transformers.AutoModelForSequenceClassification
    merged = adapted(tiny("bert"), tmp_path / "adapter", auto, "SEQ_CLS", ["query"], num_labels=4)
    model = store.model(tmp_path / "adapter")
    expected = merged(**byte_tokenizer("<s> $A </s>")("Hi", return_tensors="pt")).logits.log_softmax(-1)
    np.testing.assert_allclose(store.label_logprobs(model, ["Hi"], model.labels), expected, atol=1e-4)


def test_an_adapter_that_does_not_fit_or_cannot_be_merged_is_refused(store, tiny, tmp_path):
    adapted(tiny("llama"), tmp_path / "adapter")
    config = tmp_path / "adapter/adapter_config.json"
    config.write_text(config.read_text().replace('"v_proj"', '"k_proj"'))
    with pytest.raises(ModelError, match="does not fit its base"):
        store.model(tmp_path / "adapter")
    prefixed = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    peft.get_peft_model(CAUSAL.from_pretrained(tiny("llama")), prefixed).save_pretrained(tmp_path / "prompted")
    with pytest.raises(ModelError, match="cannot be merged"):
        store.model(tmp_path / "prompted")
