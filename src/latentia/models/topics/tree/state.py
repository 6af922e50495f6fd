"""A topic tree in flat arrays, and the bookkeeping that all its moves share.

Moves act on a *group*: the documents below one node, or a single document, which counts as a node
one level below the leaves. A group is a linked list, named by its first document.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from latentia.compute.compiled import kernel, subroutine
from latentia.compute.integers import int64, uint64
from latentia.compute.prefetch import prefetch
from latentia.compute.simd import WIDTH
from latentia.core.memory import require_memory
from latentia.inference.sampler import State
from latentia.priors.nested import number_nodes

END = -1  # of a linked list
AHEAD = 8  # tokens
LOG_RANGE = 650.0  # products stay within exp(+-LOG_RANGE), well inside a double
SMALL_LOGS = np.log(np.arange(1.0, 257.0))


class Embeddings(NamedTuple):
    """The documents' embeddings, as the chains take them."""

    messages: NDArray[np.float64]  # (documents, dimensions + 1): a point and then 1, or all zeros
    power: float  # of their likelihood

    @classmethod
    def of(cls, points: NDArray[np.floating], power: float) -> Self:
        """From (documents, dimensions) points. A row of NaN is a missing one."""
        is_known = ~np.isnan(points[:, 0])
        messages = np.column_stack([np.nan_to_num(points), is_known])
        return cls(np.ascontiguousarray(messages, dtype=np.float64), float(power))


class Tokens(NamedTuple):
    starts: NDArray[np.int64]
    words: NDArray[np.uint32]
    n_words: int
    embeddings: Embeddings | None = None


class Diffusion(NamedTuple):
    """The embeddings' part of a tree, in the terms of `diffusion.py`. It may have no columns."""

    documents: NDArray[np.float64]  # (documents, dimensions + 1): their messages
    power: float
    sum_of_squares: float  # of all embeddings
    n_values: float  # how many numbers they hold
    noise: NDArray[np.float64]  # (1,)
    spreads: NDArray[np.float64]  # (depth,): 0 for the root
    messages: NDArray[np.float64]  # (slots, dimensions + 1): only the leaves' are kept in step
    # Scratch space
    means: NDArray[np.float64]  # (slots, dimensions): the root's stay 0
    variances: NDArray[np.float64]  # (slots,): in units of the noise
    scratch: NDArray[np.float64]  # (4, dimensions + 1)


class TreeState(NamedTuple):
    starts: NDArray[np.int64]  # (documents + 1): where each document's tokens begin
    words: NDArray[np.uint32]  # (tokens,)
    levels: NDArray[np.uint8]  # (tokens,)
    paths: NDArray[np.int64]  # (documents, depth): slots
    usage: NDArray[np.int64]  # (documents, depth): tokens at each level
    counts: NDArray[np.int32]  # (vocabulary, slots): a word's row is scanned in one vector loop
    totals: NDArray[np.int64]  # (slots,): tokens
    sizes: NDArray[np.int64]  # (slots,): documents; 0 marks a free slot
    parents: NDArray[np.int64]  # (slots,)
    first: NDArray[np.int64]  # (depth + 1): level l owns slots first[l] .. first[l + 1] - 1
    blank: NDArray[np.int64]  # (depth,): this slot, and the level's later ones, are free
    alpha: NDArray[np.float64]  # (depth,)
    eta: NDArray[np.float64]  # (depth,)
    gamma: NDArray[np.float64]  # (1,)
    diffusion: Diffusion
    # Scratch space
    groups: NDArray[np.int64]  # (documents,): each group's first document
    following: NDArray[np.int64]  # (documents,): the next document of the same group
    seen: NDArray[np.int32]  # (vocabulary, 3): tallies, zero between moves
    bag: NDArray[np.uint32]  # (tokens + 1,)
    by_slot: NDArray[np.float64]  # (5, slots)
    by_level: NDArray[np.float64]  # (3, depth)
    routes: NDArray[np.int64]  # (2, depth): the paths that a move leaves and joins


