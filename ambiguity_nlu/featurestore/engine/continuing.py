"""The ways to continue prompts, and the trial that picks the fastest that a model is right in."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ambiguity_nlu.errors import ModelError
from ambiguity_nlu.featurestore.engine.branches import Branches, PlainBranches, fork
from ambiguity_nlu.featurestore.engine.layouts import Layout
from ambiguity_nlu.featurestore.engine.loaded import Loaded
from ambiguity_nlu.featurestore.engine.packing import Tokens
from ambiguity_nlu.featurestore.engine.shared_branches import SharedBranches
from ambiguity_nlu.featurestore.engine.states import reader_of
from ambiguity_nlu.featurestore.engine.trial import TAIL


@dataclass(frozen=True)
class Way:
    layout: Layout
    cached: bool = True

    def __str__(self) -> str:
        return self.layout if self.cached else f"{self.layout}, no cache"

    def branches(self, loaded: Loaded, prompts: Sequence[Tokens], most_rows: int, most_steps: int) -> Branches:
        if self.layout is Layout.PACKED:
            return SharedBranches(loaded, prompts, most_rows, most_steps)
        held = most_rows * (len(prompts[0]) + most_steps)
        return PlainBranches(loaded, prompts, held, self.layout is Layout.PADDED, self.cached)


def fastest_way(loaded: Loaded, length: int) -> Way:
    """For sequences of up to this length, with their prompts."""
    trial = loaded.trial
    reach = {Layout.PACKED: trial.reach.packed, Layout.PADDED: trial.reach.padded}
    ways = [Way(layout) for layout in Layout] + [Way(layout, False) for layout in Layout if layout is not Layout.PACKED]
    for way in ways:
        if length <= reach.get(way.layout, length) and trial.passes(f"samples, {way}", partial(_is_right, loaded, way)):
            return way
    if not trial.coarse:  # Else the cause may be rounding alone.
        raise ModelError(
            f"In transformers, {type(loaded.module).__name__} gives a token another probability once more tokens "
            "follow it, so its scores and samples are not defined. Use another model."
        )
    return ways[-1]


def mixes(loaded: Loaded) -> bool:
    """Whether shared branches that started at different times can take a step together."""

    trial = loaded.trial
    early, late = trial.inputs()[0], trial.inputs()[-1]

    def joined(age: int) -> Sequence[Tensor]:
        first, second = (SharedBranches(loaded, [_prompt(loaded, tokens)], 1, TAIL) for tokens in (early, late))
        first.start()
        if age:
            first.advance([np.array([early[-TAIL]])], [])
        second.start()
        both = first.advance([np.array([early[age - TAIL]]), np.array([late[-TAIL]])], [second])
        return [logits[:] for logits in both]

    def check() -> bool:
        found, expected = joined(1), (trial.plain(early).logits[2:], trial.plain(late).logits[1:2])
        return all(map(trial.same_logits, found, expected)) and (
            not trial.coarse or trial.unmoved(found[1:], joined(0)[1:])
        )

    return trial.passes("samples, refilled", check)


def _is_right(loaded: Loaded, way: Way) -> bool:
    trial = loaded.trial
    # Logits come after every layer's rounding, and the trial of a pack's states is the sharper.
    doubtful = way.layout is Layout.PACKED and not trial.encodes and trial.coarse
    if doubtful and reader_of(loaded).layout(1) is not Layout.PACKED:
        return False
    inputs = trial.inputs(equal=way.layout is Layout.EQUAL)[: 1 if way.layout is Layout.ALONE else None]
    branches = way.branches(loaded, [_prompt(loaded, tokens) for tokens in inputs], len(inputs) + 1, TAIL)
    rows, found = np.arange(len(inputs)), [branches.start()[:]]
    for step in range(TAIL):
        tokens = np.array([own[step - TAIL] for own in inputs])
        if not step and way.layout is not Layout.ALONE:
            # One more continuation, dropped at the next step, makes rows fork and move.
            rows, tokens = np.append(rows, 0), np.append(tokens, 0)
        parents, tokens, rows = fork(rows, tokens)
        rows = rows[: len(inputs)]
        branches.regroup(parents)
        found.append(branches.advance([tokens], [])[0][:][rows])
    by_input: Tensor = torch.stack(found, 1)
    return all(trial.same_logits(ours, trial.plain(own).logits) for ours, own in zip(by_input, inputs, strict=True))


def _prompt(loaded: Loaded, tokens: list[int]) -> list[int]:
    return tokens if loaded.trial.encodes else tokens[:-TAIL]
