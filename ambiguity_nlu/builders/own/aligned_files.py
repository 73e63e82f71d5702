"""Text files that belong together line for line, as sources, references and system outputs do in translation."""

import glob
from pathlib import Path

import polars as pl

from ambiguity_nlu.builders.own.roles import Columns
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.readers.table import SUFFIXES, read_lines


def is_lines(source: object) -> bool:
    """Whether it is a file in no format of tables. Names like `test.de` and `ref.0` are as usual as .txt."""
    if not isinstance(source, str | Path) or not Path(source).expanduser().is_file():
        return False
    suffix = Path(Path(source).name.lower().removesuffix(".gz")).suffix
    return suffix == ".txt" or suffix not in SUFFIXES


def aligned_table(source: object, columns: Columns, encoding: str | None) -> pl.DataFrame | None:
    """A file of contexts and the files named as its productions, a column each, with the line's number as `id`."""
    given = columns.get("productions")
    if not given or not is_lines(source):
        return None
    names = [given] if isinstance(given, str) and is_lines(given) else given
    names = [name.strip() for name in names.split(",")] if isinstance(names, str) else list(map(str, names))
    contexts = read_lines(Path(str(source)), encoding)
    cells = {"id": [str(number) for number in range(1, len(contexts) + 1)], "context": contexts}
    for name in names:
        paths = sorted(glob.glob(name)) if "*" in name else [name]  # noqa: PTH207 (a pattern may be absolute)
        if not paths or not all(map(is_lines, paths)):
            raise BadInput(f"There is no text file {name} with the productions for the lines of {source}.")
        cells |= {path: aligned_lines(Path(path), len(contexts), str(source), encoding) for path in paths}
    frame = pl.DataFrame(cells, schema=dict.fromkeys(cells, pl.String))
    return frame.filter(pl.any_horizontal(pl.exclude("id").str.strip_chars() != ""))


def aligned_lines(path: Path, count: int, beside: str, encoding: str | None) -> list[str]:
    """The file's lines, blank ones too, which must be `count`."""
    lines = read_lines(path, encoding)
    if len(lines) < count or any(line.strip() for line in lines[count:]):
        raise BadInput(
            f"{path} has {len(lines):,} lines and {beside} has {count:,}, so they do not belong together line for "
            "line. Give each file one line for each context, blank where it has nothing."
        )
    return lines[:count]
