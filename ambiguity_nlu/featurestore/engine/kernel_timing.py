"""Time each way to run a linear layer and its activation on this CPU, by size of batch."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from ambiguity_nlu.featurestore.engine import nonlinearities, onednn

SIZES = (1, 8, 32, 128, 1024)
"""The numbers of rows that are timed."""
NARROW, WIDE = 768, 2304
COLD_PAIRS = 3
"""Few rows are bound by reading the weights, so they go through more of them than a cache holds."""
ROUNDS = 3
QUIET_SHARE = 0.8
"""The share of its threads' time that a timing must have had for the machine to count as idle."""

Timings = dict[str, list[float]]
"""Seconds for one row, at each of `SIZES`. The keys are those of `names`."""


class Disturbed(Exception):
    """Other work took some of the cores. Threads then wait for each other, and a timing says nothing of the kernel."""


def ways(activation: str, dtype: torch.dtype) -> list[str]:
    """How an activation can follow a product. Several passes in half precision would add up their roundings."""
    return ["fused", "after", *(["sigmoid"] if (activation, dtype) == ("gelu_tanh", torch.float32) else [])]


def names(dtype: torch.dtype) -> list[str]:
    """`packing` is the time to change the weights' layout, whatever the rows."""
    activations = [f"{name} {way}" for name in nonlinearities.FUNCTIONS for way in ways(name, dtype)]
    return ["torch", "onednn", "packed", "packing", *activations]


def activated(
    x: Tensor, weight: Tensor, bias: Tensor | None, library: str, activation: str | None = None, way: str = "after"
) -> Tensor:
    """`activation(x @ weight.T + bias)`, by the given library and way."""
    if way == "fused":
        return onednn.product(x, weight, bias, activation)
    result = nn.functional.linear(x, weight, bias) if library == "torch" else onednn.product(x, weight, bias)
    if way == "sigmoid":
        return nonlinearities.gelu_by_sigmoid_(result)
    return nonlinearities.IN_PLACE[activation](result) if activation else result


@torch.inference_mode()
def measure(dtype: torch.dtype) -> Timings:
    """About a second's work. A way whose result differs from torch's own takes for ever, and so is never chosen."""
    generator = torch.Generator().manual_seed(0)

    def values(*shape: int) -> Tensor:
        return (torch.rand(shape, generator=generator) - 0.5).to(dtype)

    up = values(WIDE, NARROW)
    plain = [weight.clone() for _ in range(COLD_PAIRS) for weight in (up, up.view(NARROW, WIDE))]
    packed, bias = [onednn.pack(weight) for weight in plain], values(WIDE)
    # An activation costs the same whatever the product's depth, and stands out from a shallow one.
    shallow = values(WIDE, NARROW // 8)
    layouts = {"torch": plain, "onednn": plain, "packed": packed}
    timings: Timings = {name: [] for name in names(dtype)}
    for rows in reversed(SIZES):
        x, count = values(rows, NARROW), 2 if rows == SIZES[-1] else len(plain)
        products = {name: partial(_chain, x, weights[:count], name) for name, weights in layouts.items()}
        seconds = _race(products, _chain(x, plain[:count], "torch"), watched=rows == SIZES[-1])
        for name in products:
            timings[name].insert(0, seconds[name] / count / rows)
        x = values(rows, shallow.shape[1])
        for name, function in nonlinearities.FUNCTIONS.items():
            runs = {
                f"{name} {way}": partial(activated, x, shallow, bias, "onednn", name, way) for way in ways(name, dtype)
            }
            for way, taken in _race(runs, function(nn.functional.linear(x, shallow, bias))).items():
                timings[way].insert(0, taken / rows)
    timings["packing"] = [min(_timed(partial(onednn.pack, weight)) for weight in plain)] * len(SIZES)
    return timings


def _chain(x: Tensor, weights: Sequence[Tensor], library: str) -> Tensor:
    for weight in weights:
        x = activated(x, weight, None, library)
    return x


def _race(runs: Mapping[str, Callable[[], Tensor]], expected: Tensor, watched: bool = False) -> dict[str, float]:
    """Each run's best time, in alternating rounds."""
    allowed = max(1e-5, 4 * torch.finfo(expected.dtype).eps) * expected.double().norm()
    seconds = dict.fromkeys(runs, torch.inf)
    right = {name: run for name, run in runs.items() if (run() - expected).double().norm() <= allowed}
    start, used = time.perf_counter(), time.process_time()
    for _ in range(ROUNDS):
        for name, run in right.items():
            seconds[name] = min(seconds[name], _timed(run))
    threads = torch.get_num_threads()
    if watched and threads > 1 and time.process_time() - used < QUIET_SHARE * threads * (time.perf_counter() - start):
        raise Disturbed
    return seconds


def _timed(run: Callable[[], object]) -> float:
    # One thread's own clock stops while others have its core, where the system keeps it finely enough.
    own = torch.get_num_threads() == 1 and hasattr(time, "CLOCK_THREAD_CPUTIME_ID")
    clock = time.thread_time if own else time.perf_counter
    start = clock()
    run()
    return clock() - start
