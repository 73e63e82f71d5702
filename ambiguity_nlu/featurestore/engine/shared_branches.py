"""The fast branches: prompts of any lengths in one batch, and rows that started at different times in one step.

A step is bound by memory traffic. transformers' cache holds a prompt once for each of its rows, and copies all of
that to add a token. Here attention keeps the keys and values itself: a prompt's once, and a row's own in place.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from transformers import Cache, EncoderDecoderCache
from transformers.cache_utils import DynamicLayer

from ambiguity_nlu.featurestore.engine.architectures import decoder_opening
from ambiguity_nlu.featurestore.engine.attention import Asked, attending
from ambiguity_nlu.featurestore.engine.devices import as_input, batch_tokens, take_rows
from ambiguity_nlu.featurestore.engine.head import LazyLogits
from ambiguity_nlu.featurestore.engine.layouts import packed_inputs, padded_inputs, sorted_pack
from ambiguity_nlu.featurestore.engine.loaded import Loaded
from ambiguity_nlu.featurestore.engine.packing import Ints, Tokens
from ambiguity_nlu.featurestore.engine.prompt_memory import PromptMemory, spans
from ambiguity_nlu.featurestore.engine.states import reader_of
from ambiguity_nlu.featurestore.engine.tree_attention import TreeAttention


class SharedBranches:
    """The prompts must come longest first."""

    def __init__(self, loaded: Loaded, prompts: Sequence[Tokens], most_rows: int, most_steps: int) -> None:
        self.module, self.device, self.encodes = loaded.module, loaded.device, loaded.trial.encodes
        self.prompts, self.reader = prompts, reader_of(loaded)
        self.opening = decoder_opening(self.module) if self.encodes else []
        self.most_rows, self.most_steps = most_rows, most_steps + len(self.opening)
        self.lengths = np.array([len(prompt) for prompt in prompts])
        self.owners = np.arange(len(prompts))
        """The prompt that each row continues."""
        self.steps = 0
        self.own: dict[int, list[Tensor]] = {}
        """The rows' own keys and values for each call of attention."""

    @property
    def held(self) -> int:
        return self.memory.tokens + self.most_rows * self.most_steps

    def start(self) -> LazyLogits:
        if not self.encodes:
            return self._prefill()
        self.memory = PromptMemory(np.split(np.arange(self.lengths.sum()), self.lengths.cumsum()[:-1]), self.device)
        self.encoded = self._encode()
        self.cache = EncoderDecoderCache(*(Cache(layer_class_to_replicate=_Unkept) for _ in range(2)))
        for token in self.opening:
            (logits,) = self.advance([np.full(len(self.owners), token)], [])
        return logits

    def regroup(self, parents: Ints) -> None:
        self.owners = self.owners[parents]
        moved = np.flatnonzero(parents != np.arange(len(parents)))
        targets, sources = as_input(self.module, moved), as_input(self.module, parents[moved])
        for blocks in self.own.values() if len(moved) else ():
            for block in blocks:
                used = block[:, :, : self.steps]
                used.index_copy_(0, targets.to(used.device), take_rows(used, sources))

    def shrink(self, continuations: int) -> None:
        if 2 * continuations > self.most_rows:
            return
        self.most_rows, rows = continuations, len(self.owners)
        for blocks in self.own.values():
            for which, block in enumerate(blocks):
                blocks[which] = self._block(block)
                blocks[which][:rows, :, : self.steps] = block[:rows, :, : self.steps]

    def advance(self, tokens: Sequence[Ints], others: Sequence[Self]) -> Sequence[LazyLogits]:
        group, sizes, calls = [self, *others], list(map(len, tokens)), count()
        ids = as_input(self.module, np.concatenate(tokens)[:, None])
        positions = [each.steps + each.lengths[each.owners] * (not self.encodes) for each in group]
        position_ids = as_input(self.module, np.concatenate(positions)[:, None])

        def attend(asked: Asked) -> Tensor:
            call, key_heads = next(calls), asked.key.shape[1]
            # Heads that share their keys become the queries of one head.
            queries = (asked.query.reshape(len(ids), key_heads, -1, asked.query.shape[3]) * asked.scaling).split(sizes)
            if asked.causal:
                new = zip(group, queries, asked.key.split(sizes), asked.value.split(sizes), strict=True)
                outputs = [each._attend_own(call, asked, *states) for each, *states in new]
            else:
                outputs = [each._attend_across(call, asked, own) for each, own in zip(group, queries, strict=True)]
            return torch.cat(outputs).view(len(ids), 1, asked.query.shape[1], -1)

        for each in group:
            each.memory.seat(each.owners)
        with attending(self.module, attend):
            if self.encodes:
                inputs = {"decoder_input_ids": ids, "encoder_outputs": self.encoded, "cache": self.cache}
                with self._decoding_at(position_ids if others else None):
                    states = self.reader.last_stack.final_states(inputs | {"use_cache": True})
            else:
                inputs = {"input_ids": ids, "position_ids": position_ids, "use_cache": False}
                states = self.reader.stack.final_states(inputs)
        for each in group:
            each.steps += 1
        return [LazyLogits(self.reader.logits, own) for own in states[:, 0].split(sizes)]

    def _attend_own(self, call: int, asked: Asked, queries: Tensor, *new: Tensor) -> Tensor:
        if call not in self.own:
            self.own[call] = [self._block(one) for one in new]
        keys, values = (block[: len(queries), :, : self.steps + 1] for block in self.own[call])
        keys[:, :, -1], values[:, :, -1] = new[0][:, :, -1], new[1][:, :, -1]
        scores = asked.capped(queries @ keys.mT)
        if self.encodes:
            if asked.bias is not None:
                # A bias is for the oldest rows and depends on distance alone, so its end suits the later ones.
                scores = scores.float() + asked.bias[..., -keys.shape[2] :]
            return scores.softmax(-1).to(values.dtype) @ values
        # The prompt as a whole is one more key beside the row's own.
        on_prompt, total = self.memory.attend(call, queries, asked)
        weights = asked.weights(torch.cat([total, scores], -1), (keys.shape[1], -1, 1)).to(values.dtype)
        return (weights[..., 1:] @ values).addcmul_(weights[..., :1], on_prompt)

    def _block(self, like: Tensor) -> Tensor:
        """[rows, heads, steps, width]. A step's entries lie together, so that only the pages in use are touched."""
        _, heads, _, width = like.shape
        return like.new_empty(self.most_steps, self.most_rows, heads, width).permute(1, 2, 0, 3)

    def _attend_across(self, call: int, asked: Asked, queries: Tensor) -> Tensor:
        if call not in self.memory:
            self.memory.remember(call, asked)
        return self.memory.attend_alone(call, queries, asked)

    def _prefill(self) -> LazyLogits:
        pack, paths = sorted_pack(self.prompts)
        self.memory, tree, calls = PromptMemory(paths, self.device), TreeAttention(pack), count()

        def attend(asked: Asked) -> Tensor:
            self.memory.remember(next(calls), asked)
            return tree(asked)

        with attending(self.module, attend):
            states = self.reader.stack.final_states(packed_inputs(self.module, pack))
        return LazyLogits(self.reader.logits, take_rows(states[0], np.array([path[-1] for path in paths])))

    def _encode(self) -> Any:
        """All the prompts' states in one row, so that the decoder projects no padding into keys and values."""
        parts = []
        for span in spans(self.lengths.tolist(), batch_tokens(self.module)):
            inputs = padded_inputs(self.module, self.prompts[span])
            output = self.module.get_encoder()(**inputs)
            real = inputs["attention_mask"].flatten().nonzero()[:, 0]
            parts.append(take_rows(output.last_hidden_state.flatten(0, 1), real))
        return type(output)(last_hidden_state=torch.cat(parts)[None])

    @contextmanager
    def _decoding_at(self, positions: Tensor | None) -> Iterator[None]:
        """A decoder takes its position from its cache. BART's kind must be told each row's, if they differ."""
        for layer in self.cache.self_attention_cache.layers:
            layer.length = self.steps
        table = getattr(self.module.get_decoder(), "embed_positions", None)
        if table is None or positions is None:
            yield
            return
        with (
            table.register_forward_pre_hook(
                lambda _, args, kwargs: (args, kwargs | {"position_ids": positions[:, 0]}), with_kwargs=True
            ),
            table.register_forward_hook(lambda _, args, output: output.view(len(positions), 1, -1)),
        ):
            yield


class _Unkept(DynamicLayer):
    """Lets a decoder believe that it has `length` earlier keys, or that it has projected the encoder's states."""

    length = 0

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        self.keys, self.values = keys[:1, :, :1].clone(), values[:1, :, :1].clone()
        seen = -1, -1, keys.shape[2] + self.length, -1
        return keys.expand(seen), values.expand(seen)

    def get_seq_length(self) -> int:
        return self.length
