"""Gibbs for the tokens given drawn topics, which makes the documents independent.

This is the partially collapsed sweep of Magnusson, Jonsson, Villani and Broman (2018). With
topics phi_k, a background phi_0, and the token itself left out of its document's counts,

    P(copy) ∝ j / c,    P(background) ∝ share phi_0w,
    P(topic k) ∝ (1 - share) (n_dk phi_kw + alpha_k phi_kw) / (n_d + sum of alpha).

The first part of the last is summed over the few topics that the document uses. The second is the
same in every document, and is summed once.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse

from latentia.compute.compiled import kernel
from latentia.compute.integers import int64, uint64
from latentia.compute.prefetch import prefetch
from latentia.models.topics.flat.model import SourceWeights
from latentia.models.topics.repeats import BACKGROUND, COPY, Text

# A token's label is its topic, or one of these. The background is the last column of a table.
GENERAL, COPIED = -BACKGROUND, -COPY
BLOCK = 16  # topics
AHEAD = 8  # tokens


class DrawnTopics(NamedTuple):
    phi: NDArray[np.float32]  # (words, slots + 1): zero in the columns that take no part
    prior: NDArray[np.float32]  # (words, blocks): the running sum of alpha_k phi_kw, by blocks
    fresh: NDArray[np.float32]  # (words, 2): the last columns of those two, close together
    takes_part: NDArray[np.bool_]  # (slots + 1,)
    alpha: NDArray[np.float64]  # (slots,)
    total: float  # of alpha, the unseen topics' included
    per_copy: float  # 1 / (c (1 - share))
    odds: float  # share / (1 - share)
    is_tied: NDArray[np.bool_]  # (words,): whether it is a seed word


def draw_gammas(
    counts: sparse.csr_array, eta: NDArray[np.float64], seed: int | None
) -> NDArray[np.float32]:
    """Gamma(n_wk + eta_k) for some words' rows, or with no seed, their means."""
    shapes = counts.toarray() + eta
    drawn = shapes if seed is None else np.random.default_rng(seed).standard_gamma(shapes)
    drawn *= drawn > 1e-25  # tinier ones multiply slowly
    return drawn.astype(np.float32)


def join_topics(
    *gammas: NDArray[np.float32],
    takes_part: NDArray[np.bool_],
    alpha: NDArray[np.float64],
    unseen: float,
    weights: SourceWeights,
    tied: list[int],
) -> DrawnTopics:
    """Dirichlet draws, from the Gamma variables of all the words."""
    phi, (c, share, _) = np.concatenate(gammas), weights
    sums = phi.sum(axis=0, dtype=np.float64)
    phi *= np.divide(1.0, sums, out=np.zeros_like(sums), where=takes_part).astype(np.float32)
    blocks = np.add.reduceat(
        phi[:, :-1] * alpha.astype(np.float32), np.arange(0, len(alpha), BLOCK), axis=1
    )
    is_tied = np.isin(np.arange(len(phi)), tied)
    scales = float(alpha.sum() + unseen), 1 / (c * (1 - share)), share / (1 - share)
    prior = blocks.cumsum(axis=1)
    fresh = np.column_stack([phi[:, -1], prior[:, -1]])
    return DrawnTopics(phi, prior, fresh, takes_part, alpha, *scales, is_tied)


@kernel(allocates=False, inline=True)
def _search_prior(t: DrawnTopics, w: int, point: float, fallback: int) -> int:
    """The topic where the running sum of alpha_k phi_kw passes `point`, but for rounding."""
    block = 0
    for b in range(t.prior.shape[1] - 1):
        block += t.prior[w, b] <= point
    if block:
        point -= t.prior[w, block - 1]
    found = int64(fallback)
    for k in range(block * BLOCK, min(len(t.alpha), (block + 1) * BLOCK)):
        weight = t.alpha[k] * t.phi[w, uint64(k)]
        found, point = k if weight > 0 else found, point - weight
        if point < 0:
            break
    return found


@kernel
def gibbs_given_topics(
    rng: Generator, t: DrawnTopics, text: Text, labels: NDArray[np.int32], anchor: int, stride: int
) -> None:
    """Redraw the labels in place, but for the anchors: token `anchor`, and every `stride`-th on."""
    slots, last, likely = len(t.alpha), len(labels) - 1, int64(0)
    in_document, sums, used = np.zeros(slots), np.zeros(slots + 1), np.zeros(slots + 1, np.uint32)
    for d in range(len(text.starts) - 1):
        start, end, n_used, n_d = text.starts[d], text.starts[d + 1], int64(0), 0.0
        for i in range(start, end):
            k = labels[uint64(i)]
            if k >= 0:
                used[n_used] = k
                n_used, n_d = n_used + (in_document[k] == 0), n_d + 1
                in_document[k] += 1
        for i in range(start, end):
            # A coming token's document is likely to use the topic of a token near it.
            coming, near = int64(text.words[min(i + AHEAD, last)]), labels[min(i + AHEAD + 1, last)]
            prefetch(t.phi, coming * (slots + 1) + likely)
            likely = int64(near) if near >= 0 else likely
            prefetch(t.phi, coming * (slots + 1) + likely)
            prefetch(t.fresh, 2 * coming)
            w, old = text.words[uint64(i)], int64(labels[uint64(i)])
            if i == anchor:
                anchor += stride
                continue
            if t.is_tied[w] or (old != COPIED and not t.takes_part[old]):
                continue
            if old >= 0:
                in_document[old], n_d = in_document[old] - 1, n_d - 1
            in_use = 0.0
            for j in range(uint64(n_used)):
                in_use += in_document[used[j]] * t.phi[w, used[j]]
                sums[j] = in_use
            as_copy = (n_d + t.total) * t.per_copy * text.earlier[uint64(i)]
            as_general = (n_d + t.total) * t.odds * t.fresh[w, 0]
            point = rng.random() * (in_use + as_copy + as_general + t.fresh[w, 1])
            if point < in_use:
                place = 0
                for j in range(uint64(n_used)):
                    place += sums[j] <= point
                new = int64(used[place])
            elif point - in_use < as_copy + as_general:
                new = COPIED if point - in_use < as_copy else GENERAL
            else:
                new = _search_prior(t, w, point - in_use - (as_copy + as_general), old)
            if new != old and old >= 0 and in_document[old] == 0:
                n_used, place = n_used - 1, 0
                while used[place] != old:
                    place += 1
                used[place] = used[n_used]
            if new >= 0:
                used[n_used] = new
                n_used += new != old and in_document[new] == 0
                in_document[new], n_d = in_document[new] + 1, n_d + 1
            labels[uint64(i)] = new
        for j in range(uint64(n_used)):
            in_document[used[j]] = 0
