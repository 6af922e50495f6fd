"""Move a group, a document or a whole subtree, to another place in the tree.

A group whose own level is `top` keeps its nodes from there down and gets new ancestors. Every node
above `top` names one choice: the path to that node, continued by new nodes as far as is needed.
"""

import math

import numpy as np
from numpy.random import Generator

from latentia.compute.compiled import kernel, subroutine
from latentia.compute.integers import int64, uint64
from latentia.compute.prefetch import prefetch
from latentia.compute.simd import WIDTH, load, log, spread, store
from latentia.compute.variates import accept, draw_log_weighted, draw_weighted
from latentia.models.topics.tree.diffusion import count_embedding, has_embeddings, score_places
from latentia.models.topics.tree.levels import add_in_turn
from latentia.models.topics.tree.state import (
    END,
    TreeState,
    collect_words,
    count_words,
    free_slot,
    group_size,
    is_full,
    level_of,
    log_seating,
    safe_run,
)

# Rows of TreeState.by_slot
SCORE, PRODUCT, DIVISOR, MIXTURE, PROPOSAL = range(5)
# Rows of TreeState.routes
OLD, NEW = range(2)
FETCHED_ROWS, CACHE_LINE = 64, 16  # the words whose counts are asked for ahead; counts in a line
BLIND_SHARE = 0.05  # of proposals ignore the words, so that the way back is never too unlikely


@subroutine
def _lift(t: TreeState, group: int, top: int) -> int:
    """Take a group out of the tree. Returns the node that names its old place."""
    size, place = group_size(t, group, top), 0
    count_words(t, group, int64(-1))
    if top == t.paths.shape[1]:
        count_embedding(t, group, -1.0)
    for level in range(top):
        node = t.routes[OLD, level] = t.paths[group, level]
        t.sizes[node] -= size
        if t.sizes[node] > 0:
            place = node
    return place


@subroutine
def _route_to(t: TreeState, place: int, top: int) -> None:
    reached = level_of(t, place)
    for level in range(reached + 1, top):
        t.routes[NEW, level] = free_slot(t, level)
    for level in range(reached, 0, -1):
        t.routes[NEW, level] = place
        place = t.parents[place]


@subroutine
def _settle(t: TreeState, group: int, top: int, route: int, seated: np.bool_) -> None:
    """Point a lifted group along a route, and if `seated`, add its documents to the nodes."""
    d = group
    while d != END:
        for level in range(top):
            t.paths[d, level] = t.routes[route, level]
        d = t.following[d]
    if seated:
        for level in range(top):
            t.sizes[t.paths[group, level]] += group_size(t, group, top)
        for level in range(1, t.paths.shape[1]):
            t.parents[t.paths[group, level]] = t.paths[group, level - 1]
        if top == t.paths.shape[1]:
            count_embedding(t, group, 1.0)


@kernel(allocates=False, inline=True)
def _earlier_repeats(t: TreeState, word: int) -> int:
    t.seen[word, 0] += 1
    return t.seen[word, 0] - 1


@kernel(allocates=False, inline=True)
def _fetch_row(t: TreeState, word: int, low: int, high: int) -> None:
    for k in range(low, high + CACHE_LINE - 1, CACHE_LINE):
        prefetch(t.counts, int64(word) * t.counts.shape[1] + k)


