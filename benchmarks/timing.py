"""Clocks for calls and for whole commands."""

import compileall
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

AMBI = Path(sys.executable).with_name("ambi")
ROOT = Path(__file__).parent.parent
ROUNDS = int(os.environ.get("BENCH_ROUNDS", 3))
# A child starts with its parent's peak as its own, so a small process stands between.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"""


def timed(run: Callable[..., Any], *arguments: Any, repeats: int = 1) -> tuple[float, Any]:
    """The best time, and the last result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = run(*arguments)
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def command(*arguments: object, folder: Path = ROOT) -> tuple[float, int]:
    """A command's wall time, and its peak memory in bytes."""
    _compile()
    done = subprocess.run(
        [sys.executable, "-c", _MEASURE, *map(str, arguments)], capture_output=True, text=True, cwd=folder
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    seconds, peak = done.stdout.split()
    return float(seconds), int(peak)


@cache
def _compile() -> None:
    """As pip has done for every other package. An editable install may otherwise be compiled in each process."""
    compileall.compile_dir(ROOT / "ambiguity_nlu", quiet=2)


def alternate(
    sides: Mapping[str, Callable[[], tuple[float, Any]]], rounds: int = ROUNDS
) -> dict[str, tuple[float, Any]]:
    """Each side's median time and last result. A side times itself, so that it can leave out its preparation."""
    runs = [{name: side() for name, side in sides.items()} for _ in range(rounds)]
    return {name: (statistics.median(run[name][0] for run in runs), runs[-1][name][1]) for name in sides}


def reach_peers() -> None:
    """Let this process import from the environment of PEERS_PYTHON, which must be the same version of Python."""
    where = [os.environ["PEERS_PYTHON"], "-c", "import sysconfig; print(sysconfig.get_path('purelib'))"]
    sys.path.append(subprocess.check_output(where, text=True).strip())
