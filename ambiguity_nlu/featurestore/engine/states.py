"""Pooled hidden states for tokenised prompts, in the fastest layout that the model has passed its trial in."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import GenerationMixin

from ambiguity_nlu.featurestore.engine import first_step, kernels, packing
from ambiguity_nlu.featurestore.engine.architectures import decoder_opening
from ambiguity_nlu.featurestore.engine.devices import as_input, batch_tokens, input_device, running, take_rows
from ambiguity_nlu.featurestore.engine.head import head_logits
from ambiguity_nlu.featurestore.engine.layouts import Layout, fastest, in_layouts, keeps_apart, laid_out, padded_inputs
from ambiguity_nlu.featurestore.engine.loaded import Loaded
from ambiguity_nlu.featurestore.engine.memory import Budget
from ambiguity_nlu.featurestore.engine.packing import Ints, Tokens
from ambiguity_nlu.featurestore.engine.pooling import ONE_TOKEN, Pool
from ambiguity_nlu.featurestore.engine.stack import Stack
from ambiguity_nlu.featurestore.engine.trial import text_alone


@dataclass(frozen=True)
class Batch:
    prompts: Sequence[int]
    """Which of the prompts, by position."""
    vectors: list[Tensor]
    """For each layer, [prompts, width] on the CPU; without pooling, the prompts' tokens one after another."""
    logprobs: list[np.ndarray] = field(default_factory=list)
    """For each prompt, the log-probability of each of its answers or classes. Empty if only states were asked for."""


