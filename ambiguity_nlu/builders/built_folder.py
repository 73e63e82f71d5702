"""The built folder: Parquet files and cards that the stock `datasets` library loads."""

import hashlib
import io
import json
import re
from dataclasses import replace
from pathlib import Path

import polars as pl
from filelock import FileLock

from ambiguity_nlu.builders.assembly import FOR_BALANCE
from ambiguity_nlu.builders.audit_checks import overlaps
from ambiguity_nlu.builders.cards import config_card, folder_card
from ambiguity_nlu.builders.labels import LABEL_NAMES
from ambiguity_nlu.builders.manifest import MANIFEST, Built, files_of, in_catalog_order, manifest_text, read_manifest
from ambiguity_nlu.builders.record import with_rows
from ambiguity_nlu.builders.splits import SPLITS
from ambiguity_nlu.catalog.configs import ALL, CONFIGS
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.progress import note
from ambiguity_nlu.template import Template
from ambiguity_nlu.whole_files import write_whole

LOCK = ".ambi.lock"


def read_config(folder: str | Path, name: str, built: Built) -> Data:
    parts = [
        _read(folder, name, file).insert_column(1, pl.lit(split).alias("split"))
        for split, file in built["files"].items()
    ]
    templates = {template: Template(template, text) for template, text in built["templates"].items()}
    data = Data.restored(name, built["kind"], pl.concat(parts), templates, built["info"])
    origin = f"catalog:{name}" if name in CONFIGS else f"built:{Path(folder).resolve() / name}"
    return with_rows(replace(data, origin=origin, annotations=_record(folder, name, built, "annotations")), data.rows)


def read_whole(folder: str | Path, name: str, built: Built) -> Data:
    """A config with the items that building left out too."""
    data = read_config(folder, name, built)
    if (items := _record(folder, name, built, "items")) is None:
        return data
    left_out = {reason: count for reason, count in data.left_out.items() if reason not in FOR_BALANCE}
    data = replace(data, rows=items, annotations=_record(folder, name, built, "annotations"), left_out=left_out)
    return replace(data, name=name + ALL, rules={**data.rules, "balance": False}, audit=None)


def _record(folder: str | Path, name: str, built: Built, part: str) -> pl.DataFrame | None:
    file = built.get("record", {}).get(part)
    return None if file is None else _read(folder, name, file)


def _read(folder: str | Path, name: str, file: str) -> pl.DataFrame:
    path = Path(folder, file)
    if not path.is_file() or not file.endswith(_ending(content := path.read_bytes())):
        raise BadInput(f"{path} is missing or changed. Run `ambi build {name}` again.")
    return pl.read_parquet(content)


def split_files(data: Data) -> dict[str, tuple[str, bytes]]:
    """Each split's file name and content. `datasets` caches by file name, so new rows need a new name."""
    parts = {split: data.rows.filter(pl.col("split") == split).drop("split") for split in SPLITS}
    contents = {split: _parquet(rows, data.kind == "ambiguity") for split, rows in parts.items() if rows.height}
    return {split: (f"{data.name}/{split}{_ending(content)}", content) for split, content in contents.items()}


def _record_files(data: Data, whole: Data) -> dict[str, tuple[str, bytes]]:
    """What the splits' files do not say: who gave each label, and the items that were left out."""
    frames = {"items": whole.rows} if whole.rows.height > data.rows.height else {}
    if whole.annotations is not None and (whole.roles or whole.annotations["annotator"].count()):
        frames["annotations"] = whole.annotations
    files = {}
    for part, frame in frames.items():
        frame.rechunk().write_parquet(content := io.BytesIO())
        files[part] = (f"{data.name}/{part}{_ending(content.getvalue())}", content.getvalue())
    return files


def check_folder(folder: Path) -> None:
    ours = {LOCK, f"{MANIFEST}.partial"}
    if (
        folder.exists()
        and not (folder / MANIFEST).is_file()
        and any(path.name not in ours for path in folder.iterdir())
    ):
        raise BadInput(f"{folder} is not empty, and `ambi build` did not make it. Choose another folder with --out.")


