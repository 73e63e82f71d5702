"""One copy of each prompt's keys and values, which all the rows that continue it read in one matrix product."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from ambiguity_nlu.featurestore.engine import packing
from ambiguity_nlu.featurestore.engine.attention import Asked
from ambiguity_nlu.featurestore.engine.devices import take_rows
from ambiguity_nlu.featurestore.engine.packing import Ints

SHORTEST = 0.6
"""Prompts are padded together down to this share of the longest's length."""


def spans(lengths: Sequence[int], tokens: int) -> list[slice]:
    """Runs of the falling `lengths` that need little padding, each of at most `tokens`."""
    found = [slice(0, 0)]
    while (start := found[-1].stop) < len(lengths):
        found.append(slice(start, start + packing.similar_lengths(lengths, SHORTEST, start, tokens)))
    return found[1:]


@dataclass
class _Span:
    """Prompts of about one length."""

    prompts: Ints
    places: Ints
    """[prompts, longest]: where their tokens stood when they were read."""
    padding: Tensor
    """[prompts, 1, 1, longest], added to the scores."""
    stored: dict[int, tuple[Tensor, Tensor]] = field(default_factory=dict)
    """Keys and values for each call of attention in a pass, each [prompts, heads, longest, width]."""
    seated: Tensor = field(init=False)
    """[prompts * most rows of a prompt]: the row in each seat. Spare seats repeat row 0, and are never read back."""

    def keep(self, places: Ints) -> None:
        self.prompts, self.places, self.padding = (
            self.prompts[places],
            self.places[places],
            take_rows(self.padding, places),
        )
        for call, (keys, values) in self.stored.items():
            self.stored[call] = take_rows(keys, places), take_rows(values, places)


class PromptMemory:
    def __init__(self, paths: Sequence[Ints], device: torch.device) -> None:
        """`paths` says where each prompt's tokens stand in the one row that is read first. The longest comes first."""
        self.device, self.spans = device, []
        lengths = np.array([len(path) for path in paths])
        for span in spans(lengths.tolist(), len(paths) * len(paths[0])):
            hidden = np.arange(lengths[span.start]) >= lengths[span, None, None, None]
            padding = torch.from_numpy(np.where(hidden, -np.inf, 0).astype(np.float32)).to(device)
            self.spans.append(_Span(np.arange(len(paths))[span], packing.padded(paths[span]), padding))

    @property
    def tokens(self) -> int:
        return sum(span.places.size for span in self.spans)

    def __contains__(self, call: int) -> bool:
        return call in self.spans[0].stored

    def remember(self, call: int, asked: Asked) -> None:
        def gather(states: Tensor, places: Ints) -> Tensor:
            rows = take_rows(states[0].transpose(0, 1), places.ravel())
            return rows.unflatten(0, places.shape).transpose(1, 2).contiguous()

        for span in self.spans:
            span.stored[call] = gather(asked.key, span.places), gather(asked.value, span.places)

    def seat(self, owners: Ints) -> None:
        """Lay out the rows by the prompt that each continues, and forget prompts once many of them have no row."""
        seats, taken = np.empty_like(owners), 0
        by_owner = np.argsort(owners, kind="stable")
        self.spans = [span for span in self.spans if np.isin(span.prompts, owners).any()]
        for span in self.spans:
            rows = by_owner[slice(*np.searchsorted(owners[by_owner], [span.prompts[0], span.prompts[-1] + 1]))]
            live = np.flatnonzero(np.isin(span.prompts, owners[rows]))
            if 3 * len(live) <= 2 * len(span.prompts):
                span.keep(live)
            own = np.searchsorted(span.prompts, owners[rows])
            counts = np.bincount(own, minlength=len(span.prompts))
            places = own * counts.max() + np.arange(len(rows)) - (counts.cumsum() - counts)[own]
            seated = np.zeros(len(counts) * counts.max(), np.int64)
            seated[places], seats[rows] = rows, taken + places
            span.seated = torch.from_numpy(seated).to(self.device)
            taken += len(seated)
        self.seats = torch.from_numpy(seats).to(self.device)

    def attend(self, call: int, queries: Tensor, asked: Asked) -> tuple[Tensor, Tensor]:
        """Each row's attention to its prompt, and the log of the weight that it had before normalising.

        `queries` are scaled, and [rows, key heads, heads that share one, width].
        """
        outputs, totals = [], []
        for scores, weights, output in self._attention(call, queries, asked):
            outputs.append(output)
            totals.append(scores.amax(-1, keepdim=True) - weights.amax(-1, keepdim=True).log())
        return self._by_row(outputs, queries.shape[2]), self._by_row(totals, queries.shape[2])

    def attend_alone(self, call: int, queries: Tensor, asked: Asked) -> Tensor:
        """For rows that attend to nothing but their prompt."""
        return self._by_row([output for *_, output in self._attention(call, queries, asked)], queries.shape[2])

    def _attention(self, call: int, queries: Tensor, asked: Asked) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Each span's scores, weights and output."""
        for span in self.spans:
            keys, values = span.stored[call]
            seated = take_rows(queries, span.seated).unflatten(0, (len(keys), -1))
            scores = asked.capped((seated.transpose(1, 2).flatten(2, 3) @ keys.mT).float())
            weights = scores.add_(span.padding.to(keys.device)).softmax(-1)
            yield scores, weights, weights.to(values.dtype) @ values

    def _by_row(self, parts: list[Tensor], queries: int) -> Tensor:
        seated = torch.cat([part.unflatten(2, (-1, queries)).transpose(1, 2).flatten(0, 1) for part in parts])
        return take_rows(seated, self.seats)
