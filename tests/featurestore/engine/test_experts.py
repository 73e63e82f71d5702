import pytest
import torch
import transformers

from ambiguity_nlu.featurestore.engine import kernel_choice, onednn
from ambiguity_nlu.featurestore.engine.experts import replace_experts
from tests.families.shrink import save_shrunk
from tests.plain import assert_close


@pytest.mark.parametrize(("architecture", "replaced"), [("mixtral", True), ("qwen3_moe", True), ("gpt_oss", False)])
@torch.inference_mode()
def test_experts_give_what_their_own_code_gives(tmp_path, architecture, replaced):
    model = transformers.AutoModel.from_pretrained(save_shrunk(tmp_path, architecture))
    ids = torch.randint(5, 200, (3, 37), generator=torch.Generator().manual_seed(0))
    expected = model(ids).last_hidden_state
    library = "onednn" if onednn.supports(torch.float32) else "torch"
    replace_experts(model, (kernel_choice.KernelChoice(library),) * len(kernel_choice.TORCH_ALONE))
    assert ("forward" in vars(model.layers[-1].mlp.experts)) == replaced
    assert_close(model(ids).last_hidden_state, expected)
    assert_close(model(ids[:1, :1]).last_hidden_state, expected[:1, :1])
