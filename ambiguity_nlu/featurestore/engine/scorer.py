"""Log-probabilities of given tokens after given prompts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ambiguity_nlu.errors import ModelError
from ambiguity_nlu.featurestore.engine import architectures, packing
from ambiguity_nlu.featurestore.engine.branches import Branches
from ambiguity_nlu.featurestore.engine.checkpoint import Loaded
from ambiguity_nlu.featurestore.engine.draws import CPU_CHUNK
from ambiguity_nlu.featurestore.engine.memory import Budget, in_batches
from ambiguity_nlu.featurestore.engine.packing import Ints
from ambiguity_nlu.featurestore.engine.states import CPU_TOKENS, GPU_TOKENS, similar_lengths
from ambiguity_nlu.featurestore.engine.tree_attention import packed_inputs
from ambiguity_nlu.featurestore.engine.waves import run_waves

CPU_HEAD_ROWS = 128
"""Enough for matmul's full rate, and few enough that the allocator reuses the logits' memory."""
GPU_HEAD_ROWS = 2048

Pair = tuple[list[int], list[int]]
"""A prompt and the tokens to score after it. Neither is empty."""


@dataclass(frozen=True)
class TokenScores:
    tokens: np.ndarray
    """The log-probability of each token."""
    boundaries: np.ndarray
    """The log-probability of a boundary token in each token's place, and after the last. Empty unless asked for."""


def score(
    loaded: Loaded,
    pairs: Sequence[Pair],
    emit: Callable[[int, TokenScores], None],
    boundaries: np.ndarray | None = None,
) -> None:
    """Hand each pair's scores to `emit`, with its position. `boundaries` marks tokens of the vocabulary."""
    if not pairs:
        return
    reader = _Reader(boundaries)
    # The token after the last is read for its boundary alone, so any stands in for it.
    pairs = [(prompt, tokens + [0] * reader.extra) for prompt, tokens in pairs]
    done = np.zeros(len(pairs), bool)

    def finish(number: int, values: np.ndarray) -> None:
        if not done[number]:
            done[number] = True
            emit(int(number), TokenScores(values[: len(values) - reader.extra, 0], values[:, 1:].ravel()))

    if loaded.kind == "encoder-decoder":
        steps = max(len(tokens) for _, tokens in pairs)
        run_waves(loaded, [prompt for prompt, _ in pairs], steps, partial(_walk, pairs, reader, finish))
    else:
        _decode(loaded, pairs, reader, finish)


