"""A move that deals the tokens of the background and of one topic afresh.

A topic that every document uses can stand for the background, or share its words, and single tokens
cross between such states slowly. So the topic gets a new weight, and the background the share that
leaves the other topics their part of the text. Their tokens are then dealt in turn, and the move
is accepted by the ratio of importance weights, as in `split_merge`.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import kernel
from latentia.models.topics.flat.hyperparameters import (
    ETA_SPREAD,
    USUAL_ETA,
    USUAL_TOTAL,
    alpha_rate,
)
from latentia.models.topics.flat.state import GAMMA, TopicTables

WEIGHT_STEP = 1.5  # the standard deviation of the change in log alpha_k


class Pool(NamedTuple):
    """The tokens in play, document after document."""

    words: NDArray[np.uint32]
    documents: NDArray[np.int64]
    others: NDArray[np.int64]  # (documents,): tokens of the other topics
    other_weight: float  # the sum of those topics' alpha
    seeded: NDArray[np.int32]  # (words,), as in `Tokens`
    eta: float


class Balance(NamedTuple):
    weight: float  # the topic's alpha
    share: float  # the background's
    eta: float  # the background's


@kernel
def _deal(rng: Generator, p: Pool, b: Balance, topical: NDArray[np.bool_], afresh: bool) -> float:
    """The log importance weight of a dealing. If `afresh`, one is drawn into `topical`."""
    n_words, total, log_weight = len(p.seeded), p.other_weight + b.weight, 0.0
    for n in p.others:
        log_weight += n * math.log1p(-b.share) + math.lgamma(total) - math.lgamma(total + n)
    by_word, n_general, n_topical, n_dk = np.zeros((n_words, 2)), 0.0, 0.0, 0.0
    for i in range(len(p.words)):
        w, d = p.words[i], p.documents[i]
        if i and d != p.documents[i - 1]:
            n_dk = 0.0
        as_general = b.share * (by_word[w, 0] + b.eta) / (n_general + n_words * b.eta)
        as_general *= p.seeded[w] < 0
        as_topical = (1 - b.share) * (b.weight + n_dk) / (total + p.others[d] + n_dk)
        as_topical *= (by_word[w, 1] + p.eta) / (n_topical + n_words * p.eta)
        log_weight += math.log(as_general + as_topical)
        if afresh:
            topical[i] = rng.random() * (as_general + as_topical) >= as_general
        if topical[i]:
            by_word[w, 1], n_topical, n_dk = by_word[w, 1] + 1, n_topical + 1, n_dk + 1
        else:
            by_word[w, 0], n_general = by_word[w, 0] + 1, n_general + 1
    return log_weight


def redeal_background(
    rng: Generator,
    s: TopicTables,
    pool: Pool,
    old: Balance,
    topical: NDArray[np.bool_],
    *,
    grows: bool,
    learn_alpha: bool,
) -> Balance | None:
    """The new values if the move is accepted, and then `topical` holds the new dealing."""
    weight = old.weight * math.exp(WEIGHT_STEP * rng.normal() * learn_alpha)
    stretch = (pool.other_weight + weight) / (pool.other_weight + old.weight)
    eta = old.eta if rng.random() < 0.5 else USUAL_ETA * math.exp(ETA_SPREAD * rng.normal())
    new = Balance(weight, 1 - (1 - old.share) * stretch, eta)
    if not 0 < new.share < 1:
        return None
    log_ratio = math.log(stretch)  # the Jacobian; then the prior of log alpha_k
    if grows:
        log_ratio += (1 - s.priors[GAMMA]) * math.log(stretch) - (weight - old.weight) / USUAL_TOTAL
    else:
        log_ratio += math.log(weight / old.weight)
        log_ratio -= alpha_rate(len(s.alpha)) * (weight - old.weight)
    log_ratio -= _deal(rng, pool, old, topical, False)
    log_ratio += _deal(rng, pool, new, topical, True)
    # The process keeps its topics in use, and in either model some token is a topic's.
    is_allowed = topical.any() or (not grows and pool.others.any())
    return new if is_allowed and log_ratio > -rng.standard_exponential() else None
