"""What a run on short inputs cannot show of an architecture, and so is read from its config."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from transformers import GenerationConfig, PreTrainedConfig

from ambiguity_nlu.errors import ModelError

_WINDOWS = re.compile(r".*window(_size|_len)?|attention_chunk_size|local_attention|local_radius")
"""Fields that say how far back a token attends."""
_THRESHOLDS = re.compile(r"floor_scale|log_scaling_n_floor|keep_window_size|index(er)?_(topk.*|budget)|.*chunk_length")
"""Fields that say from which place in its row, whatever its position, a token is treated otherwise."""
_OTHER_SENSES = re.compile(r"vision|visual|image|audio|speech|vq")


@dataclass(frozen=True)
class Reach:
    """The longest inputs for which a shortcut that is right on short ones stays right."""

    padded: float
    packed: float

    @classmethod
    def of(cls, config: Any) -> "Reach":
        fields = list(_text_fields(config.to_dict()))
        sizes = [(name, value) for name, value in fields if type(value) is int and value > 0]
        windows = [size for name, size in sizes if _WINDOWS.fullmatch(name)]
        thresholds = [size for name, size in sizes if _THRESHOLDS.fullmatch(name)]
        # Past these lengths, every rotary position is rescaled by the longest row of the batch.
        rotary = {str(value) for name, value in fields if name == "rope_type"}
        switches = [
            size
            for name, size in sizes
            if (name == "original_max_position_embeddings" and "longrope" in rotary)
            or (name == "max_position_embeddings" and "dynamic" in rotary)
        ]
        padded = min([*thresholds, *switches, _dense_length(config)])
        return cls(padded, 0 if thresholds else min([padded, *windows]))


def has_experts(config: Any) -> bool:
    return any(value and "expert" in name for name, value in _text_fields(config.to_dict()))


def _text_fields(fields: dict[Any, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        if not isinstance(value, dict):
            yield from ((str(name), entry) for entry in (value if isinstance(value, list) else [value]))
        elif not _OTHER_SENSES.search(str(name)):
            yield from _text_fields(value)


def _dense_length(config: Any) -> float:
    """Up to this length BigBird attends to every token. Beyond it, to blocks that depend on the length."""
    if not hasattr(config, "num_random_blocks"):
        return math.inf
    return int((5 + 2 * config.num_random_blocks) * config.block_size)


def configs_of(module: Any) -> list[Any]:
    """Each config that some part of the model reads."""
    found = (getattr(part, "config", None) for part in module.modules())
    return list({id(config): config for config in found if isinstance(config, PreTrainedConfig)}.values())


def standardise(module: Any) -> None:
    """Make the model return named outputs and no more than is asked for, whatever it has read before."""
    for config in configs_of(module):
        config.return_dict = True
        for name in ("output_hidden_states", "output_attentions", "output_router_logits"):
            if getattr(config, name, False):
                setattr(config, name, False)
    for part in module.modules():
        if hasattr(part, "_pad_to_block_size") and getattr(part, "attention_type", None) == "block_sparse":
            part.register_forward_pre_hook(_attend_by_length, with_kwargs=True)


def _attend_by_length(part: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Left alone, BigBird gives up sparse attention for good at its first short input."""
    length = (args[0] if args else kwargs["input_ids"]).shape[1]
    part.set_attention_type("original_full" if length <= _dense_length(part.config) else "block_sparse")


def decoder_opening(module: Any) -> list[int]:
    """What an encoder-decoder's output begins with. BART's and mBART's have a second token, such as the language."""
    settings = getattr(module, "generation_config", None) or GenerationConfig.from_model_config(module.config)
    starts = settings.decoder_start_token_id, getattr(module.config, "decoder_start_token_id", None)
    # T5 is trained to start from its padding token, which its config's defaults leave unsaid.
    usual = module.config.pad_token_id if module.config.model_type == "t5" else None
    start = next((token for token in (*starts, settings.bos_token_id, usual) if token is not None), None)
    if start is None:
        raise ModelError("The model's config has no decoder_start_token_id. Add the one that it was trained with.")
    return [start] if settings.forced_bos_token_id is None else [start, settings.forced_bos_token_id]
