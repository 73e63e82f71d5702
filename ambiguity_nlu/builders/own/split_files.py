"""Official train, dev and test files, or their folder, as one table with a `split` column."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from ambiguity_nlu.builders.own.roles import SPLIT_NAMES
from ambiguity_nlu.builders.splits import SPLITS
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.progress import note
from ambiguity_nlu.readers import LINE, SUFFIXES, find_column, read_table
from ambiguity_nlu.readers.names import header, places, quoted

_SPLIT_WORD = re.compile(rf"(?i)(?<![a-z])({'|'.join(SPLIT_NAMES)})(?![a-z])")


@dataclass(frozen=True)
class SplitFiles:
    """Files whose names differ only in the name of a split."""

    name: str
    paths: dict[str, Path]

    def __str__(self) -> str:
        return " + ".join(map(str, self.paths.values()))

    def read(self, expected: Collection[str] = (), encoding: str | None = None) -> pl.DataFrame:
        parts: list[pl.DataFrame] = []
        for split, path in self.paths.items():
            part = read_table(path, expected=expected, places=True, encoding=encoding)
            if parts and not set(header(part)) & set(header(parts[0])) - {"split"}:
                raise BadInput(f"{self} have no column in common. Give each file the same header.")
            part = part if find_column(part, "split") else part.with_columns(split=pl.lit(split))
            parts.append(part.with_columns((f"{path.name}, " + places(part)).alias(LINE)))
        try:
            return pl.concat(parts, how="diagonal_relaxed")
        except pl.exceptions.PolarsError as error:
            raise BadInput(f"{self} hold different things in the same column ({error}). Save them alike.") from None


def grouped(sources: Sequence[Any]) -> list[Any]:
    """The sources, with the files of one dataset's splits as one."""
    files = [Path(each) for each in sources if isinstance(each, str | Path) and os.path.isfile(each)]  # noqa: PTH113
    of_file = {path: each for each in _families(files) for path in each.paths.values()}
    found: list[Any] = []
    for source in sources:
        family = of_file.get(Path(source)) if isinstance(source, str | Path) else None
        if family is None or not any(each is family for each in found):
            found.append(source if family is None else family)
    return found


def in_folder(folder: Path) -> SplitFiles | None:
    """The splits' files in a folder; None where it has none, or is laid out for the `datasets` library."""
    files = sorted(path for path in folder.iterdir() if Path(path.name.lower().removesuffix(".gz")).suffix in SUFFIXES)
    if any("-of-" in path.name or path.name == "dataset_dict.json" for path in files):
        return None
    families = _families(files)
    if len(families) > 1:
        raise BadInput(f"{folder} holds the splits of several datasets: {quoted(families)}. Name the files of one.")
    if families and (unused := [path.name for path in files if path not in families[0].paths.values()]):
        note(f"{folder}: not read, as they are not among the splits' files: {quoted(unused)}.")
    return next(iter(families), None)


def _families(files: Iterable[Path]) -> list[SplitFiles]:
    found: dict[Path, list[tuple[str, Path]]] = defaultdict(list)
    for path in files:
        if words := list(_SPLIT_WORD.finditer(path.name)):
            start, end = words[-1].span()
            rest = path.with_name(f"{path.name[:start]}*{path.name[end:]}")
            found[rest].append((SPLIT_NAMES[words[-1][1].lower()], path))
    families = []
    for rest, members in found.items():
        paths = dict(sorted(members, key=lambda member: SPLITS.index(member[0])))
        if len(paths) == len(members) > 1:
            stem = re.sub(r"[ _.-]*\*", "", Path(rest.name.removesuffix(".gz")).stem).strip(" _.-")
            families.append(SplitFiles(stem or rest.resolve().parent.name, paths))
    return families
