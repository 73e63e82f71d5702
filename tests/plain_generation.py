"""One unpadded sequence at a time, with no cache: what every path must equal."""

import torch

from ambiguity_nlu.featurestore.engine.architectures import PACKED
from ambiguity_nlu.featurestore.engine.shared_branches import ENCODER_DECODERS

FAST = [(name, {}) for name in sorted(PACKED | ENCODER_DECODERS)]
PLAIN = [
    ("mistral", {"sliding_window": 4}),
    ("gemma2", {"sliding_window": 4, "attn_logit_softcapping": None}),
    ("bloom", {}),
    ("gpt_neo", {"attention_types": [[["global", "local", "global"], 1]], "window_size": 4}),
    ("mamba", {}),
    ("rwkv", {"attention_hidden_size": 32}),
    ("pegasus", {}),
    ("mt5", {}),
]


@torch.inference_mode()
def logits(model, prompt, tokens):
    """A row for each token's place, and one for the place after the last."""
    if model.config.is_encoder_decoder:
        opening = [model.config.decoder_start_token_id]
        return model(input_ids=torch.tensor([prompt]), decoder_input_ids=torch.tensor([opening + tokens])).logits[0]
    return model(input_ids=torch.tensor([prompt + tokens]), use_cache=False).logits[0, len(prompt) - 1 :]
