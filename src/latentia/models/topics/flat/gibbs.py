"""The collapsed Gibbs sweep over tokens, at a cost that follows the topics in use for a word.

With factor_k = (n_dk + alpha_k) / (n_k + V eta) and the token itself left out of the counts,

    P(z = k) ∝ n_wk factor_k + eta factor_k,    P(a new topic) ∝ unseen / V.

The first term is summed over the word's row once for all its repeats in a document. The sum of
the second is kept up to date, and it is searched for the few tokens that fall there. The split is
that of Yao, Mimno and McCallum (2009), and involves no approximation.
"""

import math

import numpy as np
from numpy.random import Generator

from latentia.compute.compiled import kernel
from latentia.compute.integers import int64, uint64
from latentia.compute.prefetch import prefetch
from latentia.models.topics.flat.state import (
    BATCH,
    BLOCK,
    COUNT,
    ETA,
    GAMMA,
    TOPIC,
    UNSEEN,
    TopicTables,
)

AHEAD = 8  # tokens


@kernel(allocates=False, inline=True)
def refresh_factor(s: TopicTables, k: int, v_eta: float) -> float:
    """Bring factor_k up to date, and return its change."""
    before = s.factor[k]
    s.factor[k] = (s.in_document[k] + s.alpha[k]) / (s.sizes[k] + v_eta)
    return s.factor[k] - before


@kernel(allocates=False)
def _shift_document(s: TopicTables, d: int, sign: float, v_eta: float) -> float:
    """Add a document's counts to the factors, or take them out. Returns the change in their sum."""
    topics, change = s.z[s.starts[d] : s.starts[d + 1]], 0.0
    if sign < 0 and len(topics) > len(s.sizes):
        for k in range(len(s.sizes)):
            s.in_document[k] = 0.0
    else:
        for i in range(len(topics)):
            s.in_document[topics[i]] += sign
    for i in range(min(len(topics), len(s.sizes))):
        change += refresh_factor(
            s, uint64(i) if len(topics) > len(s.sizes) else uint64(topics[i]), v_eta
        )
    return change