@kernel(allocates=False)
def _score_words(t: TreeState, group: int, level: int) -> None:
    """For each node of a level, log p(the group's words at that level | the node's other words).

    A word's j-th repeat, the i-th token in all, has chance (n_kw + j + eta) / (n_k + i + V eta).
    """
    n, run, eta = collect_words(t, group, level), safe_run(t), t.eta[level]
    vectors = range(t.first[level], (t.blank[level] // WIDTH + 1) * WIDTH, WIDTH)
    low, high = uint64(vectors.start), uint64(vectors.stop)
    score, product, divisor = t.by_slot[SCORE], t.by_slot[PRODUCT], t.by_slot[DIVISOR]
    mass, counts = t.by_slot[MIXTURE], t.counts
    for k in range(low, high):
        score[k] = 0.0
        mass[k] = t.totals[k] + len(t.counts) * eta
    for i in range(min(n, FETCHED_ROWS)):
        _fetch_row(t, t.bag[i], vectors.start, vectors.stop)
    for begin in range(0, n, run):
        for k in range(low, high):
            product[k] = divisor[k] = 1.0
        i, end = begin, min(n, begin + run)
        while i + 4 <= end:  # four rows a pass: memory, not arithmetic, sets the pace
            w, x, y, z = t.bag[i], t.bag[i + 1], t.bag[i + 2], t.bag[i + 3]
            a, b = eta + _earlier_repeats(t, w), eta + _earlier_repeats(t, x)
            c, d = eta + _earlier_repeats(t, y), eta + _earlier_repeats(t, z)
            for k in range(low, high):
                product[k] *= (
                    (counts[w, k] + a)
                    * (counts[x, k] + b)
                    * ((counts[y, k] + c) * (counts[z, k] + d))
                )
                m = mass[k] + i
                divisor[k] *= m * (m + 1) * ((m + 2) * (m + 3))
            i += 4
        for j in range(i, end):
            w = t.bag[j]
            a = eta + _earlier_repeats(t, w)
            for k in range(low, high):
                product[k] *= counts[w, k] + a
                divisor[k] *= mass[k] + j
        for v in vectors:
            store(score, v, load(score, v) + log(load(product, v) / load(divisor, v)))
    for i in range(n):
        t.seen[t.bag[i], 0] = 0


@subroutine
def _sum_along_paths(t: TreeState, group: int, size: int, top: int) -> int:
    """Turn each node's score into its choice's, with the prior and any embeddings.

    Returns the slots used.
    """
    depth, score, new_nodes = t.paths.shape[1], t.by_slot[SCORE], t.by_level[0]
    for k in range(t.first[1]):
        score[k] = -math.inf if k else 0.0
    for level in range(1, top):
        inner, blank = level < depth - 1, t.blank[level]
        new_nodes[level] = score[blank] + log_seating(t.sizes[blank], size, t.gamma[0], inner)
        for k in range(t.first[level], t.first[level + 1]):
            if t.sizes[k] > 0:
                score[k] += score[t.parents[k]] + log_seating(t.sizes[k], size, t.gamma[0], inner)
            else:
                score[k] = -math.inf
    below = 0.0
    for level in range(top - 2, -1, -1):
        below += new_nodes[level + 1]
        for k in range(t.first[level], t.first[level + 1]):
            score[k] += below
    if has_embeddings(t):
        score_places(t, group, top, score)
    return t.blank[top - 1]


@kernel(allocates=False)
def regraft(rng: Generator, t: TreeState, group: int, top: int) -> None:
    """Gibbs: redraw the group's ancestors, given the levels of its tokens."""
    _lift(t, group, top)
    for level in range(1, top):
        _score_words(t, group, level)
    n_slots = _sum_along_paths(t, group, group_size(t, group, top), top)
    _route_to(t, draw_log_weighted(rng, t.by_slot[SCORE], n_slots), top)
    _settle(t, group, top, int64(NEW), np.bool_(True))
    count_words(t, group, int64(1))


@subroutine
def _guess_fit(t: TreeState, group: int, top: int) -> None:
    """For each choice, roughly log p(the group's words), with their levels summed out.

    Each level takes its prior share of the tokens, and of each word's earlier repeats.
    """
    depth, run, share, fresh = len(t.alpha), safe_run(t), t.by_level[0], t.by_level[1]
    fit, product = t.by_slot[PROPOSAL], t.by_slot[PRODUCT]
    scale, mixture = t.by_slot[DIVISOR], t.by_slot[MIXTURE]
    n, d, concentration = 0, group, 0.0
    while d != END:
        for i in range(t.starts[d], t.starts[d + 1]):
            t.bag[n] = t.words[i]
            n += 1
        d = t.following[d]
    for alpha in t.alpha:
        concentration += alpha
    for level in range(depth):
        share[level] = t.alpha[level] / concentration
        mass = len(t.counts) * t.eta[level] + share[level] * n / 2
        fresh[level] = share[level] / mass
        for k in range(t.first[level], t.first[level + 1]):
            scale[k], fit[k], product[k] = share[level] / (t.totals[k] + mass), 0.0, 1.0
    for i in range(n):
        word = t.bag[i]
        _fetch_row(t, t.bag[min(i + 2, n - 1)], int64(0), t.blank[top - 1])
        row, repeats, below = t.counts[word], _earlier_repeats(t, word), 0.0
        for level in range(1, depth):
            below += fresh[level] * (t.eta[level] + repeats * share[level])
        mixture[0] = scale[0] * (row[0] + t.eta[0] + repeats * share[0])
        product[0] *= mixture[0] + below
        for level in range(1, top):
            extra = t.eta[level] + repeats * share[level]
            below = max(0.0, below - fresh[level] * extra)
            low, high = uint64(t.first[level]), uint64(t.blank[level])
            for k in range(low, high):  # apart, so that the next loop is vectorised
                mixture[k] = mixture[uint64(t.parents[k])]
            for k in range(low, high):
                mixture[k] += scale[k] * (row[k] + extra)
                product[k] *= mixture[k] + below
        if i % run == run - 1 or i == n - 1:
            for v in range(0, t.blank[top - 1], WIDTH):
                store(fit, v, load(fit, v) + log(load(product, v)))
                store(product, v, spread(1.0))
    for i in range(n):
        t.seen[t.bag[i], 0] = 0


@subroutine
def _propose_places(t: TreeState, group: int, top: int) -> int:
    """Fill in each choice's log weight before the words, and its proposal probability.

    Returns the slots used.
    """
    log_prior, proposal, size = t.by_slot[SCORE], t.by_slot[PROPOSAL], group_size(t, group, top)
    _guess_fit(t, group, top)
    for k in range(len(log_prior)):
        log_prior[k] = 0.0
    n_slots = _sum_along_paths(t, group, size, top)
    best, total, n_choices = -math.inf, 0.0, 0
    for k in range(n_slots):
        proposal[k] = (proposal[k] + log_prior[k]) / size  # the guess errs more for more words
        best = max(best, proposal[k])
    for k in range(n_slots):
        proposal[k] = math.exp(proposal[k] - best) if proposal[k] > best - 40.0 else 0.0
        total += proposal[k]
        n_choices += log_prior[k] > -math.inf
    for k in range(n_slots):
        if log_prior[k] > -math.inf:
            proposal[k] = (1 - BLIND_SHARE) * proposal[k] / total + BLIND_SHARE / n_choices
    return n_slots


@subroutine
def _copy_levels(t: TreeState, group: int, restore: np.bool_) -> None:
    d = group
    while d != END:
        for i in range(t.starts[d], t.starts[d + 1]):
            if restore:
                t.levels[i] = t.bag[i]
            else:
                t.bag[i] = t.levels[i]
        d = t.following[d]


@kernel(allocates=False)
def regraft_with_levels(rng: Generator, t: TreeState, group: int, top: int) -> None:
    """Metropolis-Hastings: propose new ancestors, then new levels for the tokens one by one.

    Levels adapt to a path and then hold the group there. This move is not held: it compares
    importance weights, which estimate each path's likelihood with the levels summed out.
    """
    yes, no = np.bool_(True), np.bool_(False)
    log_prior, proposal = t.by_slot[SCORE], t.by_slot[PROPOSAL]
    old = _lift(t, group, top)
    new = draw_weighted(rng, proposal, _propose_places(t, group, top))
    if new != old:
        log_ratio = log_prior[new] - log_prior[old] + math.log(proposal[old] / proposal[new])
        log_ratio -= add_in_turn(rng, t, group, no)
        count_words(t, group, int64(-1))
        _copy_levels(t, group, no)
        _route_to(t, new, top)
        _settle(t, group, top, int64(NEW), no)
        if accept(rng, log_ratio + add_in_turn(rng, t, group, yes)):
            _settle(t, group, top, int64(NEW), yes)
            return
        count_words(t, group, int64(-1))
        _copy_levels(t, group, yes)
    _settle(t, group, top, int64(OLD), yes)
    count_words(t, group, int64(1))


@kernel(allocates=False)
def admit_documents(rng: Generator, t: TreeState, begin: int) -> int:
    """Place the documents from `begin` on, each given those before it. This only makes a start.

    Returns the first document left out, for want of room, and then the tree must be built again.
    """
    n_documents, depth = t.paths.shape
    for d in range(begin, n_documents):
        _lift(t, d, depth)
    for d in range(begin, n_documents):
        if is_full(t):
            return d
        place = draw_weighted(rng, t.by_slot[PROPOSAL], _propose_places(t, d, depth))
        _route_to(t, place, depth)
        _settle(t, d, depth, int64(NEW), np.bool_(True))
        add_in_turn(rng, t, d, np.bool_(True))
    return n_documents
