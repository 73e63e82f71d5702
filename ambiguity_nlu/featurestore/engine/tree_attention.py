"""Attention over a pack: each branch reads its own path, so the cost does not grow with the pack."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface

from ambiguity_nlu.featurestore.engine.checkpoint import input_device
from ambiguity_nlu.featurestore.engine.packing import Ints, Pack, padded

NAME = "ambiguity_nlu_tree"
PADDING_ALLOWED = 1.3
"""Branches attend as one padded batch while that costs at most this many times their own work."""
SHORT_PATH = 192
"""On a CPU, two matrix products beat the flash kernel on paths up to this long, most of all in multiples of 16."""


@dataclass(frozen=True)
class Group:
    """Branches of about one size. `queries` and `keys` index rows of [tokens * key heads, width]."""

    short: bool
    queries: Tensor
    """[branches, key heads, longest] if `short`, else [branches, longest, key heads]: what each kernel reads best."""
    keys: Tensor
    mask: Tensor | None
    """None where the queries are the whole path, which lets the causal kernels run."""


@dataclass(frozen=True)
class Tree:
    groups: list[Group]
    order: Tensor
    """Where each row of the pack stands among the groups' outputs."""


def plan(pack: Pack, key_heads: int, device: torch.device, dtype: torch.dtype) -> Tree:
    groups, order, offset = [], np.empty(len(pack.tokens) * key_heads, np.int64), 0
    for kernel, members in _grouped(pack, SHORT_PATH if device.type == "cpu" else 0):
        short = kernel == "short"
        asking = [pack.paths[member][0 if kernel == "causal" else pack.shared[member] :] for member in members]
        queries = padded(asking, 4 if short else 1)
        keys = padded([pack.paths[member] for member in members], 16 if short else 1)
        mask = None
        if kernel != "causal":
            hidden = torch.from_numpy(np.arange(keys.shape[1]) > pack.positions[queries][:, None, :, None]).to(device)
            mask = torch.zeros(hidden.shape, dtype=dtype, device=device).masked_fill_(hidden, -torch.inf)
        real = np.arange(queries.shape[1]) < np.array([[len(own)] for own in asking])
        query_rows, key_rows, kept = (
            _rows(places, key_heads, short) for places in (queries, keys, np.where(real, queries, -1))
        )
        order[kept[kept >= 0]] = offset + np.flatnonzero(kept >= 0)
        offset += kept.size
        groups.append(
            Group(short, torch.from_numpy(query_rows).to(device), torch.from_numpy(key_rows).to(device), mask)
        )
    return Tree(groups, torch.from_numpy(order).to(device))


def _rows(places: Ints, key_heads: int, heads_first: bool) -> Ints:
    rows = places[..., None] * key_heads + np.arange(key_heads)
    return np.ascontiguousarray(rows.transpose(0, 2, 1)) if heads_first else rows


def _grouped(pack: Pack, short_path: int) -> Iterator[tuple[str, list[int]]]:
    sizes = []
    for member, (length, shared) in enumerate(zip(map(len, pack.paths), pack.shared, strict=True)):
        if shared < length:
            kernel = "short" if length <= short_path else "causal" if 3 * shared <= length else "masked"
            sizes.append((kernel, length if kernel == "causal" else length - shared, length, member))
    sizes.sort(reverse=True)
    start = 0
    while start < len(sizes):
        kernel, most_queries, most_keys, _ = sizes[start]
        end, work = start + 1, most_queries * most_keys
        while end < len(sizes) and sizes[end][0] == kernel:
            most_keys, work = max(most_keys, sizes[end][2]), work + sizes[end][1] * sizes[end][2]
            gathered = (end + 1 - start) * most_keys
            if gathered * most_queries > PADDING_ALLOWED * work or gathered > 2 * len(pack.tokens):
                break
            end += 1
        yield kernel, [size[3] for size in sizes[start:end]]
        start = end


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, *, tree: Tree, scaling: float, **unused: Any
) -> tuple[Tensor, None]:
    """transformers' attention interface: [1, heads, tokens, width] in, [1, tokens, heads, width] out."""
    (_, key_heads, tokens, width), device = key.shape, query.device
    # A row of the queries holds all the heads that share one key head.
    rows = [states.transpose(1, 2).reshape(tokens * key_heads, -1).contiguous() for states in (query, key, value)]
    outputs = []
    for group in tree.groups:
        queries, keys, values = [
            states.index_select(0, places.view(-1).to(device)).view(*places.shape[:2], -1, width)
            for states, places in zip(rows, (group.queries, group.keys, group.keys), strict=True)
        ]
        kernel = _products if group.short else _flash
        outputs.append(kernel(queries, keys, values, group.mask, scaling).reshape(group.queries.numel(), -1))
    joined = outputs[0] if len(outputs) == 1 else torch.cat(outputs)
    return joined.index_select(0, tree.order.to(device)).view(1, tokens, -1, width), None


def _products(query: Tensor, key: Tensor, value: Tensor, mask: Any, scaling: float) -> Tensor:
    scores = (query @ key.transpose(2, 3)).unflatten(2, (mask.shape[2], -1))
    return torch.add(mask[:, :, :, None].to(query.device), scores, alpha=scaling).softmax(-1).flatten(2, 3) @ value


def _flash(query: Tensor, key: Tensor, value: Tensor, mask: Any, scaling: float) -> Tensor:
    return torch.nn.functional.scaled_dot_product_attention(
        query.transpose(1, 2),
        key.transpose(1, 2),
        value.transpose(1, 2),
        attn_mask=None if mask is None else mask.to(query.device),
        is_causal=mask is None,
        scale=scaling,
        enable_gqa=query.shape[2] != key.shape[2],
    ).transpose(1, 2)


AttentionInterface.register(NAME, _attend)


@contextmanager
def packed_inputs(module: Any, pack: Pack) -> Iterator[dict[str, Any]]:
    """Yield the arguments with which `module`, while this lasts, runs a pack as if each prompt ran alone."""
    usual = module.config._attn_implementation
    key_heads = getattr(module.config, "num_key_value_heads", None) or module.config.num_attention_heads
    device = input_device(module)
    module.config._attn_implementation = NAME
    try:
        yield {
            "input_ids": torch.from_numpy(pack.tokens)[None].to(device),
            "position_ids": torch.from_numpy(pack.positions)[None].to(device),
            "tree": plan(pack, key_heads, device, module.dtype),
            "use_cache": False,
        }
    finally:
        module.config._attn_implementation = usual
