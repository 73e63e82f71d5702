"""Split continuations into waves: as many as fit in memory start together, and run until the last has ended."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from ambiguity_nlu.featurestore.engine.branches import Branches
from ambiguity_nlu.featurestore.engine.checkpoint import Loaded
from ambiguity_nlu.featurestore.engine.memory import Budget, in_batches
from ambiguity_nlu.featurestore.engine.packing import Ints, Tokens
from ambiguity_nlu.featurestore.engine.shared_branches import SharedBranches, shareable

CPU_ROWS = 512
GPU_ROWS = 4096
CPU_BYTES = 2 << 30
"""For keys and values, if every row should run to its cap."""
GPU_SHARE = 0.6


def run_waves(
    loaded: Loaded, prompts: Sequence[Tokens], steps: int, run: Callable[[Branches, Ints, Ints], None]
) -> None:
    """`prompts` has an entry for each continuation, of at most `steps` tokens.

    `run` takes a wave's branches, its continuations' positions in `prompts`, and the row that each starts from.
    After running out of GPU memory it is given the same continuations again, in smaller waves.
    """
    order = sorted(range(len(prompts)), key=lambda number: (-len(prompts[number]), prompts[number]))
    lengths = np.array([len(prompts[number]) for number in order])
    new = np.array([not place or prompts[number] != prompts[order[place - 1]] for place, number in enumerate(order)])
    most_rows = CPU_ROWS if loaded.device.type == "cpu" else GPU_ROWS

    def shared(start: int) -> bool:
        return shareable(loaded.module.config, lengths[start] + steps)

    def take(start: int, tokens: int) -> int:
        rows = np.arange(1, min(most_rows, len(order) - start) + 1)
        if shared(start):
            copies = 1 + new[start : start + len(rows)].cumsum() - new[start]
            fits = copies * lengths[start] + rows * steps <= tokens
        else:
            # The cache is copied whenever rows fork or end.
            fits = (2 * rows * (lengths[start] + steps) <= tokens) & (lengths[start + rows - 1] == lengths[start])
        # Waves of one size, rather than a last one that is nearly empty.
        left, room = len(order) - start, max(1, int(fits.sum()))
        return -(-left // -(-left // room)) if shared(start) else room

    @torch.inference_mode()
    def wave(places: Sequence[int]) -> None:
        numbers, firsts = np.array([order[place] for place in places]), new[places]
        firsts[0] = True
        distinct = [prompts[number] for number in numbers[firsts]]
        fast = shared(places[0])
        branches = SharedBranches(loaded, distinct, len(numbers), steps) if fast else Branches(loaded, distinct)
        run(branches, numbers, firsts.cumsum() - 1)

    for _ in in_batches(range(len(order)), Budget(_room(loaded)), take, wave):
        pass


def _room(loaded: Loaded) -> int:
    """How many tokens' keys and values may be held."""
    config = loaded.module.config.get_text_config(decoder=True)
    heads = getattr(config, "num_attention_heads", 1)
    width = getattr(config, "hidden_size", 4096) * (getattr(config, "num_key_value_heads", None) or heads) // heads
    token = 2 * getattr(config, "num_hidden_layers", 32) * width * loaded.module.dtype.itemsize
    free = CPU_BYTES
    if loaded.device.type == "cuda":
        torch.cuda.empty_cache()
        free = int(GPU_SHARE * torch.cuda.mem_get_info(loaded.device)[0])
    return max(1, int(free // token))
