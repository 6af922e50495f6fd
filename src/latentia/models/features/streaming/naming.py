"""Names for features, which particles hold in no fixed order."""

import numpy as np
from numpy.typing import NDArray

from latentia.compute.compiled import kernel, subroutine
from latentia.inference.particles import UNNAMED, Floats, Ints


@subroutine
def _find(names: Ints, turned: NDArray[np.bool_], values: Floats, first: int, name: int) -> int:
    """A slot of this name that the row has in one particle, or -1."""
    for j in range(first, len(names)):
        if names[j] == name and (values[j] != 0.0) != turned[j]:
            return j
    return -1


@kernel(allocates=False)
def elect(
    names: Ints,
    turned: NDArray[np.bool_],
    values: Floats,
    weights: Floats,
    first: int,
    n_names: Ints,
    elected: Ints,
) -> None:
    """List the features that most of the weight gives the row, and name the unnamed among them.

    Only the heaviest particle's features stand for election.
    """
    best, count, unnamed = 0, 0, int(np.int64(UNNAMED))  # not a literal, which compiles twice
    for p in range(len(weights)):
        best = p if weights[p] > weights[best] else best
    for j in range(first, names.shape[1]):
        name, votes = names[best, j], 0.0
        if (values[best, j] != 0.0) == turned[best, j]:
            continue
        for p in range(len(weights)):
            votes += weights[p] * (_find(names[p], turned[p], values[p], first, name) >= 0)
        if votes <= 0.5:
            continue
        if name == unnamed:
            name = n_names[0]
            n_names[0] += 1
        elected[count] = name
        count += 1
        for p in range(len(weights)):
            slot = _find(names[p], turned[p], values[p], first, unnamed)
            for other in range(first, names.shape[1] if slot >= 0 else 0):
                slot = -1 if names[p, other] == name else slot
            if slot >= 0:
                names[p, slot] = name
