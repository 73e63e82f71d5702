"""Extraction of every layer for 256 SNLI prompts, into a new store, against the tuned baseline and the matmul rate."""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from transformers import AutoModel, AutoTokenizer, Gemma3TextConfig

from ambiguity_nlu import FeatureStore, Template, load_data
from benchmarks.baseline import last_states, token_ids
from benchmarks.matmul_rate import against_rate, count_operations
from benchmarks.timing import AMBI, ROUNDS, alternate, command, timed

GPT2, SMOL, FLAN = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct", "google/flan-t5-base"
MODELS = {
    # key: name, model, target with AVX2, target with AVX-512
    "gpt2": ("GPT-2", GPT2, 1.6, 3.5),
    "smollm2": ("SmolLM2-135M", SMOL, 1.6, 3.5),
    "flan": ("flan-t5-base", FLAN, 1.3, 3.2),
    "gemma3": ("Gemma 3's architecture", None, 1.6, 3.5),
}


@dataclass(frozen=True)
class Job:
    name: str
    model: str
    prompts: list[str]
    target: float
    dtype: str = "float32"
    layers: str = "all"
    chat: bool = False


def snli_prompts(count: int = 256) -> list[str]:
    return load_data("snli").rows.filter(split="train")["prompt"].sample(count, seed=1).to_list()


def error(found: torch.Tensor, exact: torch.Tensor) -> torch.Tensor:
    """Each vector's relative error."""
    return (found.float() - exact).norm(dim=-1) / exact.norm(dim=-1)


def ours(job: Job) -> tuple[float, tuple[torch.Tensor, int]]:
    """The time without loading the model; then the states, and the linear layers' operations."""
    with tempfile.TemporaryDirectory() as folder:
        store, template = FeatureStore(folder, dtype=job.dtype, device="cpu"), Template("plain", "{prompt}", job.chat)
        model = store.model(job.model)
        layers = model.layers(job.layers)
        store.extract(["Warm up.", "Warm it up."], model, layers, template=template)
        operations = count_operations(store.runner.load(model).module)
        seconds, _ = timed(store.extract, job.prompts, model, layers, "last", template)
        return seconds, (store.activations(job.prompts, model, layers, template=template), sum(operations))


def baseline(job: Job, dtype: str) -> Any:
    """A function from prompts to their states, warmed up."""
    model = AutoModel.from_pretrained(job.model, dtype=getattr(torch, dtype)).eval()
    tokenizer, count = AutoTokenizer.from_pretrained(job.model), model.config.num_hidden_layers + 1
    layers = range(count) if job.layers == "all" else [int(job.layers)]
    last_states(model, [[5]], layers)
    return lambda prompts: last_states(model, token_ids(tokenizer, prompts, job.chat), layers)


def half_error(job: Job, found: torch.Tensor, plain: torch.Tensor) -> dict:
    """On the prompts that `plain`, the baseline's states in the job's half precision, has."""
    exact = baseline(job, "float32")(job.prompts[: len(plain)])
    ratio = error(found[: len(plain)], exact).mean() / error(plain, exact).mean()
    return {"agree": ratio <= 1.5, "notes": f"{ratio:.2f} times the baseline's error"}


def compare(job: Job, rounds: int = ROUNDS) -> Iterator[dict]:
    sides = {"ours": partial(ours, job), "theirs": partial(timed, baseline(job, job.dtype), job.prompts)}
    (ours_s, (found, operations)), (theirs_s, plain) = alternate(sides, rounds).values()
    if job.dtype == "float32":
        worst = error(found, plain).max()
        check = {"agree": worst <= 1e-4, "notes": f"error {worst:.0e}"}
    else:
        check = half_error(job, found, plain[:16])
    times = {"ours_s": ours_s, "theirs_s": theirs_s}
    yield {"job": job.name, "against": "tuned baseline", "target": job.target} | times | check
    yield check | against_rate(job.name, ours_s, operations)


def as_commands(job: Job) -> dict:
    """With imports and loading on both sides, and a new store for each of our runs."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "prompts.jsonl").write_text("\n".join(json.dumps({"prompt": prompt}) for prompt in job.prompts))
        options = ["--model", job.model, "--dtype", job.dtype, "--layers", job.layers, *["--chat"] * job.chat]
        layers = FeatureStore(folder / "other", dtype=job.dtype).model(job.model).layers(job.layers)
        (folder / "job.json").write_text(json.dumps(vars(job) | {"layers": layers, "output": str(folder / "out")}))

        def ours() -> tuple[float, int]:
            shutil.rmtree(folder / "store", ignore_errors=True)
            return command(AMBI, "extract", folder / "prompts.jsonl", *options, "--store", folder / "store")

        theirs = partial(command, sys.executable, "-m", "benchmarks.baseline", folder / "job.json")
        (ours_s, peak), (theirs_s, _) = alternate({"ours": ours, "theirs": theirs}).values()
        store = FeatureStore(folder / "store", dtype=job.dtype)
        found = store.activations(job.prompts, job.model, layers, template=Template("plain", "{prompt}", job.chat))
        agree = error(found, load_file(folder / "out")["states"]).max() <= 1e-4
    row = {"job": f"{job.name}, whole command", "against": "the baseline as a script", "target": None, "agree": agree}
    return row | {"ours_s": ours_s, "theirs_s": theirs_s, "notes": f"peak {peak / 1e9:.2f} GB"}


def save_random_gemma(folder: str) -> str:
    """Twelve blocks of Gemma 3 270M's shape, whose weights need a licence, with GPT-2's tokenizer."""
    tokenizer = AutoTokenizer.from_pretrained(GPT2)
    sizes = {"hidden_size": 640, "intermediate_size": 2048, "num_attention_heads": 4, "num_key_value_heads": 1}
    config = Gemma3TextConfig(vocab_size=len(tokenizer), num_hidden_layers=12, sliding_window=512, **sizes)
    torch.manual_seed(0)
    AutoModel.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def measure(*keys: str) -> Iterator[dict]:
    prompts, wide = snli_prompts(), torch.backends.cpu.get_cpu_capability() == "AVX512"
    for key in keys or MODELS:
        name, model, narrow_target, wide_target = MODELS[key]
        with tempfile.TemporaryDirectory() as folder:
            target = wide_target if wide else narrow_target
            yield from compare(Job(f"Extract, {name}", model or save_random_gemma(folder), prompts, target))
