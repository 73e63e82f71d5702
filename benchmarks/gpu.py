"""The CUDA path on a random model of LLaMA-2-7B's shape: `python -m benchmarks.gpu`. It needs no download.

It checks the states against single-prompt runs, then times the engine against the tuned baseline at its best batch
size. It imports only torch, transformers and numpy, so that it runs on a bare GPU host, and so writes no store.
"""

import argparse
import random

import torch
from transformers import AutoModel, LlamaConfig

from ambiguity_nlu.featurestore.engine import checkpoint, packing, states
from benchmarks.baseline import last_states
from benchmarks.timing import timed


def nli_like(count: int) -> list[list[int]]:
    """Three templates, three hypotheses for two of each three premises, and about 60 tokens in all."""
    chance = random.Random(0)

    def tokens(length: int) -> list[int]:
        return [chance.randrange(3, 1000) for _ in range(length)]

    templates = [(tokens(head), tokens(33 - head)) for head in (3, 12, 20)]
    premises = [tokens(chance.randint(6, 28)) for _ in range(count * 2 // 3)]
    return [
        head + chance.choice(premises) + tokens(chance.randint(4, 15)) + tail
        for head, tail in chance.choices(templates, k=count)
    ]


def main(device: str, count: int, small: bool, peak_tflops: float) -> None:
    config = LlamaConfig(hidden_size=128, intermediate_size=256, num_hidden_layers=2) if small else LlamaConfig()
    torch.manual_seed(0)
    with torch.device(device):
        model = AutoModel.from_config(config).eval()
    prompts, layers = nli_like(count), range(config.num_hidden_layers + 1)
    exact = last_states(model, prompts[:32], layers, batch_size=1)
    plain = last_states(model.to(torch.bfloat16), prompts[:32], layers, batch_size=1)
    sizes = {size: timed(last_states, model, prompts, layers, size)[0] for size in (16, 32, 64, 128, 256)}
    best = min(sizes, key=sizes.__getitem__)

    weights = sum(weight.numel() for weight in model.layers.parameters())
    reader = states.Reader(checkpoint.prepare(model, tokenizer=None))
    seconds, batches = timed(lambda: list(reader.read(prompts, layers, "last")), repeats=2)
    ours = {
        prompt: row
        for batch in batches
        for prompt, row in zip(batch.prompts, torch.stack(batch.vectors, 1), strict=True)
    }
    error, plain_error = (
        ((found - exact).norm(dim=-1) / exact.norm(dim=-1)).mean().item()
        for found in (torch.stack([ours[prompt] for prompt in range(32)]), plain)
    )
    rate = 2 * weights * len(packing.pack(sorted(prompts)).tokens) / seconds / 1e12
    print(f"Error from float32 single-prompt runs: {error:.4f}; plain bfloat16: {plain_error:.4f}")
    print(f"Ours {seconds:.2f} s; baseline {sizes[best]:.2f} s at its best batch size, {best}")
    print(f"Ratio {sizes[best] / seconds:.2f}x; target 2x")
    print(f"{rate:.3g} TFLOP/s, {rate / peak_tflops:.0%} of {peak_tflops:g}")
    if error > 1.5 * plain_error:
        raise SystemExit("The states disagree.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--count", type=int, default=4096)
    parser.add_argument("--small", action="store_true", help="a two-layer model, to try the script")
    parser.add_argument(
        "--peak-tflops", type=float, default=989, help="dense bfloat16 peak; the default is an H100 SXM's"
    )
    main(**vars(parser.parse_args()))
