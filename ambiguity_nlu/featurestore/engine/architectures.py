"""Which shortcuts each architecture may take. tests/engine checks every name here against single-prompt runs.

Any other model runs unchanged, in batches of prompts of equal length, which is right whatever it does with positions.
"""

from typing import Any

PACKED = frozenset({"gpt2", "opt", "llama", "mistral", "qwen2", "qwen3", "gemma", "olmo", "olmo2", "phi3", "gpt_neox"})
"""Decoders whose only mixing of tokens is causal attention, with positions taken from `position_ids`."""

PADDED = frozenset({"bert", "roberta", "xlm-roberta", "distilbert", "mpnet", "t5", "marian", "bart"})
"""Encoders and encoder-decoders for which masked padding on the right changes nothing."""

TUNED = PACKED | PADDED
"""Those whose linear layers and activations can be swapped for faster ones."""

_FIXED_ROTARY = {"default", "linear", "llama3", "yarn"}


def packable(config: Any, longest: int) -> bool:
    """Whether prompts of up to `longest` tokens can share one sequence."""
    rotary = (getattr(config, "rope_parameters", None) or {}).get("rope_type", "default")
    window = getattr(config, "sliding_window", None) or longest
    return config.model_type in PACKED and rotary in _FIXED_ROTARY and longest <= window
