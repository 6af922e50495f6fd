"""The classic model's Gibbs sweep. A word's row is summed once for its repeats in a document."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import kernel
from latentia.compute.integers import int64, uint64
from latentia.compute.simd import WIDTH, lane, running_sum
from latentia.models.topics.flat import steps
from latentia.models.topics.flat.state import ETA, UNSEEN, TopicTables


@kernel(allocates=False)
def gibbs_tokens(rng: Generator, s: TopicTables, places: NDArray[np.uint16], i: int) -> int:
    """Redraw the tokens from i on, and return how far it got.

    `places` has a guess at each token's place in its word's row, which may be wrong. With unseen
    topics it needs a free slot, and stops early on filling the last.
    """
    n_words, eta = len(s.row_length), s.priors[ETA]
    v_eta, fresh, full = n_words * eta, s.priors[UNSEEN] / n_words, False
    factors = steps.start_sweep(s, v_eta)
    for d in range(len(s.starts) - 1):
        start, end = s.starts[d], s.starts[d + 1]
        if end <= i or full:
            continue
        factors += steps.enter_document(rng, s, s.z, start, end)
        while i < end and not full:
            w = s.words[uint64(i)]
            if s.n_seeded and s.seeded[w] >= 0:
                i += 1
                continue
            first, n = s.row_start[w], int64(s.row_length[w])
            lanes, repeats = running_sum(steps.weigh_row(s, first, n)), True
            total = lane(lanes, WIDTH - 1)
            while repeats:
                steps.fetch_ahead(s, s.words, i)
                token, draw, i = uint64(i), s.uniforms[uint64(i - start)], i + 1
                repeats = (s.words[uint64(min(i, end - 1))] == w) & (i < end)
                old, j = s.z[token], int64(places[token])
                if j >= n or s.entries[uint64(first + j)].topic != old:
                    j = places[token] = steps.find(s, first, n, int64(old))
                n_own, without = s.entries[uint64(first + j)].count, steps.factor_without(s, old)
                own, stay = n_own * s.factor[old], (n_own - 1.0 + eta) * without
                others, beyond = total - own, eta * (factors - s.factor[old]) + fresh
                if (1.0 - draw) * others <= draw * stay - (1.0 - draw) * beyond:
                    continue

                point = draw * others + draw * (beyond + stay)
                lanes = steps.reweigh(s, lanes, j, own, 0.0)
                place = steps.search_row(s, lanes, n, point)
                factors += steps.remove_token(s, first + j, old, v_eta)
                if place >= n:
                    place = steps.search_beyond_row(rng, s, w, point - others, old)
                    if fresh > 0 and s.sizes[s.entries[first + place].topic] == 0:
                        fresh, full = s.priors[UNSEEN] / n_words, steps.free_slot(s) < 0
                    repeats = False  # the row is summed afresh
                joined = s.entries[uint64(first + place)]
                new, n_new, before = joined.topic, joined.count, s.factor[joined.topic]
                s.z[token], places[token] = new, place
                factors += steps.add_token(s, first + place, new, v_eta)
                if s.entries[uint64(first + j)].count == 0:
                    steps.close_gap(s, w, first + j)
                    break
                if repeats:
                    left, grown = (n_own - 1.0) * without, (n_new + 1.0) * s.factor[new]
                    total = others + left + (grown - n_new * before)
                    lanes = steps.reweigh(s, lanes, j, 0.0, left)
                    lanes = steps.reweigh(s, lanes, place, n_new * before, grown)
        factors += steps.leave_document(s, s.z, start, end)
    return i
