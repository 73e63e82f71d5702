"""What a sentence embedder's files say about turning token states into one vector."""

from pathlib import Path
from typing import Any

from ambiguity_nlu.featurestore.models.model_files import settings

PROMPTS_FILE = "config_sentence_transformers.json"


def sentence_modules(folder: Path) -> list[dict[str, Any]] | None:
    """Its modules.json, each entry with its own `config`. The transformer's has `max_seq_length` and `prompt`."""
    if not (modules := settings(folder, "modules.json")):
        return None
    stated = settings(folder, PROMPTS_FILE)
    # Since sentence-transformers 5.4, the limit is saved with the tokenizer.
    defaults = {
        "max_seq_length": settings(folder, "tokenizer_config.json").get("model_max_length"),
        "prompt": (stated.get("prompts") or {}).get(stated.get("default_prompt_name")),
    }
    for module in modules:
        if module["path"]:
            module["config"] = settings(folder / module["path"], "config.json")
        else:
            own = settings(folder, "sentence_bert_config.json")
            module["config"] = defaults | {name: value for name, value in own.items() if value is not None}
    return list(modules)
