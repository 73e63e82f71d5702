"""Which way to run a linear layer on this CPU: measured once, and remembered in the user's cache folder."""

import hashlib
import json
import os
import platform
import uuid
from bisect import bisect
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

import torch

from ambiguity_nlu.featurestore.engine import kernel_timing, nonlinearities
from ambiguity_nlu.featurestore.engine.kernel_timing import SIZES, Timings

METHOD = 1
"""Raised when the timings change their meaning."""
LIMITS = ("ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA", "MKL_ENABLE_INSTRUCTIONS", "MKL_CBWR")
"""Variables that hold a library to fewer instructions than the CPU has."""
_BOUNDS = [(smaller * larger) ** 0.5 for smaller, larger in pairwise(SIZES)]


@dataclass(frozen=True)
class KernelChoice:
    """What is fastest for batches of about one size."""

    library: str = "torch"
    """For a weight that is not packed."""
    saving: float = -torch.inf
    """What a packed weight saves on each row, as a share of the time that packing it takes. It may be negative."""
    fused: frozenset[str] = frozenset()
    """The activations that oneDNN should apply itself."""
    by_sigmoid: bool = False

    def way(self, activation: str | None, library: str) -> str:
        if library != "torch" and activation in self.fused:
            return "fused"
        return "sigmoid" if activation == "gelu_tanh" and self.by_sigmoid else "after"


Choices = tuple[KernelChoice, ...]
"""One for each of `SIZES`."""
TORCH_ALONE: Choices = (KernelChoice(),) * len(SIZES)


def for_rows(choices: Choices, rows: int) -> KernelChoice:
    return choices[bisect(_BOUNDS, rows)]


@cache
def choose(dtype: torch.dtype, threads: int) -> Choices:
    """`threads` is torch's current number."""
    try:
        timings = remembered(dtype)
    except kernel_timing.Disturbed:
        # One thread can be timed on a busy machine. All of them are tried again by the next process.
        torch.set_num_threads(1)
        try:
            timings = remembered(dtype)
        finally:
            torch.set_num_threads(threads)
    return tuple(_best({name: seconds[size] for name, seconds in timings.items()}) for size in range(len(SIZES)))


def _best(seconds: dict[str, float]) -> KernelChoice:
    def unfused(name: str) -> float:
        return min(seconds[f"{name} after"], seconds.get(f"{name} sigmoid", torch.inf))

    library = min(("torch", "onednn"), key=seconds.__getitem__)
    return KernelChoice(
        library,
        (seconds[library] - seconds["packed"]) / seconds["packing"],
        frozenset(name for name in nonlinearities.FUNCTIONS if seconds[f"{name} fused"] < unfused(name)),
        unfused("gelu_tanh") < seconds["gelu_tanh after"],
    )


def remembered(dtype: torch.dtype) -> Timings:
    """A file that cannot be read is measured again, and one that cannot be written costs only that."""
    machine = _machine(dtype)
    path = _folder() / f"{hashlib.sha256(json.dumps(machine).encode()).hexdigest()[:16]}.json"
    with suppress(OSError, ValueError, LookupError, TypeError):
        saved = json.loads(path.read_text())["seconds"]
        timings = {name: [float(value) for value in saved[name]] for name in kernel_timing.names(dtype)}
        if all(len(values) == len(SIZES) and all(value > 0 for value in values) for values in timings.values()):
            return timings
    timings = kernel_timing.measure(dtype)
    # Renamed into place, so that of two processes that write at once, one wins whole.
    draft = path.with_suffix(f".{uuid.uuid4().hex}")
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_text(json.dumps({"machine": machine, "rows": SIZES, "seconds": timings}))
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    return timings


def _machine(dtype: torch.dtype) -> dict[str, object]:
    """All that changes the timings. The nodes of a cluster share a home folder, and not always a CPU."""
    return {
        "method": METHOD,
        "cpu": [cpu_name(), sorted(torch.cpu.get_capabilities().items())],
        "limits": [torch.backends.cpu.get_cpu_capability(), *(os.environ.get(name) for name in LIMITS)],
        "threads": torch.get_num_threads(),
        "libraries": [torch.__version__, torch.__config__.show().split("Build settings")[0]],
        "dtype": str(dtype),
    }


def cpu_name() -> str:
    """With its family and model where Linux gives them, as a virtual machine's name is often only `AMD EPYC`."""
    name = str(torch.cpu.get_capabilities().get("cpu_name") or platform.processor())
    with suppress(OSError, KeyError):
        lines = Path("/proc/cpuinfo").read_text().partition("\n\n")[0].splitlines()
        fields = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
        name += f" (family {fields['cpu family']}, model {fields['model']})"
    return name


def _folder() -> Path:
    """Without platformdirs, which a bare GPU host may lack."""
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 (a home may be lacking)
    return Path(os.environ.get("AMBI_CACHE") or Path(caches, "ambiguity-nlu")) / "kernels"
