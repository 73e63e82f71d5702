"""Whatever holds the user's table, opened as one frame."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

import polars as pl

from ambiguity_nlu.builders.own.split_files import SplitFiles, in_folder
from ambiguity_nlu.catalog.configs import CONFIGS
from ambiguity_nlu.data import without_bytes
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.readers import read_table
from ambiguity_nlu.readers.workbook import file_and_sheet
from ambiguity_nlu.template import text_hash

HUB_PREFIX = "hf:"


@runtime_checkable
class Frame(Protocol):
    """A table of polars, pandas, Arrow or their like."""

    def filter(self, *args: Any, **keywords: Any) -> Any: ...


class Opened(NamedTuple):
    frame: pl.DataFrame
    where: str
    """How messages call it."""
    name: str


def is_own(data: object) -> bool:
    """Whether DATA is the user's own, and not the name of a config."""
    if not isinstance(data, str):
        return True
    return data not in CONFIGS and (data.startswith(HUB_PREFIX) or "/" in data or "." in data or os.path.exists(data))  # noqa: PTH110


def is_frame(source: object) -> bool:
    """Whether it is some library's frame, which must not be iterated for its rows."""
    return type(source).__name__ == "Dataset" or hasattr(type(source), "columns")


def origin_of(source: object) -> str:
    if isinstance(source, SplitFiles):
        return f"file:{os.pathsep.join(str(path.resolve()) for path in source.paths.values())}"
    if not isinstance(source, str | Path):
        return "memory"
    return str(source) if str(source).startswith(HUB_PREFIX) else f"file:{Path(source).expanduser().resolve()}"


def open_table(source: Any, expected: Collection[str], encoding: str | None = None) -> Opened:
    """Open a file, split files, a folder, `hf:NAME[:CONFIG]`, a frame, a Dataset, or a list."""
    if isinstance(source, SplitFiles):
        return Opened(source.read(expected, encoding), str(source), _not_a_config(source.name))
    if isinstance(source, str) and source.startswith(HUB_PREFIX):
        repo, _, config = source.removeprefix(HUB_PREFIX).partition(":")
        name = "-".join(filter(None, [*repo.split("/"), config, "hf"]))
        return Opened(_from_datasets(repo, config or None), source, name)
    if isinstance(source, str | Path):
        return _from_path(Path(source).expanduser(), expected, encoding)
    try:
        frame = _in_memory(source)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise BadInput(f"This {type(source).__name__} makes no table: {str(error).splitlines()[0]}") from None
    if frame.is_empty():
        raise BadInput("The table has no rows.")
    return Opened(frame, "The table", f"table-{text_hash(without_bytes(frame).write_json())[:8]}")


def _from_path(path: Path, expected: Collection[str], encoding: str | None) -> Opened:
    if path.is_dir():
        files = in_folder(path)
        frame = files.read(expected, encoding) if files else _from_datasets(str(path), None)
        return Opened(frame, str(path), _not_a_config(path.resolve().name))
    return Opened(read_table(path, expected=expected, places=True, encoding=encoding), str(path), name_of_file(path))


def name_of_file(path: Path) -> str:
    file, sheet = file_and_sheet(path)
    return _not_a_config(Path(file.name.removesuffix(".gz")).stem + (f"-{sheet}" if sheet else ""), file.suffix)


def _not_a_config(name: str, suffix: str = "-own") -> str:
    """Under a config's name, the user's rows would pass for that config in a store."""
    return name + suffix if name.lower() in CONFIGS else name


def _in_memory(source: Any) -> pl.DataFrame:
    if type(source).__name__ in ("Dataset", "DatasetDict"):
        return _as_frame(source)
    if isinstance(source, Mapping) or is_frame(source):
        return pl.DataFrame(source.collect() if isinstance(source, pl.LazyFrame) else source)
    rows = list(source)
    if all(isinstance(row, Mapping) for row in rows):
        return pl.DataFrame(rows, infer_schema_length=None)
    return pl.DataFrame({"prompt": pl.Series(rows, dtype=pl.String)})


def _from_datasets(path: str, config: str | None) -> pl.DataFrame:
    import datasets

    try:
        saved = any(Path(path, marker).is_file() for marker in ("state.json", "dataset_dict.json"))
        return _as_frame(datasets.load_from_disk(path) if saved else datasets.load_dataset(path, config))
    except (OSError, ValueError, RuntimeError, datasets.exceptions.DatasetsError) as error:
        raise BadInput(f"The datasets library cannot load {path}: {error}") from None


def _as_frame(dataset: Any) -> pl.DataFrame:
    """All splits as one table, with class numbers turned into their names."""
    if isinstance(dataset, dict):
        parts = {split: _as_frame(part) for split, part in dataset.items()}
        # A lone split is only where the library puts the rows of a dataset that has no splits.
        if len(parts) > 1:
            parts = {split: part.with_columns(split=pl.lit(split)) for split, part in parts.items()}
        return pl.concat(parts.values(), how="diagonal_relaxed")
    frame = pl.DataFrame(dataset.flatten().with_format("arrow")[:])
    for name, feature in dataset.features.items():
        if names := getattr(getattr(feature, "feature", feature), "names", None):
            listed = frame.schema[name].is_nested()
            named = (pl.element() if listed else pl.col(name)).replace_strict(dict(enumerate(names)), default=None)
            frame = frame.with_columns(pl.col(name).list.eval(named) if listed else named)
    return frame
