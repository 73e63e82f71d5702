"""One peer library's extraction of each block's last-token output. It runs in the peers' own environment.

Each gets length-sorted batches of 16, no gradients, and stops before the language-modelling head if it can.
"""

import json
import os
import sys
import time
from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import AutoTokenizer

BATCH = 16


def lmprobe(model: str, tokenizer):
    from lmprobe import UnifiedCache

    cache = UnifiedCache(model, layers="all", compute_perplexity=False, device="cpu", batch_size=BATCH)
    return lambda prompts: cache.get_activations(prompts)[0].view(len(prompts), len(cache.layer_indices), -1)


def transformer_lens(model: str, tokenizer):
    from transformer_lens import TransformerBridge

    bridge = TransformerBridge.boot_transformers(model, device="cpu")
    names = [f"blocks.{layer}.hook_out" for layer in range(bridge.cfg.n_layers)]

    def outputs(batch):
        _, cache = bridge.run_with_cache(batch.input_ids, names_filter=names, stop_at_layer=len(names))
        return [cache[name] for name in names]

    return in_batches(outputs, tokenizer)


def nnsight(model: str, tokenizer):
    from nnsight import NNsight
    from transformers import AutoModel

    wrapped = NNsight(AutoModel.from_pretrained(model).eval())

    def outputs(batch):
        saved = []
        with wrapped.trace(**batch, use_cache=False):
            for block in wrapped.h:
                saved.append(block.output.save())
        return saved

    return in_batches(outputs, tokenizer)


def in_batches(outputs, tokenizer):
    def run(prompts):
        parts = []
        for start in range(0, len(prompts), BATCH):
            batch = tokenizer(prompts[start : start + BATCH], padding=True, return_tensors="pt")
            rows, last = torch.arange(len(batch.input_ids)), batch.attention_mask.sum(1) - 1
            parts.append(torch.stack([states[rows, last] for states in outputs(batch)], dim=1))
        return torch.cat(parts)

    return run


@torch.no_grad()
def main(peer: str, job_file: str) -> None:
    job = json.loads(Path(job_file).read_text())
    os.environ["LMPROBE_CACHE_DIR"] = str(Path(job_file).parent / "lmprobe")
    tokenizer = AutoTokenizer.from_pretrained(job["model"])
    tokenizer.pad_token = tokenizer.eos_token
    run, seconds = globals()[peer](job["model"], tokenizer), []
    run(["Warm up."])
    order = torch.tensor([len(ids) for ids in tokenizer(job["prompts"]).input_ids]).argsort()
    for _ in range(6 if peer == "lmprobe" else 1):  # lmprobe's later runs read its cache.
        start = time.perf_counter()
        states = run([job["prompts"][number] for number in order])
        seconds.append(time.perf_counter() - start)
    save_file({"states": states[order.argsort()], "seconds": torch.tensor(seconds)}, job["output"])


if __name__ == "__main__":
    main(*sys.argv[1:])
