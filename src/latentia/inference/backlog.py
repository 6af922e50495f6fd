"""Rows that arrive in batches of any size, kept whole or as a window of the latest."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

Batch = list[Any]  # dense or CSR arrays, with one row for each row of the data


def length(batch: Batch) -> int:
    return int(batch[0].shape[0])


def cut(batch: Batch, first: int, last: int) -> Batch:
    return batch if (first, last) == (0, length(batch)) else [a[first:last] for a in batch]


def join(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    return [
        sparse.vstack(arrays, format="csr")
        if sparse.issparse(arrays[0])
        else np.concatenate(arrays)
        for arrays in zip(*batches, strict=True)
    ]


@dataclass
class Backlog:
    window: int | None
    batches: list[Batch] = field(default_factory=list)

    def append(self, batch: Batch) -> None:
        """Batches merge like the digits of a binary counter, so they stay few."""
        batches = self.batches
        batches.append(batch)
        while len(batches) > 1 and 2 * length(batches[-1]) > length(batches[-2]):
            batches[-2:] = [join(batches[-2:])]
        if self.window is not None and sum(map(length, batches)) >= 2 * self.window:
            self.batches = [[array.copy() for array in self.rows()]]

    def rows(self) -> Batch:
        whole = join(self.batches)
        n = length(whole)
        return cut(whole, max(0, n - (self.window or n)), n)
