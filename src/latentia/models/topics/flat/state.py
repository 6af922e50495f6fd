"""The counts that follow from each token's topic. A word lists only the topics that use it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from latentia.compute.compiled import kernel
from latentia.compute.references import by_reference
from latentia.compute.simd import WIDTH, aligned_zeros

ENTRY = np.dtype([("topic", np.uint32), ("count", np.int32)], align=True)
ETA, GAMMA, UNSEEN = 0, 1, 2


class Tokens(NamedTuple):
    """The tokens that topics give rise to."""

    words: NDArray[np.uint32]  # (tokens,)
    starts: NDArray[np.int64]  # (documents + 1,)
    most: NDArray[np.int64]  # (words,): the highest count that each can have
    seeded: NDArray[np.int32]  # (words,): the topic to which a seed word's tokens are tied, or -1
    longest: int  # the most tokens that a document can have


@by_reference
class TopicTables(NamedTuple):
    words: NDArray[np.uint32]  # (tokens,)
    starts: NDArray[np.int64]  # (documents + 1,)
    z: NDArray[np.uint32]  # (tokens,): each token's topic
    alpha: NDArray[np.float64]  # (slots,): a topic's prior weight in a document; 0 if free
    priors: NDArray[np.float64]  # ETA, GAMMA, and UNSEEN: the weight of all topics with no slot
    sizes: NDArray[np.float64]  # (slots,): n_k
    row_start: NDArray[np.int64]  # (words,): where its entries begin
    row_length: NDArray[np.uint32]  # (words,)
    entries: Any  # of ENTRY: a topic and n_wk. Rows are padded with (slots, 0), to whole vectors.
    seeded: NDArray[np.int32]
    n_seeded: int
    uniforms: NDArray[np.float64]  # one for each token of the document in hand
    # Scratch space, in whole vectors, with a place for the topic of empty entries.
    in_document: NDArray[np.float64]  # n_dk, and zero between documents
    inverse: NDArray[np.float64]  # 1 / (n_k + V eta)
    inverse_less: NDArray[np.float64]  # the same with one token less,
    inverse_more: NDArray[np.float64]  # and with one more, so that no step waits for a division
    factor: NDArray[np.float64]  # (n_dk + alpha_k) / (n_k + V eta)
    weights: NDArray[np.float64]  # n_wk factor_k along the row in hand


def seeded_words(n_words: int, seeds: Mapping[int, int]) -> NDArray[np.int32]:
    seeded = np.full(n_words, -1, np.int32)
    seeded[list(seeds)] = list(seeds.values())
    return seeded


def build_tables(tokens: Tokens, z: ArrayLike, alpha: ArrayLike, priors: ArrayLike) -> TopicTables:
    """Tables with a slot for each entry of `alpha`. They own copies of all that they change."""
    recount(tables := _blank_tables(tokens, z, alpha, priors))
    return tables


def tables_of_counts(
    tokens: Tokens, counts: sparse.csr_array, alpha: ArrayLike, priors: ArrayLike
) -> TopicTables:
    """Tables with no z, of a (words, topics) matrix that counts other tokens too."""
    s, lengths = _blank_tables(tokens, [], alpha, priors), np.diff(counts.indptr)
    places = np.arange(counts.nnz) + np.repeat(s.row_start - counts.indptr[:-1], lengths)
    s.row_length[:], s.entries["topic"] = lengths, len(s.sizes)
    s.entries["topic"][places], s.entries["count"][places] = counts.indices, counts.data
    s.sizes[: counts.shape[1]] = counts.sum(axis=0)
    return s


def _blank_tables(tokens: Tokens, z: ArrayLike, alpha: ArrayLike, priors: ArrayLike) -> TopicTables:
    slots = np.size(alpha)
    # A token's new topic is entered in the row before its old one leaves.
    room = -(-np.minimum(tokens.most + 1, slots) // WIDTH) * WIDTH
    return TopicTables(
        tokens.words,
        tokens.starts,
        np.array(z, dtype=np.uint32),
        np.array(alpha, dtype=np.float64),
        np.array(priors, dtype=np.float64),
        np.zeros(slots),
        np.cumsum(room) - room,
        np.zeros(len(room), np.uint32),
        aligned_zeros(room.sum() // WIDTH).ravel().view(ENTRY),
        tokens.seeded,
        int(tokens.seeded.max()) + 1,
        np.empty(tokens.longest),
        *aligned_zeros(6, slots // WIDTH + 1).reshape(6, -1),
    )


def word_counts(s: TopicTables) -> sparse.csr_array:
    """n_wk, as (words, slots)."""
    used = s.entries[s.entries["count"] > 0]
    starts = np.append(0, np.cumsum(s.row_length, dtype=np.int64))
    shape = len(s.row_length), len(s.sizes)
    return sparse.csr_array((used["count"].astype(np.int64), used["topic"], starts), shape)


def recount(s: TopicTables) -> None:
    """Rebuild the counts from z."""
    s.sizes[:], s.row_length[:], s.entries["topic"], s.entries["count"] = 0, 0, len(s.sizes), 0
    _count(s, np.zeros_like(s.row_start), np.empty_like(s.z), np.zeros(len(s.sizes), np.uint32))


@kernel(allocates=False)
def _count(
    s: TopicTables, ends: NDArray[np.int64], by_word: NDArray[np.uint32], places: NDArray[np.uint32]
) -> None:
    """The topics are sorted by word, so that each row can be filled without a search."""
    first = 0
    for i in range(len(s.z)):
        ends[s.words[i]] += 1
    for w in range(len(ends)):
        ends[w], first = first, first + ends[w]
    for i in range(len(s.z)):
        by_word[ends[s.words[i]]] = s.z[i]
        ends[s.words[i]] += 1
    for w in range(len(ends)):
        first, n = s.row_start[w], 0
        for t in range(ends[w - 1] if w else 0, ends[w]):
            k = by_word[t]
            if places[k] >= n or s.entries[first + places[k]].topic != k:
                places[k], s.entries[first + n].topic = n, k
                n += 1
            s.entries[first + places[k]].count += 1
            s.sizes[k] += 1.0
        s.row_length[w] = n
