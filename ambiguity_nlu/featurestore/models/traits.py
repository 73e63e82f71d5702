"""What the store must know of a model to find its results without its files, beyond its row in `models`."""

import json
import re
from pathlib import Path
from typing import Any

from ambiguity_nlu.featurestore.models.languages import TRANSLATORS, is_translator
from ambiguity_nlu.featurestore.models.model_files import is_classifier, settings
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.storage.tables.model_outputs import TRAITS

Traits = dict[str, Any]
"""By name:

- `labels`: a classifier's classes, and None for any other model.
- `head`: whether it was saved with the layer that predicts tokens. `causal_lm`: whether as a `...ForCausalLM`.
- `translator`: whether it takes languages.
- `adds_bos`: whether its tokenizer opens a text.
- `outdated`: which of its results were wrong under method 1: `chat` (all under chat wrapping), `decoder states`,
  `samples`, `scores` or `labels`.
"""

_OUTDATED = {
    **dict.fromkeys(["t5gemma", "t5gemma2"], ("decoder states",)),
    # Their tokenizers open a text with other tokens than BOS, which scoring used.
    **dict.fromkeys(["xglm", "biogpt", "glm", "glm4", "glm4_moe"], ("scores",)),
    "prophetnet": ("samples", "scores", "labels"),
}
_DOUBTFUL = {
    **dict.fromkeys(["qwen3", "qwen3_moe", "smollm3", "gpt_oss", "glm4_moe"], ("chat",)),
    **dict.fromkeys(TRANSLATORS, ("samples", "scores", "labels")),
    **dict.fromkeys(["phi3", "phimoe"], ("samples",)),
    "bart": ("labels",),
}
"""Families in which some checkpoints had wrong results. Only the files can clear one."""


def stored_traits(store: Storage, model_id: str) -> Traits:
    return {row["trait"]: json.loads(row["value"]) for row in store.records(TRAITS) if row["model_id"] == model_id}


def keep_traits(store: Storage, model_id: str, traits: Traits) -> None:
    if store.writable:
        rows = [{"model_id": model_id, "trait": name, "value": json.dumps(value)} for name, value in traits.items()]
        store.append(TRAITS, rows)


def guessed_traits(architecture: str) -> Traits:
    """For a model that format 1 stored, and whose files are not at hand."""
    outdated = [*_OUTDATED.get(architecture, ()), *_DOUBTFUL.get(architecture, ())]
    return {"outdated": outdated, "translator": architecture in TRANSLATORS}


def read_traits(folder: Path, kind: str) -> Traits:
    """Those that the files show without transformers."""
    config, generation = settings(folder, "config.json"), settings(folder, "generation_config.json")
    outdated, labels = set(_OUTDATED.get(config.get("model_type"), ())), None
    if is_classifier(config):
        names = config.get("id2label") or {str(number): f"LABEL_{number}" for number in range(2)}
        labels = head_labels([names[key] for key in sorted(names, key=int)], config.get("problem_type"))
    if re.search(r"think|<\|channel\|>", _chat_template(folder)):
        outdated.add("chat")
    if re.search(r'"(longrope|su)"', json.dumps(config)):
        outdated.add("samples")
    if kind == "encoder-decoder":
        start = config.get("decoder_start_token_id", config.get("pad_token_id", 0))
        if labels is not None or generation.get("decoder_start_token_id", start) != start:
            outdated.add("decoder states")
        if (generation or config).get("forced_bos_token_id") is not None:
            outdated.add("labels")
        elif is_translator(folder):
            outdated |= {"samples", "scores", "labels", *["decoder states"] * (config["model_type"] == "mbart")}
    causal_lm = "".join((config.get("architectures") or [])[:1]).endswith("ForCausalLM")
    abilities = {"head": has_head(config), "causal_lm": causal_lm, "translator": is_translator(folder)}
    return {"labels": labels, "outdated": sorted(outdated)} | abilities


def has_head(config: dict[str, Any]) -> bool:
    """Whether it was saved with the layer that predicts the next token."""
    names = config.get("architectures") or []
    return any(name.endswith(("ForCausalLM", "LMHeadModel", "ForConditionalGeneration", "MTModel")) for name in names)


def head_labels(names: list[str], problem: str | None) -> list[str]:
    """A head that predicts a number has none. Classes that share a name are told apart by their number."""
    if len(names) < 2 or problem == "regression":
        return []
    return [f"{name} {number}" if names.count(name) > 1 else str(name) for number, name in enumerate(names)]


def _chat_template(folder: Path) -> str:
    files = "".join(file.read_text("utf-8") for file in folder.glob("chat_template*") if file.is_file())
    return files + str(settings(folder, "tokenizer_config.json").get("chat_template"))
