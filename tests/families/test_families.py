"""A quick part of `python -m tests.families`: today's families, and one of each kind of path."""

import pytest

from tests.families.compare import NO_HEAD, Comparison
from tests.families.shrink import save_shrunk

PACKED = [
    "gemma2",
    "gemma3_text",
    "smollm3",
    "olmo3",
    "granite",
    "cohere",
    "mixtral",
    "qwen3_moe",
    "gpt_oss",
    "deepseek_v3",
]
PATHS = {
    **dict.fromkeys(PACKED, ("packed", "packed", "packed")),
    "lfm2": ("padded", "padded", "padded"),
    "llama4_text": ("padded", "padded", "padded"),
    "t5gemma": ("padded", "packed", "packed"),
    "modernbert": ("padded", NO_HEAD, NO_HEAD),
    "convbert": ("equal lengths", NO_HEAD, NO_HEAD),
}


@pytest.mark.parametrize("architecture", PATHS)
def test_each_family_is_right_on_its_path(store, tmp_path, architecture):
    folder = save_shrunk(tmp_path / "model", architecture)
    assert tuple(Comparison(store, folder, architecture).outcomes().values()) == PATHS[architecture]
