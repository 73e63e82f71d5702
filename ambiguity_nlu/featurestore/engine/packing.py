"""Plan how prompts share one unpadded sequence. Plain data: no tensor and no model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Tokens = Sequence[int]

PREFIX_SHARE = 8
"""A pack computes its first prompt's prefix again, so it grows to this many times that prefix."""
LARGEST_GROWTH = 8


@dataclass(frozen=True)
class Pack:
    """A prefix tree in depth-first order. A prompt's branch is the part of its path that no earlier prompt has."""

    tokens: Ints
    positions: Ints
    """Each token's depth in the tree."""
    paths: list[Ints]
    """For each prompt, where its tokens stand in `tokens`."""
    shared: list[int]
    """For each prompt, how many of its first tokens an earlier prompt has."""


def shared_lengths(prompts: Sequence[Tokens]) -> list[int]:
    """How many first tokens each prompt has in common with the one before it."""
    lengths = [0] * len(prompts)
    for number in range(1, len(prompts)):
        for left, right in zip(prompts[number - 1], prompts[number], strict=False):
            if left != right:
                break
            lengths[number] += 1
    return lengths


def fitting(prompts: Sequence[Tokens], shared: Sequence[int], start: int, budget: int) -> int:
    """How many of the sorted prompts from `start` on make a pack of about `budget` tokens."""
    end, size = start + 1, len(prompts[start])
    prefix = min(shared[end], size) if end < len(prompts) else 0
    limit = min(max(budget, PREFIX_SHARE * prefix), LARGEST_GROWTH * budget)
    # A prompt counts for at least one token, as its states are copied out even if it adds none.
    while end < len(prompts) and (size := size + max(1, len(prompts[end]) - shared[end])) <= limit:
        end += 1
    return end - start


def similar_lengths(lengths: Sequence[int], shortest: float, start: int, budget: int) -> int:
    """How many of the falling `lengths` fit `budget` tokens, none under `shortest` times the first."""
    room = lengths[start : start + max(1, budget // lengths[start])]
    return sum(length >= shortest * lengths[start] for length in room)


def covering(prompts: Sequence[Tokens]) -> tuple[list[Tokens], list[int]]:
    """The prompts that begin no other, and for each prompt, which of those begins with it."""
    longest: list[Tokens] = []
    homes = [0] * len(prompts)
    for number in sorted(range(len(prompts)), key=lambda number: tuple(prompts[number]), reverse=True):
        if not longest or tuple(longest[-1][: len(prompts[number])]) != tuple(prompts[number]):
            longest.append(prompts[number])
        homes[number] = len(longest) - 1
    return longest, homes


def pack(prompts: Sequence[Tokens]) -> Pack:
    """Exact for prompts in any order; sorted ones share the most."""
    shared = shared_lengths(prompts)
    tokens: list[int] = []
    positions: list[int] = []
    paths: list[Ints] = []
    path = np.empty(0, np.int64)
    for prompt, common in zip(prompts, shared, strict=True):
        path = np.concatenate([path[:common], np.arange(len(tokens), len(tokens) + len(prompt) - common)])
        paths.append(path)
        tokens.extend(prompt[common:])
        positions.extend(range(common, len(prompt)))
    return Pack(np.array(tokens, np.int64), np.array(positions, np.int64), paths, shared)


def padded(rows: Sequence[Ints], multiple: int = 1) -> Ints:
    """Rows of one length, each filled up with its own last entry."""
    length = math.ceil(max(map(len, rows)) / multiple) * multiple
    result = np.empty((len(rows), length), np.int64)
    for target, row in zip(result, rows, strict=True):
        target[: len(row)], target[len(row) :] = row, row[-1]
    return result
