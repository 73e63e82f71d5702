"""What each column of a user's table is for: named by the user, or known by its usual names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import polars as pl

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.readers import column, find_column, texts
from ambiguity_nlu.readers.names import header, place, quoted

Columns = Mapping[str, str | Sequence[str]]

USUAL_NAMES = {
    "id": ("id", "item_id", "uid", "pair_id"),
    "split": ("split",),
    "group": ("group",),
    "source": ("source", "corpus"),
    "prompt": ("prompt", "prompts", "instruction"),
    "text": ("text", "sentence", "comment"),
    "premise": ("premise", "sentence1"),
    "hypothesis": ("hypothesis", "sentence2"),
    "label": ("label", "annotation"),
    "annotator": ("annotator", "annotator_id", "rater", "rater_id", "worker", "worker_id"),
    "votes": ("votes", "annotator_labels", "annotations", "label_counter"),
    "counts": (),
    "label_set": ("label_set", "labels"),
    "gold": ("gold", "gold_label"),
    "ambiguous": ("ambiguous", "is_ambiguous"),
    "context": ("context",),
    "context_id": ("context_id",),
    "productions": ("productions", "production", "references", "reference", "responses", "response"),
    "producer": ("producer",),
    "utterance": ("utterance", "target", "sentence", "text"),
    "ratings": ("ratings", "rating", "judgements", "judgement", "judgments", "judgment"),
    "times": ("times", "reading_times", "reading_time", "rt"),
    "words": ("words_fixated", "controls"),
    "word": ("word",),
    "passage": ("passage",),
    "position": ("position",),
    "participant": ("participant", "participant_id", "subject", "subject_id"),
}
"""Each role, and the column names that take it unasked."""

NUMBERED = {
    "votes": ("annotator", "rater", "worker", "label", "vote", "annotation"),
    "productions": ("production", "reference", "ref", "response"),
    "ratings": ("rating", "rater"),
}
"""Roles that a run of columns such as `annotator_1`, `annotator_2` takes unasked."""

SEVERAL = ("text", "votes", "counts", "label_set", "productions", "ratings", "times", "words")
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLITS |= dict.fromkeys(("validation", "valid", "val", "dev", "development"), "validation")


def expected_names(columns: Columns) -> list[str]:
    named = [name for names in columns.values() for name in ([names] if isinstance(names, str) else names)]
    return [*(name for names in USUAL_NAMES.values() for name in names), *named, *",".join(named).split(",")]


@dataclass(frozen=True)
class Roles:
    frame: pl.DataFrame
    named: dict[str, list[str]]

    @classmethod
    def of(cls, frame: pl.DataFrame, columns: Columns) -> "Roles":
        named = {}
        for role, names in columns.items():
            if role not in USUAL_NAMES:
                raise BadInput(f"a column cannot have the role {role!r}. The roles are {', '.join(USUAL_NAMES)}.")
            if isinstance(names, str):
                names = [names] if find_column(frame, names) else [name.strip() for name in names.split(",")]
            named[role] = list(dict.fromkeys(found for name in names if name for found in _matching(frame, name)))
            if len(named[role]) > 1 and role not in SEVERAL:
                raise BadInput(f"the role {role!r} takes one column, and got {quoted(named[role])}.")
        return cls(frame, named)

    def all(self, role: str) -> list[str]:
        """The columns in a role. One that the user gave another role is not taken unasked."""
        if role in self.named:
            return self.named[role]
        free = self.frame.drop({name for names in self.named.values() for name in names})
        if found := find_column(free, *USUAL_NAMES[role]):
            return [found]
        for stem in NUMBERED.get(role, ()):
            run = [name for name in free.columns if _stem(name) == stem]
            if len(run) > 1:
                return run
        return []

    def one(self, role: str) -> str | None:
        return next(iter(self.all(role)), None)

    def taken(self, *roles: str) -> dict[str, list[str]]:
        """The columns of those of these roles that have any, for `Data.roles`."""
        return {role: names for role in roles if (names := self.all(role))}

    def text(self, role: str, *, required: bool = False) -> pl.Series | None:
        name = self.one(role)
        return None if name is None else texts(self.frame, name, required=required).alias(role)

    def missing(self, what: str, *examples: str) -> BadInput:
        options = " or ".join(f"--column {example}" for example in examples)
        return BadInput(f"no column holds {what}. It has {quoted(header(self.frame))}; name one with {options}.")

    def splits(self) -> pl.Series | None:
        written = self.text("split", required=True)
        if written is None:
            return None
        splits = written.str.to_lowercase().replace_strict(_SPLITS, default=None, return_dtype=pl.String)
        if splits.has_nulls():
            row = splits.is_null().arg_true()[0]
            raise BadInput(
                f"{place(self.frame, row)} has the split {quoted([written[row]])}. "
                "Write train, validation or test, or ignore the column with --column split="
            )
        return splits


def _stem(name: str) -> str | None:
    stem = name.rstrip("0123456789")
    return stem.rstrip(" _-.#").casefold() if stem != name else None


def _matching(frame: pl.DataFrame, name: str) -> list[str]:
    found = [own for own in header(frame) if "*" in name and fnmatchcase(own.casefold(), name.casefold())]
    return found or [column(frame, name)]


def respelled(cells: pl.Series) -> pl.Series:
    """Texts that look alike, and differ only in their kinds of space or Unicode form, all as the first is written."""
    distinct = cells.unique(maintain_order=True).to_frame("text")
    look = pl.col("text").str.normalize("NFC").str.replace_all(r"[^\S\n]+", " ")
    distinct = distinct.with_columns(first=pl.col("text").first().over(look)).filter(pl.col("text") != pl.col("first"))
    return cells.replace(distinct["text"], distinct["first"]) if distinct.height else cells


def check_ids(rows: pl.DataFrame, frame: pl.DataFrame, fields: Sequence[str]) -> None:
    """Refuse an id that stands for two different items. `rows` has `id` and the fields, row for row with `frame`."""
    differs = pl.any_horizontal(pl.col(field).ne_missing(pl.col(field).first().over("id")) for field in fields)
    clashes = rows.select(differs).to_series().arg_true()
    if len(clashes):
        id_ = rows["id"][clashes[0]]
        first = (rows["id"] == id_).arg_true()[0]
        raise BadInput(
            f"{place(frame, first)} and {place(frame, clashes[0])} have the id {quoted([id_])} but different text. "
            "Give each item its own id, or ignore the column with --column id="
        )
