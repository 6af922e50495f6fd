"""One list of topics from those of all chains.

On real text the posterior has a hundred narrow topics or more, and each chain has others. What
recurs is which of them the same documents use, so the answer's topics are groups of the chains'.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet
from scipy.optimize import linear_sum_assignment
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches

from latentia.inference.hierarchy import cut_linkage
from latentia.inference.pools import Shards
from latentia.models.topics.flat.predict import SettledTopics, seeded_then_largest

# Topics belong together if documents share them this many times more than by chance,
LIFTS = (3.0, 2.0, 1.5, 1.25)
SAME_TOPIC = 0.7  # or if the cosine between their counts of words is this high
READABLE = 30  # topics
MEAN_STABILITY = 0.85  # so that most topics, and not only half, are stable
SMALLEST_SHARE = 0.003  # of the documents' weight
REGROUPINGS = 10
MOST_DOCUMENTS = 100_000  # that judge which topics go together
DENSE_ROWS = 256  # documents at a time: they use too many topics for a sparse product to pay

Floats = NDArray[np.float64]
# For each chain, a matrix of its topics by the answer's: 1 where one is part of the other.
Versions = list[sparse.csr_array]


def one_hot(labels: NDArray[np.integer], width: int | None = None) -> sparse.csr_array:
    shape = len(labels), width or int(labels.max()) + 1
    return sparse.csr_array((np.ones(len(labels)), (np.arange(len(labels)), labels)), shape)


def average_linkage(affinity: Floats, weights: Floats, small_first: float = 0.0) -> Floats:
    """A SciPy linkage, with similarities for heights, for items of unequal weight.

    Two groups' similarity is the sum of their affinities over the product of their weights, times
    the sum of the inverses of their shares to the power `small_first`. The merges are found along
    chains of nearest neighbours, in quadratic time.
    """
    affinity, weights, n = affinity.copy(), np.maximum(weights, 1e-12), len(weights)
    alive, path, total = np.ones(n, bool), [0], weights.sum()
    merges: list[tuple[float, int, int]] = []
    while len(merges) < n - 1:
        i = path[-1]
        similarity = np.where(alive, affinity[i] / (weights * weights[i]), -np.inf)
        similarity *= (total / weights + total / weights[i]) ** small_first
        similarity[i] = -np.inf
        if len(path) == 1 or similarity.max() > similarity[path[-2]]:
            path.append(int(similarity.argmax()))
            continue
        j, path = path[-2], path[:-2] or [i]
        merges.append((similarity[j], i, j))
        affinity[i] += affinity[j]
        affinity[:, i], weights[i], alive[j] = affinity[i], weights[i] + weights[j], False
    groups, names = DisjointSet(range(n)), list(range(n))
    rows: list[list[float]] = []
    for height, i, j in sorted(merges, key=lambda merge: -merge[0]):
        pair = sorted((names[groups[i]], names[groups[j]]))
        groups.merge(i, j)
        names[groups[i]] = n + len(rows)
        rows.append([*pair, height, groups.subset_size(i)])
    return np.array(rows, np.float64).reshape(-1, 4)


def grouped(chains: list[SettledTopics], documents: list[Any], n_seeded: int) -> Versions:
    """For a learned number of topics: the finest grouping that is short and stable on average.

    If none is, the coarsest. `documents` has each chain's mean n_dk.
    """
    if (n := documents[0].shape[0]) > MOST_DOCUMENTS:
        chosen = np.sort(np.random.default_rng(0).choice(n, MOST_DOCUMENTS, replace=False))
        documents = [counts[chosen] for counts in documents]
    shares = sparse.hstack([normalize(counts, "l1") for counts in documents], format="csr")
    blocks = (shares[rows].toarray() for rows in gen_batches(shares.shape[0], DENSE_ROWS))
    together: Any = sum((block.T @ block).astype(np.float64) for block in blocks)
    weights = shares.sum(axis=0).astype(np.float64) + 1e-12
    linkage = average_linkage(together * weights.sum() / len(chains), weights)
    np.fill_diagonal(together, 0.0)
    for lift in LIFTS:
        labels = cut_linkage(linkage, 1 + int((linkage[:, 2] < lift).sum()))
        versions = _regrouped(labels, together, weights, chains, n_seeded)
        counts = sparse.vstack(versions).T @ sparse.vstack([chain.counts for chain in chains])
        stability = np.average(agreement(counts, chains, versions)[0], weights=counts.sum(axis=1))
        if stability >= MEAN_STABILITY and counts.shape[0] <= READABLE:
            break
    return versions


def _surplus(
    member: Floats, together: Floats, weights: Floats, gone: NDArray[np.bool_], n_seeded: int
) -> NDArray[np.int64]:
    """The smallest groups of a list that is too long, of those that go with a larger one.

    Sharing them out keeps the large subjects apart, which a coarser cut would join.
    """
    sizes = np.maximum(weights @ member, 1e-12)
    lift = member.T @ together @ member * sizes.sum() / np.outer(sizes, sizes)
    has_home = ((lift >= LIFTS[-1]) & (sizes > sizes[:, None])).any(axis=1) & ~gone
    has_home[:n_seeded] = False
    by_size = np.argsort(sizes, kind="stable")
    return by_size[has_home[by_size]][: max(0, np.count_nonzero(~gone) - READABLE)]


def _regrouped(
    labels: NDArray[np.int64],
    together: Floats,
    weights: Floats,
    chains: list[SettledTopics],
    n_seeded: int,
) -> Versions:
    labels = labels + n_seeded
    place = np.concatenate([np.arange(len(chain.alpha)) for chain in chains])
    for k in range(n_seeded):
        if (home := labels[k]) >= n_seeded:
            labels[labels == home] = k

    # Early merges are made on little evidence, so each topic then joins the group that suits it.
    for done in range(2 * REGROUPINGS):
        member = one_hot(np.where(place < n_seeded, place, labels)).toarray()
        sizes = weights @ member
        lift = together @ member / np.maximum(sizes - member * weights[:, None], 1e-12)
        small = sizes < min(sizes.max(), SMALLEST_SHARE * sizes.sum())
        if done == REGROUPINGS and np.count_nonzero(~small) <= READABLE:
            break
        if done >= REGROUPINGS:
            small[_surplus(member, together / len(chains), weights, small, n_seeded)] = True
        lift[:, n_seeded:][:, small[n_seeded:]] = -1.0
        labels = np.where(place < n_seeded, place, (lift + 1e-12 * member).argmax(axis=1))

    # Documents cannot tell apart the versions of a topic that all of them use, but words can.
    words = sparse.vstack([chain.counts for chain in chains], format="csr")
    while True:
        labels = np.unique(labels, return_inverse=True)[1]
        counts = one_hot(labels).T @ words
        alike = np.triu(cosine_similarity(counts), 1)
        alike[:, :n_seeded] = 0.0
        if alike.max() < SAME_TOPIC:
            break
        kept, joined = np.unravel_index(alike.argmax(), alike.shape)
        labels[labels == joined] = kept
    member = one_hot(labels)[:, seeded_then_largest(counts.sum(axis=1), n_seeded)]
    ends = np.cumsum([len(chain.alpha) for chain in chains])
    return [member[end - len(chain.alpha) : end] for chain, end in zip(chains, ends, strict=True)]


def nearest(reference: SettledTopics, chains: list[SettledTopics]) -> Versions:
    """In each chain, the topic most like each of the reference's."""
    cosines = (cosine_similarity(reference.counts, chain.counts) for chain in chains)
    return [one_hot(cosine.argmax(axis=1), cosine.shape[1]).T.tocsr() for cosine in cosines]


