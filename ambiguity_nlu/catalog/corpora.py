"""The source corpora, read from corpora.toml."""

import tomllib
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class SourceFile:
    sha256: str
    urls: list[str]


@dataclass(frozen=True)
class Corpus:
    title: str
    licence: str
    citation: str
    files: dict[str, SourceFile]
    licence_id: str | None = None
    """The Hub's tag for the licence, or None where the makers state none."""
    large: bool = False
    """Hundreds of megabytes, so fetched only for a config that is named."""
    copy: str | None = None
    """Whose copy the files are, where they do not come from the makers."""


CORPORA = {
    name: Corpus(**entry | {"files": {path: SourceFile(**file) for path, file in entry["files"].items()}})
    for name, entry in tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")).items()
}
CORPORA["sample"] = Corpus(
    "Sample pairs, written and labelled by a language model",
    "Apache-2.0",
    "Part of the ambiguity-nlu package. Model-labelled: no person's judgement is in it.",
    files={},
    licence_id="apache-2.0",
)
