"""One minus the share of n-gram occurrences, in either text, that the other text has too."""

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

DENSE_CELLS = 1 << 22
"""Above this many texts x shared n-grams, the counts are kept sparse."""


def numbered(values: pa.Array) -> np.ndarray:
    """Equal values get equal numbers, counted from 0."""
    numbers: np.ndarray = pc.dictionary_encode(values).indices.to_numpy().astype(np.int64)
    return numbers


class Sequences:
    """Lists of tokens or tags, numbered once for n-grams of every length."""

    def __init__(self, lists: pl.Series) -> None:
        self.lengths = lists.list.len().to_numpy().astype(np.int64)
        self.starts = np.cumsum(self.lengths) - self.lengths
        self._grams = [numbered(lists.to_arrow().flatten())]

    def grams(self, n: int) -> np.ndarray:
        """The number of the n-gram that starts at each position. Those that run past their text are never read."""
        units = self._grams[0]
        while len(self._grams) < n:
            self._grams.append(numbered(pa.array(self._grams[-1][:-1] * len(units) + units[len(self._grams) :])))
        return self._grams[n - 1]


class Ngrams:
    """The distances between the texts at two lists of positions, or within one list. NaN where both have no n-gram."""

    def __init__(self, sequences: Sequences, n: int) -> None:
        self.grams, self.starts = sequences.grams(n), sequences.starts
        self.sizes = np.maximum(sequences.lengths - n + 1, 0)
        self._seen_at = np.empty(len(self.grams), dtype=np.int64)

    def __call__(self, left: np.ndarray, right: np.ndarray | None = None) -> np.ndarray:
        counts = self._counts(left if right is None else np.concatenate([left, right]))
        occurs = (counts > 0).astype(np.float32)
        if right is None:
            right, one_way = left, counts @ occurs.T
            shared = one_way + one_way.T
        else:
            cut = len(left)
            shared = counts[:cut] @ occurs[cut:].T + occurs[:cut] @ counts[cut:].T
        total = np.add.outer(self.sizes[left].astype(np.float64), self.sizes[right])
        with np.errstate(invalid="ignore"):
            distances: np.ndarray = (total - (shared if isinstance(shared, np.ndarray) else shared.toarray())) / total
        return distances

    def _counts(self, texts: np.ndarray) -> np.ndarray:
        """[texts, n-grams], less the n-grams that occur once: they are most of them, and no pair shares them."""
        sizes = self.sizes[texts]
        rows = np.repeat(np.arange(len(texts)), sizes)
        order = np.arange(len(rows))
        grams = self.grams[order + (self.starts[texts] - np.cumsum(sizes) + sizes)[rows]]
        # One occurrence stands for each n-gram, which numbers them within this block without a sort.
        self._seen_at[grams] = order
        stand_in = self._seen_at[grams]
        repeated = np.bincount(stand_in, minlength=len(rows)) > 1
        kept = np.flatnonzero(repeated[stand_in])
        rows, columns = rows[kept], (np.cumsum(repeated) - 1)[stand_in[kept]]
        shape = len(texts), np.count_nonzero(repeated)
        if shape[0] * shape[1] <= DENSE_CELLS:
            cells = np.bincount(rows * shape[1] + columns, minlength=shape[0] * shape[1])
            return cells.astype(np.float32).reshape(shape)
        from scipy.sparse import csr_array

        counts: np.ndarray = csr_array((np.ones(len(rows), dtype=np.float32), (rows, columns)), shape=shape)
        return counts
