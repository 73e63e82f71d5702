"""The fast branches: prompts of any lengths in one batch, with one copy of each prompt's keys and values.

A step is bound by memory traffic. transformers' cache holds a prompt once for each of its rows, and copies all of
that to add a token. Here rows write in place, and all the rows of a prompt read it in one matrix product.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface, Cache, DynamicCache, EncoderDecoderCache
from transformers.cache_utils import DynamicLayer
from transformers.modeling_outputs import BaseModelOutput

from ambiguity_nlu.featurestore.engine import architectures, packing
from ambiguity_nlu.featurestore.engine.branches import Branches, decoder_opening
from ambiguity_nlu.featurestore.engine.checkpoint import Loaded
from ambiguity_nlu.featurestore.engine.packing import Ints, Tokens
from ambiguity_nlu.featurestore.engine.states import CPU_TOKENS, GPU_TOKENS, similar_lengths
from ambiguity_nlu.featurestore.engine.tree_attention import packed_inputs

NAME = "ambiguity_nlu_branches"
ENCODER_DECODERS = frozenset({"t5", "marian", "bart"})
"""Proven in tests/language, as are the decoders of `architectures.PACKED`."""
SHORTEST = 0.6
"""Prompts are padded together down to this share of the longest's length."""


def shareable(config: Any, longest: int) -> bool:
    """Whether `SharedBranches` is exact for sequences of up to `longest` tokens."""
    return config.model_type in ENCODER_DECODERS or architectures.packable(config, longest)


class SharedBranches(Branches):
    """The prompts must come longest first."""

    def __init__(self, loaded: Loaded, prompts: Sequence[Tokens], most_rows: int, most_steps: int) -> None:
        super().__init__(loaded, prompts)
        self.encodes = loaded.kind == "encoder-decoder"
        self.opening = decoder_opening(loaded.module) if self.encodes else []
        self.own = Cache(layer_class_to_replicate=partial(_Layer, most_rows, most_steps + len(self.opening)))
        self.lengths = np.array([len(prompt) for prompt in prompts])
        self.spans = _spans(self.lengths, len(prompts) * len(prompts[0]))
        padding = np.arange(self.lengths[0]) >= self.lengths[:, None]
        self.padding = self.tensor(np.where(padding, -np.inf, 0).astype(np.float32))
        self.memory: list[list[tuple[Tensor, Tensor]]] = []
        """The keys and values of a decoder's prompts, by layer and span, each [prompts, heads, longest, width]."""

    def start(self) -> Tensor:
        if not self.encodes:
            return self._prefill()
        self.encoded = self._encode()
        self.cache = EncoderDecoderCache(self.own, DynamicCache())
        for token in self.opening:
            logits = self.step(self.owners, np.full(len(self.owners), token))
        return logits

    def step(self, parents: Ints, tokens: Ints) -> Tensor:
        module, ids = self.loaded.module, self.tensor(tokens)[:, None]
        if len(moved := np.flatnonzero(parents != np.arange(len(parents)))):
            places = self.tensor(moved), self.tensor(parents[moved])
            for layer in self.own.layers:
                layer.copy_rows(*places)
        inputs: dict[str, Any]
        if self.encodes:
            inputs = {"decoder_input_ids": ids, "encoder_outputs": BaseModelOutput(self.encoded), "cache": self.cache}
        else:
            positions = self.tensor(self.lengths[self.owners] + self.own.get_seq_length())[:, None]
            inputs = {"input_ids": ids, "position_ids": positions, "cache": self.own}
        config = module.get_decoder().config
        usual, config._attn_implementation = config._attn_implementation, NAME
        try:
            logits: Tensor = module(**inputs, use_cache=True, seating=self._seating()).logits[:, 0]
        finally:
            config._attn_implementation = usual
        return logits

    def _prefill(self) -> Tensor:
        order = sorted(range(len(self.prompts)), key=lambda number: list(self.prompts[number]))
        pack = packing.pack([self.prompts[number] for number in order])
        paths = self.tensor(packing.padded(pack.paths)[np.argsort(order)])
        cache = DynamicCache()
        with packed_inputs(self.loaded.module, pack) as inputs:
            inputs.update(use_cache=True, cache=cache, logits_to_keep=paths[:, -1])
            logits: Tensor = self.loaded.module(**inputs).logits[0]

        def gather(states: Tensor, span: slice) -> Tensor:
            places = paths[span, : self.lengths[span.start]].to(states.device)
            rows = states[0].transpose(0, 1).index_select(0, places.flatten())
            return rows.unflatten(0, places.shape).transpose(1, 2).contiguous()

        while cache.layers:
            layer = cache.layers.pop(0)
            self.memory.append([(gather(layer.keys, span), gather(layer.values, span)) for span in self.spans])
        return logits

    def _encode(self) -> Tensor:
        ids = self.tensor(packing.padded([np.array(prompt) for prompt in self.prompts]))
        parts = []
        for span in _spans(self.lengths, CPU_TOKENS if ids.is_cpu else GPU_TOKENS):
            part = span, slice(self.lengths[span.start])
            encoded = self.loaded.module.get_encoder()(input_ids=ids[part], attention_mask=self.padding[part] == 0)
            parts.append(torch.nn.functional.pad(encoded.last_hidden_state, (0, 0, 0, ids.shape[1] - part[1].stop)))
        return torch.cat(parts)

    def _seating(self) -> "_Seating":
        groups, seats, taken = [], np.empty_like(self.owners), 0
        by_owner = np.argsort(self.owners, kind="stable")
        for number, span in enumerate(self.spans):
            rows = by_owner[slice(*np.searchsorted(self.owners[by_owner], [span.start, span.stop]))]
            if not len(rows):
                continue
            first = self.owners[rows[0]]
            owners = self.owners[rows] - first
            counts = np.bincount(owners)
            places = owners * counts.max() + np.arange(len(rows)) - (counts.cumsum() - counts)[owners]
            seated = np.zeros(len(counts) * counts.max(), np.int64)
            seated[places], seats[rows] = rows, taken + places
            taken += len(seated)
            live = slice(first, first + len(counts))
            within = slice(live.start - span.start, live.stop - span.start)
            padding = self.padding[live, None, None, : self.lengths[span.start]]
            groups.append(_Group(number, live, within, self.tensor(seated), padding))
        return _Seating(groups, self.tensor(seats), self.memory)


