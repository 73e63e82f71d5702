"""A tiny random checkpoint of any architecture that transformers offers, made by shrinking its default config."""

import copy
import re

import torch
import transformers
from transformers.models.auto import modeling_auto

from tests.tiny_models import byte_tokenizer

HEADS = {
    transformers.AutoModelForSeq2SeqLM: modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
    transformers.AutoModelForMaskedLM: modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES,
    transformers.AutoModelForImageTextToText: modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES,
    transformers.AutoModelForCausalLM: modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    transformers.AutoModelForSequenceClassification: modeling_auto.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES,
}
"""An architecture reads text if it has one of these heads. It is saved with the first that it has."""
ARCHITECTURES = sorted({name for names in HEADS.values() for name in names})

VOCABULARY = 300
LAYERS = 4
WINDOW = 12
"""Every window and threshold of length, so that short prompts reach past it."""
MOST_PARAMETERS = 110_000_000
DEPTH = r"(num_|n_)?(hidden_|encoder_|decoder_)?layers?|num_blocks|depth"
SIZES = {
    r"(src_|tgt_|decoder_|unpadded_)?vocab_size(_per_layer_input)?": VOCABULARY,
    r".*vocab(_size)?(_base)?|num_hash_buckets": 64,
    DEPTH: LAYERS,
    r".*_layers|num_layers_per_stack|num_self_attends_per_block": 2,
    r"sliding_window(_size)?|attention_(chunk|window)_size|(keep_)?window_size|local_attention|attention_window"
    r"|floor_scale|log_scaling_n_floor|index_topk|indexer_budget|local_radius": WINDOW,
    r"(.*_)?(key_value|kv)_heads|num_query_groups|linear_num_key_heads": 2,
    r"qk_head_dim": 32,
    r"(.*_)?(head_dim|head_size|headdim|d_head|dim_head)|d_kv|kv_channels|(.*_)?(d_state|state_size)": 16,
    # With few heads, an indexer's scores tie, and rounding picks the keys.
    r"index(er)?_n(um)?_heads": 32,
    r"(mamba_n|mamba_num|n_mamba)_heads": 8,
    r"(.*_)?heads?": 4,
    r"rotary_dim|.*_rank|hc_lowrank|hidden_size_per_layer_input": 16,
    r".*(experts_per_tok(en)?|moe_k|moe_topk|top_k_experts)": 2,
    r"(n|num)_(expert_)?groups?|topk_group|o_groups": 1,
    r"(.*_)?(num|n)_(routed_|local_|shared_)?experts|zero_expert_num": 4,
    r".*(intermediate|ffn|ff|d_inner|feed_forward|mlp_dim|expert_dim|d_ssm).*": 128,
    r".*(hidden_size|hidden_dim|embed_dim|embedding_size|embedding_dim|projection_dim|proj_dim|bottleneck_size)"
    r"|d_model|n_embd|dim|emb_dim|lru_width|codebook_dim|d_latents|input_size": 64,
    r"(mamba_)?chunk_size": 8,
}
"""The first pattern that a config's field matches gives its size, unless its default is smaller."""
SPECIAL_TOKENS = {"pad": 0, "bos": 1, "eos": 2, "decoder_start": 1}
UNSET = "head_dim|num_key_value_heads|vocab_size|n_(routed|shared)_experts|num_experts_per_tok|sliding_window"
"""Fields that some defaults leave out although the model needs them."""
_THREE_AXES = {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 3, 3]}}
_ROTARY = {"rope_parameters": {"full_attention": _THREE_AXES["rope_parameters"] | {"mrope_section": [3, 3, 2]}}}
_BERT = {
    "model_type": "bert",
    "vocab_size": VOCABULARY,
    "hidden_size": 48,
    "num_hidden_layers": 2,
    "intermediate_size": 64,
}
OWN = {
    **dict.fromkeys(
        ["qwen2_vl_text", "qwen2_5_vl_text", "glm4v_text", "glm_ocr_text", "paddleocr_vl_text"], _THREE_AXES
    ),
    **dict.fromkeys(["qwen2_5_omni_text", "hunyuan_vl_text"], _THREE_AXES),
    "qwen2_5_omni_thinker": {"vision_start_token_id": 280},
    "qwen3_omni_moe_thinker": {"vision_start_token_id": 280},
    "glm4v_moe_text": _THREE_AXES | {"head_dim": 32},
    "ernie4_5_vl_moe_text": {"rope_parameters": _ROTARY["rope_parameters"]["full_attention"]},
    "cohere_compass_text": _ROTARY,
    "chameleon": {"vocabulary_map": {"<image>": 299, "IMGIMGAZ": 298}},
    "dbrx": {
        "attn_config": {"kv_n_heads": 2, "rope_theta": 1e4, "clip_qkv": 8.0},
        "ffn_config": {"ffn_hidden_size": 128},
    },
    "deepseek_ocr2_text": {"mlp_layer_types": ["dense", "sparse"] * 2},
    "encoder-decoder": {"decoder": _BERT | {"is_decoder": True, "add_cross_attention": True}, "encoder": _BERT},
    "esmc": {"num_key_value_heads": 4, "vocab_size": VOCABULARY},
    "gemma3n_text": {"layer_types": ["sliding_attention", "full_attention"] * 2},
    "gemma4_text": {"global_head_dim": 32},
    "gemma4_unified_text": {"global_head_dim": 32},
    "kolibri1_1": {"kv_source_layers": [0, 1, 2, 1], "index_layers": [1], "index_num_heads": 2},
    "layoutlmv3": {"coordinate_size": 12, "shape_size": 8},
    "lfm2": {"layer_types": ["conv", "full_attention"] * 2},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"] * 2},
    "t5": {"decoder_start_token_id": 1},
    "qwen4_exp_text": {
        "indexer_n_heads": 32,
        "indexer_kv_heads": 1,
        "indexer_head_dim": 16,
        "indexer_budget": WINDOW,
        "indexer_compress_ratio": 2,
    },
    "bamba": {"attn_layer_indices": [1, 3]},
    "granitemoehybrid": {"layer_types": ["linear_attention", "full_attention"] * 2},
    "glm5_next_text": {"index_kpool": 4},
    "dots3_note_text": {
        "swa_num_attention_heads": 4,
        "swa_num_key_value_heads": 4,
        "swa_q_lora_rank": 16,
        "swa_kv_lora_rank": 16,
    },
    "lilt": {"hidden_size": 96},
    "mamba2": {"num_heads": 8},
    "mistral4": {"head_dim": 32},
    "xlstm": {"hidden_size": 128, "embedding_dim": 128},
    "zamba": {"layers_block_type": ["linear_attention", "hybrid"] * 2, "attention_hidden_size": 128},
    "zamba2": {
        "attention_hidden_size": 128,
        "attention_head_dim": 32,
        "num_key_value_heads": 4,
        "hybrid_layer_ids": [1],
    },
    "gpt_neo": {"attention_types": [[["global", "local"], 2]]},
    "reformer": {"axial_pos_embds_dim": [32, 32], "hash_seed": 0},
    "xmod": {"default_language": "en_XX"},
}
"""What the patterns cannot know."""


