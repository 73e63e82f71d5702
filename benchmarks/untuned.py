"""Extraction on inputs that the engine was not tuned to. The target is to be no slower than the tuned baseline."""

import random
from collections.abc import Iterator

import torch
from transformers import AutoTokenizer

from ambiguity_nlu import load_data
from ambiguity_nlu.featurestore.engine import onednn
from benchmarks.extraction import GPT2, SMOL, Job, as_commands, compare, snli_prompts


def measure() -> Iterator[dict]:
    prompts, tokenizer = snli_prompts(128), AutoTokenizer.from_pretrained(GPT2)
    texts = load_data("asset").rows["context"].to_list()
    long = [tokenizer.decode(tokenizer(" ".join(texts[n::40][:60]), verbose=False).input_ids[:1000]) for n in range(3)]
    shots = "".join(f"{prompt} neutral\n\n" for prompt in prompts[-8:])
    replies = load_data("dailydialog-pp").rows["productions"].explode().to_list()
    hypotheses = load_data("snli-unfiltered").rows["hypothesis"].to_list()
    short = random.Random(0).sample(sorted({*hypotheses, *replies}), 2000)
    unrelated = list({tokenizer(text).input_ids[0]: text for text in texts}.values())[:96]
    jobs = [
        Job("One prompt, GPT-2", GPT2, prompts[:1], 1),
        Job("2,000 sentences, DistilGPT2", "distilbert/distilgpt2", short, 1),
        Job("3 prompts of 1,000 tokens, GPT-2", GPT2, long, 1),
        Job("8 prompts after 8 shared examples, GPT-2", GPT2, [shots + prompt for prompt in prompts[:8]], 1),
        Job("96 sentences with no common prefix, GPT-2", GPT2, unrelated, 1),
        Job("32 prompts in a chat template, SmolLM2-135M", SMOL, prompts[:32], 1, chat=True),
        Job("64 prompts, layer 6 alone, GPT-2", GPT2, prompts[:64], 1, layers="6"),
    ]
    if onednn.is_native(torch.bfloat16):
        jobs.append(Job("128 prompts, GPT-2, bfloat16", GPT2, prompts, 1, "bfloat16"))
        jobs.append(Job("128 prompts, SmolLM2-135M, bfloat16", SMOL, prompts, 1, "bfloat16"))
    for job in jobs:
        yield next(compare(job, rounds=1))
    yield from map(as_commands, jobs[:2])
