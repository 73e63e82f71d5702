"""Score texts of any length through a window that slides, so that the model never holds more than one window."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.engine import scorer, utterances, vocabulary
from ambiguity_nlu.featurestore.engine.loaded import Loaded


class Span(NamedTuple):
    """One place of the window: it reads the tokens from `start`, and scores those from `first` up to `end`."""

    start: int
    first: int
    end: int


@dataclass(frozen=True)
class Passage:
    ids: list[int]
    """The context's tokens, then the text's."""
    pieces: list[str]
    begins_word: np.ndarray
    """These two cover the text's tokens alone."""
    spans: list[Span]
    length: int
    """Of all that the model would read at once, with its opening."""


@dataclass(frozen=True)
class PartScores:
    """For each token that one span scores, in nats."""

    tokens: list[str]
    token_surprisal: list[float]
    token_entropy: list[float]
    begins_word: list[bool]
    correction: list[float]
    """Added to the tokens' surprisal over a word, it gives the word's with the boundary correction."""


def spans(context: int, total: int, room: int, least: int) -> Iterator[Span]:
    """Cover the tokens from `context` to `total` with spans that read at most `room`.

    The first reads as much context as fits beside the whole text, if that is more than `least`.
    """
    start, first = max(0, min(context - least, total - room)), context
    while first < total:
        end = min(start + room, total)
        yield Span(start, first, end)
        start, first = end - least, end


def plan(
    loaded: Loaded, pairs: Sequence[tuple[str, str]], join: str, window: int, least: int, bos: bool
) -> list[Passage]:
    """Each (context, text) as tokens and spans."""
    opening = len(vocabulary.opening(loaded, bos))
    if least >= (room := window - opening):
        raise BadInput(f"A window of {window} tokens has no room beside {least} of context. Lower --least-context.")
    piece = cache(lambda token: loaded.tokenizer.decode([token], clean_up_tokenization_spaces=False))
    boundaries, passages = vocabulary.boundaries(loaded), []
    for (_, text), (before, tokens) in zip(pairs, utterances.parted(loaded, pairs, join), strict=True):
        if not tokens:
            raise BadInput(f"{text[:60]!r} has no tokens for this model, so it cannot be scored. Remove it.")
        pieces, begins = list(map(piece, tokens)), np.zeros(len(tokens), bool)
        begins[utterances.word_edges(pieces, boundaries[tokens])[:-1]] = True
        covering = list(spans(len(before), len(before) + len(tokens), room, least))
        passages.append(Passage(before + tokens, pieces, begins, covering, opening + len(before) + len(tokens)))
    return passages


def score_spans(
    loaded: Loaded, jobs: Sequence[tuple[Passage, Span]], bos: bool, emit: Callable[[int, PartScores], None]
) -> None:
    """Hand each span's scores to `emit`, with its position. Without `bos`, a text's very first token scores NaN."""
    boundaries, opening = vocabulary.boundaries(loaded), vocabulary.opening(loaded, bos)
    pairs, unscored = [], []
    for passage, span in jobs:
        unscored.append(int(not opening and span.first == span.start))
        first = span.first + unscored[-1]
        # A text of one token has none to score without BOS, so it is followed by one that is dropped.
        pairs.append((opening + passage.ids[span.start : first], passage.ids[first : span.end] or [0]))

    def finish(number: int, scores: scorer.TokenScores) -> None:
        (passage, span), gap = jobs[number], [np.nan] * unscored[number]
        size, offset = span.end - span.first, span.first - passage.spans[0].first
        logprobs, entropies = (np.append(gap, values)[:size] for values in (scores.tokens, scores.entropies))
        boundary = np.append(gap, scores.boundaries)[: size + 1]
        edges = np.append(passage.begins_word[offset : offset + size + 1], True)[: size + 1]
        spaced = edges & np.append(boundaries[passage.ids[span.first : span.end + 1]], True)[: size + 1]
        correction = -np.diff(np.where(spaced, boundary, 0))
        values = (each.tolist() for each in (np.abs(logprobs), entropies, edges[:-1], correction))
        emit(number, PartScores(passage.pieces[offset : offset + size], *values))

    scorer.score(loaded, pairs, finish, boundaries)
