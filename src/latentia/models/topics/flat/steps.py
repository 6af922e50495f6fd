"""The parts of a token's Gibbs step, at a cost that follows the topics in use for its word.

With factor_k = (n_dk + alpha_k) / (n_k + V eta) and the token itself left out of the counts,

    P(z = k) ∝ n_wk factor_k + eta factor_k,    P(a new topic) ∝ unseen / V.

The first term is summed along the word's row, eight topics at a time. The sum of the second is kept
up to date, and it is searched for the few tokens that fall there. The split is that of Yao, Mimno
and McCallum (2009), and involves no approximation. Most tokens stay where they are, so the counts
are left alone until a token is known to move.
"""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute import simd
from latentia.compute.compiled import kernel
from latentia.compute.integers import int64, uint64
from latentia.compute.prefetch import prefetch
from latentia.compute.simd import WIDTH, Simd, load, store
from latentia.models.topics.flat.state import ETA, GAMMA, UNSEEN, TopicTables

AHEAD = 8  # tokens


@kernel(allocates=False)
def start_sweep(s: TopicTables, v_eta: float) -> float:
    """Set the factors of an empty document, and return their sum."""
    factors = 0.0
    for k in range(len(s.sizes)):
        s.inverse_less[k] = 1.0 / (max(s.sizes[k] - 1.0, 0.0) + v_eta)
        s.inverse[k] = 1.0 / (s.sizes[k] + v_eta)
        s.inverse_more[k] = 1.0 / (s.sizes[k] + 1.0 + v_eta)
        s.factor[k] = s.alpha[k] * s.inverse[k]
        factors += s.factor[k]
    return factors


@kernel(allocates=False, inline=True)
def _refresh_factor(s: TopicTables, k: int) -> float:
    before = s.factor[k]
    s.factor[k] = (s.in_document[k] + s.alpha[k]) * s.inverse[k]
    return s.factor[k] - before


@kernel(allocates=False, vectorise=True)
def _refresh_factors(s: TopicTables, z: NDArray[np.uint32], first: int, end: int) -> float:
    """Bring the factors of these tokens' topics up to date, and return the change in their sum."""
    slots, change = len(s.sizes), 0.0
    if WIDTH * (end - first) > slots:
        for slot in range(uint64(slots)):
            change += _refresh_factor(s, slot)
    else:
        for i in range(uint64(first), uint64(end)):
            change += _refresh_factor(s, uint64(min(z[i], slots - 1)))
    return change


@kernel(allocates=False, inline=True)
def enter_document(
    rng: Generator, s: TopicTables, z: NDArray[np.uint32], first: int, end: int
) -> float:
    """Add a document's counts to the factors, and return the change in their sum.

    A token whose topic is the number of slots has none. Each token's uniform is drawn here, while
    the counts wait for one another.
    """
    for i in range(uint64(end - first)):
        s.in_document[z[uint64(first) + i]] += 1.0
        s.uniforms[i] = rng.random()
    return _refresh_factors(s, z, first, end)


@kernel(allocates=False, inline=True)
def leave_document(s: TopicTables, z: NDArray[np.uint32], first: int, end: int) -> float:
    """The reverse of `enter_document`."""
    if end - first > len(s.sizes):
        for k in range(len(s.sizes)):
            s.in_document[k] = 0.0
    else:
        for i in range(uint64(first), uint64(end)):
            s.in_document[z[i]] = 0.0
    s.in_document[len(s.sizes)] = 0.0
    return _refresh_factors(s, z, first, end)


@kernel(allocates=False, inline=True)
def fetch_ahead(s: TopicTables, words: NDArray[np.uint32], i: int) -> int:
    """Ask memory for the row of a coming word, and return that word.

    Where a row lies is asked for earlier still. Without these hints a sweep mostly waits.
    """
    later = words[uint64(min(i + 2 * AHEAD, len(words) - 1))]
    prefetch(s.row_start, later)
    prefetch(s.row_length, later)
    coming = words[uint64(min(i + AHEAD, len(words) - 1))]
    first, last = s.row_start[coming], int64(s.row_length[coming]) - 1
    prefetch(s.entries, first)
    prefetch(s.entries, first + min(WIDTH, last))
    prefetch(s.entries, first + min(2 * WIDTH, last))
    prefetch(s.entries, first + last)
    return coming


@kernel(allocates=False, inline=True)
def weigh_row(s: TopicTables, first: int, n: int) -> Simd:
    """Fill `weights` for the n entries from `first` on, and return each lane's sum of them.

    Entry j is in lane j mod 8, so a long row costs one addition for every eight entries.
    """
    lanes, j = simd.sparse_product(s.entries, first, s.factor), WIDTH
    store(s.weights, 0, lanes)
    while j < n:
        weights = simd.sparse_product(s.entries, first + j, s.factor)
        store(s.weights, j, weights)
        lanes += weights
        j += WIDTH
    return lanes


@kernel(allocates=False, inline=True)
def find(s: TopicTables, first: int, n: int, k: int) -> int:
    """The topic's place in the row, or n."""
    j = 0
    while j < n and s.entries[uint64(first + j)].topic != k:
        j += 1
    return j