def _spans(lengths: Ints, tokens: int) -> list[slice]:
    """Runs of the falling `lengths` that need little padding, each of at most `tokens`."""
    spans = [slice(0, 0)]
    while (start := spans[-1].stop) < len(lengths):
        spans.append(slice(start, start + int(similar_lengths(lengths.tolist(), SHORTEST, start, tokens))))
    return spans[1:]


class _Layer(DynamicLayer):
    """The rows' own keys and values, in a block allocated once. Pages that are never written take no memory."""

    def __init__(self, most_rows: int, most_steps: int) -> None:
        super().__init__()
        self.room, self.length = (most_rows, most_steps), 0

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        if not self.length:
            self.block = keys.new_empty(2, self.room[0], keys.shape[1], self.room[1], keys.shape[3])
        self.length += 1
        used = self.block[:, : len(keys), :, : self.length]
        used[0, :, :, -1:], used[1, :, :, -1:] = keys, values
        return used[0], used[1]

    def get_seq_length(self) -> int:
        return self.length

    def copy_rows(self, targets: Tensor, sources: Tensor) -> None:
        for used in self.block[:, :, :, : self.length]:
            used.index_copy_(0, targets.to(used.device), used.index_select(0, sources.to(used.device)))


@dataclass(frozen=True)
class _Group:
    """Prompts of about one length, and their rows laid out as [prompts, most rows of a prompt]."""

    number: int
    prompts: slice
    """From the first to the last that still has a row."""
    within: slice
    """The same, counted from the group's first prompt."""
    rows: Tensor
    """The row in each seat. Spare seats repeat row 0, and are never read back."""
    padding: Tensor
    """Added to the scores."""


@dataclass(frozen=True)
class _Seating:
    groups: list[_Group]
    seats: Tensor
    """Each row's seat, counted through all the groups."""
    memory: list[list[tuple[Tensor, Tensor]]]

    def attend(self, queries: Tensor, shared: list[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
        """Each row's attention to its prompt, and the log of the weight that it had before normalising."""
        outputs, totals = [], []
        for group, (keys, values) in zip(self.groups, shared, strict=True):
            seated = queries.index_select(0, group.rows.to(keys.device)).unflatten(0, (len(keys), -1))
            scores = (seated.transpose(1, 2).flatten(2, 3) @ keys.mT).float().add_(group.padding.to(keys.device))
            weights = scores.softmax(-1)
            outputs.append(weights.to(values.dtype) @ values)
            totals.append(scores.amax(-1, keepdim=True) - weights.amax(-1, keepdim=True).log())
        return self._by_row(outputs, queries.shape[2]), self._by_row(totals, queries.shape[2])

    def _by_row(self, parts: list[Tensor], queries: int) -> Tensor:
        seated = torch.cat([part.unflatten(2, (-1, queries)).transpose(1, 2).flatten(0, 1) for part in parts])
        return seated.index_select(0, self.seats.to(seated.device))


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, _: None, *, seating: _Seating, scaling: float, **more: Any
) -> tuple[Tensor, None]:
    """transformers' attention interface for one token a row: [rows, heads, 1, width] to [rows, 1, heads, width]."""
    # Heads that share their keys become the queries of one head.
    queries = query.reshape(len(query), key.shape[1], -1, query.shape[3]) * scaling
    if seating.memory:
        stored = [(group.within, seating.memory[module.layer_idx][group.number]) for group in seating.groups]
        on_prompt, total = seating.attend(queries, [(keys[live], values[live]) for live, (keys, values) in stored])
        # The prompt as a whole is one more key beside the row's own.
        weights = torch.cat([total, queries @ key.mT], -1).softmax(-1).to(value.dtype)
        output = (weights[..., 1:] @ value).addcmul_(weights[..., :1], on_prompt)
    elif module.is_causal:
        bias = more.get("position_bias")
        output = torch.nn.functional.scaled_dot_product_attention(queries, key, value, attn_mask=bias, scale=1)
    else:
        cuts = [(group.prompts, slice(None), slice(group.padding.shape[-1])) for group in seating.groups]
        output = seating.attend(queries, [(key[cut], value[cut]) for cut in cuts])[0]
    return output.reshape(len(query), 1, query.shape[1], -1), None


AttentionInterface.register(NAME, _attend)
