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
    """Make documents whose topics are the bars of a square image.

    This is the test of Griffiths and Steyvers (2004). A word is a pixel, and each topic is one row
    or one column of the image.

    Parameters
    ----------
    n_documents : int, default=2000
        The number of documents.
    side : int, default=5
        The width and height of the image, so that there are `side**2` words.
    length : int, default=100
        The number of words in each document.
    alpha : float, default=1.0
        Each document's topic weights are Dirichlet(alpha).
    random_state : int, Generator or RandomState, optional
        The seed. By default each call differs.

    Returns
    -------
    counts : ndarray of int of shape (n_documents, side**2)
        How often each document has each word.
    topics : ndarray of shape (2 * side, side**2)
        Each topic's word probabilities. The rows of the image come first, and then its columns.
    """
    for name, value in {"n_documents": n_documents, "side": side, "length": length}.items():
        check_whole(name, value)
    check_positive("alpha", alpha)
    require_memory(16.0 * side**2 * (n_documents + 2 * side), f"{n_documents:,} such images")
    rng, one_line = as_generator(random_state), np.eye(side)
    topics = np.vstack([np.repeat(one_line, side, axis=1), np.tile(one_line, side)]) / side
    weights = rng.dirichlet(np.full(2 * side, alpha), n_documents)
    return rng.multinomial(length, weights @ topics), topics
