"""A Hub model's files in the Hub's cache, and fetching just those that loading reads."""

import glob
from contextlib import suppress
from pathlib import Path

from ambiguity_nlu.errors import ModelError
from ambiguity_nlu.featurestore.models import model_files
from ambiguity_nlu.featurestore.models.sentence_modules import PROMPTS_FILE


def cached(name: str, revision: str | None) -> Path | None:
    """The cache's folder for a revision, if it holds the model. The folder is named for its commit."""
    from huggingface_hub import try_to_load_from_cache

    for marker in ("config.json", model_files.ADAPTER):
        found = try_to_load_from_cache(name, marker, revision=revision)
        if isinstance(found, str) and model_files.files_in(Path(found).parent):
            return Path(found).parent
    return None


def download(name: str, revision: str | None) -> Path:
    """Fetch a revision. Where the Hub cannot be reached, a cache that transformers filled will do."""
    try:
        folder = _fetch(name, revision)
    except ModelError:
        raise
    except Exception as error:  # The Hub client passes on its HTTP library's classes too.
        with suppress(ValueError):  # No repository can have this name.
            if held := cached(name, revision):
                return held
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(
            f"Model {name!r} is not a folder, and the Hub does not give it. Check the name and the network; "
            f"for a gated model, run `hf auth login`. ({cause})"
        ) from error
    if not model_files.files_in(folder):
        raise ModelError(
            f"The Hub repository {name!r} has no config.json with all its safetensors or PyTorch weights, "
            "and no LoRA adapter."
        )
    return folder


def _fetch(name: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download

    wanted = [*model_files.SAFE_WEIGHTS, *model_files.SETTINGS, PROMPTS_FILE]
    folder = Path(snapshot_download(name, revision=revision, allow_patterns=wanted, ignore_patterns=["[!0-9]*/*"]))

    def add(patterns: list[str]) -> None:
        snapshot_download(name, revision=folder.name, allow_patterns=patterns)

    if model_files.own_code(folder):
        add(["*.py"])
    if not model_files.weights_in(folder) and (folder / "config.json").is_file():
        add([*model_files.PICKLED_WEIGHTS, "config.json"])
    for _ in ("an index that the config names", "the shards that an index names"):
        if lacking := [file for file in model_files.weights_in(folder) if not file.is_file()]:
            add([glob.escape(file.relative_to(folder).as_posix()) for file in lacking])
    return folder
