"""Fit layers side by side on the cores."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from functools import partial

import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

from ambiguity_nlu.featurestore.models.runtime import pick_device
from ambiguity_nlu.probes import training
from ambiguity_nlu.probes.fitting import STACK, Fit, fit_layer, steps
from ambiguity_nlu.probes.settings import Settings
from ambiguity_nlu.probes.study import Study
from ambiguity_nlu.progress import progress

WORKING_BYTES = 4 << 30
"""For the layers in training at one time."""
MAX_WORKERS = 6
"""Beyond this the threads mostly wait for Python's lock, and the cores do more inside each product."""


def fit_layers(
    read: Callable[[int], Tensor],
    widths: dict[int, int],
    study: Study,
    settings: Settings,
    device: str | None = None,
    shuffled: bool = False,
) -> Iterator[tuple[int, Fit]]:
    """Fit the layers in `widths`, yielding each as it ends. `read` is called on this thread, a layer at a time."""
    where = pick_device(device)
    cores, width = torch.get_num_threads(), max(widths.values())
    weights = width * training.layer_sizes(settings.probe, width, 2)[1] * (5 * STACK + 3 * settings.seeds)
    room = WORKING_BYTES // (4 * (weights + 4 * len(study.prompts) * width))
    workers = max(1, min(cores, len(widths), room, MAX_WORKERS)) if where.type == "cpu" else 1
    each = steps(study, settings)
    libraries = ThreadpoolController().select(user_api="openmp")
    stopping, counting = threading.Event(), threading.Lock()
    waiting, ticks = list(widths), dict.fromkeys(widths, 0)
    running: dict[Future[Fit], int] = {}

    def prepare_thread() -> None:
        # OpenMP's limit is this thread's own, where torch's setting would reach every thread that starts later.
        # Torch sets a thread's limit when it is first asked for it, so that has to come before.
        torch.get_num_threads()
        libraries.limit(limits=cores // workers)
        # The momentum of a dead unit decays into subnormal numbers, on which arithmetic is slow.
        torch.set_flush_denormal(True)

    with (
        progress("Training probes", each * len(widths), "steps") as advance,
        ThreadPoolExecutor(workers, initializer=prepare_thread) as pool,
    ):

        def tick(layer: int, done: int = 1) -> None:
            if stopping.is_set():
                raise CancelledError
            with counting:
                ticks[layer] += done
                advance(done)

        try:
            while waiting or running:
                while waiting and len(running) < workers:
                    layer = waiting.pop()
                    job = pool.submit(fit_layer, read(layer), study, settings, where, shuffled, partial(tick, layer))
                    running[job] = layer
                for job in wait(running, return_when=FIRST_COMPLETED).done:
                    layer = running.pop(job)
                    tick(layer, each - ticks[layer])
                    yield layer, job.result()
        finally:
            stopping.set()
            pool.shutdown()
