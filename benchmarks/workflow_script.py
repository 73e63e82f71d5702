"""A tuned script for what `ambi extract` and `ambi probe` do: states, label scores, a text baseline and the probes.

One pass in length-sorted batches gives the states. A second reads the held-out prompts after BOS, as label scores
need, and scores each label by its first token. Each probe is a PyTorch loop with fused AdamW. It gives no interval.
"""

import json
import sys
import time
from pathlib import Path

import torch
from safetensors.torch import save_file
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn
from transformers import AutoModel, AutoTokenizer

from benchmarks.baseline import last_states

SEEDS, EPOCHS, BATCH = 5, 20, 64


def probe(x: Tensor, labels: Tensor, splits: dict[str, Tensor], seed: int) -> tuple[float, float]:
    """Validation and test AUROC, at the epoch with the best of the first."""
    torch.manual_seed(seed)
    hidden, train = x.shape[1] // 4, splits["train"]
    sizes = (x.shape[1], hidden), (hidden, hidden // 4), (hidden // 4, 2)
    network = nn.Sequential(*[part for size in sizes for part in (nn.Linear(*size), nn.ReLU())][:-1])
    optimiser = torch.optim.AdamW(network.parameters(), 5e-3, weight_decay=0.01, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, EPOCHS * len(train.split(BATCH)))

    @torch.no_grad()
    def auroc(split: str) -> float:
        return roc_auc_score(labels[splits[split]], network(x[splits[split]]).diff()[:, 0])

    best = 0.0, 0.0
    for _ in range(EPOCHS):
        for rows in train[torch.randperm(len(train))].split(BATCH):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(x[rows]), labels[rows]).backward()
            optimiser.step()
            schedule.step()
        if (validation := auroc("validation")) > best[0]:
            best = validation, auroc("test")
    return best


def main(job_file: str) -> None:
    job = json.loads(Path(job_file).read_text())
    prompts, labels = job["prompt"], torch.tensor(job["label"])
    splits = {name: torch.tensor([split == name for split in job["split"]]).nonzero()[:, 0] for name in {*job["split"]}}
    tokenizer, model = AutoTokenizer.from_pretrained(job["model"]), AutoModel.from_pretrained(job["model"]).eval()
    ids = tokenizer(prompts).input_ids
    states = last_states(model, ids, range(model.config.num_hidden_layers + 1)).clone()

    start, held_out = time.perf_counter(), torch.cat([splits["test"], splits["validation"]])
    finals = last_states(model, [[tokenizer.bos_token_id, *ids[row]] for row in held_out], [-1])[:, 0]
    second_pass = torch.tensor(time.perf_counter() - start)

    firsts = [tokenizer(f" {label}").input_ids[0] for label in job["task_labels"]]
    doubt = torch.distributions.Categorical(logits=finals @ model.wte.weight[firsts].detach().T).entropy()
    words, train, test = TfidfVectorizer(ngram_range=(1, 2)).fit_transform(prompts), splits["train"], splits["test"]
    by_words = LogisticRegression().fit(words[train.numpy()], labels[train]).decision_function(words[test.numpy()])
    print("Baselines:", roc_auc_score(labels[test], doubt[: len(test)]), roc_auc_score(labels[test], by_words))

    scaled = (states - states[train].mean(0)) / states[train].std(0).clamp(min=1e-6)
    layers = [x.contiguous() for x in scaled.unbind(1)]
    scores = torch.tensor([[probe(x, labels, splits, seed) for seed in range(SEEDS)] for x in layers])
    save_file({"states": states, "auroc": scores, "second_pass": second_pass}, job["output"])


if __name__ == "__main__":
    main(sys.argv[1])
