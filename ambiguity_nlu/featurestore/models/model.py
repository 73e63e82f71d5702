"""A model as the store knows it: enough to read its results without its files."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from operator import index
from typing import Any

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.storage.keys import Pooling
from ambiguity_nlu.template import text_hash

Layers = Iterable[int] | int | str | None
"""All, or numbers as in `hidden_states` (negative ones count from the end), or text such as `4,8-12`."""


@dataclass(frozen=True)
class Model:
    id: str
    """Derived from `content` and `dtype`."""
    name: str
    """What the user called it."""
    content: str
    """The digest of its weights, config and tokenizer, and whatever else makes it: see `Variant`."""
    dtype: str
    architecture: str
    """transformers' `model_type`."""
    kind: str
    """`decoder`, `encoder` or `encoder-decoder`."""
    max_tokens: int
    has_chat_template: bool
    modules: list[dict[str, Any]] | None = field(compare=False, repr=False)
    """A sentence embedder's modules.json."""
    _widths: dict[str, list[int]] = field(compare=False, repr=False)
    traits: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def of(cls, row: dict[str, Any], name: str, traits: Mapping[str, Any] | None = None) -> "Model":
        """From its row of the `models` table."""
        same = ("content", "dtype", "architecture", "kind", "max_tokens", "has_chat_template")
        widths = {"encoder": row["widths"], "decoder": row["decoder_widths"] or row["widths"]}
        modules = json.loads(row["modules"])
        described = {key: row[key] for key in same}
        return cls(row["model_id"], name, **described, modules=modules, _widths=widths, traits=traits or {})

    @property
    def classifier(self) -> bool:
        """Whether it has a head for whole sequences, and so takes its own text or pair of texts."""
        return self.traits.get("labels") is not None

    @property
    def labels(self) -> tuple[str, ...]:
        """A classifier's classes, in its head's order."""
        return tuple(self.traits.get("labels") or ())

    def outdated(self, *results: str) -> bool:
        """Whether the first method gave wrong values for any of these kinds of result."""
        return not set(results).isdisjoint(self.traits.get("outdated", ()))

    @property
    def default_pooling(self) -> Pooling:
        return "first" if self.kind == "encoder" else "last"

    def stack(self, pooling: str) -> str:
        """Which half a pooling reads. An encoder-decoder's `last` is its decoder's first step (a classifier's last)."""
        if self.kind == "encoder-decoder":
            return "decoder" if pooling == "last" else "encoder"
        return self.kind

    def widths(self, pooling: str = "last") -> list[int]:
        return self._widths[self.stack(pooling)]

    def layers(self, wanted: Layers, pooling: str = "last") -> list[int]:
        count = len(self.widths(pooling))
        if wanted is None or (isinstance(wanted, str) and wanted == "all"):
            return list(range(count))
        if isinstance(wanted, str):
            numbers = _parse(wanted, count)
        else:
            try:
                numbers = [index(layer) for layer in (wanted if isinstance(wanted, Iterable) else [wanted])]
            except TypeError:
                raise BadInput(f"Layers are whole numbers, and {wanted!r} is not.") from None
        outside = [layer for layer in numbers if not -count <= layer < count]
        if outside or not numbers:
            fault = f"has no layer {outside[0]}" if outside else "was asked for no layer"
            raise BadInput(f"{self.name} {fault}. Its layers are 0 (the embedding) to {count - 1}.")
        return [layer % count for layer in numbers]


def model_id(content: str, dtype: str) -> str:
    return text_hash(f"{content}\n{dtype}")[:16]


def _parse(text: str, count: int) -> list[int]:
    numbers: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*(?:(-?\d+)|(\d+)\s*-\s*(\d+))\s*", part)
        if not match or (match[2] and int(match[2]) > int(match[3])):
            raise BadInput(f"Layers {text!r} cannot be read at {part!r}. Write them like 4,8-12.")
        if match[1] or int(match[3]) >= count:
            numbers.append(int(match[1] or match[3]))
        else:
            numbers.extend(range(int(match[2]), int(match[3]) + 1))
    return list(dict.fromkeys(numbers))
