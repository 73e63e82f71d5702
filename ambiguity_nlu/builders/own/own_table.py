"""Open the user's table and hand it to the builder for its kind."""

import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import polars as pl

from ambiguity_nlu.builders.audit_checks import audited
from ambiguity_nlu.builders.own.own_annotations import EVIDENCE, own_ambiguity
from ambiguity_nlu.builders.own.own_language import own_productions, own_psychometric
from ambiguity_nlu.builders.own.own_prompts import own_prompts
from ambiguity_nlu.builders.own.roles import Columns, Roles, expected_names
from ambiguity_nlu.builders.rules import Rules
from ambiguity_nlu.builders.splits import in_split_order
from ambiguity_nlu.catalog.configs import CONFIGS
from ambiguity_nlu.data import Data, Kind, without_bytes
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.progress import note
from ambiguity_nlu.readers import read_table
from ambiguity_nlu.readers.names import quoted
from ambiguity_nlu.template import text_hash

HUB_PREFIX = "hf:"


@runtime_checkable
class Frame(Protocol):
    """A table of polars, pandas, Arrow or their like."""

    def filter(self, *args: Any, **keywords: Any) -> Any: ...


def is_own(data: object) -> bool:
    """Whether DATA is the user's own, and not the name of a config."""
    if not isinstance(data, str):
        return True
    return data not in CONFIGS and (data.startswith(HUB_PREFIX) or "/" in data or "." in data or os.path.exists(data))  # noqa: PTH110


def own_data(
    source: Any,
    *,
    kind: Kind | None = None,
    columns: Columns | None = None,
    rules: Rules | None = None,
    name: str | None = None,
    encoding: str | None = None,
    templated: bool = False,
    prompts_first: bool = False,
) -> Data:
    """Read a file, a folder or `hf:NAME[:CONFIG]` for the `datasets` library, a frame, a Dataset, or a list.

    Where `kind` is None, the columns decide. `prompts_first` then takes any table with a prompt column as prompts.
    """
    frame, where, stem = open_table(source, expected_names(columns or {}), encoding)
    name = name or stem
    try:
        roles = Roles.of(frame, columns or {})
        # Whoever names the column of labels wants the rows as they are labelled, whatever else is asked of them.
        if kind is None or (kind == "prompts" and any(roles.named.get(role) for role in EVIDENCE)):
            kind = _kind(roles, prompts_first)
        if kind == "prompts":
            return own_prompts(name, roles, templated)
        if kind == "ambiguity":
            data = own_ambiguity(name, roles, rules or Rules())
        else:
            data = own_productions(name, roles) if kind == "productions" else own_psychometric(name, roles)
    except BadInput as error:
        raise BadInput(f"{where}: {error}") from None
    if kind == "ambiguity":
        note(f"{where}: {summary(data)}")
        return audited(data)
    return replace(data, rows=in_split_order(data.rows))


def summary(data: Data) -> str:
    """What labelling found, and what became of it."""
    counts = data.counts
    return (
        f"{counts['clear']:,} clear, {counts['ambiguous']:,} ambiguous and {counts['undecided']:,} undecided items; "
        f"{counts['without_gold']:,} have no gold label. {data.rows.height:,} rows are kept"
        + (", balanced in each split." if data.rules.get("balance") else ".")
        + (f" `votes` counts {quoted(data.task_labels)}." if data.rows["votes"].count() else "")
    )


def _kind(roles: Roles, prompts_first: bool) -> Kind:
    def has(*names: str) -> bool:
        return any(roles.all(name) for name in names)

    if prompts_first and has("prompt") and not any(roles.named.get(role) for role in EVIDENCE):
        return "prompts"
    if has("ratings", "times") and has("utterance") and (has("context") or not has(*EVIDENCE)):
        return "psychometric"
    if has("context") and has("utterance") and not has(*EVIDENCE) and "productions" not in roles.named:
        return "psychometric"
    if has("context", "source", "prompt") and has("productions") and not has(*EVIDENCE):
        return "productions"
    return "ambiguity" if has(*EVIDENCE) else "prompts"


def open_table(source: Any, expected: Collection[str], encoding: str | None = None) -> tuple[pl.DataFrame, str, str]:
    """The table, how messages call it, and its name."""
    if isinstance(source, str) and source.startswith(HUB_PREFIX):
        repo, _, config = source.removeprefix(HUB_PREFIX).partition(":")
        return _from_datasets(repo, config or None), source, "-".join(filter(None, [*repo.split("/"), config, "hf"]))
    if isinstance(source, str | Path):
        path = Path(source).expanduser()
        stem = path.resolve().name if path.is_dir() else Path(path.name.removesuffix(".gz")).stem
        # Under a config's name, the file's rows would pass for that config in a store.
        stem = f"{stem}{path.suffix or '-own'}" if stem.lower() in CONFIGS else stem
        if path.is_dir():
            return _from_datasets(str(path), None), str(path), stem
        return read_table(path, expected=expected, places=True, encoding=encoding), str(path), stem
    try:
        frame = _in_memory(source)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise BadInput(f"This {type(source).__name__} makes no table: {str(error).splitlines()[0]}") from None
    if frame.is_empty():
        raise BadInput("The table has no rows.")
    return frame, "The table", f"table-{text_hash(without_bytes(frame).write_json())[:8]}"


def is_frame(source: object) -> bool:
    """Whether it is some library's frame, which must not be iterated for its rows."""
    return type(source).__name__ == "Dataset" or hasattr(type(source), "columns")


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
