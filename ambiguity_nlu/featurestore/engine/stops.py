"""Where a sample ends before the model ends it: after its first line, sentence or word."""

import re

STOPS = ("eos", "line", "sentence", "word")
MARKS = frozenset("\n.!?…。！？\ufffd")
"""An end follows one of these. The last stands for a token that is part of a character."""
LOOKAHEAD = 8
"""How many tokens after a mark an end is looked for. A later one is found at the cap, with the same text."""

_WORD = re.compile(r"\S(?=\s)", re.ASCII)
_LINE = re.compile(r"\S[^\n]*(?=\n)")
# A stop needs the next word's first letter: `"Why?" she asked` is one sentence.
_SENTENCE = re.compile(
    r"""(\w*)([.!?…]+)["'”’»)\]]*(?=\s+["'“‘„«(\[]*(\w))|[。！？]+[”」』）]*(?=[^。！？”」』）\ufffd])"""
)
_ABBREVIATIONS = re.compile(
    r"Mrs?|Ms|Dr|Prof|St|Mt|Jr|Sr|Gen|Sen|Rep|Gov|Rev|Col|Lt|Sgt|Capt|vs|Fig|Nr|bzw|ca"
    r"|Jan|Feb|Aug|Sept?|Oct|Nov|Dec|(?!I)[^\W\d]"
)


def end(text: str, stop: str) -> tuple[int, str] | None:
    """Where `text` ends under the rule, and why, or None while it may go on. Leading blank lines end nothing."""
    if stop == "eos":
        return None
    if stop == "word":
        return (first.end(), "word") if (first := _WORD.search(text)) else None
    line = _LINE.search(text)
    if stop == "sentence":
        for match in _SENTENCE.finditer(text, 0, line.end() if line else len(text)):
            word, marks, following = match.groups()
            if following is None or not (following.islower() or (marks == "." and _ABBREVIATIONS.fullmatch(word))):
                return match.end(), "sentence"
    return (line.end(), "line") if line else None