def matched(chains: list[SettledTopics], n_seeded: int) -> tuple[Versions, Floats]:
    """For a given number of topics: all are paired with those of the most typical chain.

    Also returns (chains, topics) weights for their mean, which leaves out poor pairings.
    """

    def pair(a: SettledTopics, b: SettledTopics) -> tuple[NDArray[np.int64], Floats]:
        cosine = cosine_similarity(a.counts, b.counts).astype(np.float64)
        is_seeded = np.arange(len(cosine)) < n_seeded
        rows, partners = linear_sum_assignment(cosine + np.diag(2.0 * is_seeded), maximize=True)
        return partners, cosine[rows, partners]

    pairings = [[pair(a, b) for b in chains] for a in chains]
    centre = int(np.argmax([sum(cosine.sum() for _, cosine in row) for row in pairings]))
    counted = np.array([cosine >= SAME_TOPIC for _, cosine in pairings[centre]], np.float64)
    counted[centre] = 1.0
    weights = counted / counted.sum(axis=0)
    sizes = [c.counts.sum(axis=1)[p] for c, (p, _) in zip(chains, pairings[centre], strict=True)]
    order = seeded_then_largest((weights * sizes).sum(axis=0), n_seeded)
    return [one_hot(p[order]).T.tocsr() for p, _ in pairings[centre]], weights[:, order]


def agreement(
    answer: sparse.csr_array, chains: list[SettledTopics], versions: Versions
) -> tuple[Floats, Floats]:
    """Each topic's stability and support, by the cosines of its versions' counts of words.

    Stability is the mean over pairs of chains; support, the share of chains near the `answer`.
    """
    units = [normalize(v.T @ chain.counts) for v, chain in zip(versions, chains, strict=True)]
    own = np.sum([(unit * unit).sum(axis=1) for unit in units], axis=0)
    total, n = sum(units[1:], units[0]), len(units)
    stability = ((total * total).sum(axis=1) - own) / (n * (n - 1)) if n > 1 else own
    found = [(unit * normalize(answer)).sum(axis=1) >= SAME_TOPIC for unit in units]
    return stability.clip(0.0, 1.0), np.mean(found, axis=0)


def _tf_idf(counts: sparse.csr_array, *, rarity: Floats) -> sparse.csr_array:
    weights = (1 + np.log(counts.data)) * rarity[counts.indices]
    return normalize(sparse.csr_array((weights, counts.indices, counts.indptr), counts.shape))


def _sum_rows(rows: sparse.csr_array, *, weights: Floats) -> Floats:
    return rows.T @ weights


def _cosines(rows: sparse.csr_array, *, sums: Floats) -> Floats:
    return rows @ sums


def word_likeness(counts: Shards, spread: NDArray[np.int64], weights: Floats) -> Floats:
    """(documents, topics): a document's cosines with all documents, summed by their `weights`.

    Words are weighted by tf-idf, with the logarithms of their counts.
    """
    rarity = 1 + np.log((len(weights) + 1) / np.maximum(spread, 1))
    rows, pool = counts.map(_tf_idf, rarity=rarity), counts.pool
    ends = np.cumsum([n for n, _ in counts.ask(np.shape)])
    pairs = zip(rows.pieces, np.split(weights, ends[:-1]), strict=True)
    sums = sum(pool.gather([pool.submit(_sum_rows, piece, weights=w) for piece, w in pairs]))
    return np.concatenate(rows.ask(_cosines, sums=sums))
