"""Files that appear whole or not at all, even after a crash."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path


def write_whole(contents: Mapping[Path, bytes]) -> None:
    """All are written before any replaces an older file."""
    for path, content in contents.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        Path(f"{path}.partial").write_bytes(content)
    for path in contents:
        put_in_place(Path(f"{path}.partial"), path)


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A path to write to, which becomes `target` if nothing is raised. Otherwise an older file stays as it was."""
    staged = target.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        yield staged
        if target.exists():
            staged.chmod(target.stat().st_mode)
        put_in_place(staged, target)
    finally:
        staged.unlink(missing_ok=True)


def put_in_place(staged: Path, target: Path) -> None:
    if not target.parent.exists():
        target.parent.mkdir(exist_ok=True)
        sync(target.parent.parent)
    sync(staged)
    staged.replace(target)
    sync(target.parent)


def names_in(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208 (every read lists a folder, and Path objects cost ten times more)
    except (FileNotFoundError, NotADirectoryError):
        return []


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
