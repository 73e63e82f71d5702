"""Checkpoints that are not what their `model_type` says, or that short inputs say too little about."""

import copy
import json
import shutil
from pathlib import Path

import accelerate
import numpy as np
import pytest
import torch
import transformers

from ambiguity_nlu import FeatureStore
from ambiguity_nlu.errors import ModelError
from ambiguity_nlu.featurestore.engine import checkpoint, scorer, tree_attention
from ambiguity_nlu.featurestore.engine.continuing import fastest_way
from ambiguity_nlu.featurestore.engine.memory import cached_values
from ambiguity_nlu.featurestore.engine.states import reader_of
from tests import plain_generation
from tests.families.compare import Comparison
from tests.families.shrink import save_shrunk
from tests.plain import assert_close, solo
from tests.tiny_models import byte_tokenizer

PROMPTS = ["The bank was steep.", "The bank was shut today.", "Nobody came."]
IDS = [[1, 9, 4], [1, 9, 4, 7, 8, 6], list(range(5, 19))]
OWN_CODE = """
from transformers import LlamaModel

class Own(LlamaModel):
    def forward(self, *args, **named):
        {body}
"""


def edited(source, tmp_path, **fields):
    folder = Path(shutil.copytree(source, tmp_path / "edited"))
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | fields))
    return str(folder)


def assert_language_model(loaded, plain):
    pairs, scores = [(prompt, [30, 31, 32]) for prompt in IDS], {}
    scorer.score(loaded, pairs, scores.__setitem__)
    for number, found in enumerate(plain_generation.forced(loaded, IDS, [[30, 31]] * len(IDS))):
        expected = plain_generation.logits(plain, IDS[number], [30, 31])
        torch.testing.assert_close(found, expected, atol=3e-4, rtol=1e-4)
        np.testing.assert_allclose(scores[number].tokens, expected.log_softmax(-1)[:, 30:33].diagonal(), atol=3e-4)


@pytest.mark.parametrize(
    ("architecture", "field"),
    [
        ("llama", {"is_causal": False}),
        ("qwen3", {"is_causal": False}),
        ("gemma", {"use_bidirectional_attention": True}),
    ],
)
def test_a_bidirectional_decoder_is_an_encoder(store, tiny, tmp_path, architecture, field):
    model = edited(tiny(architecture), tmp_path, **field)
    assert_close(store.activations(PROMPTS, model, pooling="mean"), solo(model, PROMPTS, "mean"))
    assert store.model(model).kind == "encoder"
    with pytest.raises(ModelError, match="later"):
        scorer.score(checkpoint.load(Path(model), "float32", head=True), [([1], [5])], print)


@pytest.mark.parametrize(
    ("body", "layout"),
    [
        ("return super().forward(*args, **named, is_causal=False)", "padded"),
        ("return super().forward(*args, **named | {'position_ids': None})", "padded"),
        ("return super().forward(*args, **named | {'attention_mask': None}, is_causal=False)", "equal lengths"),
        ("ids = named.pop('input_ids'); return super().forward(ids + len(ids), **named)", "packed"),
        ("ids = named.pop('input_ids'); return super().forward(ids + len(ids), **named, is_causal=False)", "alone"),
    ],
)
@torch.no_grad()
def test_a_models_own_code_decides_its_states(tiny, tmp_path, body, layout, monkeypatch):
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.syspath_prepend(tmp_path / "modules")
    model = edited(tiny("llama"), tmp_path, auto_map={"AutoModel": "own.Own"})
    Path(model, "own.py").write_text(OWN_CODE.format(body=body))
    store, plain = (
        FeatureStore(tmp_path / "store", trust_remote_code=True),
        transformers.AutoModel.from_pretrained(model, trust_remote_code=True),
    )
    expected = [
        plain(input_ids=torch.tensor([ids]))[0][0].mean(0) for ids in byte_tokenizer("<s> $A")(PROMPTS).input_ids
    ]
    assert_close(store.activations(PROMPTS, model, pooling="mean")[:, -1], torch.stack(expected))
    assert reader_of(store.runner.load(store.model(model))).layout(1) == layout


@pytest.mark.parametrize(
    ("architecture", "fields"),
    [
        ("llama", {"return_dict": False}),
        ("t5", {"return_dict": False}),
        ("mixtral", {"output_router_logits": True, "output_hidden_states": True}),
        ("gpt2", {"num_key_value_heads": 2}),
    ],
)
def test_fields_that_change_no_number_change_no_path(store, tiny, pair, tmp_path, architecture, fields):
    model = edited(tiny(architecture), tmp_path, **fields)
    assert_close(store.activations(PROMPTS, model), solo(tiny(architecture), PROMPTS))
    loaded = checkpoint.load(Path(model), "float32", head=True)
    assert_language_model(loaded, pair(architecture)[1])
    assert all(loaded.trial.verdicts.values())


@torch.no_grad()
def test_t5gemmas_states_start_where_generate_starts(store, tmp_path):
    folder = save_shrunk(tmp_path / "model", "t5gemma")
    plain = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
    ids = torch.tensor(byte_tokenizer("$A </s>")(PROMPTS[:1]).input_ids)
    start = plain.generate(ids, max_new_tokens=1)[:, :1]
    assert start != plain.config.pad_token_id
    expected = plain(input_ids=ids, decoder_input_ids=start, output_hidden_states=True).decoder_hidden_states
    assert_close(store.activations(PROMPTS, str(folder))[0], torch.cat(expected)[:, 0])