def _build_diffusion(
    embeddings: Embeddings | None, position: State, slots: NDArray[np.int64], n_slots: int
) -> Diffusion:
    documents, power = embeddings or (np.zeros((len(slots), 0)), 0.0)
    width, points = documents.shape[1], documents[:, :-1]
    spreads = np.zeros(slots.shape[1])
    spreads[1:] = position.get("embedding_spread", 1.0)
    messages = np.zeros((n_slots, width))
    np.add.at(messages, slots[:, -1], documents)
    return Diffusion(
        documents=documents,
        power=power,
        sum_of_squares=float((points**2).sum()),
        n_values=float(documents[:, -1:].sum() * points.shape[1]),
        noise=np.array([position.get("embedding_noise", 1.0)], dtype=np.float64),
        spreads=spreads,
        messages=messages,
        means=np.zeros((n_slots, points.shape[1])),
        variances=np.zeros(n_slots),
        scratch=np.zeros((4, width)),
    )


def build_tree(tokens: Tokens, position: State) -> TreeState:
    """A tree with room to grow, at a copy of the position's paths, levels and hyperparameters."""
    starts, words, n_words, embeddings = tokens
    paths = position["paths"]
    n_documents, depth = paths.shape
    numbered = number_nodes(paths)
    lowest = numbered.min(axis=0)
    widths = numbered.max(axis=0) - lowest + 1
    room = (widths + widths // 4 + 2 * WIDTH - 1) // WIDTH * WIDTH  # whole vectors
    room[0] = WIDTH
    first = np.concatenate([[0], np.cumsum(room)])
    n_slots = int(first[-1])
    require_memory(4.0 * n_words * n_slots, f"a tree of {widths.sum():,} topics")
    slots = numbered - lowest + first[:-1]
    parents = np.zeros(n_slots, dtype=np.int64)
    parents[slots[:, 1:]] = slots[:, :-1]
    tree = TreeState(
        starts=starts,
        words=words,
        levels=np.array(position["levels"], dtype=np.uint8),
        paths=slots,
        usage=np.zeros((n_documents, depth), dtype=np.int64),
        counts=np.zeros((n_words, n_slots), dtype=np.int32),
        totals=np.zeros(n_slots, dtype=np.int64),
        sizes=np.bincount(slots.ravel(), minlength=n_slots).astype(np.int64),
        parents=parents,
        first=first,
        blank=first[:-1] + widths,
        alpha=np.array(position["alpha"], dtype=np.float64),
        eta=np.array(position["eta"], dtype=np.float64),
        gamma=np.array([position["gamma"]], dtype=np.float64),
        diffusion=_build_diffusion(embeddings, position, slots, n_slots),
        groups=np.zeros(n_documents, dtype=np.int64),
        following=np.full(n_documents, END, dtype=np.int64),
        seen=np.zeros((n_words, 3), dtype=np.int32),
        bag=np.zeros(len(words) + 1, dtype=np.uint32),
        by_slot=np.zeros((5, n_slots)),
        by_level=np.zeros((3, depth)),
        routes=np.zeros((2, depth), dtype=np.int64),
    )
    _count_all(tree)
    return tree


def state_of(t: TreeState) -> State:
    """A copy of what fixes the tree, with its nodes numbered from 0 without gaps."""
    position = {
        "paths": (np.cumsum(t.sizes > 0, dtype=np.int32) - 1)[t.paths],
        "levels": t.levels.copy(),
        "alpha": t.alpha.copy(),
        "eta": t.eta.copy(),
        "gamma": float(t.gamma[0]),
    }
    if t.diffusion.documents.size:
        position["embedding_noise"] = float(t.diffusion.noise[0])
        position["embedding_spread"] = t.diffusion.spreads[1:].copy()
    return position


def with_more_room(t: TreeState) -> TreeState:
    embeddings = Embeddings(t.diffusion.documents, t.diffusion.power)
    return build_tree(Tokens(t.starts, t.words, len(t.counts), embeddings), state_of(t))


@kernel(allocates=False)
def _count_all(t: TreeState) -> None:
    for d in range(len(t.paths)):
        count_words(t, d, int64(1))


@kernel(allocates=False, inline=True)
def fetch_ahead(t: TreeState, d: int, i: int) -> None:
    """Ask for a later token's counts along a document's path. A large table is not in the cache."""
    row = int64(t.words[uint64(min(int64(i) + AHEAD, len(t.words) - 1))]) * t.counts.shape[1]
    for level in range(uint64(t.paths.shape[1])):
        prefetch(t.counts, row + t.paths[d, level])


@kernel(allocates=False)
def count_words(t: TreeState, group: int, sign: int) -> None:
    """Add a group's tokens to the counts along its paths, or with sign -1, take them out."""
    d = group
    while d != END:
        for i in range(uint64(t.starts[d]), uint64(t.starts[d + 1])):
            level = t.levels[i]
            node = uint64(t.paths[d, level])
            t.counts[t.words[i], node] += sign
            t.totals[node] += sign
            t.usage[d, level] += sign
        d = t.following[d]


@subroutine
def collect_words(t: TreeState, group: int, level: int) -> int:
    """Put the group's words at one level in the bag, and return their number."""
    n, d = 0, group
    while d != END:
        for i in range(uint64(t.starts[d]), uint64(t.starts[d + 1])):
            t.bag[n] = t.words[i]
            n += t.levels[i] == level  # a branch here could not be predicted
        d = t.following[d]
    return n


@kernel(allocates=False)
def link_groups(t: TreeState, level: int, ancestor: int, other_ancestor: int) -> int:
    """Group the documents below two ancestors by their node at `level`. Returns how many groups.

    Groups come in the order of their first documents, which no move of whole groups can change.
    """
    depth, above, last = t.paths.shape[1], level_of(t, ancestor), t.by_slot[0]
    for k in range(len(last)):
        last[k] = END
    n = 0
    for d in range(len(t.paths)):
        if t.paths[d, above] != ancestor and t.paths[d, above] != other_ancestor:
            continue
        t.following[d] = END
        if level == depth or last[t.paths[d, level]] == END:
            t.groups[n] = d
            n += 1
        else:
            t.following[int(last[t.paths[d, level]])] = d
        if level < depth:
            last[t.paths[d, level]] = d
    return n


@kernel(allocates=False, inline=True)
def level_of(t: TreeState, slot: int) -> int:
    level = 0
    while slot >= t.first[level + 1]:
        level += 1
    return level


@kernel(allocates=False, inline=True)
def group_size(t: TreeState, group: int, level: int) -> int:
    return t.sizes[t.paths[group, level]] if level < t.paths.shape[1] else 1


@kernel(allocates=False, inline=True)
def is_full(t: TreeState) -> bool:
    """A move may open one node a level, and must still leave a blank slot."""
    full = False
    for level in range(1, len(t.blank)):
        full |= t.blank[level] + 1 >= t.first[level + 1]
    return full


@subroutine
def free_slot(t: TreeState, level: int) -> int:
    slot = t.first[level]
    while t.sizes[slot] > 0:
        slot += 1
    t.blank[level] = max(t.blank[level], slot + 1)
    return slot


@kernel(allocates=False, inline=True)
def safe_run(t: TreeState) -> int:
    """How many counts, or word probabilities, can be multiplied before a log must be taken."""
    widest = 1.0
    for eta in t.eta:
        widest = max(widest, (len(t.words) + len(t.counts) * eta + 1.0) / min(eta, 1.0))
    run = int(LOG_RANGE / math.log(widest + 1.0))
    return run - run % 4 if run > 4 else max(1, run)


@kernel(allocates=False, inline=True)
def log_seating(n: int, m: int, gamma: float, inner: bool) -> float:
    """A node's factor in the nested CRP's probability when m documents join its n.

    With (x)_m = x (x + 1) ... (x + m - 1), it is (n)_m, or gamma (m - 1)! for a new node. An inner
    node divides that by (n + gamma)_m, the denominator of the choice among its children.
    """
    if m == 1:
        if not inner and 0 < n <= len(SMALL_LOGS):
            return SMALL_LOGS[n - 1]
        weight = n if n > 0 else gamma
        return math.log(weight / (n + gamma) if inner else weight)
    joining = math.lgamma(n + m) + (-math.lgamma(n) if n > 0 else math.log(gamma))
    return joining - (math.lgamma(n + gamma + m) - math.lgamma(n + gamma) if inner else 0.0)
