"""`FeatureStore`: the facade. It resolves what users name, hands typed values down, and adds up the counts."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from ambiguity_nlu.builders.door import Door, Source
from ambiguity_nlu.checks import check_range, checked
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import ModelError
from ambiguity_nlu.featurestore.compute import dataset_prompts
from ambiguity_nlu.featurestore.compute.counts import PROMPTS, Counts
from ambiguity_nlu.featurestore.compute.extraction import fill_parts, fill_vectors
from ambiguity_nlu.featurestore.compute.imported import Imported, check_imported, find_imported
from ambiguity_nlu.featurestore.compute.label_scores import Labelling, fill_labels
from ambiguity_nlu.featurestore.compute.passages import Window, score_passages
from ambiguity_nlu.featurestore.compute.request import Request
from ambiguity_nlu.featurestore.compute.resolution import resolve
from ambiguity_nlu.featurestore.compute.runner import Runner
from ambiguity_nlu.featurestore.compute.sampling import Sampling, fill_samples, read_samples, stored_samples
from ambiguity_nlu.featurestore.compute.scoring import Join, score_utterances
from ambiguity_nlu.featurestore.compute.selection import Selection, read_vectors, select
from ambiguity_nlu.featurestore.compute.workers import Shard, Workers, in_shard
from ambiguity_nlu.featurestore.models.model import Layers, Model
from ambiguity_nlu.featurestore.models.model_sources import locate
from ambiguity_nlu.featurestore.models.runtime import Runtime
from ambiguity_nlu.featurestore.models.sentence_modules import sentence_modules
from ambiguity_nlu.featurestore.models.variants import Variant
from ambiguity_nlu.featurestore.storage import snapshots
from ambiguity_nlu.featurestore.storage.keys import Pooling
from ambiguity_nlu.featurestore.storage.mapped_rows import streamed
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.template import RAW, Templates
from ambiguity_nlu.truncation import UNCUT, Truncation

if TYPE_CHECKING:
    from torch import Tensor

    from ambiguity_nlu.featurestore.compute.torch_dataset import StoredVectors

ModelName = str | Path | Model


class FeatureStore(Storage):
    """A folder of model results that any number of processes read and write at once.

    `path` defaults to AMBI_STORE, else to a folder in the user's data directory. `cluster` is a dask scheduler's
    address, a Client or cluster, or a number of local workers. With `bos`, a decoder begins every text that it
    continues or scores with its start token. The rest say how models run: see docs/models.md.
    """

    @checked
    def __init__(
        self,
        path: str | Path | None = None,
        *,
        dtype: object = None,
        device: object = None,
        device_map: str | None = None,
        trust_remote_code: bool = False,
        bos: bool = True,
        cluster: Any = None,
    ) -> None:
        super().__init__(path)
        self.runtime = Runtime(_name(dtype), _name(device), device_map, trust_remote_code, bos)
        self.runner = Runner(self, self.runtime, Workers(cluster))
        self.counts = Counts()
        """What the calls on this object have computed and reused so far. Nothing in the package reads it back."""
        self._counting = threading.Lock()

    @classmethod
    def of(cls, store: "FeatureStore | str | Path | None") -> "FeatureStore":
        return store if isinstance(store, FeatureStore) else cls(store)

    def __repr__(self) -> str:
        return f"FeatureStore({str(self.path)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(FeatureStore, **vars(self.runtime)), (self.path,)

    def counted(self, counts: Counts) -> Counts:
        with self._counting:
            self.counts += counts
        return counts

    @checked
    def model(self, model: ModelName, dtype: object = None, head: bool = False) -> Model:
        """The model that a Hub name (`NAME` or `NAME@REVISION`), a folder or a `model_id` stands for.

        `head` says that it is about to predict tokens, so that a new model is loaded only once.
        """
        if isinstance(model, Model):
            return model if _name(dtype) in (None, model.dtype) else self.model(model.id, dtype)
        return resolve(self.runner, str(model), _name(dtype) or self.runtime.dtype, head=head)

    def embedder(self, name: str) -> Model:
        """A measuring instrument, which the dtype of the model under study does not reach."""
        found = resolve(self.runner, name, None, usual="float32")
        # Its recipe is in no key, and a cache that another library filled may have lacked it at first.
        sources = locate(self.runner.aliases, found.name, found.content, download=False)
        if sources and not sentence_modules(sources.folder):
            sources = locate(self.runner.aliases, found.name, found.content, download=True)
        return replace(found, modules=sentence_modules(sources.folder) or found.modules) if sources else found

    def language_model(self, model: ModelName, language: str | None = None) -> Model:
        """`language` is what a multilingual translator writes, unless its name says. Other models ignore it."""
        found = self.model(model, head=True)
        if found.kind == "encoder" or found.classifier:
            raise ModelError(
                f"{found.name} is {'a classifier' if found.classifier else 'an encoder'}, which gives no probability "
                "to a next token. Name a decoder or an encoder-decoder, such as openai-community/gpt2."
            )
        if language and found.traits.get("translator") and not Variant.of(found.content).target:
            return self.model(f"{found.id}#{language}", head=True)
        return found

    def generator(self, model: ModelName, language: str | None = None) -> Model | Imported:
        imported = find_imported(self.runner.aliases, model) if isinstance(model, str) else None
        return imported or self.language_model(model, language)

    def on_disk(self, model: Model) -> bool:
        """Whether it can be run without a download."""
        return locate(self.runner.aliases, model.name, model.content, download=False) is not None

    @checked
    def activations(
        self,
        prompts: Source,
        model: ModelName,
        layers: Layers = None,
        pooling: Pooling = "last",
        template: Templates | None = None,
        truncate: bool | str | None = None,
        dtype: object = None,
        allow_empty: bool = False,
    ) -> "Tensor | Any":
        """A tensor [prompts, layers, width] in the order asked, computing only what is missing.

        `prompts` is any DATA, a list of texts, or for a classifier a list of pairs of texts. With `pooling="none"`, the
        result is a list with one tensor [tokens, layers, width] for each prompt. `template` is recorded as the one that
        made the prompts, and decides on chat wrapping. `truncate` names the part of an over-long prompt to keep: `end`,
        `start`, or as in `start:100`.
        """
        request = self.request(prompts, model, layers, pooling, template, truncate, dtype)
        vectors, counts = read_vectors(self.runner, replace(request, allow_empty=allow_empty))
        self.counted(counts)
        return vectors

    @checked
    def batches(
        self,
        prompts: Source,
        model: ModelName,
        size: int = 1024,
        *,
        layers: Layers = None,
        pooling: Pooling = "last",
        template: Templates | None = None,
        truncate: bool | str | None = None,
        dtype: object = None,
    ) -> "Iterator[Tensor]":
        """What `activations` gives, `size` prompts at a time, for selections larger than memory."""
        check_range("size", size, 1, 2**31)
        selection = self._select(self.request(prompts, model, layers, pooling, template, truncate, dtype))
        return (selection.read(slice(start, start + size)) for start in range(0, len(selection.places.row), size))

    @checked
    def torch_dataset(
        self,
        prompts: Source,
        model: ModelName,
        *,
        layers: Layers = None,
        pooling: Pooling = "last",
        template: Templates | None = None,
        truncate: bool | str | None = None,
        dtype: object = None,
    ) -> "StoredVectors":
        """A torch Dataset of what `activations` gives, which reads each item from disk when it is asked for."""
        from ambiguity_nlu.featurestore.compute.torch_dataset import StoredVectors

        return StoredVectors(self._select(self.request(prompts, model, layers, pooling, template, truncate, dtype)))

    @checked
    def extract(
        self,
        prompts: Source,
        model: ModelName,
        layers: Layers = None,
        pooling: Pooling = "last",
        template: Templates | None = None,
        truncate: bool | str | None = None,
        dtype: object = None,
        shard: Shard | None = None,
    ) -> Counts:
        """Compute what `activations` with the same arguments would lack, and read nothing."""
        request = self.request(prompts, model, layers, pooling, template, truncate, dtype)
        return self.fill(request.only(in_shard(request.keys.prompts, shard)) if shard else request)

    @checked
    def extract_data(
        self,
        data: Source,
        model: ModelName,
        layers: Layers = None,
        pooling: Pooling | None = None,
        truncate: bool | str | None = None,
        shard: Shard | None = None,
    ) -> Counts:
        """Extract a dataset's prompts and snapshot its rows, which then show in the `features` view."""
        prompted = streamed(Door(snapshot=self.dataset).prompted(data, None), self)
        return self.fill_data(prompted, self.model(model), layers, pooling, truncate, shard, True)[1]

    def fill_data(
        self,
        data: Data,
        model: Model,
        layers: Layers,
        pooling: Pooling | None,
        truncate: bool | str | None,
        shard: Shard | None,
        label_scores: bool,
    ) -> tuple[str, Counts]:
        """`extract_data` for what is resolved already. Returns its name in SQL, and the counts of its prompts."""
        data, pooling = self.inputs(data, model), pooling or model.default_pooling
        labels = self.labels_for(data, model) if label_scores else ()
        if labels and not (self.writable and self.on_disk(model)):
            labels = ()  # Stored states are still a hit where the model is gone or the store is read-only.
        chosen = np.array(in_shard(data.rows["prompt"].to_list(), shard), bool) if shard else None
        cut, asked = Truncation.parse(truncate), model.layers(layers, pooling)
        counts = self.counted(
            fill_parts(self.runner, dataset_prompts.Slices(data, model, pooling, cut, asked, labels, chosen))
        )
        return self.snapshot(data, model.id).name, counts[PROMPTS]

    def inputs(self, data: Data, model: Model) -> Data:
        """The data as this model reads it: a classifier takes each row's own text or pair, with no template."""
        return dataset_prompts.as_read_by(model, data)

    def labels_for(self, data: Data, model: Model) -> tuple[str, ...]:
        """The labels that this model scores for this data: a classifier's own, or the task's, or none."""
        return dataset_prompts.labels_for(model, data)

    def request(
        self,
        prompts: Source,
        model: ModelName,
        layers: Layers = None,
        pooling: Pooling = "last",
        template: Templates | None = None,
        truncate: bool | str | None = None,
        dtype: object = None,
    ) -> Request:
        """The arguments of `activations`, resolved and keyed."""
        truncation, model = Truncation.parse(truncate), self.model(model, dtype)
        texts, own = dataset_prompts.prompts_of(Door(snapshot=self.dataset), prompts, model)
        return Request.of(model, texts, template or own, pooling, truncation, layers)

    def fill(self, request: Request, labels: Sequence[Sequence[str]] | None = None) -> Counts:
        """Compute the missing vectors, and in the same pass the scores of each prompt's `labels`."""
        return self.counted(fill_vectors(self.runner, request.with_labels(labels)))

    def read(self, request: Request) -> "Tensor":
        """Vectors that `fill` has counted already."""
        vectors: Tensor = read_vectors(self.runner, request)[0]
        return vectors

    def samples(
        self, model: Model | Imported, prompts: Sequence[str], sampling: Sampling
    ) -> tuple[pl.DataFrame, Counts]:
        """The samples of these rendered prompts, by prompt and number, drawing only those that are missing."""
        if isinstance(model, Imported):
            counts = check_imported(self, model, prompts, sampling)
        else:
            counts = fill_samples(self.runner, model, prompts, sampling)
        return self.stored_samples(model, prompts, sampling), self.counted(counts)

    def stored_samples(self, model: Model | Imported, prompts: Sequence[str], sampling: Sampling) -> pl.DataFrame:
        """Those that the store holds, with none drawn."""
        if isinstance(model, Imported):
            return read_samples(self, model.id, prompts, sampling)
        return stored_samples(self.runner, model, prompts, sampling)

    def surprisal(
        self,
        model: Model,
        contexts: Sequence[str],
        texts: Sequence[str],
        join: Join = "space",
        cut: Truncation = UNCUT,
        entropy: bool = False,
    ) -> pl.DataFrame:
        """A row for each text after its context. With `entropy`, rows that were stored without it do not count."""
        rows, counts = score_utterances(self.runner, model, contexts, texts, join, cut, entropy)
        self.counted(counts)
        return rows

    def passages(
        self, model: Model, contexts: Sequence[str], texts: Sequence[str], join: Join, window: Window
    ) -> pl.DataFrame:
        """What `surprisal` gives, for texts of any length: the `window` slides over those that do not fit it."""
        rows, counts = score_passages(self.runner, model, contexts, texts, join, window)
        self.counted(counts)
        return rows

    def label_logprobs(
        self, model: Model, prompts: Sequence[str], labels: Sequence[str], by: Templates = RAW, cut: Truncation = UNCUT
    ) -> np.ndarray:
        """[prompts, labels]: the log-probability of each whole label as the answer, or of a classifier's class."""
        labelling = Labelling.alike(model, prompts, by, labels, cut)
        self.counted(fill_labels(self.runner, labelling))
        return labelling.logprobs(self.runner).reshape(len(prompts), len(labels))

    def stored_label_logprobs(
        self, model: Model, prompts: Sequence[str], labels: Sequence[str], by: Templates = RAW, cut: Truncation = UNCUT
    ) -> np.ndarray | None:
        """As `label_logprobs`, or None where the store lacks any. It runs nothing and counts nothing."""
        found = Labelling.alike(model, prompts, by, labels, cut).logprobs(self.runner)
        return None if np.isnan(found).any() else found.reshape(len(prompts), len(labels))

    def snapshot(self, data: Data, *model_ids: str) -> snapshots.Snapshot:
        """Keep a dataset's rows, and note which models were run on them. Returns its name in SQL, and its id."""
        return snapshots.save(self, data, model_ids)

    def dataset(self, config: str) -> Data | None:
        """A config's latest snapshot."""
        return snapshots.load(self, config)

    def _select(self, request: Request) -> Selection:
        selection, counts = select(self.runner, request)
        self.counted(counts)
        return selection


Store = FeatureStore | str | Path | None


def _name(given: object) -> str | None:
    """Of a dtype or a device, which may be torch's own."""
    return None if given is None else str(given).removeprefix("torch.")
