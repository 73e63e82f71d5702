"""Probe training on a device, against a PyTorch loop for each probe there. Part of `benchmarks.gpu`."""

from functools import partial
from itertools import pairwise

import numpy as np
import torch

from ambiguity_nlu.probes import training
from benchmarks.timing import alternate, timed

SEEDS, EPOCHS, RATE = range(5), 20, 5e-3


def probe_training(device: str, width: int, rows: int) -> dict:
    """Made-up states whose classes overlap. Both sides are judged by their accuracy on further rows."""
    torch.manual_seed(0)
    labels = torch.arange(2 * rows, device=device) % 2
    causes = torch.randn(2 * rows, 16, device=device)
    causes[:, 0] += 4 * labels - 2
    (x, held_out), labels = (causes @ torch.randn(16, width, device=device) / 4).split(rows), labels.split(rows)
    sizes = training.layer_sizes("mlp", width, 2)

    def accuracy(logits: torch.Tensor) -> np.ndarray:
        return (logits.argmax(-1) == labels[1]).float().mean(-1).cpu().numpy()

    def ours() -> float:
        def judge(networks: training.Networks) -> np.ndarray:
            return accuracy(networks.logits(held_out))

        targets = torch.nn.functional.one_hot(labels[0]).float().expand(len(SEEDS), -1, -1)
        return judge(training.train(x, targets, sizes, SEEDS, EPOCHS, RATE, judge)[0]).mean()

    def loop(seed: int) -> float:
        torch.manual_seed(seed)
        parts = [part for size in pairwise(sizes) for part in (torch.nn.Linear(*size), torch.nn.ReLU())]
        network, best = torch.nn.Sequential(*parts[:-1]).to(device), 0.0
        optimiser = torch.optim.AdamW(network.parameters(), RATE, fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, EPOCHS * len(x.split(training.BATCH)))
        for _ in range(EPOCHS):
            for batch in torch.randperm(rows, device=device).split(training.BATCH):
                optimiser.zero_grad()
                torch.nn.functional.cross_entropy(network(x[batch]), labels[0][batch]).backward()
                optimiser.step()
                schedule.step()
            best = max(best, float(accuracy(network(held_out))))
        return best

    sides = {"ours": partial(timed, ours), "theirs": partial(timed, lambda: np.mean([loop(seed) for seed in SEEDS]))}
    (ours_s, found), (theirs_s, expected) = alternate(sides).values()
    row = {"job": f"Train {len(SEEDS)} probes, {rows:,} x {width:,}", "against": "a PyTorch loop for each probe"}
    check = {"agree": abs(found - expected) < 0.03, "notes": f"accuracy {found:.3f} and {expected:.3f}"}
    return row | {"ours_s": ours_s, "theirs_s": theirs_s, "target": None} | check
