"""Attention over a pack: each branch reads its own path, so the cost does not grow with the pack."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface

from ambiguity_nlu.featurestore.engine.packing import Pack, padded

NAME = "ambiguity_nlu_tree"
PADDING_ALLOWED = 1.3
"""Branches attend as one padded batch while that costs at most this many times their own work."""


@dataclass(frozen=True)
class Group:
    """Branches of about one size. Both index tensors are [branches, longest] places in the pack."""

    queries: Tensor
    keys: Tensor
    mask: Tensor | None
    """None where the queries are the whole path, which lets the causal kernels run."""


@dataclass(frozen=True)
class Tree:
    groups: list[Group]
    order: Tensor
    """Where each token of the pack stands among the groups' outputs."""


def plan(pack: Pack, device: torch.device, dtype: torch.dtype) -> Tree:
    groups, order, offset = [], np.empty(len(pack.tokens), np.int64), 0
    for whole, members in _grouped(pack):
        skipped = [0 if whole else pack.shared[member] for member in members]
        keys = padded([pack.paths[member] for member in members])
        queries = padded([pack.paths[member][skip:] for member, skip in zip(members, skipped, strict=True)])
        for member, skip in zip(members, skipped, strict=True):
            branch = pack.paths[member][pack.shared[member] :]
            order[branch] = offset + pack.shared[member] - skip + np.arange(len(branch))
            offset += queries.shape[1]
        mask = None
        if not whole:
            hidden = torch.from_numpy(np.arange(keys.shape[1]) > pack.positions[queries][:, None, :, None]).to(device)
            mask = torch.zeros(hidden.shape, dtype=dtype, device=device).masked_fill_(hidden, -torch.inf)
        groups.append(Group(torch.from_numpy(queries).to(device), torch.from_numpy(keys).to(device), mask))
    return Tree(groups, torch.from_numpy(order).to(device))


def _grouped(pack: Pack) -> Iterator[tuple[bool, list[int]]]:
    sizes = []
    for member, (path, shared) in enumerate(zip(pack.paths, pack.shared, strict=True)):
        if shared < len(path):
            whole = 3 * shared <= len(path)
            sizes.append((whole, len(path) - (0 if whole else shared), len(path), member))
    sizes.sort(reverse=True)
    start = 0
    while start < len(sizes):
        whole, most_queries, most_keys, _ = sizes[start]
        end, work = start + 1, most_queries * most_keys
        while end < len(sizes) and sizes[end][0] == whole:
            most_keys, work = max(most_keys, sizes[end][2]), work + sizes[end][1] * sizes[end][2]
            gathered = (end + 1 - start) * most_keys
            if gathered * most_queries > PADDING_ALLOWED * work or gathered > 2 * len(pack.tokens):
                break
            end += 1
        yield whole, [size[3] for size in sizes[start:end]]
        start = end


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, *, tree: Tree, scaling: float, **_: Any
) -> tuple[Tensor, None]:
    """transformers' attention interface: [1, heads, tokens, width] in, [1, tokens, heads, width] out."""

    def gather(states: Tensor, places: Tensor) -> Tensor:
        rows = states[0].transpose(0, 1).index_select(0, places.view(-1).to(states.device))
        return rows.unflatten(0, places.shape).transpose(1, 2)

    outputs = [
        torch.nn.functional.scaled_dot_product_attention(
            gather(query, group.queries),
            gather(key, group.keys),
            gather(value, group.keys),
            attn_mask=None if group.mask is None else group.mask.to(query.device),
            is_causal=group.mask is None,
            scale=scaling,
            enable_gqa=query.shape[1] != key.shape[1],
        )
        .transpose(1, 2)
        .flatten(0, 1)
        for group in tree.groups
    ]
    joined = outputs[0] if len(outputs) == 1 else torch.cat(outputs)
    return joined.index_select(0, tree.order.to(query.device))[None], None


AttentionInterface.register(NAME, _attend)


@contextmanager
def packed_inputs(module: Any, pack: Pack) -> Iterator[dict[str, Any]]:
    """Yield the arguments with which `module`, while this lasts, runs a pack as if each prompt ran alone."""
    usual = module.config._attn_implementation
    module.config._attn_implementation = NAME
    try:
        yield {
            "input_ids": torch.from_numpy(pack.tokens)[None].to(module.device),
            "position_ids": torch.from_numpy(pack.positions)[None].to(module.device),
            "tree": plan(pack, module.device, module.dtype),
            "use_cache": False,
        }
    finally:
        module.config._attn_implementation = usual