@kernel(allocates=False, inline=True)
def _weigh_row(s: TopicTables, row: np.ndarray, n: int) -> float:
    total = 0.0
    for block in range((n + BLOCK - 1) // BLOCK):
        part = 0.0
        for offset in range(BLOCK):
            j = uint64(block * BLOCK + offset)
            k = row[j, TOPIC]
            weight = row[j, COUNT] * s.factor[k]
            s.weights[j], s.position[k] = weight, j
            part = part + weight if offset else weight
        total += part
    return total


@kernel(allocates=False, inline=True)
def _search_row(weights: np.ndarray, n: int, point: float) -> int:
    """The place where the running sum passes `point`; n or more if rounding lets it fall short."""
    for block in range((n + BLOCK - 1) // BLOCK):
        j = block * BLOCK
        one = weights[uint64(j)]
        two = one + weights[uint64(j + 1)]
        three = two + weights[uint64(j + 2)]
        four = three + weights[uint64(j + 3)]
        if point < four:
            return j + (point >= one) + (point >= two) + (point >= three)
        point -= four
    return n


@kernel(allocates=False)
def _search_factors(s: TopicTables, point: float, fallback: int) -> int:
    for k in range(len(s.sizes)):
        point -= s.factor[k]
        if point < 0:
            return k
    return fallback


@kernel(allocates=False)
def _draw_uniforms(rng: Generator, uniforms: np.ndarray, needed: int) -> None:
    for i in range(min(needed, len(uniforms))):
        uniforms[i] = rng.random()


@kernel(allocates=False)
def free_slot(s: TopicTables) -> int:
    """The first slot that holds no topic, or -1."""
    for k in range(len(s.alpha)):
        if s.alpha[k] == 0.0 and s.sizes[k] == 0.0:
            return k
    return -1


@kernel(allocates=False)
def break_stick(rng: Generator, s: TopicTables) -> int:
    """Give a free slot a Beta(1, gamma) share of the unseen topics' weight."""
    k, log_rest = free_slot(s), -rng.standard_exponential() / s.priors[GAMMA]
    s.alpha[k] = -math.expm1(log_rest) * s.priors[UNSEEN]
    s.priors[UNSEEN] *= math.exp(log_rest)
    return k


@kernel(allocates=False)
def gibbs_tokens(rng: Generator, s: TopicTables, first: int) -> int:
    """Redraw the tokens from `first` on, and return how far it got.

    With unseen topics it needs a free slot, and stops early on filling the last.
    """
    slots, n_words, eta = len(s.sizes), len(s.row_length), s.priors[ETA]
    v_eta, fresh = n_words * eta, s.priors[UNSEEN] / n_words
    factors, full, i, drawn = 0.0, False, first, 0
    for k in range(slots):
        refresh_factor(s, k, v_eta)
        factors += s.factor[k]
    for d in range(len(s.starts) - 1):
        end = s.starts[d + 1]
        if end <= i:
            continue
        factors += _shift_document(s, d, 1.0, v_eta)
        while i < end and not full:
            w = s.words[uint64(i)]
            if s.seeded[w] >= 0:
                i += 1
                continue
            coming = s.row_start[s.words[uint64(min(i + AHEAD, end - 1))]]
            prefetch(s.entries, 2 * coming)
            prefetch(s.entries, 2 * coming + 16)
            row, n = s.entries[uint64(s.row_start[w]) :], int64(s.row_length[w])
            total = _weigh_row(s, row, n)
            while i < end and s.words[uint64(i)] == w and not full:
                token = uint64(i)
                if drawn % BATCH == 0:
                    _draw_uniforms(rng, s.uniforms, len(s.z) - i)
                draw = s.uniforms[uint64(drawn % BATCH)]
                i, drawn = i + 1, drawn + 1
                old = s.z[token]
                j = s.position[old]
                others = row[j, COUNT] - 1.0
                above = s.in_document[old] - 1.0 + s.alpha[old]
                below = s.sizes[old] - 1.0 + v_eta
                factor, elsewhere = above / below, total - s.weights[j]
                leave = elsewhere + eta * (factors - s.factor[old]) + fresh
                # About half the tokens stay, and this test need not wait for the division.
                if leave * (draw * below) <= (1.0 - draw) * ((others + eta) * above):
                    continue

                point = draw * leave - (1.0 - draw) * (others + eta) * factor
                s.in_document[old] -= 1.0
                s.sizes[old] -= 1.0
                row[j, COUNT] -= 1
                factors += factor - s.factor[old]
                s.factor[old], s.weights[j] = 0.0, 0.0  # out of the searches
                if point < elsewhere:
                    place = _search_row(s.weights, n, point)
                    place = place if place < n else int64(j)
                    new = int64(row[uint64(place), TOPIC])
                else:
                    point -= elsewhere
                    if point < fresh:
                        new = break_stick(rng, s)
                        fresh, full = s.priors[UNSEEN] / n_words, free_slot(s) < 0
                    else:
                        new = _search_factors(s, (point - fresh) / eta, int64(old))
                    place = int64(s.position[new])
                    if place >= n or row[place, TOPIC] != new:
                        place = n if others else int64(j)
                        if place == n:
                            n += 1
                            for empty in range(place, (place // BLOCK + 1) * BLOCK):
                                s.weights[empty] = 0.0
                        row[place, TOPIC], s.position[new] = new, place

                k, at = uint64(new), uint64(place)
                s.z[token], s.factor[old], s.weights[j] = k, factor, others * factor
                s.in_document[k] += 1.0
                s.sizes[k] += 1.0
                row[at, COUNT] += 1
                factors += refresh_factor(s, k, v_eta)
                weight = row[at, COUNT] * s.factor[k]
                total = elsewhere + s.weights[j] + (weight - s.weights[at])
                s.weights[at] = weight
                if row[j, COUNT] == 0:  # the last entry fills the gap
                    n -= 1
                    last = uint64(n)
                    row[j, TOPIC], row[j, COUNT] = row[last, TOPIC], row[last, COUNT]
                    s.position[row[j, TOPIC]], s.weights[j] = j, s.weights[last]
                    row[last, TOPIC], row[last, COUNT], s.weights[last] = slots, 0, 0.0
            s.row_length[w] = n
        factors += _shift_document(s, d, -1.0, v_eta)
        if full:
            break
    return i
