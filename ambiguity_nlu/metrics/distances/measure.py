"""Names a set of distances, and measures them among a set of texts."""

import functools
import itertools
import math
import runpy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

import numpy as np
import polars as pl

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.models.model import Model
from ambiguity_nlu.featurestore.store import FeatureStore
from ambiguity_nlu.metrics.distances import embedding, tagging
from ambiguity_nlu.metrics.distances.ngrams import Ngrams, Sequences

OwnDistance = Callable[[str, str], float | None]
Distance = str | OwnDistance
Matrix = Callable[..., np.ndarray]
"""From positions (left, right) to their distances, NaN where undefined. From (left) alone, only i < j is promised."""

DIMENSIONS = {
    **{f"{dimension}-{n}": dimension for dimension in ("lexical", "syntactic") for n in (1, 2, 3)},
    "cosine": "semantic",
    "euclidean": "semantic",
}
HEADLINE = ("lexical-1", "syntactic-2", "cosine")
MAX_PRODUCTIONS = 2_000
"""For one context, from one producer. The number of pairs is its square."""


@dataclass(frozen=True)
class Distances:
    chosen: dict[str, OwnDistance | None]
    """Each distance by name, with its function where it is the user's own."""
    language: str = "en"
    tagger: str = tagging.HANTA
    embedder: Model | None = None
    """For the semantic distances."""
    embedder_tokens: int | None = None

    @staticmethod
    def choose(distances: Distance | Sequence[Distance]) -> dict[str, OwnDistance | None]:
        """From built-in names, `all`, functions, and `FILE.py:FUNCTION`."""
        chosen: dict[str, OwnDistance | None] = {}
        for distance in [distances] if isinstance(distances, str) or callable(distances) else distances:
            if distance == "all":
                chosen |= dict.fromkeys(DIMENSIONS)
            elif isinstance(distance, str) and distance in DIMENSIONS:
                chosen[distance] = None
            else:
                function = distance if callable(distance) else _function_in_file(distance)
                name = getattr(function, "__name__", "own").strip("<>")
                if name in chosen or name in DIMENSIONS:
                    raise BadInput(f"Two distances are named {name!r}. Give your function another name.")
                chosen[name] = function
        if not chosen:
            raise BadInput(f"Name at least one distance: {', '.join(DIMENSIONS)} or all.")
        return chosen

    def makers(self) -> dict[str, str]:
        """The tokenizer, tagger or embedder behind each distance. Refuses an unusable one, before any long work."""

        @functools.cache
        def maker(dimension: str | None) -> str:
            if dimension == "lexical":
                return tagging.tokenizer_identity(self.language)
            if dimension == "syntactic":
                return tagging.tagger_identity(self.tagger, self.language)
            if dimension == "semantic" and self.embedder:
                embedding.recipe(self.embedder.name, self.embedder.modules)
                return self.embedder.name
            return "own function"

        return {name: maker(DIMENSIONS.get(name)) for name in self.chosen}

    def among(self, store: FeatureStore, texts: Sequence[str]) -> Iterator[tuple[str, Matrix]]:
        """Each distance's name, and a function that measures it between `texts` given by position."""

        @functools.cache
        def sequences(dimension: str) -> Sequences:
            if dimension == "syntactic":
                return Sequences(tagging.tags(store, texts, self.language, self.tagger))
            return Sequences(tagging.tokens(store, texts, self.language).list.eval(pl.element().str.to_lowercase()))

        vectors = embedding.embeddings(store, texts, self.embedder, self.embedder_tokens) if self.embedder else None
        for name, function in self.chosen.items():
            if function:
                yield name, _pair_by_pair(name, function, texts)
            elif DIMENSIONS[name] == "semantic" and vectors is not None:
                yield name, functools.partial(embedding.cosine if name == "cosine" else embedding.euclidean, vectors)
            else:
                yield name, Ngrams(sequences(DIMENSIONS[name]), int(name[-1]))


def place(texts: Iterable[str], known: dict[str, int]) -> np.ndarray:
    """The texts' positions in `known`, which gains those that it lacks. An accent is the same however it is encoded."""
    return np.array([known.setdefault(normalize("NFC", text), len(known)) for text in texts], dtype=np.int64)


def positions(sets: Iterable[Sequence[str]], known: dict[str, int]) -> list[np.ndarray]:
    """`place` for each context's productions."""
    found = []
    for texts in sets:
        if len(texts) > MAX_PRODUCTIONS:
            raise BadInput(
                f"A context has {len(texts):,} productions, and the limit is {MAX_PRODUCTIONS:,}. Use fewer."
            )
        found.append(place(texts, known))
    return found


def _function_in_file(spec: str) -> OwnDistance:
    file, _, name = spec.rpartition(":")
    if not file.endswith(".py"):
        raise BadInput(f"Unknown distance {spec!r}. Choose from {', '.join(DIMENSIONS)}, all, or FILE.py:FUNCTION.")
    if not Path(file).is_file():
        raise BadInput(f"The distance {spec!r} names a file that does not exist.")
    function: OwnDistance | None = runpy.run_path(file).get(name)
    if not callable(function):
        raise BadInput(f"{file} has no function {name!r}. It should take two strings and return a number.")
    return function


def _pair_by_pair(name: str, function: OwnDistance, texts: Sequence[str]) -> Matrix:
    @functools.lru_cache(maxsize=1 << 18)
    def distance(i: int, j: int) -> float:
        try:
            result = function(texts[i], texts[j])
            value = math.nan if result is None else float(result)
        except Exception as error:
            raise BadInput(f"The distance {name} failed on {texts[i]!r} and {texts[j]!r}: {error!r}") from error
        return value if math.isfinite(value) else math.nan

    def matrix(left: np.ndarray, right: np.ndarray | None = None) -> np.ndarray:
        rows, columns = list(enumerate(left.tolist())), list(enumerate((left if right is None else right).tolist()))
        values = np.zeros((len(rows), len(columns)))
        pairs = itertools.combinations(rows, 2) if right is None else itertools.product(rows, columns)
        for (row, i), (column, j) in pairs:
            values[row, column] = distance(i, j)
        return values

    return matrix
