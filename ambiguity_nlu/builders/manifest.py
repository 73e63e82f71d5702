"""The index of a built folder. It imports nothing heavy, because `ambi sql` and `ambi catalog` read it."""

import json
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from ambiguity_nlu.catalog.configs import CONFIGS
from ambiguity_nlu.data import Kind
from ambiguity_nlu.errors import BadInput

MANIFEST = "ambi-manifest.json"
FORMAT = 1


class Built(TypedDict):
    kind: Kind
    files: dict[str, str]
    """Each split's Parquet file, relative to the folder."""
    rows: dict[str, int]
    templates: dict[str, str]
    info: dict[str, Any]
    overlaps: dict[str, list[str]]
    """For each other config in the folder that trains on some of this one's test rows, how many, in words."""
    record: NotRequired[dict[str, str]]
    """Parquet files that are never published: the `annotations`, and the `items` with those that balancing left out."""


def read_manifest(folder: str | Path) -> dict[str, Built]:
    """The configs in a folder; none where `ambi build` did not make it."""
    path = Path(folder, MANIFEST)
    if not path.is_file():
        return {}
    try:
        manifest = json.loads(path.read_bytes())
        version, configs = manifest["format"], dict(manifest["configs"])
        files = [Path(name, "README.md") for name in configs]
        files += [Path(file) for built in configs.values() for file in files_of(built)]
    except (ValueError, KeyError, TypeError, AttributeError):
        raise BadInput(f"{path} is damaged. Delete the folder {folder} and run `ambi build` again.") from None
    if version > FORMAT:
        raise BadInput(f"{folder} was built by a newer ambiguity-nlu. Upgrade, or build into another folder.")
    # These files are deleted on a rebuild and uploaded on publishing, and the folder may be someone else's.
    if any(file.is_absolute() or ".." in file.parts for file in files):
        raise BadInput(f"{path} names files outside its folder. Delete the folder and run `ambi build` again.")
    return configs


def files_of(built: Built) -> list[str]:
    return [*built["files"].values(), *built.get("record", {}).values()]


def in_catalog_order(configs: dict[str, Built]) -> dict[str, Built]:
    """So that the same configs give the same bytes, in whatever order they were built."""
    order = {name: position for position, name in enumerate(CONFIGS)}
    return dict(sorted(configs.items(), key=lambda item: (order.get(item[0], len(order)), item[0])))


def manifest_text(configs: dict[str, Built]) -> str:
    return json.dumps({"format": FORMAT, "configs": configs}, ensure_ascii=False, indent=1) + "\n"
