"""Sentence embeddings from the store, pooled as the embedder's own modules.json says."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ambiguity_nlu.errors import ModelError
from ambiguity_nlu.featurestore.models.model import Model
from ambiguity_nlu.featurestore.storage.keys import Pooling
from ambiguity_nlu.featurestore.store import FeatureStore

ENGLISH = "sentence-transformers/all-distilroberta-v1"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

# Dividing by the root of the length, not the length, gives the same direction.
POOLINGS: dict[str, Pooling] = {
    "mean": "mean",
    "mean_sqrt_len": "mean",
    "cls": "first",
    "max": "max",
    "lasttoken": "last",
}


@dataclass(frozen=True)
class Recipe:
    """How an embedder turns token states into one vector."""

    pooling: Pooling = "mean"
    max_tokens: int | None = None
    lower_case: bool = False
    prompt: str = ""
    """What it puts before every text."""


def default_embedder(language: str) -> str:
    return ENGLISH if language == "en" else MULTILINGUAL


def recipe(name: str, modules: Sequence[dict[str, Any]] | None, causal: bool = False) -> Recipe:
    """Follow modules.json, or refuse. Without one, pool as sentence-transformers does: a causal LM by its end."""
    if modules is None:
        return Recipe("last" if causal else "mean")
    kinds = [module["type"].rpartition(".")[2] for module in modules]
    configs = {kind: module.get("config") or {} for kind, module in zip(kinds, modules, strict=True)}
    advice = "Name another --embedder, or wrap this one in a distance function of your own."
    foreign = [module["type"] for module in modules if not module["type"].startswith("sentence_transformers.")]
    if foreign or kinds not in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"]):
        raise ModelError(
            f"The embedder {name} consists of {', '.join(foreign or kinds)}, and only Transformer, Pooling and "
            f"Normalize can be followed. {advice}"
        )
    modes = configs["Pooling"].get("pooling_mode") or [
        key.removeprefix("pooling_mode_").removesuffix("_tokens").removesuffix("_token")
        for key, on in configs["Pooling"].items()
        if key.startswith("pooling_mode_") and on
    ]
    mode = (modes if isinstance(modes, str) else " and ".join(modes)).removesuffix("_tokens")
    if mode not in POOLINGS:
        raise ModelError(f"The embedder {name} pools by {mode or 'no stated rule'}, which is not supported. {advice}")
    text = configs["Transformer"]
    if text.get("prompt") and not configs["Pooling"].get("include_prompt", True):
        raise ModelError(f"The embedder {name} leaves its prompt out of the pooling, which is not supported. {advice}")
    return Recipe(POOLINGS[mode], text.get("max_seq_length"), bool(text.get("do_lower_case")), text.get("prompt") or "")


def embeddings(store: FeatureStore, texts: Sequence[str], model: Model, max_tokens: int | None = None) -> np.ndarray:
    """Unit vectors [texts, width]. A text keeps its first `max_tokens` tokens, by default the embedder's own limit."""
    steps = recipe(model.name, model.modules, model.kind == "decoder" and model.traits.get("causal_lm", False))
    if steps.pooling == "last" and model.kind == "encoder-decoder":
        raise ModelError(f"The embedder {model.name} pools its encoder's last token, which is not supported.")
    limit = max_tokens or (steps.max_tokens if (steps.max_tokens or 0) <= model.max_tokens else None)
    states = store.activations(
        [text.lower() if steps.lower_case else text for text in (steps.prompt + text.strip() for text in texts)],
        model,
        layers=[-1],
        pooling=steps.pooling,
        truncate=f"start:{limit}" if limit else "start",
        allow_empty=True,
    )
    vectors: np.ndarray = states[:, 0].float().numpy()
    with np.errstate(invalid="ignore"):
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def cosine(vectors: np.ndarray, left: np.ndarray, right: np.ndarray | None = None) -> np.ndarray:
    """1 - u.v between the unit vectors at two lists of positions, or within one list."""
    a = vectors[left].astype(np.float64)
    b = a if right is None else vectors[right].astype(np.float64)
    # Half the squared difference is the same for unit vectors, and is not thrown off by their float32 lengths.
    distances: np.ndarray = np.add.outer(np.einsum("ij,ij->i", a, a), np.einsum("ij,ij->i", b, b)) / 2 - a @ b.T
    distances[distances < 1e-12] = 0
    return distances


def euclidean(vectors: np.ndarray, left: np.ndarray, right: np.ndarray | None = None) -> np.ndarray:
    return np.sqrt(2 * cosine(vectors, left, right))
