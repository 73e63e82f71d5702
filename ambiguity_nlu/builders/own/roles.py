"""What each column of a user's table is for: named by the user, or known by its usual names."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

import polars as pl

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.readers import column, find_column, texts
from ambiguity_nlu.readers.names import header, place, quoted
from ambiguity_nlu.readers.records import parent_of

Columns = Mapping[str, str | Sequence[str]]

USUAL_NAMES = {
    "id": ("id", "item_id", "uid", "pair_id", "instance_id", "example_id", "item"),
    "split": ("split",),
    "group": ("group",),
    "source": ("source", "corpus"),
    "prompt": ("prompt", "prompts", "instruction"),
    "text": ("text", "sentence", "comment"),
    "premise": ("premise", "sentence1"),
    "hypothesis": ("hypothesis", "sentence2"),
    "label": ("label", "annotation"),
    "annotator": ("annotator", "annotator_id", "rater", "rater_id", "worker", "worker_id", "coder", "annotators"),
    "by_annotator": (),
    "votes": ("votes", "annotator_labels", "annotations", "label_counter"),
    "counts": (),
    "label_set": ("label_set", "labels"),
    "gold": ("gold", "gold_label"),
    "ambiguous": ("ambiguous", "is_ambiguous"),
    "target": (),
    "context": ("context",),
    "context_id": ("context_id",),
    "productions": ("productions", "production", "references", "reference", "responses", "response"),
    "producer": ("producer",),
    "utterance": ("utterance", "target", "sentence", "text"),
    "ratings": ("ratings", "rating", "judgements", "judgement", "judgments", "judgment"),
    "times": ("times", "reading_times", "reading_time", "rt"),
    "words": ("words_fixated", "controls"),
    "word": ("word",),
    "passage": (
        "passage",
        "passage_id",
        "story",
        "story_id",
        "text_id",
        "document",
        "doc_id",
        "article",
        "sent_id",
        "sentence_id",
    ),
    "position": ("position", "zone", "word_position", "word_number", "word_index", "word_id"),
    "participant": (
        "participant",
        "participant_id",
        "subject",
        "subject_id",
        "subj",
        "reader",
        "worker_id",
        "worker",
        "rater",
        "rater_id",
        "annotator",
        "annotator_id",
    ),
}
"""Each role, and the column names that take it unasked."""

NUMBERED = {
    "votes": ("annotator", "rater", "worker", "coder", "ann", "label", "vote", "annotation"),
    "productions": ("production", "reference", "ref", "response"),
    "ratings": ("rating", "rater"),
}
"""Roles that a run of columns such as `annotator_1`, `annotator_2` takes unasked."""

SEVERAL = ("text", "annotator", "votes", "counts", "label_set", "productions", "ratings", "times", "words")
SPLIT_NAMES = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLIT_NAMES |= dict.fromkeys(("validation", "valid", "val", "dev", "development"), "validation")


def expected_names(columns: Columns) -> list[str]:
    named = [name for names in columns.values() for name in ([names] if isinstance(names, str) else names)]
    return [*(name for names in USUAL_NAMES.values() for name in names), *named, *",".join(named).split(",")]


@dataclass(frozen=True)
class Roles:
    frame: pl.DataFrame
    named: dict[str, list[str]]
    usual: dict[str, list[str]] = field(default_factory=dict)
    """The columns that take a role unasked in the tool that wrote this table."""
    left_out: Mapping[str, int] = field(default_factory=dict)
    """What that tool marked as not to be used."""

    @classmethod
    def of(cls, frame: pl.DataFrame, columns: Columns, usual: dict[str, list[str]] | None = None) -> "Roles":
        named = {}
        for role, names in columns.items():
            if role not in USUAL_NAMES:
                raise BadInput(f"a column cannot have the role {role!r}. The roles are {', '.join(USUAL_NAMES)}.")
            if isinstance(names, str):
                names = [names] if find_column(frame, names) else [name.strip() for name in names.split(",")]
            named[role] = list(dict.fromkeys(found for name in names if name for found in _matching(frame, name)))
            if len(named[role]) > 1 and role not in SEVERAL:
                raise BadInput(f"the role {role!r} takes one column, and got {quoted(named[role])}.")
        return cls(frame, named, usual or {})

    def all(self, role: str) -> list[str]:
        """The columns in a role. One that the user gave another role is not taken unasked."""
        if role in self.named:
            return self.named[role]
        # A text can also be what tells the items, or their groups, apart.
        keys = ("id", "group") if role in ("text", "prompt", "premise", "hypothesis") else ()
        free = self.frame.drop({name for other, names in self.named.items() if other not in keys for name in names})
        if role in self.usual:
            return [name for name in self.usual[role] if name in free.columns]
        if found := find_column(free, *USUAL_NAMES[role]):
            return [found]
        runs = numbered_runs(free.columns) if role in NUMBERED else {}
        return next((runs[stem] for stem in NUMBERED.get(role, ()) if stem in runs), [])

    def without(self, role: str) -> "Roles":
        return replace(self, named=self.named | {role: []})

    def with_target(self, name: str | None) -> "Roles":
        """With the column that a probe is to predict, if the table has it."""
        found = name and find_column(self.frame, name)
        return replace(self, named=self.named | {"target": [found]}) if found else self

    def check_distinct(self, taken: Mapping[str, Sequence[str]]) -> None:
        """Refuse a column of annotations that has another role as well."""
        for role in taken.keys() & {"label", "votes", "by_annotator", "counts", "label_set", "annotator"}:
            for other, names in taken.items():
                if other not in (role, "target") and (both := set(names) & set(taken[role])):
                    raise BadInput(f"column {min(both)!r} cannot be both {role} and {other}. Name another for one.")

    def others(self, taken: Mapping[str, Sequence[str]]) -> list[str]:
        """The columns with none of these roles. An object stands whole, unless a part of it has a role."""
        used = {name for names in taken.values() for name in names}
        parents = {name: parent_of(self.frame, name) for name in header(self.frame)}
        opened = {parents[name] for name in used}
        return [
            name
            for name, parent in parents.items()
            if name not in used and name not in opened and (parent is None or parent in opened - used)
        ]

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
        splits = written.str.to_lowercase().replace_strict(SPLIT_NAMES, default=None, return_dtype=pl.String)
        if splits.has_nulls():
            row = splits.is_null().arg_true()[0]
            raise BadInput(
                f"{place(self.frame, row)} has the split {quoted([written[row]])}. "
                "Write train, validation or test, or ignore the column with --column split="
            )
        return splits


def numbered_runs(names: Iterable[str]) -> dict[str, list[str]]:
    """Runs of columns such as `annotator_1`, `annotator_2`, by their stem."""
    runs = defaultdict(list)
    for name in names:
        if (stem := name.rstrip("0123456789")) != name:
            runs[stem.rstrip(" _-.#").casefold()].append(name)
    return {stem: run for stem, run in runs.items() if len(run) > 1}


def shared_start(names: Sequence[str]) -> str:
    """What all the names start with, up to a separator: `n_` for `n_yes` and `n_no`."""
    start = re.match(r".*[._ ]", os.path.commonprefix(list(names)))  # noqa: RUF071 (names, not paths)
    return start[0] if start and start[0] not in names else ""


def free_names(names: Iterable[str], reserved: Iterable[str]) -> dict[str, str]:
    """A name for each of the user's columns: its own, or `file_NAME` where that is reserved in any letter case."""
    found, used = {}, {name.casefold() for name in reserved}
    for name in names:
        found[name] = name
        while found[name].casefold() in used:
            found[name] = f"file_{found[name]}"
        used.add(found[name].casefold())
    return found


def _matching(frame: pl.DataFrame, name: str) -> list[str]:
    found = [own for own in header(frame) if "*" in name and fnmatchcase(own.casefold(), name.casefold())]
    shapes = {own: re.sub(r"\d+", "#", own.casefold()) for own in found}
    shape, count = max(Counter(shapes.values()).items(), key=lambda each: each[1], default=("", 0))
    if count > 1 and (odd := [own for own in found if shapes[own] != shape]):
        run = ",".join(own for own in found if own not in odd)
        raise BadInput(
            f"{name!r} matches the numbered columns {run} and also {quoted(odd)}, which may be something else. "
            "List the columns that you mean, with commas between them."
        )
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
