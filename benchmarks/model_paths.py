"""What the trial of shortcuts costs, and how far the packed path puts each family ahead of the tuned baseline.

Run `python -m benchmarks.model_paths trial`, or name some of FAMILIES. See docs/model-families.md.
"""

import statistics
import sys
import tempfile
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModel, AutoTokenizer

from ambiguity_nlu import FeatureStore
from ambiguity_nlu.featurestore.engine import scorer
from ambiguity_nlu.featurestore.engine.continuing import fastest_way
from ambiguity_nlu.featurestore.engine.loaded import Loaded
from ambiguity_nlu.featurestore.engine.states import reader_of
from benchmarks.baseline import last_states
from benchmarks.extraction import FLAN, GPT2, SMOL, error, snli_prompts
from benchmarks.timing import timed

RUNS = 3
PROMPTS = 64
SHAPE = {
    "vocab_size": 49_152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "head_dim": 64,
    "pad_token_id": 2,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
"""SmolLM2-135M's."""
FAMILIES = {
    "smollm2": {},
    **{name: {} for name in ("gemma2", "gemma3_text", "smollm3", "olmo3", "granite", "cohere")},
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 384},
}


def lead(family: str, folder: Path, prompts: list[str]) -> str:
    """Every layer's last state into a new store, with random weights of SmolLM2's shape, or with SmolLM2 itself."""
    name, tokenizer = SMOL, AutoTokenizer.from_pretrained(SMOL)
    if family != "smollm2":
        name = str(folder / family)
        AutoModel.from_config(AutoConfig.for_model(family, **SHAPE | FAMILIES[family])).save_pretrained(name)
        tokenizer.save_pretrained(name)
    plain, layers = (
        AutoModel.from_pretrained(name, dtype=torch.float32).eval(),
        list(range(SHAPE["num_hidden_layers"] + 1)),
    )
    last_states(plain, [[5, 6, 7]], [0])
    times = []
    for run in range(RUNS):
        store = FeatureStore(folder / f"store{run}", dtype="float32", device="cpu")
        store.extract(["Warm up."], name)
        ours_s, _ = timed(store.extract, prompts, name, layers)
        theirs_s, expected = timed(lambda: last_states(plain, tokenizer(prompts).input_ids, layers))
        times.append((ours_s, theirs_s, theirs_s / ours_s))
    ours_s, theirs_s, ratio = map(statistics.median, zip(*times, strict=True))
    worst = error(store.activations(prompts, name, layers), expected).max()
    millions = plain.num_parameters() / 1e6
    return f"| {family} | {millions:.0f}M | {ours_s:.2f} | {theirs_s:.2f} | {ratio:.2f} | {worst:.0e} |"


def trial_seconds(name: str, folder: Path) -> str:
    """Each job's whole trial, on a model that has run before, so that paging its weights in is not counted."""
    store = FeatureStore(folder, dtype="float32", device="cpu")
    ready = store.runner.load(store.model(name), head=True)
    jobs = (
        lambda loaded: list(reader_of(loaded).read([[5]], [0], "last")),
        lambda loaded: fastest_way(loaded, 1) if loaded.trial.encodes else scorer.splits(reader_of(loaded)),
        lambda loaded: fastest_way(loaded, 1),
    )
    seconds = [
        statistics.median(timed(job, Loaded(ready.module, ready.tokenizer, head))[0] for _ in range(RUNS))
        for job, head in zip(jobs, (False, True, True), strict=True)
    ]
    return f"| {name} | " + " | ".join(f"{each:.2f}" for each in seconds) + " |"


def main(names: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        if names == ["trial"]:
            print("| Model | States (s) | Scores (s) | Samples (s) |\n|---|---|---|---|")
            print(*(trial_seconds(name, Path(scratch)) for name in (GPT2, FLAN)), sep="\n")
            return
        print("| Family | Parameters | Ours (s) | Baseline (s) | Ratio | Largest error |\n|---|---|---|---|---|---|")
        for family in names or FAMILIES:
            print(lead(family, Path(scratch, family), snli_prompts(PROMPTS)), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
