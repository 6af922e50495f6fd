"""Images made of bars: the test of a topic model in Griffiths and Steyvers (2004)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from latentia.core.memory import require_memory
from latentia.core.options import as_generator, check_positive, check_whole


def make_bars(
    n_documents: int = 2000,
    *,
    side: int = 5,
    length: int = 100,
    alpha: float = 1.0,
    random_state: Any = None,
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Counts (documents, side²) and topics (2 side, side²): the rows, then the columns.

    A word is a pixel, and each document's topic weights are Dirichlet(alpha).
    """
    for name, value in {"n_documents": n_documents, "side": side, "length": length}.items():
        check_whole(name, value)
    check_positive("alpha", alpha)
    require_memory(16.0 * side**2 * (n_documents + 2 * side), f"{n_documents:,} such images")
    rng, one_line = as_generator(random_state), np.eye(side)
    topics = np.vstack([np.repeat(one_line, side, axis=1), np.tile(one_line, side)]) / side
    weights = rng.dirichlet(np.full(2 * side, alpha), n_documents)
    return rng.multinomial(length, weights @ topics), topics
