"""Run batches within memory: smaller ones when a GPU runs out, and no growth of the heap from one to the next."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch

from ambiguity_nlu.errors import ModelError
from ambiguity_nlu.featurestore.engine import heap

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass
class Budget:
    """How much one batch may hold, in whatever unit the caller counts. It only shrinks."""

    size: int


def in_batches(
    items: Sequence[Item],
    budget: Budget,
    take: Callable[[int, int], int],
    run: Callable[[Sequence[Item]], Result],
) -> Iterator[tuple[Sequence[Item], Result]]:
    """Run `items` in order. `take(start, size)` says how many of them from `start` on fit a budget: at least one."""
    start = 0
    while start < len(items):
        batch = items[start : start + take(start, budget.size)]
        try:
            result = run(batch)
        except torch.OutOfMemoryError:
            if len(batch) == 1:
                raise ModelError(
                    "One input alone does not fit in GPU memory. Try --dtype bfloat16 or --device-map auto."
                ) from None
            while budget.size > 1 and take(start, budget.size) >= len(batch):
                budget.size //= 2
        else:
            start += len(batch)
            heap.trim_if_grown()
            yield batch, result
            continue
        torch.cuda.empty_cache()  # Out here the traceback has let go of the failed batch's tensors.
