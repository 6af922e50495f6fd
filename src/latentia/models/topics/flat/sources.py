"""The default model's Gibbs sweep: each token is a copy, a word of the background, or a topic's.

A fresh token comes from the background with a probability, `share`, that is the same in every
document, so that the background cannot stand for a subject. With the token itself left out,

    P(copy) ∝ j / c,    P(background) ∝ share (n_w0 + eta_0) / (n_0 + V eta_0),
    P(topic k) ∝ (1 - share) (n_wk + eta) factor_k / (n_d + sum of alpha),

and a new topic has unseen / V in place of (n_wk + eta) factor_k.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute import simd
from latentia.compute.compiled import kernel
from latentia.compute.integers import int64, uint64
from latentia.compute.prefetch import prefetch
from latentia.compute.references import by_reference
from latentia.models.topics.flat import steps
from latentia.models.topics.flat.state import ETA, UNSEEN, TopicTables
from latentia.models.topics.repeats import BACKGROUND, COPY, TOPICAL, Text


@by_reference
class Sources(NamedTuple):
    source: NDArray[np.uint8]  # (tokens,)
    topic: NDArray[np.uint32]  # (tokens,): the number of slots, unless the token is topical
    places: NDArray[np.uint16]  # (tokens,): a guess at each one's place in its word's row
    background: NDArray[np.int64]  # (words,): n_w0
    concentration: float
    share: float
    eta: float


@kernel(allocates=False)
def gibbs_sources(rng: Generator, s: TopicTables, text: Text, u: Sources, i: int) -> int:
    """Redraw the source and topic of the tokens from i on, and return how far it got.

    With unseen topics it needs a free slot, and stops early on filling the last. The tables'
    counts follow, but not their tokens.
    """
    slots, n_words, eta = len(s.sizes), len(s.row_length), s.priors[ETA]
    v_eta, fresh, full = n_words * eta, s.priors[UNSEEN] / n_words, False
    factors, alpha, n_topical, n_general = steps.start_sweep(s, v_eta), s.priors[UNSEEN], 0.0, 0.0
    for k in range(slots):
        alpha += s.alpha[k]
        n_topical += s.sizes[k]
    for w in range(n_words):
        n_general += u.background[w]
    per_copy, odds = 1.0 / (u.concentration * (1.0 - u.share)), u.share / (1.0 - u.share)
    for d in range(len(text.starts) - 1):
        start, end = text.starts[d], text.starts[d + 1]
        if end <= i or full:
            continue
        factors += steps.enter_document(rng, s, u.topic, start, end)
        n_d = end - start - s.in_document[slots]
        # The word whose row is summed, until a topic's counts change
        weighed, lanes, total = -1, simd.spread(0.0), 0.0
        while i < end and not full:
            token, draw, i = uint64(i), s.uniforms[uint64(i - start)], i + 1
            w, source, old = text.words[token], u.source[token], u.topic[token]
            # 0 or 1, to multiply by: a branch on the source could not be predicted.
            topical, general = 1.0 * (source == TOPICAL), 1.0 * (source == BACKGROUND)
            if (s.n_seeded and s.seeded[w] >= 0) or n_topical == topical:
                continue
            prefetch(u.background, steps.fetch_ahead(s, text.words, i))
            first, n = s.row_start[w], int64(s.row_length[w])
            if w != weighed:
                weighed, lanes = int64(w), steps.weigh_row(s, first, n)
                total = simd.total(lanes)
            j = min(int64(u.places[token]), max(n - 1, 0))
            if topical * (s.entries[uint64(first + j)].topic != old):
                j = u.places[token] = steps.find(s, first, n, int64(old))
            n_own = s.entries[uint64(first + j)].count
            own, scale = n_own * s.factor[old], n_d - topical + alpha
            as_copy = scale * per_copy * text.earlier[token]
            as_general = scale * odds / (n_general - general + n_words * u.eta)
            as_general *= u.background[w] - general + u.eta
            without = steps.factor_without(s, uint64(min(old, slots - 1)))
            stay = topical * (n_own - topical + eta) * without
            stay += general * as_general + (1.0 - topical - general) * as_copy
            as_copy, as_general = as_copy * (topical + general), as_general * (1.0 - general)
            leave = eta * (factors - s.factor[old]) + fresh + (as_copy + as_general) + (total - own)
            point = draw * (leave + stay)
            if point >= leave:
                continue

            new, source = slots, COPY if point < as_copy else BACKGROUND
            point -= as_copy + as_general
            weighed = -1 if (topical > 0) | (point >= 0) else weighed
            if topical:
                factors += steps.remove_token(s, first + j, old, v_eta)
            if point >= 0:
                weight = s.weights[uint64(j)]
                others = steps.reweigh(s, simd.running_sum(lanes), j, weight, weight - own)
                place = steps.search_row(s, others, n, point)
                if place >= n:
                    place = steps.search_beyond_row(rng, s, w, point - (total - own), old)
                    if fresh > 0 and s.sizes[s.entries[first + place].topic] == 0:
                        fresh, full = s.priors[UNSEEN] / n_words, steps.free_slot(s) < 0
                new, source = int64(s.entries[uint64(first + place)].topic), TOPICAL
                factors += steps.add_token(s, first + place, uint64(new), v_eta)
                u.places[token] = place
            if topical * (s.entries[uint64(first + j)].count == 0):
                steps.close_gap(s, w, first + j)
            u.source[token], u.topic[token] = source, new
            change, gain = (source == BACKGROUND) - general, (source == TOPICAL) - topical
            u.background[w] += int64(change)
            n_general, n_d, n_topical = n_general + change, n_d + gain, n_topical + gain
        factors += steps.leave_document(s, u.topic, start, end)
    return i
