"""Pooled hidden states for tokenised prompts: packed where that is proven exact, else in length-sorted batches."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ambiguity_nlu.errors import ModelError
from ambiguity_nlu.featurestore.engine import architectures, packing
from ambiguity_nlu.featurestore.engine.branches import decoder_opening
from ambiguity_nlu.featurestore.engine.checkpoint import Loaded
from ambiguity_nlu.featurestore.engine.first_step import absorbed_cross_attention
from ambiguity_nlu.featurestore.engine.memory import Budget, in_batches
from ambiguity_nlu.featurestore.engine.packing import Ints, Tokens
from ambiguity_nlu.featurestore.engine.stack import Stack
from ambiguity_nlu.featurestore.engine.tree_attention import packed_inputs

CPU_TOKENS = 1024
"""Enough rows for matmul's full rate, and few enough that states stay in the processor's cache."""
GPU_TOKENS = 16_384


@dataclass(frozen=True)
class Batch:
    prompts: Sequence[int]
    """Which of the prompts, by position."""
    vectors: list[Tensor]
    """For each layer, [prompts, width] on the CPU; without pooling, the prompts' tokens one after another."""


class Reader:
    """Reads states from one loaded model."""

    @torch.inference_mode()
    def __init__(self, loaded: Loaded) -> None:
        self.loaded = loaded
        self.budget = Budget(CPU_TOKENS if loaded.device.type == "cpu" else GPU_TOKENS)
        module, ids = loaded.module, torch.tensor([[5, 6, 7]], device=loaded.device)
        self.decoder: Stack | None = None
        if loaded.kind == "encoder-decoder":
            self.stack = Stack.inspect(module.get_encoder(), {"input_ids": ids})
            self.decoder = Stack.inspect(module.get_decoder(), self._first_step_inputs(ids, torch.ones_like(ids)))
        else:
            self.stack = Stack.inspect(module.base_model, {"input_ids": ids})

    def read(self, prompts: Sequence[Tokens], layers: Sequence[int], pooling: str) -> Iterator[Batch]:
        """Every prompt once, in whatever order is fastest."""
        config = self.loaded.module.config
        take: Callable[[int, int], int]
        if architectures.packable(config, max(map(len, prompts), default=0)):
            order = sorted(range(len(prompts)), key=lambda number: tuple(prompts[number]))
            ordered = [prompts[number] for number in order]
            take, run = partial(packing.fitting, ordered, packing.shared_lengths(ordered)), self._packed
        else:
            order = sorted(range(len(prompts)), key=lambda number: -len(prompts[number]))
            lengths = [len(prompts[number]) for number in order]
            shortest = 0.8 if config.model_type in architectures.PADDED else 1.0
            take, run = partial(similar_lengths, lengths, shortest), self._padded

        @torch.inference_mode()
        def run_on(numbers: Sequence[int]) -> list[Tensor]:
            pooled = run([prompts[number] for number in numbers], layers, pooling)
            # Some models carry their states in float32 whatever their weights are, as T5 does under float16.
            return [vectors.to("cpu", self.loaded.module.dtype) for vectors in pooled]

        for numbers, vectors in in_batches(order, self.budget, take, run_on):
            yield Batch(numbers, vectors)

    def _packed(self, prompts: Sequence[Tokens], layers: Sequence[int], pooling: str) -> list[Tensor]:
        pack = packing.pack(prompts)
        pool = _Pool(pack.paths, pooling, self.loaded.device)
        few = pooling in ("first", "last")
        with (
            packed_inputs(self.stack.module, pack) as inputs,
            self.stack.last_block_on(pool.places.unique(), max(layers)) if few else nullcontext(),
        ):
            return self.stack.read(inputs, layers, pool)

    def _padded(self, prompts: Sequence[Tokens], layers: Sequence[int], pooling: str) -> list[Tensor]:
        device = self.loaded.device
        ids = torch.from_numpy(packing.padded([np.array(prompt) for prompt in prompts])).to(device)
        real = torch.arange(ids.shape[1], device=device) < torch.tensor([[len(p)] for p in prompts], device=device)
        if self.decoder and pooling == "last":
            inputs = self._first_step_inputs(ids, real.long())
            with absorbed_cross_attention(self.decoder.module, real):
                return self.decoder.read(inputs, layers, lambda state: state[:, 0].clone())
        paths = [row * ids.shape[1] + np.arange(len(prompt)) for row, prompt in enumerate(prompts)]
        inputs = {"input_ids": ids, "attention_mask": real.long()}
        if self.loaded.kind == "decoder":
            inputs["use_cache"] = False
        return self.stack.read(inputs, layers, _Pool(paths, pooling, device))

    def _first_step_inputs(self, ids: Tensor, mask: Tensor) -> dict[str, Any]:
        module = self.loaded.module
        return {
            "input_ids": torch.full_like(ids[:, :1], decoder_opening(module)[0]),
            "encoder_hidden_states": module.get_encoder()(input_ids=ids, attention_mask=mask).last_hidden_state,
            "encoder_attention_mask": mask,
            "use_cache": False,
        }


def reader_of(loaded: Loaded) -> Reader:
    """One reader for each loaded model: making it takes a forward pass, and it learns what fits in memory."""
    if loaded.reader is None:
        try:
            loaded.reader = Reader(replace(loaded))  # A copy, as a cycle would keep unused weights in memory.
        except (TypeError, ValueError, AttributeError) as error:
            name = type(loaded.module).__name__
            raise ModelError(f"{name} gives no hidden states for text alone, so it cannot be used: {error}") from error
    reader: Reader = loaded.reader
    return reader


def similar_lengths(lengths: Sequence[int], shortest: float, start: int, budget: int) -> int:
    """How many of the falling `lengths` fit `budget` tokens, none under `shortest` times the first."""
    room = lengths[start : start + max(1, budget // lengths[start])]
    return sum(length >= shortest * lengths[start] for length in room)


class _Pool:
    """Turns a layer's states into a row for each prompt, given where each prompt's tokens stand among them."""

    def __init__(self, paths: Sequence[Ints], pooling: str, device: torch.device) -> None:
        read = {"first": slice(0, 1), "last": slice(-1, None)}.get(pooling, slice(None))
        self.pooling = pooling
        self.places = torch.from_numpy(np.concatenate([path[read] for path in paths])).to(device)
        self.starts = torch.tensor([0, *map(len, paths[:-1])], device=device).cumsum(0)

    def __call__(self, states: Tensor) -> Tensor:
        rows, places = states.flatten(0, 1), self.places.to(states.device)
        if self.pooling not in ("mean", "max"):
            return rows.index_select(0, places)
        bags = torch.nn.functional.embedding_bag(places, rows.float(), self.starts.to(rows.device), mode=self.pooling)
        return bags.to(rows.dtype)
