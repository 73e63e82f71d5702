"""Stored vectors as a torch Dataset."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from torch import Tensor
from torch.utils.data import Dataset

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.featurestore.compute.extraction import Request
from ambiguity_nlu.featurestore.compute.selection import select

if TYPE_CHECKING:
    from ambiguity_nlu.featurestore.store import FeatureStore


class StoredVectors(Dataset[Tensor]):
    """Item i is prompt i's [layers, width]. It holds only where the vectors are, so loader workers can share it."""

    def __init__(self, store: FeatureStore, request: Request, layers: list[int]) -> None:
        self._selection = select(store, request, layers)

    def __len__(self) -> int:
        return len(self._selection.places.row)

    def __getitem__(self, item: int) -> Tensor:
        return self.__getitems__([item])[0]

    def __getitems__(self, items: Sequence[int]) -> list[Tensor]:
        return list(self._selection.read(list(items)))

    def batches(self, size: int) -> Iterator[Any]:
        if size < 1:
            raise BadInput(f"A batch holds at least one prompt, not {size}.")
        return (self._selection.read(slice(start, start + size)) for start in range(0, len(self), size))
