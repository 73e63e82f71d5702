"""The target of `ambi probe --target variability`, and its baseline from the model's own samples."""

from dataclasses import dataclass, replace

import polars as pl

from ambiguity_nlu.api.distance_choices import DistanceChoices
from ambiguity_nlu.api.sampling_choices import SamplingChoices
from ambiguity_nlu.data import Data
from ambiguity_nlu.featurestore.models.model import Model
from ambiguity_nlu.featurestore.store import FeatureStore
from ambiguity_nlu.metrics.production_unit import with_task
from ambiguity_nlu.metrics.production_variability import variability
from ambiguity_nlu.metrics.productions import as_productions
from ambiguity_nlu.probes.targets import Number, Target


@dataclass(frozen=True)
class VariabilityTarget:
    """Both figures are `ambi variability`'s `mean` for a context: of the set H, and of the set M."""

    store: FeatureStore
    measuring: DistanceChoices
    sampling: SamplingChoices
    samples: int
    task: str | None

    def with_humans(self, datasets: list[Data]) -> tuple[Target, list[Data]]:
        (distance,) = self.measuring.chosen
        datasets = [replace(data, rows=data.rows.drop("sampled", strict=False)) for data in datasets]
        found = [_joined(data, "target", self._means(_contexts(data), [], "H")) for data in datasets]
        return Number(f"variability ({distance})"), found

    def with_samples(self, data: Data, model: Model, every_row: bool) -> Data:
        """Training rows need no samples."""
        if not self.samples:
            return data
        if model.kind == "encoder" or model.classifier:
            said = f"There is no baseline from samples, as {model.name} does not generate text."
            return replace(data, notes=[*data.notes, said])
        humans = with_task(_contexts(data), self.task, self.measuring.language)
        humans = humans if every_row else replace(humans, rows=humans.rows.filter(pl.col("split") != "train"))
        ((producer,),) = self.sampling.producers(self.store, [humans], model, "unbiased", [self.samples])
        drawn = as_productions(humans, *producer.draw(self.store, humans), producer.name)
        return _joined(data, "sampled", self._means(humans, [drawn], "M"))

    def _means(self, humans: Data, samples: list[Data], which: str) -> pl.DataFrame:
        contexts = variability(self.store, humans, samples, self.measuring.resolved(self.store, humans)).contexts
        return contexts.filter(set=which).drop_nulls("mean").select("id", "mean")


def _contexts(data: Data) -> Data:
    """One row for each context, however many templates it is under."""
    rows = data.rows.unique("id", keep="first", maintain_order=True)
    return replace(data, rows=rows.drop("prompt", "template", "prompt_hash"), templates={}, base=None)


def _joined(data: Data, name: str, means: pl.DataFrame) -> Data:
    values = pl.col("id").replace_strict(means["id"], means["mean"], default=None, return_dtype=pl.Float64)
    return replace(data, rows=data.rows.with_columns(values.alias(name)))
