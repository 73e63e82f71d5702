"""A request's prompts as token ids, a window at a time, so that memory does not grow with their number."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.compute.request import Request
from ambiguity_nlu.featurestore.compute.runner import Runner
from ambiguity_nlu.featurestore.models.model import Model
from ambiguity_nlu.featurestore.models.variants import Variant
from ambiguity_nlu.featurestore.storage.keys import Keys
from ambiguity_nlu.featurestore.storage.segments import Array
from ambiguity_nlu.template import PAIR_MARK
from ambiguity_nlu.truncation import Truncation

if TYPE_CHECKING:
    from ambiguity_nlu.featurestore.engine.loaded import Loaded

WINDOW_PROMPTS = 4096
WINDOW_CHARACTERS = 1_000_000
MOST_BYTES = 10_000_000


@dataclass(frozen=True)
class Input:
    ids: list[int]
    types: list[int] | None = None
    """Which text of a pair each token belongs to, for a model that takes that."""
    cut: bool = False


def token_limit(model: Model, truncation: Truncation) -> int:
    return min(truncation.cap or model.max_tokens, model.max_tokens)


def check_sizes(texts: Iterable[str], what: str) -> None:
    """Before any model is loaded."""
    for text in texts:
        if 4 * len(text) > MOST_BYTES and (size := len(text.encode())) > MOST_BYTES:
            raise BadInput(
                f"The {what} that begins {text[:40]!r} has {size:,} bytes, and the limit is {MOST_BYTES:,}. Shorten it."
            )


def surely_within(keys: Keys, limit: int) -> Array:
    """Without tokenising: a character of ASCII is at most one token, and few special tokens are added."""
    short = (len(prompt) + 8 <= limit and prompt.isascii() for prompt in keys.prompts)
    plain = (not template.chat for template in keys.templates)
    return np.fromiter(short, bool, len(keys)) & np.fromiter(plain, bool, len(keys))


def scores_too(request: Request) -> bool:
    """Whether its pass needs the model's language-modelling head."""
    model = request.model
    return request.labels is not None and not model.classifier and Variant.of(model.content).code != "own"


def windows(keys: Keys, rows: Array) -> Iterator[Array]:
    start = 0
    while start < len(rows):
        window = rows[start : start + WINDOW_PROMPTS]
        ends = np.cumsum([len(prompt) for prompt in keys.prompts[window]])
        window = window[: max(1, int(np.searchsorted(ends, WINDOW_CHARACTERS)))]
        yield window
        start += len(window)


def measured(runner: Runner, request: Request, rows: Array) -> Array:
    """How many tokens these prompts have. One beyond the window is refused, unless cutting is allowed."""
    lengths = np.zeros(len(request.keys), int)
    if len(rows):
        runner.store.folder.create()
        for window, found in runner.map(_measure, ((each, request.only(each)) for each in windows(request.keys, rows))):
            lengths[window] = found
    return lengths[rows]


def inputs_of(loaded: Loaded, request: Request) -> list[Input]:
    """Cut where that is allowed, and else refused."""
    from ambiguity_nlu.featurestore.engine.vocabulary import start_token

    keys, truncation = request.keys, request.keys.readout.truncation
    limit, found = token_limit(request.model, truncation), []
    for row, prompt, template, whole in zip(
        keys.rows, keys.prompts, keys.templates, _whole(loaded, request), strict=True
    ):
        if len(whole.ids) > limit and template.wrapping == "pair":
            found.append(Input(*loaded.paired(prompt.split(PAIR_MARK), truncation.keep, limit), cut=True))
        elif len(whole.ids) > limit:
            found.append(Input(loaded.truncated(prompt, template.chat, truncation.keep, limit), cut=True))
        elif whole.ids or request.allow_empty:
            found.append(whole if whole.ids else Input([start_token(loaded)]))
        else:
            raise BadInput(f"Prompt {row + 1} ({prompt[:40]!r}) has no token. Remove it, or give it text.")
    return found


def token_types(inputs: list[Input]) -> list[list[int]] | None:
    if not any(each.types for each in inputs):
        return None
    return [each.types or [0] * len(each.ids) for each in inputs]


def _measure(runner: Runner, job: tuple[Array, Request]) -> tuple[Array, list[int]]:
    window, request = job
    return window, [len(each.ids) for each in _whole(runner.load(request.model, scores_too(request)), request)]


def _whole(loaded: Loaded, request: Request) -> list[Input]:
    from ambiguity_nlu.featurestore.engine.long_texts import token_count

    keys, model, found = request.keys, request.model, {}
    wrappings = np.array([template.wrapping for template in keys.templates], object)
    for wrapping in set(wrappings):
        alike = keys[wrappings == wrapping]
        if wrapping == "pair":
            found[wrapping] = (Input(*loaded.paired(texts, "end", None)) for texts in _pairs(alike))
        else:
            found[wrapping] = (Input(ids) for ids in loaded.encode(alike.prompts.tolist(), alike.templates[0].chat))
    inputs = [next(found[wrapping]) for wrapping in wrappings]
    for row, prompt, each in zip(keys.rows, keys.prompts, inputs, strict=True):
        if len(each.ids) > model.max_tokens and not keys.readout.truncation:
            raise BadInput(
                f"Prompt {row + 1} ({prompt[:40]!r}…) has {token_count(prompt, len(each.ids))}, and {model.name} takes "
                f'{model.max_tokens:,}. Shorten it, or keep its end with --truncate (in Python, truncate="end").'
            )
    return inputs


def _pairs(keys: Keys) -> list[list[str]]:
    pairs = [prompt.split(PAIR_MARK) for prompt in keys.prompts]
    for row, texts in zip(keys.rows, pairs, strict=True):
        if len(texts) != 2:
            raise BadInput(f"Prompt {row + 1} is no pair: it needs the character U+001F just once, between its texts.")
    return pairs
