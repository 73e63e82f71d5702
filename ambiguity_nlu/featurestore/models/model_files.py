"""A model's files: those that loading reads, and their digest."""

import hashlib
import json
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ambiguity_nlu.errors import ModelError

SAFE_WEIGHTS = ["model.safetensors", "model.safetensors.index.json"]
PICKLED_WEIGHTS = ["pytorch_model.bin", "pytorch_model.bin.index.json"]
ADAPTER = "adapter_config.json"
ADAPTER_WEIGHTS = ["adapter_model.safetensors", "adapter_model.bin"]
SETTINGS = [
    *("config.json", "generation_config.json", "adapter_*", "modules.json", "sentence_bert_config.json"),
    *("tokenizer*", "*vocab*", "merges.txt", "special_tokens_map.json", "added_tokens.json", "chat_template*"),
    *("*.model", "*.spm", "*.tiktoken", "*.codes", "tekken.json", "[0-9]_*/config.json"),
    *("*.tokenizer", "word_shape.json", "word_pronunciation.json", "emoji.json", "byte_maps.json"),
]
"""Files that can change what a model computes. A README or a trainer's state beside them changes no key."""
_ALWAYS_CACHED = {"config.json", "tokenizer.json", "tokenizer_config.json", ADAPTER, *ADAPTER_WEIGHTS}


def files_in(folder: Path) -> list[Path]:
    """The files that make the model or the adapter in `folder`, or none if it holds neither whole."""
    weights = weights_in(folder)
    if not all(file.is_file() for file in weights):
        return []
    if not weights and not ((folder / ADAPTER).is_file() and _matching(folder, ADAPTER_WEIGHTS)):
        return []
    return weights + _matching(folder, [*SETTINGS, "*.py"] if own_code(folder) else SETTINGS)


def weights_in(folder: Path) -> list[Path]:
    """The weights that transformers would read: one file, or an index and the shards that it names, there or not."""
    if not (folder / "config.json").is_file():
        return []
    stated = settings(folder, "config.json").get("transformers_weights")
    names = [stated] if stated else [name for name in SAFE_WEIGHTS + PICKLED_WEIGHTS if (folder / name).is_file()][:1]
    if names and names[0].endswith(".index.json"):
        names += settings(folder, names[0]).get("weight_map", {}).values()
    for name in names:
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise ModelError(f"The model in {folder} names weights outside its folder: {name}. Move them into it.")
    return sorted({folder / name for name in names})


def with_unread_weights(folder: Path, files: list[Path]) -> list[Path]:
    """The files that format 1 hashed, where they take in all of `files`: unused weights beside them counted too."""
    safe = _matching(folder, ["model*.safetensors", SAFE_WEIGHTS[1]])
    weights = safe or _matching(folder, ["pytorch_model*.bin", PICKLED_WEIGHTS[1]])
    read = weights_in(folder)
    return weights + files[len(read) :] if set(read) <= set(weights) else files


def own_code(folder: Path) -> list[str]:
    """The classes that a checkpoint's own Python files supply, as `module.Class`."""
    classes: list[str] = []
    for name in ("config.json", "tokenizer_config.json"):
        stated = settings(folder, name).get("auto_map") or {}
        for entry in stated.values() if isinstance(stated, dict) else stated:
            classes += filter(None, entry if isinstance(entry, list) else [entry])
    return classes


def is_classifier(config: dict[str, Any]) -> bool:
    return any(name.endswith("ForSequenceClassification") for name in config.get("architectures") or [])


def signature(folder: Path, files: list[Path]) -> str:
    """Changes when a file does, and costs no read. The inode's change time catches a copy that keeps dates."""
    stats = [(str(file.relative_to(folder)), file.stat()) for file in files]
    return _hash([(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats])


def digests(files: Collection[Path]) -> dict[Path, str]:
    """A large checkpoint's shards are read side by side."""

    def digest(file: Path) -> str:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()

    with ThreadPoolExecutor(4) as pool:
        return dict(zip(files, pool.map(digest, files), strict=True))


def content(folder: Path, files: list[Path], digested: Mapping[Path, str]) -> str:
    return _hash([(file.relative_to(folder).as_posix(), digested[file]) for file in files])


def core(folder: Path, files: list[Path], digested: Mapping[Path, str]) -> str:
    """A digest of the files that every cache of a commit holds, whichever library filled it."""
    weights = weights_in(folder)
    always = [file for file in files if file in weights or str(file.relative_to(folder)) in _ALWAYS_CACHED]
    return content(folder, always, digested)


def settings(folder: Path, name: str) -> Any:
    """A JSON file of the model's, or nothing where it has none."""
    try:
        return json.loads((folder / name).read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise ModelError(f"{folder / name} is not valid JSON: {error}") from None


def _matching(folder: Path, patterns: list[str]) -> list[Path]:
    return sorted({path for pattern in patterns for path in folder.glob(pattern) if path.is_file()})


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