class Reader:
    """Reads states from one loaded model."""

    @running()
    def __init__(self, loaded: Loaded) -> None:
        self.module, self.trial = module, trial = loaded.module, loaded.trial
        self.budget = Budget(batch_tokens(module))
        self.dtype = kernels.stored_dtype(module)
        self.decoder: Stack | None = None
        inputs = padded_inputs(module, trial.inputs()[:1])
        with text_alone(module):
            first = module.get_encoder() if trial.encodes else _body(module)
            self.stack = Stack.inspect(first, first, module.config, inputs)
            if trial.encodes:
                inputs["decoder_input_ids"] = as_input(module, [decoder_opening(module)[:1]])
                self.decoder = Stack.inspect(module.base_model, module.get_decoder(), module.config, inputs)

    def read(self, prompts: Sequence[Tokens], layers: Sequence[int], pooling: str) -> Iterator[Batch]:
        """Every prompt once, in whatever order is fastest."""
        from_decoder = self.decoder is not None and pooling == "last"

        def run(layout: Layout, numbers: Sequence[int]) -> list[Tensor]:
            batch = [prompts[number] for number in numbers]
            if from_decoder:
                return self.stored(self._first_step(batch, layers, self.absorbs))
            return self.stored(self.run(layout, batch, layers, pooling)[0])

        layout_for = self.decoder_layout if from_decoder else self.layout
        for numbers, vectors in in_layouts([[prompt] for prompt in prompts], layout_for, self.budget, run):
            yield Batch(numbers, vectors)

    def stored(self, pooled: Sequence[Tensor]) -> list[Tensor]:
        """Some models carry their states in float32 whatever their weights are, as T5 does under float16."""
        return [vectors.to("cpu", self.dtype) for vectors in pooled]

    @property
    def last_stack(self) -> Stack:
        return self.decoder or self.stack

    def logits(self, states: Tensor) -> Tensor:
        """For rows of final states. A trial must show that the model's head can be applied by itself."""
        return head_logits(self.module, self.last_stack.module, self.last_stack.output_class, states)

    def layout(self, length: int) -> Layout:
        """For inputs of this length. Of an encoder-decoder, for its encoder."""
        return fastest(self.trial, "states", length, self._reads_rightly)

    def decoder_layout(self, length: int) -> Layout:
        """For an encoder-decoder's two halves together."""
        if (layout := self.layout(length)) is Layout.ALONE or self.absorbs:
            return layout
        return fastest(self.trial, "first step", length, lambda _, inputs: self._steps_rightly(inputs, False), layout)

    @cached_property
    def absorbs(self) -> bool:
        check = partial(self._steps_rightly, self.trial.inputs(), True)
        return (
            self.decoder is not None
            and first_step.absorbs(self.decoder.module)
            and self.trial.passes("absorbed", check)
        )

    def run(
        self,
        layout: Layout,
        prompts: Sequence[Tokens],
        layers: Sequence[int],
        pooling: str,
        scored: Sequence[tuple[Tokens, int]] = (),
        trim: bool | None = None,
    ) -> tuple[list[Tensor], Tensor, Ints]:
        """One pass, over the prompts and over `scored` sequences, each with a count of its last tokens.

        Returns the prompts' pooled layers, the distinct final states of those tokens, and each one's row in them.
        """
        if trim is None:
            trim = (
                layout is Layout.PACKED and pooling in ONE_TOKEN and self.trial.passes("trimmed", self._trims_rightly)
            )
        with laid_out(self.trial, [*prompts, *(sequence for sequence, _ in scored)], layout) as (inputs, paths):
            pool = Pool(paths[: len(prompts)], pooling, input_device(self.module))
            tails = [path[-count:] for path, (_, count) in zip(paths[len(prompts) :], scored, strict=True)]
            places, rows = np.unique(np.concatenate([np.empty(0, np.int64), *tails]), return_inverse=True)
            needed = torch.cat([pool.places, as_input(self.module, places)]).unique()
            trim = trim and 2 * len(needed) <= inputs["input_ids"].numel()
            deepest = len(self.stack.blocks) if scored else max(layers)
            with self.stack.last_block_on(needed, deepest) if trim else nullcontext():
                pooled, output = self.stack.read(inputs, layers, pool, to_end=bool(scored))
        if not scored:
            return pooled, torch.empty(0), rows
        final = self.stack.form.by_token(output.last_hidden_state, inputs["input_ids"])
        return pooled, take_rows(final.flatten(0, 1), places), rows

    def decode(
        self, inputs: dict[str, Any], pack: packing.Pack, layers: Sequence[int], absorbed: bool, to_end: bool = False
    ) -> tuple[list[Tensor], Any]:
        """An encoder-decoder reads `pack` after each prompt. Returns the first step's layers, as `Stack.read` does."""
        assert self.decoder
        mask = inputs["attention_mask"]
        read = {"decoder_input_ids": as_input(self.module, np.tile(pack.tokens, (len(mask), 1))), "use_cache": False}
        with first_step.absorbed_steps(self.decoder.module, mask, pack) if absorbed else nullcontext():
            return self.decoder.read(inputs | read, layers, lambda state: state[:, 0].clone(), to_end)

    def _first_step(self, prompts: Sequence[Tokens], layers: Sequence[int], absorbed: bool) -> list[Tensor]:
        start = packing.pack([decoder_opening(self.module)[:1]])
        return self.decode(padded_inputs(self.module, prompts), start, layers, absorbed)[0]

    def _reads_rightly(self, layout: Layout, inputs: list[list[int]]) -> bool:
        layers = range(len(self.stack.widths))
        doubtful = layout is Layout.PACKED and self.trial.coarse
        if doubtful and not keeps_apart(self.trial, lambda packed: self.stack.read(packed, layers, torch.clone)[0]):
            return False
        pooled = self.run(layout, inputs, layers, "none")[0]
        by_input = zip(*(states.split(list(map(len, inputs))) for states in pooled), strict=True)
        return all(map(self.trial.same_states, by_input, (self.trial.plain(tokens).states for tokens in inputs)))

    def _trims_rightly(self) -> bool:
        """Blocks differ in kind, and any may be the deepest, so one of each kind is tried."""
        inputs = self.trial.inputs()
        expected = self._plain_rows([self.trial.plain(tokens).states for tokens in inputs], -1)
        kinds = {tuple(name for name, _ in block.named_modules()): n for n, block in enumerate(self.stack.blocks, 1)}
        return all(
            self.trial.same_states(
                self.run(Layout.PACKED, inputs, range(n + 1), "last", trim=True)[0], expected[: n + 1]
            )
            for n in kinds.values()
        )

    def _steps_rightly(self, inputs: list[list[int]], absorbed: bool) -> bool:
        expected = self._plain_rows([self.trial.plain(tokens).decoder_states for tokens in inputs], 0)
        return self.trial.same_states(self._first_step(inputs, range(len(expected)), absorbed), expected)

    @staticmethod
    def _plain_rows(by_input: Sequence[Sequence[Tensor]], place: int) -> list[Tensor]:
        return [torch.stack([states[place] for states in layer]) for layer in zip(*by_input, strict=True)]


def reader_of(loaded: Loaded) -> Reader:
    """One reader for each loaded model: making it takes a forward pass, and it learns what fits in memory."""
    if loaded.reader is None:
        loaded.reader = Reader(loaded)
    reader: Reader = loaded.reader
    return reader


def _body(module: Any) -> Any:
    """The model without its head. In a few multimodal models, what is called the base still has one."""
    body = module.base_model
    return getattr(body, "model", body) if isinstance(body, GenerationMixin) else body
