"""Test and time extraction, scoring, sampling and probe training on a GPU: `python -m benchmarks.gpu`.

The model is a random one of LLaMA-2-7B's shape, so nothing is downloaded. It runs the engine alone, and writes no
store. `--small --device cpu` tries the script anywhere.
"""

import argparse
import copy
import random
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer, models
from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedTokenizerFast

from ambiguity_nlu.featurestore.engine import checkpoint, sampler, scorer, states
from ambiguity_nlu.featurestore.engine.decoding import Decoding
from benchmarks.baseline import last_states
from benchmarks.gpu_probes import probe_training
from benchmarks.table import show
from benchmarks.timing import alternate, timed

CHECKED, SCORED, SAMPLES, NEW_TOKENS = 16, 8, 10, 32
Prompts = list[list[int]]


def nli_like(count: int) -> Prompts:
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


def left_padded(model: Any, prompts: Prompts) -> dict[str, torch.Tensor]:
    rows = [torch.tensor(prompt) for prompt in prompts]
    ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_side="left").to(model.device)
    return {"input_ids": ids, "attention_mask": (ids != 0).long()}


@torch.inference_mode()
def plain_scores(model: Any, prompts: Prompts, batch_size: int) -> torch.Tensor:
    """The log-probabilities of each prompt's last tokens."""
    order, parts = torch.tensor([len(prompt) for prompt in prompts]).argsort(), []
    for numbers in order.split(batch_size):
        inputs = left_padded(model, [prompts[number] for number in numbers])
        logits = model(**inputs, logits_to_keep=SCORED + 1, use_cache=False).logits[:, :-1].float()
        parts.append(logits.log_softmax(-1).gather(2, inputs["input_ids"][:, -SCORED:, None])[..., 0].cpu())
    return torch.cat(parts)[order.argsort()]


def plain_samples(model: Any, prompts: Prompts, batch_size: int) -> None:
    for start in range(0, len(prompts), batch_size):
        inputs = left_padded(model, prompts[start : start + batch_size])
        model.generate(**inputs, do_sample=True, top_k=0, num_return_sequences=SAMPLES, max_new_tokens=NEW_TOKENS)


def our_states(loaded: Any, prompts: Prompts) -> torch.Tensor:
    layers = range(loaded.module.config.num_hidden_layers + 1)
    batches = list(states.reader_of(loaded).read(prompts, layers, "last"))
    order = torch.tensor([prompt for batch in batches for prompt in batch.prompts]).argsort()
    return torch.cat([torch.stack(batch.vectors, 1) for batch in batches])[order]


def our_scores(loaded: Any, prompts: Prompts) -> torch.Tensor:
    found: dict[int, Any] = {}
    scorer.score(loaded, [(prompt[:-SCORED], prompt[-SCORED:]) for prompt in prompts], found.__setitem__)
    return torch.from_numpy(np.stack([found[number].tokens for number in range(len(prompts))]))


def our_samples(loaded: Any, prompts: Prompts, top_k: int | None = None) -> Prompts:
    found: dict[int, Any] = {}
    jobs, decoding = [(prompt, number) for prompt in prompts for number in range(SAMPLES)], Decoding(top_k=top_k)
    sampler.sample(loaded, jobs, found.__setitem__, decoding=decoding, stop="eos", max_new_tokens=NEW_TOKENS, seed=0)
    return [found[number].tokens for number in range(len(jobs))]


@torch.inference_mode()
def greedy_shortfall(model: Any, prompt: list[int], drawn: list[int]) -> float:
    """The most that a drawn token's plain logit is below the best, in standard deviations. Ties may go either way."""
    logits = model(**left_padded(model, [prompt + drawn[:-1]])).logits[0, -len(drawn) :].float().cpu()
    return ((logits.amax(1) - logits[range(len(drawn)), drawn]) / logits.std(1)).max().item()


def race(job: str, ours: Callable, theirs: Callable, prompts: Prompts, sizes: tuple[int, ...]) -> dict:
    """Against `theirs` at its best batch size."""
    ours(prompts[:4])
    best = min(sizes, key=lambda size: timed(theirs, prompts[: 2 * max(sizes)], size)[0])
    runs = alternate({"ours_s": partial(timed, ours, prompts), "theirs_s": partial(timed, theirs, prompts, best)})
    times = {side: seconds for side, (seconds, _) in runs.items()}
    return {"job": job, "against": f"transformers in batches of {best}", "target": 2} | times


def measure(device: str, count: int, small: bool) -> Iterator[dict]:
    sizes = {"hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 2, "vocab_size": 1000} if small else {}
    config = LlamaConfig(pad_token_id=0, eos_token_id=None, **sizes)
    torch.manual_seed(0)
    with torch.device(device):
        plain = AutoModelForCausalLM.from_config(config).eval()
    prompts, layers = nli_like(count), range(config.num_hidden_layers + 1)
    theirs = {
        "Extract": lambda prompts, size: last_states(plain.model, prompts, layers, size),
        "Score": partial(plain_scores, plain),
    }
    exact = {job: run(prompts[:CHECKED], 1) for job, run in theirs.items()}
    # Only the weights, as loading in bfloat16 would not round the rotary frequencies.
    for weight in plain.parameters():
        weight.data = weight.data.bfloat16()
    words = Tokenizer(models.WordLevel({str(number): number for number in range(config.vocab_size)}, "0"))
    loaded = checkpoint.prepare(copy.deepcopy(plain), PreTrainedTokenizerFast(tokenizer_object=words), head=True)

    for job, run in {"Extract": our_states, "Score": our_scores}.items():
        found = run(loaded, prompts[:CHECKED]), theirs[job](prompts[:CHECKED], 1)
        own, usual = (((each - exact[job]).norm(dim=-1) / exact[job].norm(dim=-1)).mean().item() for each in found)
        row = race(f"{job}, {count:,} prompts", partial(run, loaded), theirs[job], prompts, (16, 64, 256))
        yield row | {"agree": own <= 1.5 * usual, "notes": f"{own / usual:.2f} times plain bfloat16's error"}

    greedy = our_samples(loaded, prompts[:4], top_k=1)[::SAMPLES]
    worst = max(map(partial(greedy_shortfall, plain), prompts, greedy))
    contexts = prompts[: max(4, count // 32)]
    job = f"Sample {SAMPLES} x {len(contexts)}"
    row = race(job, partial(our_samples, loaded), partial(plain_samples, plain), contexts, (8, 24))
    yield row | {"agree": worst < 0.5, "notes": f"greedy tokens within {worst:.2f} standard deviations of the best"}
    yield probe_training(device, config.hidden_size, count)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--count", type=int, default=4096, help="prompts")
    parser.add_argument("--small", action="store_true", help="a two-layer model, to try the script")
    given = parser.parse_args()
    if given.device.startswith("cuda") and not torch.cuda.is_available():
        sys.exit("torch finds no GPU. To try the script without one, add: --small --device cpu --count 256")
    name = torch.cuda.get_device_name(given.device) if given.device.startswith("cuda") else given.device
    sys.exit(not show(f"{name}, bfloat16", measure(given.device, given.count, given.small)))
