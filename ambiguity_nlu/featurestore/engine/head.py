"""From a model's final states to log-probabilities, a few rows at a time, so that logits never fill the memory."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ambiguity_nlu.errors import ModelError
from ambiguity_nlu.featurestore.engine.devices import as_input, take_rows
from ambiguity_nlu.featurestore.engine.draws import CPU_CHUNK
from ambiguity_nlu.featurestore.engine.packing import Ints
from ambiguity_nlu.featurestore.engine.stack import replaced

CPU_HEAD_ROWS = 128
"""Enough for matmul's full rate, and few enough that the allocator reuses the logits' memory."""
GPU_HEAD_ROWS = 2048
TOKEN, ENTROPY, BOUNDARY = range(3)
"""The columns that `Measures` gives."""


def head_logits(module: Any, body: Any, output_class: type, states: Tensor) -> Tensor:
    """[rows, vocabulary]. Models scale or cap their logits in their own `forward`, so that runs, without its `body`."""
    output, ids = output_class(last_hidden_state=states[None]), as_input(module, np.zeros((1, len(states)), np.int64))
    inputs: dict[str, Any] = {"input_ids": ids, "use_cache": False}
    # Some models call a part of their body directly, and in one the `decoder` is the head.
    parts = [body, module.get_decoder()] if hasattr(module.get_decoder(), "config") else [body]
    if module.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = ids
        parts.append(module.get_encoder())
    with ExitStack() as patches:
        for part in {*parts} - {module}:
            patches.enter_context(replaced(part, "forward", lambda *_, **__: output))
        logits: Tensor = module(**inputs).logits[0]
    return logits


def head_rows(device: torch.device) -> int:
    return CPU_HEAD_ROWS if device.type == "cpu" else GPU_HEAD_ROWS


@dataclass(frozen=True)
class LazyLogits:
    """Stands for the logits of `states`, and computes only the rows that are taken from it."""

    head: Callable[[Tensor], Tensor]
    states: Tensor

    def __len__(self) -> int:
        return len(self.states)

    def __getitem__(self, rows: slice) -> Tensor:
        return self.head(self.states[rows])


Logits = Tensor | LazyLogits


def in_parts(logits: Logits, rows: Ints, most: int) -> Iterator[tuple[Ints, Tensor, Ints]]:
    """Parts of one size: which of `rows` lie in each, its logits, and their rows there."""
    size = math.ceil(len(logits) / math.ceil(len(logits) / most))
    order, starts = np.argsort(rows, kind="stable"), range(0, len(logits), size)
    for start, here in zip(starts, np.split(order, np.searchsorted(rows[order], starts[1:])), strict=True):
        yield here, logits[start : start + size], rows[here] - start


class Measures:
    """What is read from each next-token distribution. `boundaries` marks tokens of the vocabulary."""

    def __init__(self, boundaries: np.ndarray | None = None) -> None:
        self.marks = None if boundaries is None else torch.from_numpy(boundaries).float()
        self.columns = 2 if boundaries is None else 3

    def of_states(self, head: Callable[[Tensor], Tensor], states: Tensor, rows: Ints, tokens: Ints) -> np.ndarray:
        values = np.empty((len(rows), self.columns))
        for here, logits, own in in_parts(LazyLogits(head, states), rows, head_rows(states.device)):
            values[here] = self.of_logits(logits, own, tokens[here])
        return values

    def of_logits(self, logits: Tensor, rows: Ints, tokens: Ints) -> np.ndarray:
        """For each (row, token): the token's log-probability, the row's entropy, and a boundary's log-probability."""
        size = max(1, CPU_CHUNK // logits.shape[1] // 2) if logits.is_cpu else len(logits)
        values = take_rows(torch.cat([self._of_rows(part) for part in logits.split(size)]), rows)
        chosen = logits[torch.from_numpy(rows), torch.from_numpy(tokens)]
        values[:, TOKEN] = (chosen - values[:, TOKEN] - values[:, -1]).clamp_(max=0)
        if not values.isfinite().all():
            raise ModelError("The model's logits are not finite. Run it with --dtype bfloat16 or float32.")
        return values[:, :-1].cpu().double().numpy()

    def _of_rows(self, logits: Tensor) -> Tensor:
        """In the token's column the top logit, and in one more the log of the sum, which would lose digits if added."""
        top = logits.amax(-1).float()
        # Below this, a weight is a denormal number, which is slow and counts for nothing.
        shifted = (logits - top[:, None]).clamp_(min=-80)
        weights = shifted.exp()
        total = weights.sum(-1)
        columns = [top, (total.log() - shifted.mul_(weights).sum(-1) / total).clamp_(min=0)]
        if self.marks is not None:
            # Heads are often padded beyond the tokenizer's vocabulary.
            self.marks = self.marks[: weights.shape[1]].to(weights.device)
            columns.append((weights[:, : len(self.marks)] @ self.marks / total).clamp_(1e-37, 1).log_())
        return torch.stack([*columns, total.log()], 1)
