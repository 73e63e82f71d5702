"""Whichever kernels a CPU favours, a model computes what it did, and its weights can still be read."""

import pytest
import torch
import transformers

from ambiguity_nlu.featurestore.engine import fast_linear, kernel_choice, kernels, nonlinearities, onednn
from ambiguity_nlu.featurestore.engine.kernel_choice import KernelChoice
from ambiguity_nlu.featurestore.engine.matrices import HiddenWeight
from tests.plain import assert_close, solo

needs_onednn = pytest.mark.skipif(not onednn.supports(torch.float32), reason="this build of torch has no oneDNN")
FUSED = KernelChoice("onednn", 1.0, frozenset(nonlinearities.FUNCTIONS))
UNPACKED = KernelChoice("onednn", -1.0, by_sigmoid=True)
IDS = torch.arange(3, 77).view(2, 37)


@pytest.fixture(autouse=True)
def favour(monkeypatch):
    """Tiny models are treated as real ones, on a CPU that favours the given choices."""
    monkeypatch.setattr(kernels, "SMALLEST_MODEL", 1)
    monkeypatch.setattr(kernels, "SMALLEST_LAYER", 1)

    def choose(*choices):
        monkeypatch.setattr(kernel_choice, "choose", lambda dtype, threads: (choices * 5)[:5])

    choose(FUSED)
    return choose


def load(folder):
    return transformers.AutoModel.from_pretrained(folder).requires_grad_(False)


@torch.inference_mode()
def run(model, ids=IDS):
    return model(ids, **{"decoder_input_ids": ids} if model.config.is_encoder_decoder else {})[0]


def forwards(model, kind):
    return [module.forward for module in model.modules() if isinstance(module.forward, kind)]


@needs_onednn
@pytest.mark.parametrize("choice", [FUSED, UNPACKED, KernelChoice()])
@pytest.mark.parametrize("architecture", ["gpt2", "llama", "gemma2", "bert", "albert", "t5", "opt"])
def test_each_choice_gives_the_plain_result(tiny, favour, architecture, choice):
    favour(choice)
    model = load(tiny(architecture))
    expected = run(model)
    kernels.accelerate(model)
    assert_close(run(model), expected)
    linears = forwards(model, fast_linear.FastLinear)
    assert {linear.matrix.values.is_mkldnn for linear in linears} == {choice is FUSED}
    assert any(linear.activation for linear in linears)
    assert bool(forwards(model, nonlinearities.RootMeanSquare)) == (architecture in ("llama", "gemma2", "t5"))


@pytest.mark.parametrize("architecture", ["mamba", "bloom", "mixtral", "phi3"])
def test_models_that_read_weights_themselves_or_split_a_product(tiny, architecture):
    model = load(tiny(architecture))
    expected = run(model)
    kernels.accelerate(model)
    assert forwards(model, fast_linear.FastLinear)
    assert_close(run(model), expected)


@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_weights_can_be_read_and_changed_afterwards(tiny, architecture):
    plain, model = load(tiny(architecture)), load(tiny(architecture))
    kernels.accelerate(model)
    hidden = [weight for weight in model.parameters() if isinstance(weight, HiddenWeight)]
    assert hidden[0].dtype == model.dtype and hidden[0].ndim == 2 and isinstance(hidden[0], HiddenWeight)
    for ours, theirs in zip(model.parameters(), plain.parameters(), strict=True):
        assert (ours.numpy() == theirs.numpy()).all()
        ours.mul_(0.5), theirs.mul_(0.5)
    assert_close(run(model), run(plain))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_an_activation_stays_apart_from_a_layer_whose_output_is_read_twice(tiny, dtype):
    model = load(tiny("gpt2")).to(dtype)
    mlp = model.h[1].mlp
    mlp.forward = lambda x: mlp.c_proj(mlp.act(wide := mlp.c_fc(x)) + wide)
    expected = run(model)
    kernels.accelerate(model)
    assert (run(model) - expected).norm() <= (1e-4 if dtype == torch.float32 else 0.05) * expected.norm()
    assert not mlp.c_fc.forward.activation


def test_all_is_given_up_for_code_that_reads_a_weight_unseen(tiny):
    model = load(tiny("llama"))
    mlp = model.layers[0].mlp

    def own_kernel(x):
        with torch._C.DisableTorchFunction():
            return x @ mlp.up_proj.weight.T @ mlp.down_proj.weight.T

    mlp.forward = own_kernel
    expected = run(model)
    kernels.accelerate(model)
    assert not forwards(model, fast_linear.FastLinear)
    assert torch.equal(run(model), expected)


@pytest.mark.parametrize("name", ["gelu_10", "relu6", "quick_gelu", "relu2", "mish"])
def test_an_activation_is_not_taken_for_one_that_resembles_it(name):
    assert nonlinearities.activation_of(transformers.activations.ACT2FN[name]) is None


@needs_onednn
def test_the_layout_follows_the_size_of_batch(tiny, favour):
    favour(*[KernelChoice("onednn", 0.04)] * 2, *[KernelChoice("torch", -0.005)] * 3)
    model = load(tiny("gpt2"))
    few, many = run(model, IDS[:1, :9]), run(model)
    kernels.accelerate(model)
    matrix = model.h[0].mlp.c_fc.forward.matrix
    assert not matrix.values.is_mkldnn
    for ids, expected, packed in ((IDS[:1, :9], few, True), (IDS, many, False)):
        for _ in range(4):
            assert_close(run(model, ids), expected)
        assert matrix.values.is_mkldnn == packed


def test_a_tiny_model_is_not_tuned(tiny, monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(kernel_choice, "choose", None)
    kernels.accelerate(model := load(tiny("gpt2")))
    assert not forwards(model, fast_linear.FastLinear)


def test_without_onednn_the_states_are_the_same(store, tiny, monkeypatch):
    monkeypatch.setattr(onednn, "supports", lambda dtype: False)
    assert_close(store.activations(["One", "and two"], tiny("gpt2")), solo(tiny("gpt2"), ["One", "and two"]))


@pytest.mark.parametrize("largest", [0, 10**9])
@pytest.mark.parametrize(("architecture", "dtype"), [("gpt2", "bfloat16"), ("llama", "float16"), ("t5", "bfloat16")])
def test_half_precision_is_computed_in_float32_on_a_cpu_that_lacks_it(
    store, tiny, monkeypatch, architecture, dtype, largest
):
    monkeypatch.setattr(onednn, "is_native", lambda dtype: dtype == torch.float32)
    monkeypatch.setattr(kernels, "LARGEST_WIDENED", largest)
    monkeypatch.setattr(fast_linear, "WIDENED_VALUES", 1)
    model, prompts = tiny(architecture), [f"Prompt number {number} of many" for number in range(8)]
    exact, ours = solo(model, prompts), store.activations(prompts, model, dtype=dtype)
    assert ours.dtype == getattr(torch, dtype)
    assert (ours - exact).norm() <= 1.5 * (solo(model, prompts, dtype=ours.dtype) - exact).norm()
    module = store.runner.load(store.model(model, dtype=dtype)).module
    held = {linear.matrix.values.dtype for linear in forwards(module, fast_linear.FastLinear)}
    assert module.dtype == torch.float32 and (ours.dtype in held) == (largest == 0)
