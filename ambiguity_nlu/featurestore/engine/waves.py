"""Run continuations in waves. A wave starts together, and the next joins its steps once enough of it has ended."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from ambiguity_nlu.featurestore.engine import heap
from ambiguity_nlu.featurestore.engine.branches import Branches, fork
from ambiguity_nlu.featurestore.engine.continuing import Way, fastest_way, mixes
from ambiguity_nlu.featurestore.engine.devices import running
from ambiguity_nlu.featurestore.engine.head import Logits, head_rows, in_parts
from ambiguity_nlu.featurestore.engine.layouts import Layout
from ambiguity_nlu.featurestore.engine.loaded import Loaded
from ambiguity_nlu.featurestore.engine.memory import cache_room, too_large
from ambiguity_nlu.featurestore.engine.packing import Ints, Tokens

CPU_ROWS = 512
GPU_ROWS = 4096
REFILL = 0.3
"""A wave joins once no more than this share of the rows is left. Each wave in a step costs attention of its own."""
SHORTEST = 0.6
"""Prompts are padded together down to this share of the longest's length."""
END = -1

Choose = Callable[[Tensor, Ints, Ints, int], Ints]
"""Takes logits, some continuations' rows in them, their numbers, and how many tokens they have. Gives each one's next
token, or END. After running out of GPU memory, those that had not ended start again from no tokens."""


def run_waves(loaded: Loaded, prompts: Sequence[Tokens], steps: int, choose: Choose) -> None:
    """`prompts` has an entry for each continuation, of at most `steps` tokens."""
    way_for = cache(partial(fastest_way, loaded))
    ways = [way_for(len(prompt) + steps) for prompt in prompts]
    for way in dict.fromkeys(ways):
        job = _Job(loaded, way, prompts, steps, choose)
        left = [number for number, own in enumerate(ways) if own == way]
        while left := [number for number in left if not job.ended[number]]:
            try:
                job.run(left)
            except torch.OutOfMemoryError:
                if job.filled == 1:
                    raise too_large() from None
                job.most_rows = job.filled // 2
            else:
                continue
            torch.cuda.empty_cache()  # Out here the traceback has let go of the failed waves' tensors.


@dataclass
class _Wave:
    branches: Branches
    numbers: Ints
    """The continuations that have not ended."""
    rows: Ints
    tokens: Ints
    """What each row reads next."""
    step: int = 0


class _Job:
    """The continuations that go one way."""

    def __init__(self, loaded: Loaded, way: Way, prompts: Sequence[Tokens], steps: int, choose: Choose) -> None:
        self.loaded, self.way, self.prompts, self.steps, self.choose = loaded, way, prompts, steps, choose
        self.room = cache_room(loaded.module)
        self.most_rows = 1 if way.layout is Layout.ALONE else CPU_ROWS if loaded.device.type == "cpu" else GPU_ROWS
        self.ended = np.zeros(len(prompts), bool)
        self.filled = 0
        """How many continuations were going when the last wave started."""

    @running()
    def run(self, numbers: list[int]) -> None:
        waiting = np.array(sorted(numbers, key=lambda number: (-len(self.prompts[number]), self.prompts[number])))
        waves: list[_Wave] = []
        while len(waiting) or waves:
            going = sum(len(wave.numbers) for wave in waves)
            refills = going <= REFILL * self.filled and self.way.layout is Layout.PACKED
            if (
                len(waiting)
                and (not waves or (refills and mixes(self.loaded)))
                and (count := self._fit(waiting, waves))
            ):
                self.filled = going + count
                waves.append(self._start(waiting[:count]))
                waiting = waiting[count:]
            else:
                self._advance(waves)
            waves = [wave for wave in waves if len(wave.numbers)]

    def _fit(self, waiting: Ints, waves: list[_Wave]) -> int:
        """How many of the waiting continuations start now. With no wave under way, at least one."""
        prompts = [self.prompts[number] for number in waiting[: self.most_rows - sum(len(w.numbers) for w in waves)]]
        lengths, rows = np.array([len(prompt) for prompt in prompts]), np.arange(1, len(prompts) + 1)
        for wave in waves:
            wave.branches.shrink(len(wave.numbers))
        room = self.room - sum(wave.branches.held for wave in waves)
        if self.way.layout is Layout.PACKED:
            fitting = int((_new(prompts).cumsum() * lengths[:1] + rows * self.steps <= room).sum())
            if waves:
                return fitting
            # Waves of one size, rather than a last one that is nearly empty.
            return math.ceil(len(waiting) / math.ceil(len(waiting) / max(1, fitting)))
        # The cache is copied whenever rows fork or end.
        fits = 2 * rows * (lengths[0] + self.steps) <= room
        shortest = SHORTEST if self.way.layout is Layout.PADDED else 1
        return max(1, int((fits & (lengths >= shortest * lengths[0])).sum()))

    def _start(self, numbers: Ints) -> _Wave:
        heap.trim_if_grown()
        new = _new([self.prompts[number] for number in numbers])
        branches = self.way.branches(self.loaded, [self.prompts[n] for n in numbers[new]], len(numbers), self.steps)
        wave = _Wave(branches, numbers, new.cumsum() - 1, np.empty(0, np.int64))
        self._extend(wave, branches.start())
        return wave

    def _advance(self, waves: list[_Wave]) -> None:
        first, *others = (wave.branches for wave in waves)
        for wave, logits in zip(waves, first.advance([wave.tokens for wave in waves], others), strict=True):
            self._extend(wave, logits)

    def _extend(self, wave: _Wave, logits: Logits) -> None:
        tokens = np.empty(len(wave.numbers), np.int64)
        for here, part, rows in in_parts(logits, wave.rows, head_rows(self.loaded.device)):
            tokens[here] = self.choose(part, rows, wave.numbers[here], wave.step)
        going = tokens != END
        self.ended[wave.numbers[~going]] = True
        wave.numbers, wave.step = wave.numbers[going], wave.step + 1
        if going.any():
            parents, wave.tokens, wave.rows = fork(wave.rows[going], tokens[going])
            wave.branches.regroup(parents)


def _new(prompts: Sequence[Tokens]) -> np.ndarray:
    """Whether each prompt differs from the one before it."""
    return np.array([not place or prompt != prompts[place - 1] for place, prompt in enumerate(prompts)], bool)
