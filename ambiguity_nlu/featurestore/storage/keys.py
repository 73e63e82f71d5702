"""What identifies a stored vector."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Literal

import numpy as np
import pyarrow as pa

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.storage.segments import Array
from ambiguity_nlu.template import Template
from ambiguity_nlu.truncation import Truncation

Pooling = Literal["last", "first", "mean", "max", "none"]


@dataclass(frozen=True)
class Readout:
    """Everything that changes a vector, other than the prompt, its chat wrapping and the layer."""

    model_id: str
    pooling: str
    stack: str
    """`encoder` or `decoder`."""
    truncation: Truncation
    method: int = 1
    """2 only where the first method gave wrong vectors, so that right ones keep their keys."""


@dataclass(frozen=True)
class Keys:
    """Prompts under one readout, with the numbers that the index knows them by."""

    readout: Readout
    prompts: Array
    templates: Array
    inputs: Array
    """[prompts, 2]: 128 bits that are equal when the computation is, whatever the template is called."""
    template_ids: Array
    rows: Array
    """Each prompt's place among those the user gave, for messages."""
    cuts: Array
    """The truncation in each key. It starts as the readout's, and `under` changes it."""

    @classmethod
    def of(cls, readout: Readout, prompts: Sequence[str], templates: Template | Sequence[Template]) -> "Keys":
        chosen = [templates] if isinstance(templates, Template) else list(templates)
        if not isinstance(templates, Template) and len(chosen) != len(prompts):
            raise BadInput(f"There are {len(prompts)} prompts and {len(chosen)} templates. Give one, or one for each.")
        numbers = np.fromiter((_numbers(readout, template) for template in chosen), ("<i8", 3), len(chosen))
        return cls(
            readout,
            np.fromiter(prompts, object, len(prompts)),
            np.broadcast_to(np.fromiter(chosen, object, len(chosen)), len(prompts)),
            _digests(prompts).reshape(-1, 4)[:, :2] ^ numbers[:, :2],
            np.broadcast_to(numbers[:, 2], len(prompts)),
            np.arange(len(prompts)),
            np.broadcast_to(np.array(readout.truncation, object), len(prompts)),
        )

    def __len__(self) -> int:
        return len(self.prompts)

    def __getitem__(self, chosen: Array | slice | list[bool]) -> "Keys":
        parts = (self.prompts, self.templates, self.inputs, self.template_ids, self.rows, self.cuts)
        return Keys(self.readout, *(part[chosen] for part in parts))

    def under(self, truncation: Truncation, chosen: Array) -> "Keys":
        """These keys, with the chosen ones under another truncation."""
        if not len(chosen):
            return self
        salts = cache(lambda cut, template: _numbers(replace(self.readout, truncation=cut), template)[:2])
        inputs, cuts = self.inputs.copy(), self.cuts.copy()
        for each in (self.cuts[chosen], [truncation] * len(chosen)):
            inputs[chosen] ^= np.fromiter(map(salts, each, self.templates[chosen]), ("<i8", 2), len(chosen))
        cuts[chosen] = truncation
        return replace(self, inputs=inputs, cuts=cuts)

    def used_templates(self) -> list[Template]:
        return list(self.templates[np.unique(self.template_ids, return_index=True)[1]])

    def numbers(self) -> dict[str, Array]:
        return {"input_high": self.inputs[:, 0], "input_low": self.inputs[:, 1], "template_id": self.template_ids}

    def table(self) -> pa.Table:
        """The columns of the `keys` table that say what a vector is, without those that say where."""
        return pa.table(
            {
                **{
                    name: pa.repeat(value, len(self))
                    for name, value in vars(self.readout).items()
                    if name != "truncation"
                },
                "truncation": list(map(str, self.cuts)),
                "prompt": self.prompts.tolist(),
                "prompt_hash": [hashlib.sha256(prompt.encode()).hexdigest() for prompt in self.prompts],
                "template": [template.name for template in self.templates],
                "template_hash": [template.hash for template in self.templates],
                **self.numbers(),
            }
        )


def _digests(prompts: Sequence[str]) -> Array:
    digests, sha256 = bytearray(), hashlib.sha256
    for prompt in prompts:
        try:
            digests += sha256(prompt.encode()).digest()
        except (AttributeError, UnicodeEncodeError):
            raise BadInput(f"Prompt {len(digests) // 32 + 1} is not text: {prompt!r:.60}") from None
    return np.frombuffer(digests, "<i8")


@lru_cache(maxsize=1024)
def _numbers(readout: Readout, template: Template) -> tuple[int, ...]:
    parts = [readout.model_id, readout.pooling, readout.stack, str(readout.truncation), template.wrapping]
    if readout.method > 1:
        parts.append(str(readout.method))
    salt = hashlib.sha256("\n".join(parts).encode()).digest()
    named = hashlib.sha256(f"{template.hash}\n{template.name}".encode()).digest()
    return tuple(np.frombuffer(salt[:16] + named[:8], "<i8").tolist())
