"""The ways in which inputs can share a forward pass, and how to cut a job into such passes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from ambiguity_nlu.featurestore.engine import packing
from ambiguity_nlu.featurestore.engine.attention import attending
from ambiguity_nlu.featurestore.engine.devices import as_input, running
from ambiguity_nlu.featurestore.engine.memory import Budget, in_batches
from ambiguity_nlu.featurestore.engine.packing import Ints, Tokens
from ambiguity_nlu.featurestore.engine.tree_attention import TreeAttention
from ambiguity_nlu.featurestore.engine.trial import Trial

Result = TypeVar("Result")
SHORTEST = 0.8
"""Inputs are padded together down to this share of the longest's length."""


class Layout(StrEnum):
    """Fastest first."""

    PACKED = "packed"
    """One row without padding, in which a prefix that inputs share stands once."""
    PADDED = "padded"
    EQUAL = "equal lengths"
    ALONE = "alone"
    """Plain transformers, which needs no trial."""


def fastest(
    trial: Trial, job: str, length: int, check: Callable[[Layout, list[list[int]]], bool], best: Layout = Layout.PACKED
) -> Layout:
    """The first layout from `best` on that may hold inputs of this length, and that `check` finds right for the job."""
    reach = {
        Layout.PACKED: trial.reach.packed if trial.kind == "decoder" else 0,
        Layout.PADDED: trial.reach.padded,
        Layout.EQUAL: length,
    }
    for layout in list(Layout)[list(Layout).index(best) : -1]:
        tried = partial(check, layout, trial.inputs(equal=layout is Layout.EQUAL))
        if length <= reach[layout] and trial.passes(f"{job}, {layout}", tried):
            return layout
    return Layout.ALONE


def padded_inputs(module: Any, rows: Sequence[Tokens], left: bool = False) -> dict[str, Any]:
    """Filled up with the model's own padding token, as some models look for it and not at the mask."""
    config = module.config.get_text_config()
    filler = getattr(config, "pad_token_id", None)
    usable = filler is not None and 0 <= filler < getattr(config, "vocab_size", 0)
    lengths = np.array([len(row) for row in rows])
    real = np.arange(lengths.max()) < lengths[:, None]
    real = real[:, ::-1] if left else real
    ids = np.full(real.shape, filler if usable else 0, np.int64)
    ids[real] = np.concatenate(rows)
    return {"input_ids": as_input(module, ids), "attention_mask": as_input(module, real.astype(np.int64, order="C"))}


def packed_inputs(module: Any, pack: packing.Pack) -> dict[str, Any]:
    ids, positions = as_input(module, pack.tokens[None]), as_input(module, pack.positions[None])
    return {"input_ids": ids, "position_ids": positions, "use_cache": False}


def sorted_pack(sequences: Sequence[Tokens]) -> tuple[packing.Pack, list[Ints]]:
    """The smallest pack, and the paths in the order given."""
    order = sorted(range(len(sequences)), key=lambda number: tuple(sequences[number]))
    pack = packing.pack([sequences[number] for number in order])
    return pack, [pack.paths[place] for place in np.argsort(order)]


@contextmanager
def laid_out(trial: Trial, sequences: Sequence[Tokens], layout: Layout) -> Iterator[tuple[dict[str, Any], list[Ints]]]:
    """The model's arguments, good while this lasts, and where each sequence's tokens stand among all the rows'."""
    module, causal = trial.module, trial.kind == "decoder"
    if layout is Layout.PACKED:
        pack, paths = sorted_pack(sequences)
        with attending(module, TreeAttention(pack)):
            yield packed_inputs(module, pack), paths
        return
    rows, homes = packing.covering(sequences) if causal else (list(sequences), range(len(sequences)))
    inputs, width = padded_inputs(module, rows), max(map(len, rows))
    paths = [home * width + np.arange(len(sequence)) for home, sequence in zip(homes, sequences, strict=True)]
    yield inputs | ({"use_cache": False} if causal else {}), paths


def keeps_apart(trial: Trial, run: Callable[[dict[str, Any]], list[Tensor]]) -> bool:
    """Whether a packed prompt ignores the one before it and heeds its own positions. `run` gives a pass's layers."""

    def after(earlier: Tokens, placed: bool = False) -> list[Tensor]:
        pack = packing.pack([earlier, trial.inputs()[-1]])
        inputs = packed_inputs(trial.module, pack)
        if placed:
            inputs["position_ids"] = as_input(trial.module, np.arange(len(pack.tokens))[None])
        with attending(trial.module, TreeAttention(pack)):
            return [states[0, len(earlier) :] for states in run(inputs)]

    one, other = trial.inputs(equal=True)
    usual = after(one)
    return trial.unmoved(usual, after(other)) and not all(map(torch.equal, usual, after(one, placed=True)))


def in_layouts(
    items: Sequence[Sequence[Tokens]],
    layout_for: Callable[[int], Layout],
    budget: Budget,
    run: Callable[[Layout, Sequence[int]], Result],
) -> Iterator[tuple[Sequence[int], Result]]:
    """Run every item once, by its position. An item is some sequences that must share a pass, usually one."""
    lengths = [max(map(len, item)) for item in items]
    layouts = list(map(cache(layout_for), lengths))
    for layout in dict.fromkeys(layouts):
        order = [number for number, own in enumerate(layouts) if own is layout]
        take: Callable[[int, int], int]
        if layout is Layout.PACKED:
            order.sort(key=lambda number: tuple(items[number][0]))
            firsts = [items[number][0] for number in order]
            beyond = [_beyond_first(items[number]) for number in order]
            free = [shared - more for shared, more in zip(packing.shared_lengths(firsts), beyond, strict=True)]
            take = partial(packing.fitting, firsts, free)
        else:
            order.sort(key=lambda number: -lengths[number])
            rows = max(1, max(len(items[number]) for number in order) - 1)
            sizes = [lengths[number] * rows for number in order]
            take = partial(packing.similar_lengths, sizes, SHORTEST if layout is Layout.PADDED else 1.0)
        one_by_one = layout is Layout.ALONE
        yield from in_batches(order, Budget(1) if one_by_one else budget, take, running()(partial(run, layout)))


def _beyond_first(item: Sequence[Tokens]) -> int:
    """About how many tokens the item's other sequences add to a pack that has its first."""
    return sum(map(len, item[1:])) - sum(packing.shared_lengths(item)) if len(item) > 1 else 0
