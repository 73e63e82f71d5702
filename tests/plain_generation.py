"""One unpadded sequence at a time, with no cache: what every path must equal."""

import numpy as np
import torch

from ambiguity_nlu.featurestore.engine import waves

FAST = [(name, {}) for name in ("gpt2", "opt", "llama", "gemma2", "phi3", "gpt_neox", "t5", "mt5", "marian", "bart")]
PLAIN = [
    ("mistral", {"sliding_window": 4}),
    ("gemma2", {"sliding_window": 4, "attn_logit_softcapping": None}),
    ("bloom", {}),
    ("gpt_neo", {"attention_types": [[["global", "local", "global"], 1]], "window_size": 4}),
    ("mamba", {}),
    ("rwkv", {"attention_hidden_size": 32}),
    ("umt5", {}),
]


@torch.inference_mode()
def logits(model, prompt, tokens):
    """A row for each token's place, and one for the place after the last."""
    if model.config.is_encoder_decoder:
        opening = [model.config.decoder_start_token_id]
        return model(input_ids=torch.tensor([prompt]), decoder_input_ids=torch.tensor([opening + tokens])).logits[0]
    return model(input_ids=torch.tensor([prompt + tokens]), use_cache=False).logits[0, len(prompt) - 1 :]


def forced(loaded, prompts, paths):
    """The engine's logits along each path, as `logits` gives them."""
    seen = [[] for _ in prompts]

    def choose(found, rows, numbers, step):
        for number, row in zip(numbers, rows, strict=True):
            seen[number].append(found[row])
        return np.array([[*paths[number], waves.END][step] for number in numbers])

    waves.run_waves(loaded, prompts, 1 + max(map(len, paths)), choose)
    return [torch.stack(own) for own in seen]
