"""Split a node in two, or merge two siblings, by sequential allocation (Dahl 2003).

What is shared out are the node's children, each with its whole subtree; for a leaf, its documents.
"""

import math

from numpy.random import Generator

from latentia.compute.compiled import kernel, subroutine
from latentia.compute.integers import int64
from latentia.compute.variates import accept, draw_index, shuffle
from latentia.models.topics.tree.diffusion import (
    begin_sides,
    count_embedding,
    has_embeddings,
    join_side,
    score_merged,
    score_sides,
)
from latentia.models.topics.tree.state import (
    END,
    TreeState,
    collect_words,
    count_words,
    free_slot,
    group_size,
    link_groups,
    log_seating,
    safe_run,
)


@subroutine
def _draw_cousin(rng: Generator, t: TreeState, d: int, level: int) -> int:
    """Any document, perhaps d itself, that shares d's node at this level."""
    node = t.paths[d, level]
    remaining, other = draw_index(rng, t.sizes[node]), END
    while remaining >= 0:
        other += 1
        remaining -= t.paths[other, level] == node
    return other


@subroutine
def _bring_forward(t: TreeState, n_groups: int, d: int, level: int, position: int) -> None:
    """Move the group that holds document d to this position in the list."""
    for g in range(n_groups):
        head = t.groups[g]
        if head == d or (level < t.paths.shape[1] and t.paths[head, level] == t.paths[d, level]):
            t.groups[g], t.groups[position] = t.groups[position], head
            return


@subroutine
def _log_chances(t: TreeState, n: int, level: int, n_a: int, n_b: int) -> tuple[float, ...]:
    """log p(the n words in the bag) on side a, on side b, and with the sides merged."""
    eta, run = t.eta[level], safe_run(t)
    log_a = log_b = log_both = 0.0
    for begin in range(0, n, run):
        a = b = both = 1.0
        for i in range(begin, min(n, begin + run)):
            word, mass = t.bag[i], len(t.counts) * eta + i
            on_a, on_b, extra = t.seen[word, 1], t.seen[word, 2], t.seen[word, 0] + eta
            t.seen[word, 0] += 1
            a *= (on_a + extra) / (n_a + mass)
            b *= (on_b + extra) / (n_b + mass)
            both *= (on_a + on_b + extra) / (n_a + n_b + mass)
        log_a, log_b, log_both = log_a + math.log(a), log_b + math.log(b), log_both + math.log(both)
    return log_a, log_b, log_both


@subroutine
def _allocate(rng: Generator, t: TreeState, n_groups: int, level: int, a: int, b: int) -> float:
    """Deal the groups to two sides; if nodes a and b differ, as they are dealt now.

    Returns log p(split) - log p(merged) - log q(split). A group dealt to the second side is marked
    by the complement of its name.
    """
    inner, gamma, log_ratio = level < t.paths.shape[1] - 1, t.gamma[0], 0.0
    size_a = size_b = words_a = words_b = int64(0)
    if has_embeddings(t):
        begin_sides(t, level, a, b)
    for g in range(n_groups):
        group = t.groups[g]
        size, n = group_size(t, group, level + 1), collect_words(t, group, level)
        log_a, log_b, log_both = _log_chances(t, n, level, words_a, words_b)
        log_a += log_seating(size_a, size, gamma, inner)
        log_b += log_seating(size_b, size, gamma, inner)
        log_ratio -= log_both + log_seating(size_a + size_b, size, gamma, inner)
        if has_embeddings(t):
            on_a, on_b = score_sides(t, group, level)
            log_a, log_b = log_a + on_a, log_b + on_b
        if g < 2:  # the anchors have no choice
            second = g == 1
            log_ratio += log_b if second else log_a
        else:
            either = max(log_a, log_b) + math.log1p(math.exp(-abs(log_a - log_b)))
            second = accept(rng, log_b - either) if a == b else t.paths[group, level] == b
            log_ratio += either
        for i in range(n):
            t.seen[t.bag[i], 0] = 0
            t.seen[t.bag[i], 1 + second] += 1
        join_side(t, second)
        if second:
            size_b, words_b, t.groups[g] = size_b + size, words_b + n, ~group
        else:
            size_a, words_a = size_a + size, words_a + n
    for word in range(len(t.seen)):
        t.seen[word, 1] = t.seen[word, 2] = 0
    return log_ratio - (score_merged(t, level, t.parents[a]) if has_embeddings(t) else 0.0)


@subroutine
def _hand_over(t: TreeState, group: int, level: int, node: int) -> None:
    size, d = group_size(t, group, level + 1), group
    count_words(t, group, int64(-1))
    t.sizes[t.paths[group, level]] -= size
    t.sizes[node] += size
    t.parents[node] = t.paths[group, level - 1]
    if level + 1 < t.paths.shape[1]:
        t.parents[t.paths[group, level + 1]] = node
    while d != END:
        count_embedding(t, d, -1.0)
        t.paths[d, level] = node
        count_embedding(t, d, 1.0)
        d = t.following[d]
    count_words(t, group, int64(1))


@kernel(allocates=False)
def split_or_merge(rng: Generator, t: TreeState, level: int) -> None:
    """Draw two documents with one parent at this level; split their node, or merge their two."""
    i = draw_index(rng, len(t.paths))
    j = _draw_cousin(rng, t, i, level - 1)
    if i == j or (level + 1 < t.paths.shape[1] and t.paths[i, level + 1] == t.paths[j, level + 1]):
        return
    a, b = t.paths[i, level], t.paths[j, level]
    n_groups = link_groups(t, level + 1, a, b)
    shuffle(rng, t.groups, n_groups)
    _bring_forward(t, n_groups, i, level + 1, int64(0))
    _bring_forward(t, n_groups, j, level + 1, int64(1))
    log_ratio = _allocate(rng, t, n_groups, level, a, b)
    if accept(rng, log_ratio if a == b else -log_ratio):
        node = free_slot(t, level) if a == b else a
        for g in range(n_groups):
            if t.groups[g] < 0:
                _hand_over(t, ~t.groups[g], level, node)
