"""What the three metrics share: how DATA is read, how alternatives are sampled, and how texts are compared."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ambiguity_nlu.builders.door import load_data
from ambiguity_nlu.data import Data, Kind
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.compute.sampling import Decoding
from ambiguity_nlu.featurestore.models.runtime import Counts
from ambiguity_nlu.featurestore.store import FeatureStore
from ambiguity_nlu.metrics.alternatives import Alternatives
from ambiguity_nlu.metrics.distances.measure import MAX_PRODUCTIONS, Distances, OwnDistance
from ambiguity_nlu.metrics.distances.tagging import HANTA
from ambiguity_nlu.metrics.productions import as_productions, first_contexts, sample
from ambiguity_nlu.progress import note
from ambiguity_nlu.reports import page

Source = str | Path | Data | pl.DataFrame
Tables = Mapping[str, Callable[[], pl.DataFrame]]
"""What a run can give, by name. Each is made only when it is asked for."""

ENGLISH_WORDS = r"(?i)\b(the|and|of|to|you|that|it|with|are|this|have|not|be|they|she|what|from|at|my|can|is|i)\b"
ENGLISH_SHARE = 0.06
"""Those words are about a quarter of English text, and a few percent at most of other languages."""
WORDS_TO_JUDGE = 30


@dataclass(frozen=True)
class Study:
    """The options that `variability`, `information_value` and `psychometrics` all take."""

    store: FeatureStore | str | Path | None = None
    sources: str | Path | None = None
    columns: Any = None
    """Which columns of your own file hold what, as for `load_data`."""
    split: str | None = None
    limit: int | None = None
    """Use only this many contexts."""

    decoding: str | Decoding | Sequence[str | Decoding] = "unbiased"
    template: str | None = None
    chat: bool = False
    stop: str | None = None
    max_new_tokens: int | None = None
    truncate: bool = False
    """Keep the end of a context that exceeds the model's window, instead of refusing it."""
    seed: int = 0
    """For the samples, the intervals and the cross-validation."""

    language: str | None = None
    """Of the productions or utterances. None: the dataset's own."""
    tagger: str = HANTA
    """`hanta`, or the name or folder of a spaCy pipeline."""
    embedder: str | None = None
    embedder_tokens: int | None = None
    """Embed only this many tokens of a text. None: the embedder's own limit."""

    report: str | Path | None = None
    """An .html page, or the figures alone as .png or .pdf."""
    command: str | None = None
    """What made the report, for its foot."""

    def __post_init__(self) -> None:
        if self.report:
            page.check_path(self.report)

    @cached_property
    def opened(self) -> FeatureStore:
        return FeatureStore.of(self.store)

    def load(self, sources: Source | Sequence[Source], kind: Kind) -> list[Data]:
        reading: dict[str, Any] = {"store": self.opened, "sources": self.sources, "kind": kind, "columns": self.columns}
        loaded = [first_contexts(load_data(source, **reading), self.limit, self.split) for source in several(sources)]
        names = [data.name for data in loaded]
        if not names or len(set(names)) < len(names):
            raise BadInput(f"Give one or more datasets with different names, not {names}.")
        return loaded

    def distances(self, data: Data, chosen: dict[str, OwnDistance | None]) -> Distances:
        """The chosen distances in the language of `data`, checked before any sample is drawn."""
        language = self.language or data.info.get("language")
        if not language and not all(chosen.values()):
            _check_english(data)
        distances = Distances(chosen, (language or "en").lower(), self.tagger, self.embedder, self.embedder_tokens)
        distances.makers(self.opened)
        return distances

    def generators(self, models: str | Sequence[str]) -> list[tuple[str, Decoding]]:
        decodings = [Decoding.parse(str(decoding)) for decoding in several(self.decoding)]
        return list(dict.fromkeys(itertools.product(several(models), decodings)))

    def samples(self, data: Data, model: str, decoding: Decoding, n: int) -> Data:
        prompts, samples, producer = self._sample(data, model, decoding, n, out_of_context=False)
        return as_productions(data, prompts, samples, producer)

    def alternatives(
        self, data: Data, models: str | Sequence[str], n: int, out_of_context: bool
    ) -> Iterator[tuple[Alternatives, Alternatives | None]]:
        """For each model and decoding: samples from each item's context, and from the empty one."""

        def draw(model: str, decoding: Decoding, out_of_context: bool) -> Alternatives:
            prompts, samples, producer = self._sample(data, model, decoding, n, out_of_context)
            sets = samples.group_by("prompt", maintain_order=True).agg("text")
            place = {prompt: number for number, prompt in enumerate(sets["prompt"])}
            return Alternatives(producer, sets["text"], np.array([place[prompt] for prompt in prompts]))

        for model, decoding in self.generators(models):
            inside = draw(model, decoding, False)
            try:
                outside = draw(model, decoding, True) if out_of_context else None
            except BadInput as error:
                raise BadInput(f"{error} Or do without the empty context: --no-out-of-context.") from None
            yield inside, outside

    def _sample(
        self, data: Data, model: str, decoding: Decoding, n: int, out_of_context: bool
    ) -> tuple[list[str], pl.DataFrame, str]:
        """Each row's prompt, their samples and who produced them. Says whether the generator had to run."""
        if not 1 <= n <= MAX_PRODUCTIONS:
            raise BadInput(f"The number of samples must be from 1 to {MAX_PRODUCTIONS:,}, not {n:,}.")
        names = ("template", "chat", "stop", "max_new_tokens", "truncate", "seed")
        options = {name: getattr(self, name) for name in names}
        store, producer = self.opened, f"{getattr(model, 'name', model)} {decoding}"
        before = store.counts
        prompts, samples = sample(store, data, model, n, decoding, out_of_context=out_of_context, **options)
        counts = Counts(store.counts.computed - before.computed, store.counts.reused - before.reused)
        note(f"{data.name}: samples{' out of context' * out_of_context} by {producer}: {counts}")
        return prompts, samples, producer

    def write_report(self, title: str, sections: Callable[[], Sequence[page.Section]]) -> None:
        if self.report:
            for path in page.write(self.report, title, sections(), self.command):
                note(f"Wrote {path}")


def several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def check_tables(table: str | Sequence[str], choices: Sequence[str]) -> None:
    for name in several(table):
        if name not in choices:
            raise BadInput(f"There is no table {name!r}. Choose from {', '.join(choices)}.")


def pick(table: str | Sequence[str], makers: Tables) -> Any:
    """One frame for one name, and a list of frames for several."""
    return makers[table]() if isinstance(table, str) else [makers[name]() for name in table]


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