def test_samples_that_cross_the_switch_of_rotary_scale_are_generates(store, tiny, pair):
    rope = {
        "rope_type": "longrope",
        "rope_theta": 1e4,
        "short_factor": [1.0] * 4,
        "long_factor": [1.1, 4.0, 16.0, 40.0],
    }
    config = {
        "original_max_position_embeddings": 16,
        "rope_parameters": rope | {"original_max_position_embeddings": 16},
    }
    loaded, plain = pair("phi3", **config)
    expected = [
        plain.generate(
            torch.tensor([ids]), max_new_tokens=8, min_new_tokens=8, output_logits=True, return_dict_in_generate=True
        )
        for ids in IDS
    ]
    found = plain_generation.forced(loaded, IDS, [each.sequences[0, -8:-1].tolist() for each in expected])
    for ours, each in zip(found, expected, strict=True):
        torch.testing.assert_close(ours, torch.cat(each.logits), atol=3e-4, rtol=1e-4)
    assert [fastest_way(loaded, length).layout for length in (16, 17)] == ["packed", "equal lengths"]
    assert_close(store.activations(PROMPTS, tiny("phi3", **config)), solo(tiny("phi3", **config), PROMPTS))


def test_gemma_3ns_streams_are_stored_side_by_side(store, tmp_path):
    folder = save_shrunk(tmp_path / "model", "gemma3n_text")
    assert Comparison(store, folder, "gemma3n_text").states() == "packed"
    assert store.activations(["a", "abc"], str(folder), [1], pooling="none")[1].shape == (4, 1, 4 * 64)


def test_layers_that_are_shorter_than_the_text_are_refused_and_nothing_is_stored(store, tmp_path):
    with pytest.raises(ModelError, match="no state for each token"):
        store.activations(PROMPTS, str(save_shrunk(tmp_path / "model", "funnel")))
    assert not list(store.path.rglob("*.safetensors"))


@pytest.mark.parametrize("architecture", ["mistral3", "qwen3_vl"])
def test_a_vision_language_model_scores_and_continues_text(tmp_path, architecture):
    folder = save_shrunk(tmp_path / "model", architecture)
    ours, plain = (transformers.AutoModelForImageTextToText.from_pretrained(folder) for _ in range(2))
    loaded = checkpoint.prepare(ours, byte_tokenizer(), head=True)
    assert_language_model(loaded, plain)
    assert loaded.trial.verdicts["states, packed"] and loaded.trial.verdicts["samples, packed"]


def test_big_bird_stays_sparse_after_a_short_input(store, tmp_path):
    config = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.BigBirdConfig(
        vocab_size=259, block_size=2, num_random_blocks=1, initializer_range=0.3, **config
    )
    transformers.BigBirdModel(config).save_pretrained(model := str(tmp_path / "model"))
    byte_tokenizer().save_pretrained(model)
    prompts = ["Short", "Long enough for sparse blocks.", "Also long enough for them."]
    assert_close(
        store.activations(prompts, model, pooling="first"), torch.cat([solo(model, [p], "first") for p in prompts])
    )


@pytest.mark.parametrize(
    ("architecture", "layout"),
    [("mixtral", "packed"), ("exaone_moe", "packed"), ("openai-gpt", "padded"), ("xglm", "padded")],
)
def test_half_precision_neither_hides_a_fault_nor_makes_one(tmp_path, architecture, layout):
    module = transformers.AutoModel.from_pretrained(save_shrunk(tmp_path, architecture), dtype="bfloat16")
    loaded = checkpoint.prepare(module, byte_tokenizer())
    assert (loaded.kind, reader_of(loaded).layout(1)) == ("decoder", layout)


@pytest.mark.parametrize("architecture", ["llama", "t5"])
def test_a_model_spread_by_accelerate_scores_and_continues_on_the_fast_path(pair, architecture):
    loaded, plain = pair(architecture)
    spread = accelerate.cpu_offload(copy.deepcopy(plain), "cpu")
    loaded = checkpoint.prepare(spread, loaded.tokenizer, head=True)
    assert_language_model(loaded, plain)
    assert all(loaded.trial.verdicts.values())


def test_a_gpus_attention_kernels_give_the_same_states(store, tiny, monkeypatch):
    monkeypatch.setattr(tree_attention, "SHORT_PATH", 0)
    monkeypatch.setattr(tree_attention, "_fuses_shared_keys", lambda query, mask: False)
    assert_close(store.activations(PROMPTS, tiny("llama")), solo(tiny("llama"), PROMPTS))
    assert store.runner.load(store.model(tiny("llama"))).trial.verdicts["states, packed"]


def test_the_memory_estimate_reads_the_width_of_a_head_and_no_stray_field():
    sizes = {"hidden_size": 1024, "num_attention_heads": 16, "num_key_value_heads": 8, "num_hidden_layers": 28}
    assert cached_values(transformers.Qwen3Config(**sizes, head_dim=128)) == 2 * 28 * 8 * 128
    assert cached_values(transformers.GPT2Config(num_key_value_heads=2)) == 2 * 12 * 768
    assert cached_values(transformers.BartConfig()) == 2 * 12 * 1024
    assert cached_values(transformers.T5Config(d_kv=128)) == 2 * 6 * 8 * 128
