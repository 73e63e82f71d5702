"""What a model reads of a dataset's rows, and which of them get label scores."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ambiguity_nlu.builders.door import Door, Source, holds_texts
from ambiguity_nlu.builders.own.own_table import is_frame
from ambiguity_nlu.builders.rendering import under_templates
from ambiguity_nlu.catalog.templates import MOST_OPTIONS
from ambiguity_nlu.data import Data
from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.compute.request import Request
from ambiguity_nlu.featurestore.models.model import Model
from ambiguity_nlu.featurestore.storage.keys import Pooling
from ambiguity_nlu.featurestore.storage.mapped_rows import slices
from ambiguity_nlu.featurestore.storage.segments import Array
from ambiguity_nlu.template import PAIR_MARK, Template, Templates
from ambiguity_nlu.truncation import Truncation

SLICE_PROMPTS = 32_768


def own_template(fields: Sequence[str]) -> Template:
    """A classifier's text or pair of texts, with no wording around them."""
    return Template("own-text" if len(fields) == 1 else "own-pair", PAIR_MARK.join(f"{{{name}}}" for name in fields))


def as_read_by(model: Model, data: Data) -> Data:
    """For a classifier, each item once as its own input. Data under templates that the user chose is left so."""
    if not model.classifier or data.base is not None or not data.fields:
        return data
    if len(data.fields) > 2:
        raise BadInput(
            f"{model.name} is a classifier, which reads one text or a pair, and {data.name} has "
            f"{', '.join(data.fields)}. Join them as it was trained, with --template."
        )
    items = replace(data, rows=data.rows.unique("id", keep="first", maintain_order=True), base=data)
    return under_templates(items, [own_template(data.fields)], False)


def prompts_of(door: Door, source: Source, model: Model) -> tuple[Sequence[str], Templates]:
    """As `Door.prompts`, but a classifier reads a dataset's own texts, and takes a list of pairs."""
    if not model.classifier or holds_texts(source):
        return door.prompts(source)
    if isinstance(source, list | tuple) and all(isinstance(pair, list | tuple) for pair in source):
        for number, pair in enumerate(source, 1):
            if len(pair) != 2 or not all(isinstance(text, str) for text in pair):
                raise BadInput(f"Prompt {number} is not a pair of texts: {pair!r:.60}")
        return [PAIR_MARK.join(pair) for pair in source], own_template(["text", "text_pair"])
    is_table = isinstance(source, str | Path | Data | Mapping | list) or is_frame(source)
    return door.prompts(as_read_by(model, door.prompted(source, "prompts")) if is_table else source)


def labels_for(model: Model, data: Data) -> tuple[str, ...]:
    """Those whose probabilities say how sure the model is of a row. A prompt lists only so many."""
    if model.classifier:
        return model.labels
    answers = model.kind != "encoder" and model.traits.get("head", True)
    return tuple(data.task_labels) if answers and 2 <= len(data.task_labels) <= MOST_OPTIONS else ()


@dataclass(frozen=True)
class Slices:
    """A dataset's prompts as one request after another, so that memory does not grow with their number."""

    data: Data
    model: Model
    pooling: Pooling
    truncation: Truncation
    layers: list[int]
    labels: tuple[str, ...]
    """Scoring them costs a language model extra tokens, so it does that only for the rows that probes hold out."""
    chosen: Array | None = None
    """Which rows, if not all."""

    def __iter__(self) -> Iterator[Request]:
        for number, rows in enumerate(slices(self.data.rows, SLICE_PROMPTS)):
            start = number * SLICE_PROMPTS
            templates = [self.data.templates[name] for name in rows["template"]]
            request = Request.of(
                self.model, rows["prompt"].to_list(), templates, self.pooling, self.truncation, self.layers
            )
            request = replace(request, keys=replace(request.keys, rows=request.keys.rows + start))
            if self.labels:
                scored = (rows["split"] != "train").fill_null(True) | self.model.classifier
                request = request.with_labels([self.labels if own else () for own in scored])
            yield request if self.chosen is None else request.only(self.chosen[start : start + SLICE_PROMPTS])
