"""A prompt's pooled states and the log-probabilities of its possible answers, from one forward pass."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from ambiguity_nlu.featurestore.engine import packing, scorer
from ambiguity_nlu.featurestore.engine.architectures import decoder_opening
from ambiguity_nlu.featurestore.engine.branches import require_causal
from ambiguity_nlu.featurestore.engine.head import TOKEN, Measures
from ambiguity_nlu.featurestore.engine.layouts import Layout, in_layouts, laid_out, sorted_pack
from ambiguity_nlu.featurestore.engine.loaded import Loaded
from ambiguity_nlu.featurestore.engine.packing import Ints, Tokens
from ambiguity_nlu.featurestore.engine.pooling import Pool
from ambiguity_nlu.featurestore.engine.scorer import Pair
from ambiguity_nlu.featurestore.engine.states import Batch, Reader, reader_of
from ambiguity_nlu.featurestore.engine.trial import TAIL


def read_with_answers(
    loaded: Loaded, prompts: Sequence[Tokens], answers: Sequence[Sequence[Pair]], layers: Sequence[int], pooling: str
) -> Iterator[Batch]:
    """As `Reader.read`, and in `Batch.logprobs` the sum of what `scorer.score` gives each of a prompt's `answers`.

    An answer is a context and the tokens after it. Whatever start the context has in common with the prompt runs once.
    """
    require_causal(loaded)
    reader = reader_of(loaded)
    groups: dict[tuple[tuple[int, ...], ...] | None, list[int]] = defaultdict(list)
    joins = cache(partial(_joins, reader))
    for number, (prompt, own) in enumerate(zip(prompts, answers, strict=True)):
        if not own:
            groups[None].append(number)
        elif reader.decoder:
            # All the prompts of a pass have one decoder input.
            together = joins(len(prompt)) and all(context == list(prompt) for context, _ in own)
            groups[tuple(tuple(tokens) for _, tokens in own) if together else None].append(number)
        else:
            longest = max(len(prompt), *(len(context) + len(tokens) - 1 for context, tokens in own))
            groups[() if joins(longest) else None].append(number)
    for targets, numbers in groups.items():
        run = _separately if targets is None else _after_encoder if reader.decoder else _in_one_row
        for batch in run(loaded, [prompts[n] for n in numbers], [answers[n] for n in numbers], layers, pooling):
            yield replace(batch, prompts=[numbers[place] for place in batch.prompts])


def _joins(reader: Reader, length: int) -> bool:
    if not reader.decoder:
        return reader.layout(length) in (Layout.PACKED, Layout.PADDED) and scorer.splits(reader)
    layout = reader.decoder_layout(length)
    return reader.trial.passes(f"answers, {layout}", partial(_answers_rightly, reader, layout))


def _separately(
    loaded: Loaded, prompts: Sequence[Tokens], answers: Sequence[Sequence[Pair]], layers: Sequence[int], pooling: str
) -> Iterator[Batch]:
    sums = np.empty(sum(map(len, answers)))
    pairs = [pair for own in answers for pair in own]
    scorer.score(loaded, pairs, lambda number, scores: sums.put(number, scores.tokens.sum()))
    by_prompt = _split(sums, list(map(len, answers)))
    for batch in reader_of(loaded).read(prompts, layers, pooling):
        yield replace(batch, logprobs=[by_prompt[number] for number in batch.prompts])


def _in_one_row(
    loaded: Loaded, prompts: Sequence[Tokens], answers: Sequence[Sequence[Pair]], layers: Sequence[int], pooling: str
) -> Iterator[Batch]:
    """A decoder's answers branch off its prompt."""
    reader, scored = reader_of(loaded), list(map(scorer.scored_sequences, answers))

    def run(layout: Layout, numbers: Sequence[int]) -> Batch:
        tails = [each for number in numbers for each in scored[number]]
        pooled, states, rows = reader.run(layout, [prompts[number] for number in numbers], layers, pooling, tails)
        sums = _sums(reader, states, rows, [tokens for number in numbers for _, tokens in answers[number]])
        return Batch(numbers, reader.stored(pooled), _split(sums, [len(answers[number]) for number in numbers]))

    items = [[prompt, *(sequence for sequence, _ in own)] for prompt, own in zip(prompts, scored, strict=True)]
    return (batch for _, batch in in_layouts(items, reader.layout, reader.budget, run))


