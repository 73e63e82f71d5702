"""From what a user says about distances to `Distances` in a dataset's language."""

from dataclasses import dataclass
from pathlib import Path

from ambiguity_nlu.checks import check_range
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.store import FeatureStore
from ambiguity_nlu.metrics.distances.embedding import default_embedder
from ambiguity_nlu.metrics.distances.measure import DIMENSIONS, Distances, OwnDistance

ENGLISH_WORDS = r"(?i)\b(the|and|of|to|you|that|it|with|are|this|have|not|be|they|she|what|from|at|my|can|is|i)\b"
ENGLISH_SHARE = 0.06
"""Those words are about a quarter of English text, and a few percent at most of other languages."""
WORDS_TO_JUDGE = 30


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
        if not (self.language or data.language or all(self.chosen.values())):
            _check_english(data)
        language = (self.language or data.language or "en").lower()
        semantic = "semantic" in map(DIMENSIONS.get, self.chosen)
        embedder = store.embedder(str(self.embedder or default_embedder(language))) if semantic else None
        distances = Distances(self.chosen, language, self.tagger, embedder, self.embedder_tokens)
        distances.makers()
        return distances


def _check_english(data: Data) -> None:
    """An English tagger and embedder would measure any text without complaint, and wrongly."""
    texts = data.rows["productions"].explode() if data.kind == "productions" else data.rows["utterance"]
    # A script written without spaces counts by its characters.
    words = int(texts.str.count_matches(r"[\p{Han}\p{Hiragana}\p{Thai}]|\p{L}+").sum())
    if words >= WORDS_TO_JUDGE and int(texts.str.count_matches(ENGLISH_WORDS).sum()) < ENGLISH_SHARE * words:
        raise BadInput(
            f"The texts of {data.name} do not look English, and the distances depend on the language. "
            "Give its code with --language, such as de, or en if they are English after all."
        )
