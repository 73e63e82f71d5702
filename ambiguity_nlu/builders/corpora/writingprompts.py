"""WritingPrompts: the validation and test prompts that have at least five stories."""

import re
import tarfile
from collections import defaultdict

import polars as pl

from ambiguity_nlu.builders.language_data import productions_data
from ambiguity_nlu.builders.rules import Rules
from ambiguity_nlu.builders.sources import Sources, reading
from ambiguity_nlu.data import Data

MIN_STORIES = 5
_STEMS = {"validation": "writingPrompts/valid", "test": "writingPrompts/test"}
_TAG = re.compile(r"^\s*[\[(] ?[A-Za-z]{2} ?[\])]\s*")
_DETOKENISE = (
    (r" *<newline> *", "\n"),
    (r"`` ?| ?''", '"'),
    (r"([(\[“]) ", r"\1"),
    (r" ([.,!?;:%)\]”]|(?i:n['’]t|['’](?:s|m|d|re|ve|ll))\b)", r"\1"),
)


def writingprompts(name: str, sources: Sources, rules: Rules) -> Data:
    wanted = [f"{stem}.wp_{side}" for stem in _STEMS.values() for side in ("source", "target")]
    rows, lines = [], {}
    # One pass over the stream, because seeking back in a gzip file starts it over.
    with reading(path := sources.path("writingprompts/writingPrompts.tar.gz")), tarfile.open(path, "r|gz") as archive:
        for member in archive:
            if member.name in wanted and (file := archive.extractfile(member)):
                lines[member.name] = file.read().decode().removesuffix("\n").split("\n")
        if missing := [member for member in wanted if member not in lines]:
            raise ValueError(f"it lacks {missing[0]}")
        for split, stem in _STEMS.items():
            prompts, targets = lines[f"{stem}.wp_source"], lines[f"{stem}.wp_target"]
            if len(prompts) != len(targets):
                raise ValueError(f"{stem} has {len(prompts):,} prompts for {len(targets):,} stories")
            stories = defaultdict(list)
            for prompt, story in zip(prompts, targets, strict=True):
                stories[_TAG.sub("", prompt).strip()].append(story)
            rows += [
                (f"{split}-{number}", split, _detokenised(prompt), [_detokenised(story) for story in told])
                for number, (prompt, told) in enumerate(stories.items())
                if prompt and len(told) >= MIN_STORIES
            ]
        if not rows:
            raise ValueError(f"no prompt in it has {MIN_STORIES} stories")
    return productions_data(name, pl.DataFrame(rows, schema=["id", "split", "context", "productions"], orient="row"))


def _detokenised(text: str) -> str:
    """Stories are compared with a model's samples, which are written as people write."""
    for pattern, replacement in _DETOKENISE:
        text = re.sub(pattern, replacement, text)
    return text.strip()
