"""Run batches within memory: smaller ones when a GPU runs out, and no growth of the heap from one to the next."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from ambiguity_nlu.errors import ModelError
from ambiguity_nlu.featurestore.engine import heap
from ambiguity_nlu.featurestore.engine.devices import input_device

Item = TypeVar("Item")
Result = TypeVar("Result")

CPU_BYTES = 2 << 30
"""For keys and values, if every row should run to its cap."""
GPU_SHARE = 0.6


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
                raise too_large() from None
            while budget.size > 1 and take(start, budget.size) >= len(batch):
                budget.size //= 2
        else:
            start += len(batch)
            heap.trim_if_grown()
            yield batch, result
            continue
        torch.cuda.empty_cache()  # Out here the traceback has let go of the failed batch's tensors.


def too_large() -> ModelError:
    return ModelError("One input alone does not fit in GPU memory. Try --dtype bfloat16 or --device-map auto.")


def cache_room(module: Any) -> int:
    """How many tokens' keys and values may be held."""
    free = CPU_BYTES
    if (device := input_device(module)).type == "cuda":
        torch.cuda.empty_cache()
        free = int(GPU_SHARE * torch.cuda.mem_get_info(device)[0])
    return max(1, free // (cached_values(module.config) * int(module.dtype.itemsize)))


def cached_values(config: Any) -> int:
    """How many numbers one token's keys and values take, in all the layers."""
    config = config.get_text_config(decoder=True)

    def size(*names: str) -> int:
        sizes = [vars(config).get(config.attribute_map.get(name, name)) for name in names]
        return max((size for size in sizes if type(size) is int), default=0)

    heads = size("num_attention_heads") or 1
    width = size("head_dim", "qk_head_dim", "d_kv") or (size("hidden_size") or 4096) // heads
    # A checkpoint may state a number of key heads that its architecture never reads.
    key_heads = size("num_key_value_heads") if hasattr(type(config), "num_key_value_heads") else 0
    return 2 * (size("num_hidden_layers", "num_decoder_layers") or 32) * (key_heads or heads) * width