class _Reader:
    def __init__(self, boundaries: np.ndarray | None) -> None:
        self.extra = int(boundaries is not None)
        self.marks = None if boundaries is None else torch.from_numpy(boundaries).float()

    def __call__(self, logits: Tensor, rows: Ints, tokens: Ints) -> np.ndarray:
        """For each (row, token), the token's log-probability, and a boundary's if they are wanted."""
        totals, size = [], max(1, CPU_CHUNK // logits.shape[1]) if logits.is_cpu else len(logits)
        for part in logits.split(size):
            top = part.amax(-1, keepdim=True).float()
            weights = (part - top).exp_()
            sums = [weights.sum(-1)]
            if self.marks is not None:
                # Heads are often padded beyond the tokenizer's vocabulary.
                self.marks = self.marks[: weights.shape[1]].to(weights.device)
                sums.append((weights[:, : len(self.marks)] @ self.marks).clamp_(min=1e-37))
            totals.append(torch.cat([top, torch.stack(sums, 1).log_()], 1))
        places = torch.from_numpy(rows).to(logits.device), torch.from_numpy(tokens).to(logits.device)
        values = torch.cat(totals)[places[0]]
        values[:, 0] = logits[places] - values[:, 0]
        values = (values - values[:, 1:2])[:, [0, 2][: 1 + self.extra]]
        if not values.isfinite().all():
            raise ModelError("The model's logits are not finite. Run it with --dtype bfloat16 or float32.")
        return values.clamp_(max=0).double().cpu().numpy()


Finish = Callable[[int, np.ndarray], None]


def _walk(
    pairs: Sequence[Pair], reader: _Reader, finish: Finish, branches: Branches, numbers: Ints, rows: Ints
) -> None:
    """An encoder-decoder reads each prompt once, and then all its targets together, a token at a time."""
    targets = packing.padded([np.array(pairs[number][1]) for number in numbers])
    lengths = np.array([len(pairs[number][1]) for number in numbers])
    values = np.empty((*targets.shape, 1 + reader.extra))
    live, logits = np.arange(len(numbers)), branches.start()
    for step in range(targets.shape[1]):
        values[live, step] = reader(logits, rows, targets[live, step])
        going = lengths[live] > step + 1
        for place in live[~going]:
            finish(numbers[place], values[place, : step + 1])
        if len(live := live[going]):
            logits, rows = branches.advance(rows[going], targets[live, step])


def _decode(loaded: Loaded, pairs: Sequence[Pair], reader: _Reader, finish: Finish) -> None:
    inputs = [prompt + tokens[:-1] for prompt, tokens in pairs]
    budget = Budget(CPU_TOKENS if loaded.device.type == "cpu" else GPU_TOKENS)
    take: Callable[[int, int], int]
    if architectures.packable(loaded.module.config, max(map(len, inputs))):
        order = sorted(range(len(pairs)), key=inputs.__getitem__)
        ordered = [inputs[number] for number in order]
        take, run = partial(packing.fitting, ordered, packing.shared_lengths(ordered)), _packed
    else:
        order = sorted(range(len(pairs)), key=lambda number: -len(inputs[number]))
        # Padding on the right cannot reach a decoder's earlier tokens, but it can rescale their rotary positions.
        rotary = str(getattr(loaded.module.config.get_text_config(), "rope_parameters", ""))
        shortest = 1.0 if "dynamic" in rotary or "longrope" in rotary else 0.7
        take, run = partial(similar_lengths, [len(inputs[number]) for number in order], shortest), _padded

    @torch.inference_mode()
    def run_on(numbers: Sequence[int]) -> np.ndarray:
        return run(loaded, [inputs[number] for number in numbers], [pairs[number][1] for number in numbers], reader)

    for numbers, values in in_batches(order, budget, take, run_on):
        ends = np.cumsum([len(pairs[number][1]) for number in numbers])
        for number, own in zip(numbers, np.split(values, ends[:-1]), strict=True):
            finish(number, own)


def _packed(loaded: Loaded, inputs: list[list[int]], targets: list[list[int]], reader: _Reader) -> np.ndarray:
    """Shared prefixes run once, and the head runs only where a token is scored."""
    pack = packing.pack(inputs)
    places = np.concatenate([path[-len(target) :] for path, target in zip(pack.paths, targets, strict=True)])
    wanted, rows = np.unique(places, return_inverse=True)
    with packed_inputs(loaded.module, pack) as arguments:
        states = loaded.module.base_model(**arguments).last_hidden_state[0]
    states = states[torch.from_numpy(wanted).to(states.device)]
    head, size = loaded.module.get_output_embeddings(), CPU_HEAD_ROWS if states.is_cpu else GPU_HEAD_ROWS
    tokens, values = np.concatenate(targets), np.empty((len(rows), 1 + reader.extra))
    for start in range(0, len(wanted), size):
        here = (rows >= start) & (rows < start + size)
        values[here] = reader(head(states[start : start + size]), rows[here] - start, tokens[here])
    return values


def _padded(loaded: Loaded, inputs: list[list[int]], targets: list[list[int]], reader: _Reader) -> np.ndarray:
    ids = torch.from_numpy(packing.padded([np.array(tokens) for tokens in inputs])).to(loaded.device)
    logits = loaded.module(input_ids=ids, attention_mask=torch.ones_like(ids), use_cache=False).logits
    return np.concatenate(
        [
            reader(own[len(tokens) - len(target) : len(tokens)], np.arange(len(target)), np.array(target))
            for own, tokens, target in zip(logits, inputs, targets, strict=True)
        ]
    )
