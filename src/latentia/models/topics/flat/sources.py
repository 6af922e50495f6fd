"""Whether each token is a copy, a word of the background, or a topic's.

A fresh token comes from the background with a probability, `share`, that is the same in every
document, so that the background cannot stand for a subject. With the token itself left out,

    P(copy) ∝ j / c,    P(background) ∝ share (n_w0 + eta_0) / (n_0 + V eta_0),
    P(topic k) ∝ (1 - share) (n_wk + eta) factor_k / (n_d + sum of alpha).

The step neither opens a topic nor empties one: those are left to the moves among topical tokens.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import kernel
from latentia.compute.integers import int64, uint64
from latentia.models.topics.flat.gibbs import refresh_factor
from latentia.models.topics.flat.state import COUNT, ETA, TOPIC, UNSEEN, TopicTables, count_word
from latentia.models.topics.repeats import BACKGROUND, COPY, TOPICAL, Text


class Sources(NamedTuple):
    source: NDArray[np.uint8]  # (tokens,)
    topic: NDArray[np.uint32]  # (tokens,): for the topical ones
    background: NDArray[np.int64]  # (words,): n_w0
    concentration: float
    share: float
    eta: float


@kernel(allocates=False, inline=True)
def _count_topical(s: TopicTables, w: int, k: int, sign: int, v_eta: float) -> float:
    """Returns the change in the sum of the factors."""
    count_word(s, w, k, sign)
    s.in_document[k] += sign
    return refresh_factor(s, k, v_eta)


@kernel(allocates=False, inline=True)
def _topic_at(s: TopicTables, w: int, point: float, eta: float) -> int:
    """The topic at which the running sum of weights passes `point`, or -1 if rounding errs."""
    for j in range(s.row_start[w], s.row_start[w] + s.row_length[w]):
        k = s.entries[uint64(j), TOPIC]
        point -= s.entries[uint64(j), COUNT] * s.factor[k]
        if point < 0:
            return int64(k)
    for k in range(len(s.sizes)):
        point -= eta * s.factor[k]
        if point < 0:
            return k
    return -1


@kernel(allocates=False)
def gibbs_sources(rng: Generator, s: TopicTables, text: Text, u: Sources, grows: bool) -> None:
    """Redraw every token's source and topic. The tables' counts follow, but not their tokens.

    If the topics' number `grows`, empty ones must have no weight.
    """
    n_words, eta = len(s.row_length), s.priors[ETA]
    v_eta, alpha, factors, n_topical, n_background = n_words * eta, s.priors[UNSEEN], 0.0, 0.0, 0
    for k in range(len(s.sizes)):
        refresh_factor(s, k, v_eta)
        alpha, factors = alpha + s.alpha[k], factors + s.factor[k]
    for origin in u.source:
        n_topical += origin == TOPICAL
        n_background += origin == BACKGROUND
    for d in range(len(text.starts) - 1):
        tokens, n_d = range(uint64(text.starts[d]), uint64(text.starts[d + 1])), 0.0
        for i in tokens:
            if u.source[i] == TOPICAL:
                s.in_document[u.topic[i]] += 1.0
                factors, n_d = factors + refresh_factor(s, u.topic[i], v_eta), n_d + 1.0
        for i in tokens:
            w, source, k = text.words[i], u.source[i], u.topic[i]
            if s.seeded[w] >= 0:
                continue
            if source == TOPICAL:
                if n_topical == 1.0 or (grows and s.sizes[k] == 1.0):
                    continue
                factors += _count_topical(s, w, k, int64(-1), v_eta)
                n_d, n_topical = n_d - 1.0, n_topical - 1.0
            u.background[w] -= source == BACKGROUND
            n_background -= source == BACKGROUND

            topical = eta * factors
            for j in range(uint64(s.row_start[w]), uint64(s.row_start[w] + s.row_length[w])):
                topical += s.entries[j, COUNT] * s.factor[s.entries[j, TOPIC]]
            scale = (n_d + alpha) / (1.0 - u.share)
            copy = scale * text.earlier[i] / u.concentration
            general = scale * u.share * (u.background[w] + u.eta) / (n_background + n_words * u.eta)
            point = rng.random() * (topical + general + copy)
            new = _topic_at(s, w, point, eta) if point < topical else -1
            if new >= 0:
                u.source[i], u.topic[i] = TOPICAL, new
            elif point >= topical:
                u.source[i] = COPY if point - topical < copy else BACKGROUND

            source = u.source[i]
            u.background[w] += source == BACKGROUND
            n_background += source == BACKGROUND
            if source == TOPICAL:
                factors += _count_topical(s, w, u.topic[i], int64(1), v_eta)
                n_d, n_topical = n_d + 1.0, n_topical + 1.0
        for i in tokens:
            if u.source[i] == TOPICAL:
                s.in_document[u.topic[i]] -= 1.0
                factors += refresh_factor(s, u.topic[i], v_eta)
