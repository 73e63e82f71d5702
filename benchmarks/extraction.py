"""Extraction of every layer for 256 SNLI prompts, into a new store, against the tuned baseline."""

import json
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file

from ambiguity_nlu import FeatureStore, Template, load_data
from ambiguity_nlu.featurestore.engine import onednn
from benchmarks.timing import AMBI, command, timed

GPT2, SMOL, FLAN = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct", "google/flan-t5-base"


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


def compare(job: Job) -> Iterator[dict]:
    """Through Python, without loading the model; and as whole commands, with it."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        store = FeatureStore(folder / "python", dtype=job.dtype, device="cpu")
        layers, template = store.model(job.model).layers(job.layers), Template("plain", "{prompt}", job.chat)
        store.extract(["Warm up."], job.model, template=template)
        ours_s, _ = timed(store.extract, job.prompts, job.model, layers, "last", template)
        ours = store.activations(job.prompts, job.model, layers, template=template)
        share = _share_of_matmul_rate(store, job, layers, ours_s) if job.target > 1 else ""

        (folder / "job.json").write_text(json.dumps(vars(job) | {"layers": layers, "output": str(folder / "out")}))
        script_s, _ = command(sys.executable, "-m", "benchmarks.baseline", folder / "job.json")
        theirs = load_file(folder / "out")
        if job.dtype == "float32":
            worst = error(ours, theirs["states"]).max()
            agree, notes = worst <= 1e-4, f"error {worst:.0e}"
        else:
            exact = store.activations(job.prompts[:64], job.model, layers, template=template, dtype="float32")
            ratio = error(ours[:64], exact).mean() / error(theirs["states"][:64], exact).mean()
            agree, notes = ratio <= 1.5, f"{ratio:.2f} times the baseline's error"
        row = {"against": "tuned baseline", "agree": agree, "target": job.target, "notes": notes + share}
        yield row | {"job": f"{job.name}, Python", "ours_s": ours_s, "theirs_s": theirs["seconds"].item()}

        (folder / "prompts.jsonl").write_text("\n".join(json.dumps({"prompt": prompt}) for prompt in job.prompts))
        options = ["--model", job.model, "--dtype", job.dtype, "--layers", job.layers, *["--chat"] * job.chat]
        cli_s, peak = command(AMBI, "extract", folder / "prompts.jsonl", *options, "--store", folder / "cli")
        row |= {"against": "the baseline as a script", "target": None, "notes": f"peak {peak / 1e9:.2f} GB"}
        yield row | {"job": f"{job.name}, CLI", "ours_s": cli_s, "theirs_s": script_s}


def _share_of_matmul_rate(store: FeatureStore, job: Job, layers: list[int], seconds: float) -> str:
    """The operations of the linear layers that did run, over the whole time, beside one large product's rate."""
    model, operations = store.runner.load(store.model(job.model)).module, []
    for module in model.modules():
        if isinstance(module, onednn.PackedLinear):
            module.register_forward_hook(
                lambda layer, inputs, _: operations.append(2 * inputs[0].numel() * layer.out_features)
            )
    store.extract(job.prompts, job.model, layers, truncate="end")  # Another key, so that the same work is done again.
    if not operations:
        return ""
    x = torch.randn(2048, 2048).to(model.dtype)
    best = 2 * 2048**3 / timed(onednn.PackedLinear(x, None), x, repeats=20)[0]
    return f"; {sum(operations) / seconds / best:.0%} of {best / 1e9:.0f} GFLOP/s"


def measure() -> Iterator[dict]:
    prompts = snli_prompts()
    yield from compare(Job("GPT-2, float32", GPT2, prompts, 3))
    yield from compare(Job("SmolLM2-135M, float32", SMOL, prompts, 3))
    yield from compare(Job("flan-t5-base, float32", FLAN, prompts, 2.5))
    yield from compare(Job("GPT-2, bfloat16", GPT2, prompts, 2, "bfloat16"))
    yield from compare(Job("SmolLM2-135M, bfloat16", SMOL, prompts, 2, "bfloat16"))
