"""One sweep of the noisy-OR sampler."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import kernel
from latentia.compute.variates import draw_index, shuffle
from latentia.models.features.causes.blocks import revisit_block, split_or_merge, transfer
from latentia.models.features.causes.hyperparameters import (
    log_given_graph,
    redraw_backgrounds,
    redraw_typical,
)
from latentia.models.features.causes.moves import choose_trades, revisit_cause
from latentia.models.features.causes.state import STRENGTH, CauseState, rebuild
from latentia.models.features.exchange import KINDS, exchange

PAIR_MOVES = 2  # splits or merges in each sweep, and as many transfers
BLOCK_SHARE = 0.3  # of the causes, which are also revisited in a block


@kernel(allocates=False)
def sweep(
    rng: Generator,
    s: CauseState,
    learned: NDArray[np.bool_],
    order: NDArray[np.int64],
    pulls: NDArray[np.float64],
    exchanges: int,
    prune: bool,
    settling: int,
) -> float:
    """Move everything but alpha, and return `log_given_graph`.

    `order` and `pulls` are scratch, with a place for each slot. Cases that have just been added
    need some `settling` rounds, in which only the activations move.
    """
    rebuild(s)
    for turn in range(settling * s.count[0]):
        revisit_cause(rng, s, turn % s.count[0], settling > 0)
    for turn in range(exchanges if len(s.own) > 1 else 0):
        choose_trades(rng, s)
        kind = draw_index(rng, len(KINDS))
        exchange(rng, s, KINDS[kind, 0], KINDS[kind, 1])
        if turn < PAIR_MOVES:
            split_or_merge(rng, s, rng.random() < 0.5)
            transfer(rng, s)
    count = s.count[0]
    for k in range(count):
        order[k] = k
    shuffle(rng, order, count)
    for k in range(count):
        revisit_cause(rng, s, order[k], np.bool_(False))  # type: ignore[arg-type]
    for k in range(count):
        if order[k] < s.count[0] and rng.random() < BLOCK_SHARE:
            revisit_block(rng, s, order[k], pulls, prune)
    redraw_backgrounds(rng, s)
    for which in range(STRENGTH, len(learned)):
        if learned[which]:
            redraw_typical(rng, s, which)
    return log_given_graph(s)
