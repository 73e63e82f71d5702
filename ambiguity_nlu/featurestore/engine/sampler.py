"""Sample continuations. What a sample is depends on its input, the seed and its number, and never on its batch."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from ambiguity_nlu.featurestore.engine import stops
from ambiguity_nlu.featurestore.engine.branches import Branches
from ambiguity_nlu.featurestore.engine.checkpoint import Loaded
from ambiguity_nlu.featurestore.engine.decoding import Decoding
from ambiguity_nlu.featurestore.engine.draws import draw
from ambiguity_nlu.featurestore.engine.packing import Ints, Tokens
from ambiguity_nlu.featurestore.engine.vocabulary import end_tokens
from ambiguity_nlu.featurestore.engine.waves import run_waves


@dataclass(frozen=True)
class Sample:
    text: str
    ended: str
    """`eos`, `line`, `sentence`, or `length` for the cap."""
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
    ending = _Ending(loaded, stop, max_new_tokens)
    done = np.zeros(len(jobs), bool)
    config = loaded.module.config

    def run(branches: Branches, numbers: Ints, rows: Ints) -> None:
        digests = [hashlib.sha256(np.array(prompt, "<i8").tobytes()).digest() for prompt in branches.prompts]
        live = [
            (number, np.random.default_rng([int.from_bytes(digests[row]), jobs[number][1], seed]), list[int]())
            for number, row in zip(numbers, rows, strict=True)
        ]
        logits = branches.start()
        while True:
            if config.model_type == "marian":
                # Its converter added this token, which the trained model does not have.
                logits[:, config.pad_token_id] = -np.inf
            tokens = draw(logits, rows, [generator for _, generator, _ in live], decoding)
            going = []
            for place, ((number, _, drawn), token) in enumerate(zip(live, tokens.tolist(), strict=True)):
                drawn.append(token)
                if (ended := ending.check(drawn)) is None:
                    going.append(place)
                elif not done[number]:
                    done[number] = True
                    emit(int(number), ended)
            if not going:
                return
            live = [live[place] for place in going]
            del logits
            logits, rows = branches.advance(rows[going], tokens[going])

    run_waves(loaded, [prompt for prompt, _ in jobs], max_new_tokens, run)


class _Ending:
    def __init__(self, loaded: Loaded, stop: str, cap: int) -> None:
        self.tokenizer, self.stop, self.cap = loaded.tokenizer, stop, cap
        self.ends = end_tokens(loaded)
        self.marked = cache(lambda token: not stops.MARKS.isdisjoint(self._decode([token])))

    def check(self, tokens: list[int]) -> Sample | None:
        why = "eos" if tokens[-1] in self.ends else "length" if len(tokens) == self.cap else None
        # Decoding every row at every step would cost as much as a small model.
        if why is None and (self.stop == "eos" or not any(map(self.marked, tokens[-stops.LOOKAHEAD :]))):
            return None
        text = self._decode(tokens[:-1] if why == "eos" else tokens)
        length, why = stops.end(text, self.stop) or (len(text), why)
        return None if why is None else Sample(text[:length].strip(), why, tokens)

    def _decode(self, tokens: list[int]) -> str:
        return str(self.tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False))
