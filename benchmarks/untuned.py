"""Extraction on inputs that the engine was not tuned to. The target is to be no slower than the tuned baseline."""

import random
from collections.abc import Iterator

from transformers import AutoTokenizer

from ambiguity_nlu import load_data
from benchmarks.extraction import GPT2, SMOL, Job, compare, snli_prompts


def measure() -> Iterator[dict]:
    prompts, tokenizer = snli_prompts(128), AutoTokenizer.from_pretrained(GPT2)
    texts = load_data("asset").rows["context"].to_list()
    long = [tokenizer.decode(tokenizer(" ".join(texts[n::40][:60]), verbose=False).input_ids[:1000]) for n in range(8)]
    shots = "".join(f"{prompt} neutral\n\n" for prompt in prompts[-8:])
    replies = load_data("dailydialog-pp").rows["productions"].explode().to_list()
    hypotheses = load_data("snli-unfiltered").rows["hypothesis"].to_list()
    short = random.Random(0).sample(sorted({*hypotheses, *replies}), 20_000)
    unrelated = list({tokenizer(text).input_ids[0]: text for text in texts}.values())[:256]
    for job in (
        Job("One prompt, GPT-2", GPT2, prompts[:1], 1),
        Job("20,000 sentences, DistilGPT2", "distilbert/distilgpt2", short, 1),
        Job("8 prompts of 1,000 tokens, GPT-2", GPT2, long, 1),
        Job("24 prompts after 8 shared examples, GPT-2", GPT2, [shots + prompt for prompt in prompts[:24]], 1),
        Job("256 sentences with no common prefix, GPT-2", GPT2, unrelated, 1),
        Job("64 prompts in a chat template, SmolLM2-135M", SMOL, prompts[:64], 1, chat=True),
        Job("128 prompts, layer 6 alone, GPT-2", GPT2, prompts, 1, layers="6"),
    ):
        yield from compare(job)
