"""Turn a layer's states into the rows that are stored for each prompt."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ambiguity_nlu.featurestore.engine.devices import take_rows
from ambiguity_nlu.featurestore.engine.packing import Ints

ONE_TOKEN = {"first": slice(0, 1), "last": slice(-1, None)}


class Pool:
    """`paths` says where each prompt's tokens stand among all the rows of a pass."""

    def __init__(self, paths: Sequence[Ints], pooling: str, device: torch.device) -> None:
        read = [path[ONE_TOKEN.get(pooling, slice(None))] for path in paths]
        self.pooling = pooling
        self.places = torch.from_numpy(np.concatenate([np.empty(0, np.int64), *read])).to(device)
        self.starts = torch.tensor([0, *map(len, paths[:-1])], device=device).cumsum(0)

    def __call__(self, states: Tensor) -> Tensor:
        rows = states.flatten(0, 1)
        if self.pooling not in ("mean", "max"):
            return take_rows(rows, self.places)
        places, starts = self.places.to(rows.device), self.starts.to(rows.device)
        return torch.nn.functional.embedding_bag(places, rows.float(), starts, mode=self.pooling).to(rows.dtype)
