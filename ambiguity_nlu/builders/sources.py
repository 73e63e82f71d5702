"""Source files, from a local folder or downloaded, and always checked."""

import csv
import hashlib
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

import platformdirs
import polars as pl

from ambiguity_nlu.catalog.corpora import CORPORA, SourceFile
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.readers.records import json_lines
from ambiguity_nlu.readers.table import open_text

Row = dict[str, Any]
Records = Iterable[tuple[str, Any]]
"""Each record with its place in its file."""
TIMEOUT_SECONDS = 30


def cache_folder() -> Path:
    return Path(os.environ.get("AMBI_CACHE") or platformdirs.user_cache_dir("ambiguity-nlu"))


@dataclass
class Sources:
    folder: Path | None = None
    """Files that are already downloaded. With a folder, nothing is fetched."""
    checked: bool = True
    """False accepts files in the folder that differ from the catalog's."""
    _found: dict[str, Path] = field(default_factory=dict)
    _parsed: dict[str, pl.DataFrame] = field(default_factory=dict)
    """Several configs share a file, and each file has one way to be parsed."""

    @classmethod
    def of(cls, folder: "Sources | str | Path | None", checked: bool = True) -> "Sources":
        if isinstance(folder, Sources):
            return folder
        folder = folder or os.environ.get("AMBI_SOURCES")
        return cls(Path(folder).expanduser() if folder else None, checked)

    def path(self, name: str) -> Path:
        """The file `corpus/path`."""
        if name not in self._found:
            corpus, _, path = name.partition("/")
            file = CORPORA[corpus].files[path]
            self._found[name] = self._local(self.folder / name, file) if self.folder else _download(name, file)
        return self._found[name]

    def lines(self, name: str) -> list[str]:
        with reading(self.path(name)), open_text(self.path(name)) as file:
            return [line.removesuffix("\n") for line in file]

    def json_lines(self, name: str, row: Callable[[Any], Row]) -> pl.DataFrame:
        return self._frame(name, json_lines, row)

    def csv(self, name: str, row: Callable[[Any], Row], **dialect: Any) -> pl.DataFrame:
        def records(file: TextIO) -> Records:
            reader = csv.DictReader(file, **dialect)
            return ((f"line {reader.line_num}", record) for record in reader)

        return self._frame(name, records, row)

    def _frame(self, name: str, records: Callable[[TextIO], Records], row: Callable[[Any], Row]) -> pl.DataFrame:
        if name not in self._parsed:
            with reading(self.path(name)), open_text(self.path(name)) as file:
                self._parsed[name] = frame_of(records(file), row)
        return self._parsed[name]

    def _local(self, path: Path, file: SourceFile) -> Path:
        if not path.is_file():
            raise BadInput(
                f"{path} is not in the sources folder. Save {file.urls[0]} there, "
                "or drop --sources and AMBI_SOURCES to have it downloaded."
            )
        if self.checked:
            with path.open("rb") as content:
                found = hashlib.file_digest(content, "sha256").hexdigest()
            if found != file.sha256:
                raise BadInput(
                    f"{path} has the wrong checksum (SHA-256 {found[:12]}…, expected {file.sha256[:12]}…), so it is "
                    f"cut off or changed. Download it again from {file.urls[0]}, "
                    "or use it as it is with `ambi build --skip-checksums`."
                )
        return path


def _download(name: str, file: SourceFile) -> Path:
    import pooch
    import requests

    target = cache_folder() / "sources" / name
    downloader = pooch.HTTPDownloader(progressbar=CORPORA[name.partition("/")[0]].large, timeout=TIMEOUT_SECONDS)
    failures = []
    for url in file.urls:
        try:
            return Path(pooch.retrieve(url, f"sha256:{file.sha256}", target.name, target.parent, downloader=downloader))
        except requests.HTTPError as error:
            failures.append(f"{url} answered {getattr(error.response, 'status_code', 'with an error')}")
        except requests.exceptions.ChunkedEncodingError:
            failures.append(f"the download from {url} was cut off")
        except requests.RequestException:
            failures.append(f"{url} cannot be reached")
        except ValueError:
            failures.append(f"the file at {url} has the wrong checksum")
    raise BadInput(
        f"Could not download {name}: {'; '.join(failures)}. "
        f"Try again, or save the file as DIR/{name} and pass --sources DIR."
    )


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Name the file in any fault met while parsing it."""
    try:
        yield
    except (
        ValueError,
        KeyError,
        EOFError,
        OSError,
        csv.Error,
        zlib.error,
        zipfile.BadZipFile,
        tarfile.TarError,
    ) as error:
        raise BadInput(f"{path}: {str(error).rstrip('.')}. Download the file again.") from None


def frame_of(records: Records, row: Callable[[Any], Row]) -> pl.DataFrame:
    """Turn each record into a row, and name the place of one that does not fit."""
    rows = []
    for place, record in records:
        try:
            rows.append(row(record))
        except KeyError as error:
            raise BadInput(f"{place} lacks {error}") from None
        except (ValueError, TypeError, AttributeError, IndexError, SyntaxError) as error:
            raise BadInput(f"{place} is malformed ({error})") from None
    if not rows:
        raise BadInput("it has no rows")
    return pl.DataFrame(rows, infer_schema_length=None)
