"""The built folder: Parquet files and cards that the stock `datasets` library loads."""

import hashlib
import json
import re
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock

from ambiguity_nlu.builders.audit_checks import overlaps
from ambiguity_nlu.builders.cards import config_card, folder_card
from ambiguity_nlu.builders.labels import LABEL_NAMES
from ambiguity_nlu.builders.manifest import MANIFEST, Built, in_catalog_order, manifest_text, read_manifest
from ambiguity_nlu.builders.splits import SPLITS
from ambiguity_nlu.catalog.configs import CONFIGS
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.progress import note
from ambiguity_nlu.template import Template
from ambiguity_nlu.whole_files import write_whole

LOCK = ".ambi.lock"


def read_config(folder: str | Path, name: str, built: Built) -> Data:
    parts = []
    for split, file in built["files"].items():
        path = Path(folder, file)
        if not path.is_file() or not file.endswith(_ending(content := path.read_bytes())):
            raise BadInput(f"{path} is missing or changed. Run `ambi build {name}` again.")
        parts.append(pl.read_parquet(content).insert_column(1, pl.lit(split).alias("split")))
    templates = {template: Template(template, text) for template, text in built["templates"].items()}
    return Data.restored(name, built["kind"], pl.concat(parts), templates, built["info"])


def check_folder(folder: Path) -> None:
    ours = {LOCK, f"{MANIFEST}.partial"}
    if (
        folder.exists()
        and not (folder / MANIFEST).is_file()
        and any(path.name not in ours for path in folder.iterdir())
    ):
        raise BadInput(f"{folder} is not empty, and `ambi build` did not make it. Choose another folder with --out.")


def write_config(data: Data, folder: str | Path) -> Built:
    """Add a dataset to the folder as a config with its card, or replace it. The other configs stay.

    New files are written first, then the index files are swapped, and only then do the old files go. So the folder
    loads at every moment.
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
        for split in SPLITS:
            if rows := (part := data.rows.filter(pl.col("split") == split).drop("split")).height:
                content = _parquet(part, data.kind == "ambiguity")
                # `datasets` caches by file name, so new rows need a new name.
                built["files"][split], built["rows"][split] = f"{data.name}/{split}{_ending(content)}", rows
                write_whole({folder / built["files"][split]: content})
        old = set(configs[data.name]["files"].values()) if data.name in configs else set()
        configs[data.name] = built
        _write_index(folder, configs, [data.name])
        for file in old - set(built["files"].values()):
            (folder / file).unlink(missing_ok=True)
    return built


def record_overlaps(folder: str | Path) -> None:
    """Put on each card which of its test rows the other configs train on."""
    with FileLock(Path(folder, LOCK)):
        configs = read_manifest(folder)
        found = overlaps(intact_configs(folder))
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