def _after_encoder(
    loaded: Loaded, prompts: Sequence[Tokens], answers: Sequence[Sequence[Pair]], layers: Sequence[int], pooling: str
) -> Iterator[Batch]:
    """An encoder-decoder's prompts, which all have the same answers."""
    reader, targets = reader_of(loaded), [tokens for _, tokens in answers[0]]

    def run(layout: Layout, numbers: Sequence[int]) -> Batch:
        pooled, states, rows = _decoded(reader, layout, [prompts[n] for n in numbers], targets, layers, pooling)
        sums = _sums(reader, states, rows, targets * len(numbers))
        return Batch(numbers, reader.stored(pooled), list(sums.reshape(len(numbers), -1)))

    items = [[prompt] for prompt in prompts]
    return (batch for _, batch in in_layouts(items, reader.decoder_layout, reader.budget, run))


def _decoded(
    reader: Reader,
    layout: Layout,
    prompts: Sequence[Tokens],
    targets: list[list[int]],
    layers: Sequence[int],
    pooling: str,
) -> tuple[list[Tensor], Tensor, Ints]:
    """As `Reader.run`. T5's decoder reads all the answers as one tree, and any other reads them one after another."""
    with laid_out(reader.trial, prompts, layout) as (inputs, paths):
        pool = Pool(paths, pooling, inputs["input_ids"].device)
        pooled, inputs["encoder_outputs"] = reader.stack.read(inputs, [] if pooling == "last" else layers, pool, True)
    sequences = [decoder_opening(reader.module) + tokens[:-1] for tokens in targets]
    pack, paths = sorted_pack(sequences)
    packs = [pack]
    if not reader.absorbs:
        longest, homes = packing.covering(sequences)
        packs, starts = [packing.pack([sequence]) for sequence in longest], np.cumsum([0, *map(len, longest)])
        paths = [starts[home] + np.arange(len(sequence)) for home, sequence in zip(homes, sequences, strict=True)]
    finals = []
    for pack in packs:
        first_step, output = reader.decode(inputs, pack, [] if pooled else layers, reader.absorbs, to_end=True)
        pooled = pooled or first_step
        finals.append(output.last_hidden_state)
    states = torch.cat(finals, 1)
    places = np.concatenate([path[-len(tokens) :] for path, tokens in zip(paths, targets, strict=True)])
    return pooled, states.flatten(0, 1), (np.arange(len(prompts))[:, None] * states.shape[1] + places).ravel()


def _answers_rightly(reader: Reader, layout: Layout) -> bool:
    inputs = reader.trial.inputs(equal=layout is Layout.EQUAL)[: 1 if layout is Layout.ALONE else None]
    _, states, rows = _decoded(reader, layout, inputs, [[*tokens[-TAIL:], 0] for tokens in inputs], [0], "last")
    own = rows.reshape(len(inputs), len(inputs), -1).diagonal().T.ravel()
    expected = torch.cat([reader.trial.plain(tokens).logits for tokens in inputs])
    return reader.trial.same_logits(reader.logits(states)[own], expected)


def _sums(reader: Reader, states: Tensor, rows: Ints, targets: Sequence[Tokens]) -> np.ndarray:
    values = Measures().of_states(reader.logits, states, rows, np.concatenate(targets))[:, TOKEN]
    return np.add.reduceat(values, np.cumsum([0, *map(len, targets[:-1])]))


def _split(values: np.ndarray, sizes: Sequence[int]) -> list[np.ndarray]:
    return np.split(values, np.cumsum(sizes[:-1], dtype=np.int64))
