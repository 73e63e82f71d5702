"""Whatever path a model takes, stored states equal transformers' own for each prompt alone."""

import random

import pytest
import torch

from ambiguity_nlu.featurestore.engine import checkpoint, devices, states, tree_attention
from tests.plain import assert_close, solo

PROMPTS = [
    "a",
    "abc",
    "Twelve bytes",
    "Twelve bytes",
    "Twelve bytes and more",
    "Twelve bytes and less",
    "Twelve",
    "It ends with</s>",
    "Spells <s> and <pad> out",
    "{braces} 'quotes' 100% ü",
]
COMMON = ["gpt2", "opt", "llama", "qwen3", "gpt_neox", "bert", "roberta", "distilbert", "mpnet", "t5", "marian", "bart"]
OTHERS = [
    ("mistral", {"sliding_window": 4}),
    ("gemma2", {"sliding_window": 4, "attn_logit_softcapping": None}),
    ("qwen2", {"use_sliding_window": True, "sliding_window": 4, "max_window_layers": 1}),
    ("llama", {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}}),
    ("llama", {"rope_parameters": {"rope_type": "yarn", "factor": 2.0, "rope_theta": 1e4}}),
    ("llama", {"num_key_value_heads": 4}),
    ("opt", {"do_layer_norm_before": False}),
    ("gpt2", {"scale_attn_by_inverse_layer_idx": True}),
    ("t5", {"feed_forward_proj": "gated-gelu", "num_decoder_layers": 2}),
    ("bloom", {}),
    ("mamba", {}),
    ("albert", {}),
    ("fnet", {}),
    ("mt5", {}),
]


@pytest.mark.parametrize(("architecture", "config"), [*((name, {}) for name in COMMON), *OTHERS])
def test_each_architecture_equals_its_solo_runs(store, tiny, architecture, config):
    model = tiny(architecture, **config)
    for pooling in ("last", "mean"):
        assert_close(store.activations(PROMPTS, model, pooling=pooling), solo(model, PROMPTS, pooling))


@pytest.mark.parametrize("architecture", ["llama", "bert", "t5"])
@pytest.mark.parametrize("pooling", ["first", "max", "none"])
def test_each_pooling(store, tiny, architecture, pooling):
    ours = store.activations(PROMPTS, tiny(architecture), pooling=pooling)
    for vectors, expected in zip(ours, solo(tiny(architecture), PROMPTS, pooling), strict=True):
        assert_close(vectors, expected)


@pytest.mark.parametrize("seed", range(4))
def test_random_prefix_trees_in_small_packs(store, tiny, seed, monkeypatch):
    chance = random.Random(seed)
    monkeypatch.setattr(devices, "CPU_TOKENS", chance.choice([7, 33, 200]))
    monkeypatch.setattr(tree_attention, "SHORT_PATH", [0, 0, 30, 30][seed])  # 0 is a GPU's choice of kernels.
    prompts = ["x" * chance.choice([0, 40])]
    for _ in range(40):
        stem = chance.choice(prompts)
        prompts.append(stem[: chance.randint(0, len(stem))] + "".join(chance.choices("ab", k=chance.randint(1, 20))))
    model, layers = tiny(["gpt2", "llama"][seed % 2]), chance.sample(range(4), 2)
    assert_close(store.activations(prompts[1:], model, layers), solo(model, prompts[1:])[:, layers])


def test_packed_prompts_do_not_see_each_other(tiny, tmp_path):
    from ambiguity_nlu import FeatureStore

    beside = [
        FeatureStore(tmp_path / str(number)).activations([other, "B is this"], tiny("gpt2"))[1]
        for number, other in enumerate(["A is this", "A is that", "B is", "B is this"])
    ]
    for vectors in beside[1:]:
        assert_close(vectors, beside[0])


@pytest.mark.parametrize("architecture", ["gpt2", "opt", "llama", "bert", "t5", "bloom"])
def test_an_early_exit_applies_no_final_norm_and_runs_no_later_block(store, tiny, architecture):
    reader = states.reader_of(store.runner.load(store.model(tiny(architecture))))
    ran = []
    store.activations(["So that the model's trial is over"], tiny(architecture))
    (reader.decoder or reader.stack).blocks[1].register_forward_hook(lambda *_: ran.append(1))
    assert_close(store.activations(PROMPTS, tiny(architecture), [1]), solo(tiny(architecture), PROMPTS)[:, [1]])
    assert not ran


@pytest.mark.parametrize("architecture", ["gpt2", "llama", "t5"])
def test_bfloat16_is_as_near_float32_as_the_plain_path(store, tiny, architecture):
    model, prompts = tiny(architecture), [f"Prompt number {number} of many" for number in range(30)]
    exact, ours = solo(model, prompts), store.activations(prompts, model, dtype="bfloat16")
    assert ours.dtype == torch.bfloat16
    assert (ours - exact).norm() <= 1.5 * (solo(model, prompts, dtype=torch.bfloat16) - exact).norm()


@pytest.mark.parametrize(("architecture", "dtype"), [("t5", torch.float16), ("mamba", torch.bfloat16)])
def test_states_that_a_model_keeps_in_float32_are_stored_in_its_dtype(store, tiny, architecture, dtype):
    ours, exact = store.activations(PROMPTS, tiny(architecture), dtype=dtype), solo(tiny(architecture), PROMPTS)
    assert ours.dtype == dtype
    assert (ours - exact).norm() <= 0.05 * exact.norm()


def test_offloaded_layers_give_the_same_states(store, tiny, monkeypatch):
    import accelerate

    prepare = checkpoint.prepare
    monkeypatch.setattr(
        checkpoint, "prepare", lambda model, *rest: prepare(accelerate.cpu_offload(model, "cpu"), *rest)
    )
    for model in (tiny("llama"), tiny("t5")):
        assert_close(store.activations(PROMPTS, model), solo(model, PROMPTS))


def test_a_model_loaded_with_its_head_gives_the_same_states(store, tiny):
    for model in (tiny("opt"), tiny("t5"), tiny("marian")):
        store.runner.load(store.model(model), head=True)
        assert_close(store.activations(PROMPTS, model), solo(model, PROMPTS))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("architecture", ["gpt2", "opt", "llama", "bert", "t5"])
def test_cuda_equals_the_cpu(store, tiny, architecture):
    assert store.runner.load(store.model(tiny(architecture))).device.type == "cuda"
    assert_close(store.activations(PROMPTS, tiny(architecture)), solo(tiny(architecture), PROMPTS))
