"""Files that appear whole or not at all, even after a crash."""

import os
from collections.abc import Mapping
from pathlib import Path


def write_whole(contents: Mapping[Path, bytes]) -> None:
    """All are written before any replaces an older file."""
    for path, content in contents.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        Path(f"{path}.partial").write_bytes(content)
    for path in contents:
        put_in_place(Path(f"{path}.partial"), path)


def put_in_place(staged: Path, target: Path) -> None:
    if not target.parent.exists():
        target.parent.mkdir(exist_ok=True)
        sync(target.parent.parent)
    sync(staged)
    staged.replace(target)
    sync(target.parent)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
