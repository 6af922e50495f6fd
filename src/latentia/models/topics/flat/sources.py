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

from latentia.compute.compiled import kernel
from latentia.compute.integers import int64, uint64
from latentia.models.topics.flat.gibbs import break_stick, free_slot, refresh_factor
from latentia.models.topics.flat.state import (
    BLOCK,
    COUNT,
    ETA,
    TOPIC,
    UNSEEN,
    TopicTables,
    count_word,
)
from latentia.models.topics.repeats import BACKGROUND, COPY, TOPICAL, Text


class Sources(NamedTuple):
    source: NDArray[np.uint8]  # (tokens,)
    topic: NDArray[np.uint32]  # (tokens,): the number of slots, unless the token is topical
    background: NDArray[np.int64]  # (words,): n_w0
    concentration: float
    share: float
    eta: float


@kernel(allocates=False, inline=True)
def _weigh_others(s: TopicTables, w: int, own: int) -> tuple[float, float]:
    """The sum of n_wk factor_k over topics other than `own`, and n_wk of that one."""
    first, total, n_own = uint64(s.row_start[w]), 0.0, uint64(0)
    for block in range((int64(s.row_length[w]) + BLOCK - 1) // BLOCK):
        part = 0.0
        for offset in range(BLOCK):
            j = first + uint64(block * BLOCK + offset)
            k, n = s.entries[j, TOPIC], uint64(s.entries[j, COUNT])
            mine = n * uint64(k == own)
            part, n_own = part + int64(n - mine) * s.factor[k], n_own + mine
        total += part
    return total, float(int64(n_own))


@kernel(allocates=False, inline=True)
def _topic_at(s: TopicTables, w: int, point: float, own: int) -> int:
    """The other topic at which the running sum of weights passes `point`; by rounding, `own`."""
    for j in range(uint64(s.row_start[w]), uint64(s.row_start[w] + s.row_length[w])):
        k = s.entries[j, TOPIC]
        point -= s.entries[j, COUNT] * s.factor[k] * (k != own)
        if point < 0:
            return int64(k)
    for slot in range(uint64(len(s.sizes))):
        point -= s.priors[ETA] * s.factor[slot] * (slot != own)
        if point < 0:
            return int64(slot)
    return int64(own)


@kernel(allocates=False, inline=True, vectorise=True)
def _shift_document(s: TopicTables, topics: NDArray[np.uint32], sign: float, v_eta: float) -> float:
    """Add a document's counts to the factors, or take them out. Returns the change in their sum."""
    slots, change = len(s.sizes), 0.0
    for i in range(len(topics)):
        s.in_document[topics[i]] += sign
    if 8 * len(topics) > slots:
        for slot in range(uint64(slots)):
            change += refresh_factor(s, slot, v_eta)
    else:
        for k in topics:
            change += refresh_factor(s, k, v_eta) if k < slots else 0.0
    return change


@kernel(allocates=False)
def gibbs_sources(rng: Generator, s: TopicTables, text: Text, u: Sources, first: int) -> int:
    """Redraw the source and topic of the tokens from `first` on, and return how far it got.

    With unseen topics it needs a free slot, and stops early on filling the last. The tables'
    counts follow, but not their tokens.
    """
    slots, n_words, eta = len(s.sizes), len(s.row_length), s.priors[ETA]
    v_eta, alpha, factors, n_topical, n_general = n_words * eta, s.priors[UNSEEN], 0.0, 0.0, 0
    for k in range(slots):
        refresh_factor(s, k, v_eta)
        alpha += s.alpha[k]
        factors += s.factor[k]
        n_topical += s.sizes[k]
    for n in u.background:
        n_general += n
    fresh, full, i = s.priors[UNSEEN] / n_words, False, first
    per_copy, odds = 1.0 / (u.concentration * (1.0 - u.share)), u.share / (1.0 - u.share)
    for d in range(len(text.starts) - 1):
        end = text.starts[d + 1]
        if end <= i:
            continue
        topics = u.topic[text.starts[d] : end]
        factors += _shift_document(s, topics, 1.0, v_eta)
        n_d = len(topics) - s.in_document[slots]
        while i < end and not full:
            token, i = uint64(i), i + 1
            w, source, old = text.words[token], u.source[token], u.topic[token]
            # 0 or 1, to multiply by: a branch on the source could not be predicted.
            topical, general = 1.0 * (source == TOPICAL), 1.0 * (source == BACKGROUND)
            if s.seeded[w] >= 0 or n_topical == topical:
                continue
            in_row, n_own = _weigh_others(s, w, old)
            k = uint64(min(old, slots - 1))
            own = topical * (n_own - topical + eta) * (s.in_document[k] - topical + s.alpha[k])
            own /= s.sizes[k] - topical + v_eta
            scale = n_d - topical + alpha
            as_copy = scale * per_copy * text.earlier[token]
            as_general = scale * odds * (u.background[w] - general + u.eta)
            as_general /= n_general - general + n_words * u.eta
            other_topics = in_row + eta * (factors - s.factor[old])
            stay = own + general * as_general + (1.0 - topical - general) * as_copy
            as_copy, as_general = as_copy * (topical + general), as_general * (1.0 - general)
            leave = as_copy + as_general + fresh + other_topics
            point = rng.random() * (leave + stay)
            if point >= leave:
                continue

            new, source = slots, COPY if point < as_copy else BACKGROUND
            point -= as_copy + as_general
            if point >= fresh:
                new, source = _topic_at(s, w, point - fresh, old), TOPICAL
                if new == old:
                    continue
            elif point >= 0:
                new, source = break_stick(rng, s), TOPICAL
                fresh, full = s.priors[UNSEEN] / n_words, free_slot(s) < 0
            u.source[token], u.topic[token] = source, new
            change = int64(source == BACKGROUND) - int64(general)
            u.background[w], n_general = u.background[w] + change, n_general + change
            for slot, sign in ((int64(old), -1), (int64(new), 1)):
                s.in_document[slot] += sign
                if slot < slots:
                    count_word(s, w, slot, sign)
                    factors += refresh_factor(s, slot, v_eta)
                    n_d, n_topical = n_d + sign, n_topical + sign
        factors += _shift_document(s, topics, -1.0, v_eta)
        if full:
            break
    return i
