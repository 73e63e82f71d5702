"""From what a user says about distances to `Distances` in a dataset's language."""

from dataclasses import dataclass
from pathlib import Path

from ambiguity_nlu.catalog.generation import NEXT_WORD
from ambiguity_nlu.checks import check_range
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.store import FeatureStore
from ambiguity_nlu.metrics.distances.embedding import default_embedder
from ambiguity_nlu.metrics.distances.measure import DIMENSIONS, Distances, OwnDistance
from ambiguity_nlu.metrics.text_language import language_of

NEEDS_SEVERAL_WORDS = ("lexical-2", "lexical-3", "syntactic-2", "syntactic-3")


@dataclass(frozen=True)
class DistanceChoices:
    chosen: dict[str, OwnDistance | None]
    language: str | None
    tagger: str
    embedder: str | Path | None
    embedder_tokens: int | None

    def resolved(self, store: FeatureStore, data: Data) -> Distances:
        """Refuses an unusable tagger or embedder, before any sample is drawn."""
        check_range("embedder_tokens", self.embedder_tokens, 3, 2**20)
        chosen = self.chosen
        if data.task == NEXT_WORD:
            chosen = {name: own for name, own in chosen.items() if name not in NEEDS_SEVERAL_WORDS}
            if not chosen:
                raise BadInput(
                    f"Single words have no {' or '.join(self.chosen)}. Choose lexical-1, syntactic-1 or cosine."
                )
        language = (self.language or ("en" if all(chosen.values()) else language_of(data))).lower()
        semantic = "semantic" in map(DIMENSIONS.get, chosen)
        embedder = store.embedder(str(self.embedder or default_embedder(language))) if semantic else None
        distances = Distances(chosen, language, self.tagger, embedder, self.embedder_tokens)
        distances.makers()
        return distances