@kernel(allocates=False, inline=True)
def reweigh(s: TopicTables, lanes: Simd, j: int, old: float, new: float) -> Simd:
    """Change entry j's weight, and return the running sum of the lanes to match."""
    s.weights[uint64(j)] = new
    return simd.add_from(lanes, j & (WIDTH - 1), new - old)


@kernel(allocates=False, inline=True)
def search_row(s: TopicTables, lanes: Simd, n: int, point: float) -> int:
    """The place where the weights, taken lane after lane, pass `point`, or else n or more.

    `lanes` is the running sum of the lanes. The one that holds the point is searched from its end.
    """
    place = simd.count_at_most(lanes, point)
    if n > WIDTH:
        lane, j = uint64(place & (WIDTH - 1)), (n - 1) & -WIDTH
        rest, place = simd.lane(lanes, lane) - point, n if place == WIDTH else place
        while j > 0:
            rest -= s.weights[uint64(j) + lane]
            place += WIDTH * (rest <= 0)
            j -= WIDTH
    return place


@kernel(allocates=False, inline=True)
def _search_factors(s: TopicTables, point: float, fallback: int) -> int:
    """The topic where the running sum of factors passes `point`, unless rounding spoils it."""
    first = 0
    while first < len(s.sizes):
        sums = simd.running_sum(load(s.factor, first))
        k = first + simd.count_at_most(sums, point)
        if k < first + WIDTH and s.factor[k] > 0:
            return k
        first, point = first + WIDTH, point - simd.lane(sums, WIDTH - 1)
    return int64(fallback)


@kernel(allocates=False)
def free_slot(s: TopicTables) -> int:
    """The first slot that holds no topic, or -1."""
    for k in range(len(s.alpha)):
        if s.alpha[k] == 0.0 and s.sizes[k] == 0.0:
            return k
    return -1


@kernel(allocates=False)
def search_beyond_row(rng: Generator, s: TopicTables, w: int, point: float, old: int) -> int:
    """The topic at `point` among the weights of a new one and the eta factor_k of all but `old`.

    It is entered in the word's row if need be, and its place there is returned. A new topic takes
    a free slot, and a Beta(1, gamma) share of the unseen topics' weight.
    """
    point = max(point, 0.0) - s.priors[UNSEEN] / len(s.row_length)
    if point < 0:
        new, log_rest = free_slot(s), -rng.standard_exponential() / s.priors[GAMMA]
        s.alpha[new] = -math.expm1(log_rest) * s.priors[UNSEEN]
        s.priors[UNSEEN] *= math.exp(log_rest)
    else:
        kept, s.factor[old] = s.factor[old], 0.0
        new = _search_factors(s, point / s.priors[ETA], old)
        s.factor[old] = kept
    first, n = s.row_start[w], int64(s.row_length[w])
    place = find(s, first, n, new)
    if place == n:
        s.entries[first + n].topic, s.row_length[w] = new, n + 1
    return place


@kernel(allocates=False, inline=True)
def factor_without(s: TopicTables, k: int) -> float:
    """factor_k, with one token of the document left out."""
    return (s.in_document[k] - 1.0 + s.alpha[k]) * s.inverse_less[k]


@kernel(allocates=False, inline=True)
def remove_token(s: TopicTables, entry: int, k: int, v_eta: float) -> float:
    """Take a token out of topic k and its entry. Returns the change in factor_k."""
    before, after, size = s.factor[k], factor_without(s, k), s.sizes[k] - 1.0
    s.entries[uint64(entry)].count -= 1
    s.in_document[k] -= 1.0
    s.factor[k], s.sizes[k] = after, size
    s.inverse_more[k], s.inverse[k] = s.inverse[k], s.inverse_less[k]
    s.inverse_less[k] = 1.0 / (max(size - 1.0, 0.0) + v_eta)
    return after - before


@kernel(allocates=False, inline=True)
def add_token(s: TopicTables, entry: int, k: int, v_eta: float) -> float:
    """The reverse of `remove_token`."""
    before, n_dk, size = s.factor[k], s.in_document[k] + 1.0, s.sizes[k] + 1.0
    inverse = s.inverse_more[k]
    after = (n_dk + s.alpha[k]) * inverse
    s.entries[uint64(entry)].count += 1
    s.factor[k], s.in_document[k], s.sizes[k] = after, n_dk, size
    s.inverse_less[k], s.inverse[k] = s.inverse[k], inverse
    s.inverse_more[k] = 1.0 / (size + 1.0 + v_eta)
    return after - before


@kernel(allocates=False, inline=True)
def close_gap(s: TopicTables, w: int, entry: int) -> None:
    """The row's last entry takes the place of one whose count has fallen to zero."""
    s.row_length[w] -= 1
    gap, last = s.entries[uint64(entry)], s.entries[uint64(s.row_start[w] + s.row_length[w])]
    gap.topic, gap.count = last.topic, last.count
    last.topic, last.count = len(s.sizes), 0
