"""Rows that arrive in batches of any size, kept whole or as a window of the latest."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

Batch = dict[str, Any]  # dense or CSR arrays, with one row for each row of the data


def length(batch: Batch) -> int:
    return int(next(iter(batch.values())).shape[0]) if batch else 0


def cut(batch: Batch, first: int, last: int) -> Batch:
    if (first, last) == (0, length(batch)):
        return batch
    return {name: array[first:last] for name, array in batch.items()}


def join(batches: Sequence[Batch]) -> Batch:
    if len(batches) < 2:
        return batches[0] if batches else {}
    stack_sparse = partial(sparse.vstack, format="csr")
    return {
        name: (stack_sparse if sparse.issparse(a) else np.concatenate)([b[name] for b in batches])
        for name, a in batches[0].items()
    }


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
            self.batches = [{name: array.copy() for name, array in self.rows().items()}]

    def rows(self) -> Batch:
        whole = join(self.batches)
        n = length(whole)
        return cut(whole, max(0, n - (self.window or n)), n)
