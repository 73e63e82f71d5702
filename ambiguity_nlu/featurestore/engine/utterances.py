"""Tokenise an utterance after its context, and add its tokens' surprisal up into words."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.engine import packing, vocabulary
from ambiguity_nlu.featurestore.engine.checkpoint import Loaded
from ambiguity_nlu.featurestore.engine.scorer import TokenScores


@dataclass(frozen=True)
class Utterance:
    prompt: list[int]
    tokens: list[int]
    truncated: bool = False


def tokenise(loaded: Loaded, pairs: Sequence[tuple[str, str]], join: str, truncate: bool) -> list[Utterance]:
    """Each (context, utterance) as the model would meet it in running text; with the join `separate`, each alone."""
    contexts, texts = map(list, zip(*pairs, strict=True))
    if loaded.kind == "encoder-decoder":
        targets = loaded.tokenizer(text_target=texts, add_special_tokens=False, verbose=False)["input_ids"]
        prompts = vocabulary.open_prompts(loaded, contexts, False, max(map(len, targets)) + 1, truncate)
        return [
            Utterance(prompt, _some(target, text), cut)
            for (prompt, cut), target, text in zip(prompts, targets, texts, strict=True)
        ]
    # A line break ends the context, and a space begins the utterance.
    contexts = [_joined(context, "\n" * (join == "newline")) for context in contexts]
    distinct = list(dict.fromkeys(contexts))
    alone = dict(zip(distinct, _bare(loaded, distinct), strict=True))
    if join == "separate":
        parts = [(alone[context], ids) for context, ids in zip(contexts, _bare(loaded, texts), strict=True)]
    else:
        wholes = _bare(
            loaded, [_joined(one, " " * (join == "space")) + text for one, text in zip(contexts, texts, strict=True)]
        )
        parts = [_split(loaded, alone[context], whole) for context, whole in zip(contexts, wholes, strict=True)]
    start, utterances = vocabulary.start_token(loaded), []
    for (before, tokens), context, text in zip(parts, contexts, texts, strict=True):
        room = loaded.max_tokens - 1 - len(_some(tokens, text))
        if room < 0:
            raise BadInput(
                f"The utterance that begins {text[:60]!r} has {len(tokens)} tokens, and the model's window is "
                f"{loaded.max_tokens}. Split it into several rows."
            )
        if len(before) > room and not truncate:
            raise vocabulary.too_long(context, len(before), room)
        utterances.append(Utterance([start, *before[max(0, len(before) - room) :]], tokens, len(before) > room))
    return utterances


def tokenise_labels(
    loaded: Loaded, prompts: Sequence[str], labels: Sequence[str], chat: bool, truncate: bool
) -> list[list[Utterance]]:
    """Each label as the answer to each prompt. An encoder-decoder's answer takes in the token that ends it."""
    if loaded.kind == "encoder-decoder":
        answers = [[(0, ids) for ids in loaded.tokenizer(text_target=list(labels)).input_ids]] * len(prompts)
    elif chat:
        answers = [[(0, ids) for ids in _bare(loaded, list(labels))]] * len(prompts)
    else:
        answers = []
        for prompt in prompts:
            alone, *wholes = _bare(loaded, [prompt, *(_joined(prompt, " ") + label for label in labels)])
            commons = [packing.shared_lengths([alone, whole])[1] for whole in wholes]
            answers.append([(len(alone) - kept, whole[kept:]) for kept, whole in zip(commons, wholes, strict=True)])
    longest = max(len(ids) for answer in answers for _, ids in answer)
    opened = vocabulary.open_prompts(loaded, prompts, chat, longest, truncate)
    return [
        [
            Utterance(ids[: len(ids) - merged] or [vocabulary.start_token(loaded)], _some(tokens, label), cut)
            for (merged, tokens), label in zip(answer, labels, strict=True)
        ]
        for (ids, cut), answer in zip(opened, answers, strict=True)
    ]


def _split(loaded: Loaded, context: list[int], whole: list[int]) -> tuple[list[int], list[int]]:
    """Part the tokens of a context and what follows it. A token that spans the join belongs to what follows."""
    common = packing.shared_lengths([context, whole])[1]
    end = common
    if common < len(context):
        # The context's end can be tokenised anew without a token spanning the join, as GPT-2 does with a blank line.
        decode = partial(loaded.tokenizer.decode, clean_up_tokenization_spaces=False)
        rest = decode(context[common:])
        while end < len(whole) - 1 and rest.startswith(decode(whole[common : end + 1]) or "\0"):
            end += 1
    return whole[:end], whole[end:]


def word_surprisal(pieces: Sequence[str], starts: np.ndarray, scores: TokenScores) -> list[float]:
    """One value for each run of tokens between spaces. `starts` marks the tokens that begin with one.

    A space is spelt with the next word, but it is what tells the reader that this word is over. So a word's
    probability is its tokens' product, times that of a boundary after it, over that of the boundary it begins with
    (Oh and Schuler 2024; Pimentel and Meister 2024).
    """
    edges, written = [0], False
    for place, piece in enumerate(pieces):
        if starts[place] and written:
            edges.append(place)
            written = False
        written = written or bool(piece.strip())
    edges.append(len(pieces))
    return [
        float(starts[first] * scores.boundaries[first] - scores.tokens[first:end].sum() - scores.boundaries[end])
        for first, end in pairwise(edges)
    ]


def _joined(context: str, separator: str) -> str:
    return context + separator if context and not context[-1].isspace() else context


def _bare(loaded: Loaded, texts: list[str]) -> list[list[int]]:
    return list(loaded.tokenizer(texts, add_special_tokens=False, return_attention_mask=False, verbose=False).input_ids)


def _some(tokens: list[int], text: str) -> list[int]:
    if not tokens:
        raise BadInput(f"{text!r} has no tokens for this model, so it cannot be scored. Remove it, or give it text.")
    return tokens
