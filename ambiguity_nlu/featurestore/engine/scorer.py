"""Log-probabilities of given tokens after given prompts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ambiguity_nlu.featurestore.engine.branches import require_causal
from ambiguity_nlu.featurestore.engine.head import BOUNDARY, ENTROPY, TOKEN, Measures
from ambiguity_nlu.featurestore.engine.layouts import Layout, fastest, in_layouts, laid_out
from ambiguity_nlu.featurestore.engine.loaded import Loaded
from ambiguity_nlu.featurestore.engine.packing import Ints, Tokens
from ambiguity_nlu.featurestore.engine.states import Reader, reader_of
from ambiguity_nlu.featurestore.engine.trial import TAIL
from ambiguity_nlu.featurestore.engine.waves import END, run_waves

Pair = tuple[list[int], list[int]]
"""A prompt and the tokens to score after it. Neither is empty."""
Finish = Callable[[int, np.ndarray], None]


@dataclass(frozen=True)
class TokenScores:
    """In nats."""

    tokens: np.ndarray
    """The log-probability of each token."""
    boundaries: np.ndarray
    """The log-probability of a boundary token in each token's place, and after the last. Empty unless asked for."""
    entropies: np.ndarray
    """The entropy of the distribution that each token was predicted by."""


def score(
    loaded: Loaded,
    pairs: Sequence[Pair],
    emit: Callable[[int, TokenScores], None],
    boundaries: np.ndarray | None = None,
) -> None:
    """Hand each pair's scores to `emit`, with its position. `boundaries` marks tokens of the vocabulary."""
    if not pairs:
        return
    require_causal(loaded)
    # The token after the last is read for its boundary alone, so any stands in for it.
    after = [] if boundaries is None else [0]

    def finish(number: int, values: np.ndarray) -> None:
        own = values[: len(pairs[number][1])]
        emit(int(number), TokenScores(own[:, TOKEN], values[:, BOUNDARY:].ravel(), own[:, ENTROPY]))

    run = _walk if loaded.trial.encodes else _decode
    run(loaded, [(prompt, tokens + after) for prompt, tokens in pairs], Measures(boundaries), finish)


def splits(reader: Reader) -> bool:
    """Whether a decoder's head can be applied by itself to the final states of chosen tokens."""

    def check() -> bool:
        inputs = reader.trial.inputs()
        layout = reader.layout(len(inputs[0]))
        inputs = inputs if layout in (Layout.PACKED, Layout.PADDED) else inputs[:1]
        _, states, rows = reader.run(layout, [], [], "last", [(tokens, 1 + TAIL) for tokens in inputs], trim=False)
        expected = torch.cat([reader.trial.plain(tokens).logits for tokens in inputs])
        return reader.trial.same_logits(reader.logits(states)[rows], expected)

    return reader.trial.passes("head apart", check)


def scored_sequences(pairs: Sequence[Pair]) -> list[tuple[Tokens, int]]:
    """What a decoder reads for each pair, and how many of its last tokens predict one that is scored."""
    return [(prompt + tokens[:-1], len(tokens)) for prompt, tokens in pairs]


def _walk(loaded: Loaded, pairs: Sequence[Pair], measures: Measures, finish: Finish) -> None:
    """An encoder-decoder reads each prompt once, and then all its targets together, a token at a time."""
    values: dict[int, np.ndarray] = {}

    def choose(logits: Tensor, rows: Ints, numbers: Ints, step: int) -> Ints:
        tokens = np.array([pairs[number][1][step] for number in numbers])
        for place, (number, found) in enumerate(zip(numbers, measures.of_logits(logits, rows, tokens), strict=True)):
            if not step:
                values[number] = np.empty((len(pairs[number][1]), measures.columns))
            values[number][step] = found
            if step + 1 == len(values[number]):
                finish(number, values.pop(number))
                tokens[place] = END
        return tokens

    run_waves(loaded, [prompt for prompt, _ in pairs], max(len(tokens) for _, tokens in pairs), choose)


def _decode(loaded: Loaded, pairs: Sequence[Pair], measures: Measures, finish: Finish) -> None:
    """Shared prefixes run once, and the head runs only where a token is scored."""
    reader, scored = reader_of(loaded), scored_sequences(pairs)
    apart = splits(reader)

    def run(layout: Layout, numbers: Sequence[int]) -> np.ndarray:
        batch, tokens = [scored[number] for number in numbers], np.concatenate([pairs[number][1] for number in numbers])
        if apart:
            _, states, rows = reader.run(layout, [], [], "last", batch)
            return measures.of_states(reader.logits, states, rows, tokens)
        return measures.of_logits(*_whole_logits(loaded, layout, batch), tokens)

    def check(layout: Layout, inputs: list[list[int]]) -> bool:
        logits, rows = _whole_logits(loaded, layout, [(tokens, 1 + TAIL) for tokens in inputs])
        return loaded.trial.same_logits(logits[rows], torch.cat([loaded.trial.plain(each).logits for each in inputs]))

    def layout_for(length: int) -> Layout:
        layout = reader.layout(length)
        return layout if apart else fastest(loaded.trial, "logits", length, check, layout)

    for numbers, values in in_layouts([[sequence] for sequence, _ in scored], layout_for, reader.budget, run):
        ends = np.cumsum([scored[number][1] for number in numbers])
        for number, own in zip(numbers, np.split(values, ends[:-1]), strict=True):
            finish(number, own)


def _whole_logits(loaded: Loaded, layout: Layout, scored: Sequence[tuple[Tokens, int]]) -> tuple[Tensor, Ints]:
    """The logits of every token of a pass, and the rows that are scored."""
    with laid_out(loaded.trial, [sequence for sequence, _ in scored], layout) as (inputs, paths):
        logits = loaded.module(**inputs).logits
    rows = np.concatenate([path[-count:] for path, (_, count) in zip(paths, scored, strict=True)])
    return reader_of(loaded).stack.form.by_token(logits, inputs["input_ids"]).flatten(0, 1), rows
