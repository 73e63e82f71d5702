"""How near a job comes to the rate of this CPU's fastest matmul library."""

import time
from functools import cache

import torch

from ambiguity_nlu.featurestore.engine import onednn
from benchmarks.timing import timed

SIDE = 2048


@cache
def fastest_library() -> tuple[float, str]:
    """Its operations a second on one large float32 product, and its name."""
    x = torch.randn(SIDE, SIDE)
    seconds = {"torch's default": timed(torch.mm, x, x, repeats=5)[0]}
    if onednn.supports(x.dtype):
        seconds["oneDNN"] = timed(onednn.product, x, onednn.pack(x), None, repeats=5)[0]
    seconds["NumPy's BLAS"] = timed(x.numpy().dot, x.numpy(), repeats=5)[0]
    time.sleep(0.3)  # Its threads spin for a while, and would slow the next timing.
    best = min(seconds, key=seconds.__getitem__)
    return 2 * SIDE**3 / seconds[best], best


def count_operations(model: torch.nn.Module) -> list[int]:
    """A list that gains the operations of each linear layer's call from now on."""
    operations: list[int] = []
    for module in model.modules():
        if outputs := getattr(module, "out_features", None) or getattr(module, "nf", None):
            module.register_forward_hook(lambda _, inputs, __, n=outputs: operations.append(2 * inputs[0].numel() * n))
    return operations


def against_rate(job: str, seconds: float, operations: int) -> dict:
    rate, library = fastest_library()
    row = {"job": job, "against": f"its products at {library}'s rate", "ours_s": seconds, "theirs_s": operations / rate}
    return row | {"target": 0.85, "notes": f"{rate / 1e9:.0f} GFLOP/s"}
