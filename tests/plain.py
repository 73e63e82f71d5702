"""The plain way to get hidden states, one prompt at a time, which every fast path must equal."""

import torch
import transformers

POOL = {
    "last": lambda states: states[-1],
    "first": lambda states: states[0],
    "mean": lambda states: states.mean(0),
    "max": lambda states: states.amax(0),
    "none": lambda states: states,
}


@torch.no_grad()
def solo(folder, prompts, pooling="last", dtype=torch.float32, layers=slice(None)):
    """`prompts` are texts, or lists of token ids."""
    model = transformers.AutoModel.from_pretrained(folder, dtype=dtype).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    results = []
    for prompt in prompts:
        ids = torch.tensor([tokenizer(prompt).input_ids if isinstance(prompt, str) else prompt])
        if model.config.is_encoder_decoder:
            start = torch.tensor([[model.config.decoder_start_token_id]])
            output = model(input_ids=ids, decoder_input_ids=start, output_hidden_states=True)
            states = output.decoder_hidden_states if pooling == "last" else output.encoder_hidden_states
        else:
            states = model(input_ids=ids, output_hidden_states=True).hidden_states
        results.append(POOL[pooling](torch.stack(states[layers], dim=2)[0]))
    return results if pooling == "none" else torch.stack(results)


def assert_close(ours, expected):
    """Within 1e-4 of each vector's length."""
    assert ours.shape == expected.shape
    assert ((ours - expected).norm(dim=-1) <= 1e-4 * expected.norm(dim=-1)).all()
