"""Tokenise an utterance after its context, and add its tokens' surprisal up into words."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise

import numpy as np

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.engine import packing, vocabulary
from ambiguity_nlu.featurestore.engine.architectures import decoder_opening
from ambiguity_nlu.featurestore.engine.loaded import Loaded
from ambiguity_nlu.featurestore.engine.long_texts import token_count
from ambiguity_nlu.featurestore.engine.scorer import TokenScores
from ambiguity_nlu.featurestore.engine.translators import require_target, target_ids
from ambiguity_nlu.template import Chat

JOIN_CHARACTERS = 200
"""No token is longer, so no more of a prompt's end can change how a label after it is tokenised."""


@dataclass(frozen=True)
class Utterance:
    prompt: list[int]
    tokens: list[int]
    truncated: bool = False


def tokenise(loaded: Loaded, pairs: Sequence[tuple[str, str]], join: str, truncate: bool, bos: bool) -> list[Utterance]:
    """Each (context, utterance) as the model would meet it in running text; with the join `separate`, each alone.

    Without `bos`, an utterance that has no context has an empty prompt.
    """
    contexts, texts = map(list, zip(*pairs, strict=True))
    short = [loaded.clipped(text, "start") for text in texts]
    if loaded.kind == "encoder-decoder":
        targets = loaded.embeddable(target_ids(loaded.tokenizer, short))
        for text, kept, target in zip(texts, short, targets, strict=True):
            if len(kept) < len(text):
                raise _overlong(loaded, text, target)
        prompts = vocabulary.open_prompts(loaded, contexts, False, max(map(len, targets)) + 1, truncate, bos)
        return [
            Utterance(prompt, _some(target, text), cut)
            for (prompt, cut), target, text in zip(prompts, targets, texts, strict=True)
        ]
    parts = parted(loaded, list(zip(map(cache(loaded.clipped), contexts), short, strict=True)), join)
    start, utterances = vocabulary.opening(loaded, bos), []
    for (before, tokens), context, text in zip(parts, contexts, texts, strict=True):
        room = loaded.max_tokens - len(start) - len(_some(tokens, text))
        if room < 0:
            raise _overlong(loaded, text, tokens)
        if len(before) > room and not truncate:
            raise vocabulary.too_long(context, len(before), room)
        utterances.append(Utterance(start + before[max(0, len(before) - room) :], tokens, len(before) > room))
    return utterances


def parted(loaded: Loaded, pairs: Sequence[tuple[str, str]], join: str) -> list[tuple[list[int], list[int]]]:
    """For a decoder, the ids of each context and of its utterance, with no start token and at any length."""
    # A line break ends the context, and a space begins the utterance.
    contexts = [_joined(context, "\n" * (join == "newline")) for context, _ in pairs]
    texts, distinct = [text for _, text in pairs], list(dict.fromkeys(contexts))
    alone = dict(zip(distinct, loaded.bare(distinct), strict=True))
    if join == "separate":
        return [(alone[context], ids) for context, ids in zip(contexts, loaded.bare(texts), strict=True)]
    space = " " * (join == "space")
    wholes = loaded.bare([_joined(context, space) + text for context, text in zip(contexts, texts, strict=True)])
    return [_split(loaded, alone[context], whole) for context, whole in zip(contexts, wholes, strict=True)]


def tokenise_labels(
    loaded: Loaded, prompts: Sequence[str], labels: Sequence[str], chat: bool | Chat, truncate: bool, bos: bool
) -> list[list[Utterance]]:
    """Each label as the answer to each prompt. An encoder-decoder's answer takes in the token that ends it."""
    if loaded.kind == "encoder-decoder":
        answers = [[(0, ids) for ids in _closed(loaded, list(labels))]] * len(prompts)
    elif chat:
        answers = [[(0, ids) for ids in loaded.bare(labels)]] * len(prompts)
    else:
        ends = [prompt[-JOIN_CHARACTERS:] for prompt in prompts]
        by_end = {end: _after(loaded, end, labels) for end in set(ends)}
        answers = [by_end[end] for end in ends]
    longest = max(len(ids) for answer in answers for _, ids in answer)
    opened = vocabulary.open_prompts(loaded, prompts, chat, longest, truncate, bos)
    return [
        [
            Utterance(ids[: len(ids) - merged] or vocabulary.opening(loaded, True), _some(tokens, label), cut)
            for (merged, tokens), label in zip(answer, labels, strict=True)
        ]
        for (ids, cut), answer in zip(opened, answers, strict=True)
    ]


def _after(loaded: Loaded, prompt: str, labels: Sequence[str]) -> list[tuple[int, list[int]]]:
    """For each label, how many of the prompt's last tokens join it, and then its tokens."""
    alone, *wholes = loaded.bare([prompt, *(_joined(prompt, " ") + label for label in labels)])
    commons = [packing.shared_lengths([alone, whole])[1] for whole in wholes]
    return [(len(alone) - kept, whole[kept:]) for kept, whole in zip(commons, wholes, strict=True)]


def _closed(loaded: Loaded, labels: list[str]) -> list[list[int]]:
    """What a decoder must write for each label, after the tokens that it is made to begin with."""
    require_target(loaded.module, loaded.tokenizer)
    if hasattr(loaded.tokenizer, "src_lang"):
        return [[*ids, loaded.tokenizer.eos_token_id] for ids in target_ids(loaded.tokenizer, labels)]
    forced = decoder_opening(loaded.module)[1:]
    targets = loaded.embeddable(loaded.tokenizer(text_target=labels).input_ids)
    return [ids[len(forced) :] if ids[: len(forced)] == forced else ids for ids in targets]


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


def word_edges(pieces: Sequence[str], starts: np.ndarray) -> list[int]:
    """Where each run of tokens between spaces begins, and where the last ends. `starts` marks those with a space."""
    edges, written, spaced = [0], False, False
    for place, piece in enumerate(pieces):
        # Some tokenizers spell a line break with the punctuation before it.
        if written and (starts[place] or spaced):
            edges.append(place)
            written = False
        written, spaced = written or bool(piece.strip()), piece[-1:] in ("\n", "\r", "\t", " ")
    return [*edges, len(pieces)]


def word_surprisal(pieces: Sequence[str], starts: np.ndarray, scores: TokenScores) -> list[float]:
    """One value for each word of `word_edges`.

    A space is spelt with the next word, but it is what tells the reader that this word is over. So a word's
    probability is its tokens' product, times that of a boundary after it, over that of the boundary it begins with
    (Oh and Schuler 2024; Pimentel and Meister 2024). A word whose last token holds its space needs no boundary.
    """
    values = []
    for first, end in pairwise(word_edges(pieces, starts)):
        before = scores.boundaries[first] if starts[first] else 0
        after = scores.boundaries[end] if end == len(pieces) or starts[end] else 0
        values.append(float(before - scores.tokens[first:end].sum() - after))
    return values


def _overlong(loaded: Loaded, text: str, tokens: list[int]) -> BadInput:
    return BadInput(
        f"The utterance that begins {text[:60]!r} has {token_count(text, len(tokens))}, and the model's window is "
        f"{loaded.max_tokens:,}. Split it into several rows."
    )


def _joined(context: str, separator: str) -> str:
    return context + separator if context and not context[-1].isspace() else context


def _some(tokens: list[int], text: str) -> list[int]:
    if not tokens:
        raise BadInput(f"{text!r} has no tokens for this model, so it cannot be scored. Remove it, or give it text.")
    return tokens
