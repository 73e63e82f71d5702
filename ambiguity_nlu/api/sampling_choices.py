"""From what a user says about sampling to `Producer`s, with the defaults that follow from the task and the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ambiguity_nlu.builders.door import TemplateName, several
from ambiguity_nlu.catalog import generation
from ambiguity_nlu.catalog.resolve import resolve
from ambiguity_nlu.checks import check_range
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.compute.imported import Imported, imported_sampling
from ambiguity_nlu.featurestore.compute.sampling import MAX_NEW_TOKENS, Sampling
from ambiguity_nlu.featurestore.engine.decoding import Decoding
from ambiguity_nlu.featurestore.engine.stops import STOPS
from ambiguity_nlu.featurestore.models.model import Model
from ambiguity_nlu.featurestore.store import FeatureStore, ModelName
from ambiguity_nlu.metrics.productions import Producer
from ambiguity_nlu.progress import note
from ambiguity_nlu.template import Chat, Template
from ambiguity_nlu.truncation import Truncation

Models = ModelName | Sequence[ModelName]
Decodings = str | Decoding | Sequence[str | Decoding]
Task = Literal["translation", "simplification", "dialogue", "story", "text", "next-word"]
MAX_WORD_TOKENS = 20


@dataclass(frozen=True)
class SamplingChoices:
    template: TemplateName | None
    chat: bool | Chat
    stop: str | None
    max_new_tokens: int | None
    seed: int
    truncation: Truncation

    def __post_init__(self) -> None:
        check_range("max_new_tokens", self.max_new_tokens, 1, 32_768)
        check_range("seed", self.seed, 0, 2**32 - 1)
        if self.stop not in (None, *STOPS):
            raise BadInput(f"Unknown stop rule {self.stop!r}. Choose from: {', '.join(STOPS)}.")

    def producers(
        self, store: FeatureStore, datasets: Sequence[Data], models: Models, decodings: Decodings, n: Sequence[int]
    ) -> list[list[Producer]]:
        """For each dataset and its `n`, every model under every decoding. A model is downloaded after the checks."""
        parsed = list(dict.fromkeys(map(Decoding.parse, several(decodings))))
        given = [] if self.template is None else resolve([self.template], generation.TEMPLATES)
        if len(given) > 1:
            raise BadInput(
                f"Samples are drawn under one template at a time: {', '.join(generation.TEMPLATES)}, or yours."
            )
        producers = []
        for data, size in zip(datasets, n, strict=True):
            found = {model_label(model): store.generator(model, target_language(data)) for model in several(models)}
            producers.append(
                [
                    Producer(f"{name} {decoding}", model, self._sampling(data, model, given, decoding, size))
                    for name, model in found.items()
                    for decoding in parsed
                ]
            )
            for producer in producers[-1][:: len(parsed)]:
                note(producer.prompting(data))
        return producers

    def _sampling(
        self, data: Data, model: Model | Imported, given: list[Template], decoding: Decoding, n: int
    ) -> Sampling:
        if isinstance(model, Imported):
            return imported_sampling(n, decoding, self.seed)
        instructed = bool(self.chat) or any(each.chat for each in given) or model.kind == "encoder-decoder"
        template = (
            given[0] if given else generation.default_template(data.task, model.name, model.architecture, instructed)
        )
        stop = self.stop or generation.default_stop(data.task, template, instructed)
        cap = self.max_new_tokens or data.max_new_tokens or (MAX_WORD_TOKENS if stop == "word" else MAX_NEW_TOKENS)
        return Sampling(n, template.in_chat(self.chat), decoding, stop, cap, self.seed, self.truncation)


def target_language(data: Data) -> str | None:
    """What a multilingual translator is to write in."""
    return data.language if data.task == "translation" else None


def model_label(model: ModelName) -> str:
    return model.name if isinstance(model, Model) else str(model)


def remember(store: FeatureStore, datasets: Sequence[Data], producers: Sequence[Sequence[Producer]]) -> None:
    """Record which generators are run on each dataset, by which a push or a removal finds its samples."""
    for data, own in zip(datasets, producers, strict=True):
        store.snapshot(data, *dict.fromkeys(producer.model.id for producer in own))


def prompts_used(datasets: Sequence[Data], producers: Sequence[Sequence[Producer]]) -> list[str]:
    return [producer.prompting(data) for data, own in zip(datasets, producers, strict=True) for producer in own]
