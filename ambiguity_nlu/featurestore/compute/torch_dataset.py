"""Stored vectors as a torch Dataset."""

from collections.abc import Sequence

from torch import Tensor
from torch.utils.data import Dataset

from ambiguity_nlu.featurestore.compute.selection import Selection


class StoredVectors(Dataset[Tensor]):
    """Item i is prompt i's [layers, width]. It holds only where the vectors are, so loader workers can share it."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection

    def __len__(self) -> int:
        return len(self._selection.places.row)

    def __getitem__(self, item: int) -> Tensor:
        return self.__getitems__([item])[0]

    def __getitems__(self, items: Sequence[int]) -> list[Tensor]:
        return list(self._selection.read(list(items)))