def head_of(architecture):
    return next(auto for auto, names in HEADS.items() if architecture in names)


def save_shrunk(folder, architecture):
    """Raises the first error if no way of shrinking gives a model that reads text alone."""
    default, errors = transformers.AutoConfig.for_model(architecture), []
    for way in "derived", "filled", "whole", "deep":
        try:
            fields = _shrunk(default, way)
            model = _random_model(head_of(architecture), type(default)(**copy.deepcopy(fields)))
            model.save_pretrained(folder)
        except Exception as error:
            errors.append(error)
        else:
            byte_tokenizer("$A </s>" if model.config.is_encoder_decoder else "<s> $A").save_pretrained(folder)
            return folder
    raise errors[0]


def _shrunk(config, way):
    """The fields that change, from which the config derives the others again.

    `filled` adds those of UNSET, `whole` gives every field, and `deep` keeps the number of layers.
    """
    shallow = way != "deep"
    fields = {name: value for name, value in config.to_dict().items() if name in vars(config) and name[0] != "_"}
    depth = next((value for name, value in fields.items() if re.fullmatch(DEPTH, name)), None)
    changed, spare_tokens = {}, iter(range(VOCABULARY - 1, 0, -1))
    for name, value in fields.items():
        token = re.fullmatch(r"(.*)_token_(id|index)", name)
        if isinstance(part := vars(config)[name], transformers.PreTrainedConfig):
            changed[name] = _shrunk(part, way) | {"model_type": part.model_type}
        elif token and (value is not None or token[1] in SPECIAL_TOKENS) and not name.startswith("forced"):
            changed[name] = SPECIAL_TOKENS[token[1]] if token[1] in SPECIAL_TOKENS else next(spare_tokens)
        elif name in ("initializer_range", "init_std") and value:
            changed[name] = 0.1
        elif name == "rope_parameters" and value and "mrope_section" in value:
            changed[name] = value | {"mrope_section": [2, 3, 3], "partial_rotary_factor": 1.0}
        elif isinstance(value, list) and len(value) == depth and depth > LAYERS:
            kept = _varied(value) if shallow else value
            changed[name] = [_size(name, entry) for entry in kept]
        elif way == "filled" and value is None and re.fullmatch(UNSET, name):
            changed[name] = _size(name, VOCABULARY)
        elif (shallow or not re.search("layer|depth", name)) and (size := _size(name, value)) != value:
            changed[name] = size
    if "kv_lora_rank" in fields:  # Latent attention gives every head keys of its own.
        changed["num_key_value_heads"] = 4
    return (fields if way == "whole" else {}) | changed | OWN.get(config.model_type, {})


def _size(name, value):
    size = next((size for pattern, size in SIZES.items() if re.fullmatch(pattern, name)), None)
    return min(size, value) if size and type(value) is int else value


def _varied(entries):
    """A value for each layer, with as many of the kinds of layer as fit. The last stays last."""
    kinds = [entry for place, entry in enumerate(entries) if entry not in entries[:place]]
    return [*(kinds * LAYERS)[: LAYERS - 1], entries[-1]]


@torch.no_grad()
def _random_model(auto, config):
    with torch.device("meta"):
        if (count := auto.from_config(config).num_parameters()) > MOST_PARAMETERS:
            raise ValueError(f"It still has {count:,} parameters.")
    torch.manual_seed(0)
    model = auto.from_config(config).eval()
    for parameter in model.parameters():
        # Norms of one, and biases and gates of zero, would hide a mistake in applying them.
        if parameter.is_floating_point() and (parameter.ndim <= 1 or not parameter.any()):
            parameter += 0.1 * torch.randn_like(parameter)
    ids = torch.arange(5, 25)[None]
    decoder = {"decoder_input_ids": ids} if config.is_encoder_decoder else {}
    if not model(input_ids=ids, attention_mask=torch.ones_like(ids), **decoder).logits.isfinite().all():
        raise ValueError("Its logits are not finite.")
    return model
