"""Attention over a pack: each branch reads its own path, so the cost does not grow with the pack."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ambiguity_nlu.featurestore.engine.attention import Asked
from ambiguity_nlu.featurestore.engine.packing import Ints, Pack, padded

PADDING_ALLOWED = {"short": 1.15, "masked": 1.3, "causal": 1.3}
"""For each kernel, branches attend as one padded batch while that costs at most this many times their own work."""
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


def plan(pack: Pack, key_heads: int, short_path: float, device: torch.device, dtype: torch.dtype) -> Tree:
    groups, order, offset = [], np.empty(len(pack.tokens) * key_heads, np.int64), 0
    for kernel, members in _grouped(pack, short_path):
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


def _grouped(pack: Pack, short_path: float) -> Iterator[tuple[str, list[int]]]:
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
            if gathered * most_queries > PADDING_ALLOWED[kernel] * work or gathered > 2 * len(pack.tokens):
                break
            end += 1
        yield kernel, [size[3] for size in sizes[start:end]]
        start = end


class TreeAttention:
    """Takes a pack as one row, and gives each prompt what it would get alone."""

    def __init__(self, pack: Pack) -> None:
        self.plan = cache(partial(plan, pack))

    def __call__(self, asked: Asked) -> Tensor:
        if not asked.causal or asked.bias is not None:
            raise NotImplementedError("a pack has plain causal attention only")
        states = asked.query, asked.key, asked.value
        (_, key_heads, tokens, _), device = asked.key.shape, asked.key.device
        fusable = asked.softcap is None and asked.sinks is None
        short_path = math.inf if not fusable else SHORT_PATH if device.type == "cpu" else 0
        tree = self.plan(key_heads, short_path, device, asked.query.dtype)
        # A row of the queries holds all the heads that share one key head.
        rows = [each.transpose(1, 2).reshape(tokens * key_heads, -1).contiguous() for each in states]
        outputs = []
        for group in tree.groups:
            queries, keys, values = [
                own.index_select(0, places.view(-1)).view(*places.shape[:2], -1, each.shape[-1])
                for each, own, places in zip(states, rows, (group.queries, group.keys, group.keys), strict=True)
            ]
            kernel = _products if group.short else _flash
            outputs.append(kernel(queries, keys, values, group.mask, asked).reshape(group.queries.numel(), -1))
        joined = outputs[0] if len(outputs) == 1 else torch.cat(outputs)
        return joined.index_select(0, tree.order).view(1, tokens, -1, asked.value.shape[-1])


def _products(query: Tensor, key: Tensor, value: Tensor, mask: Any, asked: Asked) -> Tensor:
    scores = (query @ key.transpose(2, 3)).unflatten(2, (mask.shape[2], -1))
    if asked.softcap is None:
        scores = torch.add(mask[:, :, :, None], scores, alpha=asked.scaling)
    else:
        scores = asked.capped(scores.mul_(asked.scaling)).add_(mask[:, :, :, None])
    return asked.weights(scores, (key.shape[1], 1, -1, 1)).flatten(2, 3) @ value


def _flash(query: Tensor, key: Tensor, value: Tensor, mask: Any, asked: Asked) -> Tensor:
    if (sharing := query.shape[2] // key.shape[2]) > 1 and not _fuses_shared_keys(query, mask):
        key, value = key.repeat_interleave(sharing, 2), value.repeat_interleave(sharing, 2)
    return torch.nn.functional.scaled_dot_product_attention(
        query.transpose(1, 2),
        key.transpose(1, 2),
        value.transpose(1, 2),
        attn_mask=mask,
        is_causal=mask is None,
        scale=asked.scaling,
        enable_gqa=query.shape[2] != key.shape[2],
    ).transpose(1, 2)


def _fuses_shared_keys(query: Tensor, mask: Tensor | None) -> bool:
    """On a GPU only the flash kernel lets heads share keys, and it takes neither a mask nor float32."""
    return query.is_cpu or (mask is None and query.dtype != torch.float32)
