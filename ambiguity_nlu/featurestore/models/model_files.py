"""A model's files: which of them count, their digest, and fetching them from the Hub."""

import hashlib
import json
from pathlib import Path
from typing import Any

from ambiguity_nlu.errors import ModelError

SAFE_WEIGHTS = ["model*.safetensors", "model.safetensors.index.json"]
PICKLED_WEIGHTS = ["pytorch_model*.bin", "pytorch_model.bin.index.json"]
SETTINGS = [
    *("config.json", "generation_config.json", "adapter_*", "modules.json", "sentence_bert_config.json"),
    *("tokenizer*", "*vocab*", "merges.txt", "special_tokens_map.json", "added_tokens.json", "chat_template*"),
    *("*.model", "*.spm", "*.tiktoken", "*.codes", "tekken.json", "[0-9]_*/config.json"),
]
"""Files that can change what a model computes. A README or a trainer's state beside them changes no key."""


def files_in(folder: Path) -> list[Path]:
    """The files that make the model in `folder`, or none if it holds no model."""

    def matching(patterns: list[str]) -> list[Path]:
        return sorted({path for pattern in patterns for path in folder.glob(pattern) if path.is_file()})

    if not (folder / "config.json").is_file() or not (weights := matching(SAFE_WEIGHTS) or matching(PICKLED_WEIGHTS)):
        return []
    return weights + matching([*SETTINGS, "*.py"] if "auto_map" in read_json(folder / "config.json") else SETTINGS)


def signature(folder: Path, files: list[Path]) -> str:
    """Changes when a file does, and costs no read. The inode's change time catches a copy that keeps dates."""
    stats = [(str(file.relative_to(folder)), file.stat()) for file in files]
    return _hash([(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats])


def content(folder: Path, files: list[Path]) -> str:
    digests = []
    for file in files:
        with file.open("rb") as stream:
            digests.append((file.relative_to(folder).as_posix(), hashlib.file_digest(stream, "sha256").hexdigest()))
    return _hash(digests)


def cached(name: str, commit: str) -> Path | None:
    """The Hub cache's folder for a commit, if it holds the model."""
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(name, "config.json", revision=commit)
    return Path(config).parent if isinstance(config, str) and files_in(Path(config).parent) else None


def download(name: str, revision: str | None) -> Path:
    """Fetch a revision into the Hub cache. The folder is named for its commit."""
    from huggingface_hub import snapshot_download

    for weights in (SAFE_WEIGHTS, PICKLED_WEIGHTS):
        try:
            found = snapshot_download(
                name,
                revision=revision,
                allow_patterns=[*weights, *SETTINGS, "*.py"],
                ignore_patterns=["[!0-9]*/*"],
            )
        except Exception as error:  # The Hub client passes on its HTTP library's classes too.
            cause = str(error).strip().partition("\n")[0]
            raise ModelError(
                f"Model {name!r} is not a folder, and the Hub does not give it. Check the name and the network; "
                f"for a gated model, run `hf auth login`. ({cause})"
            ) from error
        if files_in(Path(found)):
            return Path(found)
    raise ModelError(f"The Hub repository {name!r} has no config.json with safetensors or PyTorch weights.")


def sentence_modules(folder: Path) -> list[dict[str, Any]] | None:
    """A sentence embedder's modules.json, each entry with its own `config`."""
    if not (folder / "modules.json").is_file():
        return None
    modules = read_json(folder / "modules.json")
    for module in modules:
        file = folder / module["path"] / "config.json" if module["path"] else folder / "sentence_bert_config.json"
        module["config"] = read_json(file) if file.is_file() else {}
    return list(modules)


def read_json(file: Path) -> Any:
    try:
        return json.loads(file.read_bytes())
    except ValueError as error:
        raise ModelError(f"{file} is not valid JSON: {error}") from None


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