def write_config(data: Data, folder: str | Path, whole: Data | None = None) -> Built:
    """Add a dataset to the folder as a config with its card, or replace it. The other configs stay.

    New files are written first, then the index files are swapped, and only then do the old files go. So the folder
    loads at every moment. `whole` is the dataset before any item was left out.
    """
    if not re.fullmatch(r"\w[\w.+-]{0,99}", data.name) or data.name.casefold() in ("readme.md", MANIFEST):
        raise BadInput(f"{data.name!r} cannot name a config. Use letters, digits, '-' and '_', with --name.")
    folder = Path(folder)
    check_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / LOCK):
        configs = read_manifest(folder)
        # Folder names and SQL names ignore case.
        if twin := [name for name in (*configs, *CONFIGS) if name != data.name and name.lower() == data.name.lower()]:
            raise BadInput(f"{data.name!r} differs from the config {twin[0]!r} only in case. Choose another --name.")
        if not configs:
            write_whole({folder / MANIFEST: manifest_text({}).encode()})
        built = Built(kind=data.kind, files={}, rows={}, templates={}, info=data.details(), overlaps={})
        built["templates"] = {name: template.text for name, template in data.templates.items()}
        files, record = split_files(data), _record_files(data, whole or data)
        built["files"] = {split: file for split, (file, _) in files.items()}
        built["rows"] = {split: int((data.rows["split"] == split).sum()) for split in files}
        if record:
            built["record"] = {part: file for part, (file, _) in record.items()}
        for file, content in (*files.values(), *record.values()):
            write_whole({folder / file: content})
        old = set(files_of(configs[data.name])) if data.name in configs else set()
        configs[data.name] = built
        _write_index(folder, configs, [data.name])
        for file in old - set(files_of(built)):
            (folder / file).unlink(missing_ok=True)
    return built


def record_overlaps(folder: str | Path) -> None:
    """Put on each card which of its test rows the other configs train on."""
    with FileLock(Path(folder, LOCK)):
        configs = read_manifest(folder)
        found = overlaps(intact_configs(folder)) if len(configs) > 1 else {}
        findings: dict[str, dict[str, list[str]]] = {name: {} for name in configs}
        for (name, other), checks in found.items():
            findings[name][other] = [str(check.finding) for check in checks]
        changed = [name for name in configs if configs[name]["overlaps"] != findings[name]]
        for name in changed:
            configs[name]["overlaps"] = findings[name]
        _write_index(Path(folder), configs, changed)


def intact_configs(folder: str | Path) -> list[Data]:
    """Every config that can be read. A damaged one is named, and does not stop work on the others."""
    configs = []
    for name, built in read_manifest(folder).items():
        try:
            configs.append(read_config(folder, name, built))
        except BadInput as error:
            note(str(error))
    return configs


def _write_index(folder: Path, configs: dict[str, Built], changed: list[str]) -> None:
    configs = in_catalog_order(configs)
    texts = {f"{name}/README.md": config_card(name, configs[name]) for name in changed}
    texts |= {"README.md": folder_card(configs), MANIFEST: manifest_text(configs)}
    write_whole({folder / file: text.encode() for file, text in texts.items()})


def _ending(content: bytes) -> str:
    return f"-{hashlib.sha256(content).hexdigest()[:16]}.parquet"


def _parquet(rows: pl.DataFrame, class_label: bool) -> bytes:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def plain(dtype: pa.DataType) -> pa.DataType:
        if pa.types.is_large_list(dtype):
            return pa.list_(plain(dtype.value_type))
        return pa.string() if pa.types.is_large_string(dtype) else dtype

    table = rows.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
    features = {"label": {"names": LABEL_NAMES, "_type": "ClassLabel"}} if class_label else {}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    schema = pa.schema([(field.name, plain(field.type)) for field in table.schema], metadata)
    sink = pa.BufferOutputStream()
    pq.write_table(table.cast(schema), sink, compression="zstd", row_group_size=50_000)
    return bytes(sink.getvalue())
