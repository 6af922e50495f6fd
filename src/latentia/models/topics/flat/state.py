"""The counts that follow from each token's topic. A word lists only the topics that use it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from latentia.compute.compiled import kernel
from latentia.compute.integers import uint64

BLOCK = 4  # a word's entries are read four at a time, so its row is padded with empty ones
BATCH = 512  # uniforms drawn at a time
TOPIC, COUNT = 0, 1
ETA, GAMMA, UNSEEN = 0, 1, 2


class Tokens(NamedTuple):
    """The tokens that topics give rise to."""

    words: NDArray[np.uint32]  # (tokens,)
    starts: NDArray[np.int64]  # (documents + 1,)
    frequencies: NDArray[np.int64]  # (words,)
    by_word: NDArray[np.uint32]  # the tokens' numbers, word after word
    most: NDArray[np.int64]  # (words,): the highest count that each can have
    seeded: NDArray[np.int32]  # (words,): the topic to which a seed word's tokens are tied, or -1


class TopicTables(NamedTuple):
    words: NDArray[np.uint32]  # (tokens,)
    starts: NDArray[np.int64]  # (documents + 1,)
    z: NDArray[np.uint32]  # (tokens,): each token's topic
    alpha: NDArray[np.float64]  # (slots,): a topic's prior weight in a document; 0 if free
    priors: NDArray[np.float64]  # ETA, GAMMA, and UNSEEN: the weight of all topics with no slot
    sizes: NDArray[np.float64]  # (slots,): n_k
    row_start: NDArray[np.int64]  # (words,): where its entries begin
    row_length: NDArray[np.uint32]  # (words,)
    entries: NDArray[np.uint32]  # (entries, 2): a TOPIC and its COUNT n_wk; (slots, 0) if empty
    seeded: NDArray[np.int32]
    n_seeded: int
    # Scratch space, with one more place for the topic of empty entries.
    in_document: NDArray[np.float64]  # n_dk, and zero between documents
    factor: NDArray[np.float64]  # (n_dk + alpha_k) / (n_k + V eta)
    position: NDArray[np.uint32]  # a topic's place in the row in hand
    weights: NDArray[np.float64]  # n_wk factor_k, by place
    uniforms: NDArray[np.float64]


def build_tables(tokens: Tokens, z: ArrayLike, alpha: ArrayLike, priors: ArrayLike) -> TopicTables:
    """Tables with a slot for each entry of `alpha`. They own copies of all that they change."""
    slots = np.size(alpha)
    room = -(-np.minimum(tokens.most, slots) // BLOCK) * BLOCK
    tables = TopicTables(
        tokens.words,
        tokens.starts,
        np.array(z, dtype=np.uint32),
        np.array(alpha, dtype=np.float64),
        np.array(priors, dtype=np.float64),
        sizes=np.zeros(slots),
        row_start=np.cumsum(room) - room,
        row_length=np.zeros(len(room), np.uint32),
        entries=np.empty((room.sum(), 2), np.uint32),
        seeded=tokens.seeded,
        n_seeded=int(tokens.seeded.max()) + 1,
        in_document=np.zeros(slots + 1),
        factor=np.zeros(slots + 1),
        position=np.zeros(slots + 1, np.uint32),
        weights=np.zeros(slots + BLOCK),
        uniforms=np.zeros(BATCH),
    )
    recount(tables, tokens)
    return tables


def word_counts(s: TopicTables) -> sparse.csr_array:
    """n_wk, as (slots, words)."""
    used = np.flatnonzero(s.entries[:, COUNT])
    word = np.repeat(np.arange(len(s.row_length)), s.row_length)
    topic, count = s.entries[used].T.astype(np.int64)
    return sparse.csr_array((count, (topic, word)), shape=(len(s.sizes), len(s.row_length)))


@kernel(allocates=False, inline=True)
def count_word(s: TopicTables, w: int, k: int, change: int) -> None:
    """Change n_wk and n_k."""
    j, end = uint64(s.row_start[w]), uint64(s.row_start[w] + s.row_length[w])
    while j < end and s.entries[j, TOPIC] != k:
        j += uint64(1)
    s.row_length[w] += j == end
    s.entries[j, TOPIC] = k
    s.entries[j, COUNT] += change
    s.sizes[k] += change
    if s.entries[j, COUNT] == 0:  # the last entry fills the gap
        last = end - uint64(1)
        s.entries[j, TOPIC], s.entries[j, COUNT] = s.entries[last, TOPIC], s.entries[last, COUNT]
        s.entries[last, TOPIC], s.entries[last, COUNT] = len(s.sizes), 0
        s.row_length[w] -= 1


@kernel(allocates=False)
def recount(s: TopicTables, tokens: Tokens) -> None:
    """Rebuild the counts from z."""
    slots, by_word, frequencies = len(s.sizes), tokens.by_word, tokens.frequencies
    for k in range(slots):
        s.sizes[k] = 0.0
    for j in range(len(s.entries)):
        s.entries[j, TOPIC], s.entries[j, COUNT] = slots, 0
    first = 0
    for w in range(len(frequencies)):
        row, n = s.entries[s.row_start[w] :], 0
        for t in range(first, first + frequencies[w]):
            k = s.z[by_word[t]]
            if s.position[k] >= n or row[s.position[k], TOPIC] != k:
                s.position[k], row[n, TOPIC] = n, k
                n += 1
            row[s.position[k], COUNT] += 1
            s.sizes[k] += 1.0
        s.row_length[w] = n
        first += frequencies[w]


@kernel
def order_by_word(words: NDArray[np.uint32], first: NDArray[np.int64]) -> NDArray[np.uint32]:
    """A counting sort. It uses up `first`, the place at which each word begins."""
    order = np.empty(len(words), np.uint32)
    for i in range(len(words)):
        order[first[words[i]]] = i
        first[words[i]] += 1
    return order
