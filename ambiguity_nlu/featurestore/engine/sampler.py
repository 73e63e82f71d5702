"""Sample continuations. What a sample is depends on its input, the seed and its number, and never on its batch."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from ambiguity_nlu.featurestore.engine import stops
from ambiguity_nlu.featurestore.engine.branches import require_causal
from ambiguity_nlu.featurestore.engine.decoding import Decoding
from ambiguity_nlu.featurestore.engine.draws import draw
from ambiguity_nlu.featurestore.engine.loaded import Loaded
from ambiguity_nlu.featurestore.engine.packing import Ints, Tokens
from ambiguity_nlu.featurestore.engine.vocabulary import boundaries, end_tokens
from ambiguity_nlu.featurestore.engine.waves import END, run_waves


@dataclass(frozen=True)
class Sample:
    text: str
    ended: str
    """`eos`, `line`, `sentence`, `word`, or `length` for the cap."""
    tokens: list[int]
    """Every token drawn, with those that ended it."""


def sample(
    loaded: Loaded,
    jobs: Sequence[tuple[Tokens, int]],
    emit: Callable[[int, Sample], None],
    *,
    decoding: Decoding,
    stop: str,
    max_new_tokens: int,
    seed: int,
) -> None:
    """Draw a sample for each (prompt, sample number), and hand it to `emit` with its position as soon as it ends."""
    require_causal(loaded)
    ending = _Ending(loaded, stop, max_new_tokens)
    config = loaded.module.config
    live: dict[int, tuple[np.random.Generator, list[int]]] = {}

    def choose(logits: Tensor, rows: Ints, numbers: Ints, step: int) -> Ints:
        if not step:
            live.update({number: (_generator(jobs[number], seed), []) for number in numbers})
        if config.model_type == "marian":
            # Its converter added this token, which the trained model does not have.
            logits[:, config.pad_token_id] = -np.inf
        if not step and stop == "word" and loaded.kind == "decoder":
            _begin_words(loaded, logits, {row: jobs[number][0] for row, number in zip(rows, numbers, strict=True)})
        tokens = draw(logits, rows, [live[number][0] for number in numbers], decoding)
        for place, (number, token) in enumerate(zip(numbers.tolist(), tokens.tolist(), strict=True)):
            drawn = live[number][1]
            drawn.append(token)
            if (ended := ending.check(drawn)) is not None:
                emit(number, ended)
                del live[number]
                tokens[place] = END
        return tokens

    run_waves(loaded, [prompt for prompt, _ in jobs], max_new_tokens, choose)


def _begin_words(loaded: Loaded, logits: Tensor, prompts: dict[int, Tokens]) -> None:
    """The next word is never the rest of a prompt's last, so such a row's first token must be a boundary."""
    tokenizer, marks = loaded.tokenizer, boundaries(loaded)[: logits.shape[1]]
    if marks.sum() <= len(end_tokens(loaded)):  # This tokenizer marks the ends of words, so any token begins one.
        return
    inside = torch.from_numpy(~np.pad(marks, (0, logits.shape[1] - len(marks)))).to(logits.device)
    for row, prompt in prompts.items():
        # The prompt's last token alone may lose its space, or be part of a character.
        spaced = tokenizer.decode(prompt[-4:], clean_up_tokenization_spaces=False)[-1:].isspace()
        if not spaced and tokenizer.decode(prompt[-1:], skip_special_tokens=True):
            logits[row].masked_fill_(inside, -torch.inf)


def _generator(job: tuple[Tokens, int], seed: int) -> np.random.Generator:
    prompt, number = job
    digest = hashlib.sha256(np.array(prompt, "<i8").tobytes()).digest()
    return np.random.default_rng([int.from_bytes(digest), number, seed])


class _Ending:
    def __init__(self, loaded: Loaded, stop: str, cap: int) -> None:
        self.tokenizer, self.stop, self.cap = loaded.tokenizer, stop, cap
        self.ends = end_tokens(loaded)
        self.marked = cache(lambda token: not stops.MARKS.isdisjoint(self._decode([token])))

    def check(self, tokens: list[int]) -> Sample | None:
        why = "eos" if tokens[-1] in self.ends else "length" if len(tokens) == self.cap else None
        if why is None and not self._may_end(tokens):
            return None
        text = self._decode(tokens[:-1] if why == "eos" else tokens)
        length, why = stops.end(text, self.stop) or (len(text), why)
        return None if why is None else Sample(text[:length].strip(), why, tokens)

    def _may_end(self, tokens: list[int]) -> bool:
        """Decoding every row at every step would cost as much as a small model. A word is over in a few steps."""
        return self.stop == "word" or (self.stop != "eos" and any(map(self.marked, tokens[-stops.LOOKAHEAD :])))

    def _decode(self, tokens: list[int]) -> str:
        return str(self.tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False))
