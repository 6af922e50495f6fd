"""One graph from the draws of all chains: the causes and the links that most of them have.

Causes are followed through the draws by their strengths, which tell nested causes apart.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from latentia.inference.matching import SAME_FEATURE, overlaps, recurrence
from latentia.inference.summaries import spaced, spaced_indices
from latentia.models.features.causes.predict import Network

Floats = NDArray[np.float64]

MAX_DRAWS = 1000
CANDIDATES = 40  # draws in which causes are sought
LEAST_FOLLOWED = 0.35  # a cause in fewer of those could only take matches from others
COPY = 0.9  # the least overlap of two causes with the same signs that count as one


class Consensus(NamedTuple):
    links: Floats  # (signs, causes): the probability of each; shared causes first
    strengths: Floats  # (signs, causes): the mean strength, given the link
    existence: Floats  # (causes,)
    networks: list[Network]  # a few draws, with each cause's column of the answer
    vague: list[tuple[float, NDArray[np.int64]]]  # causes without two probable links, and signs


def _originals(strengths: Floats) -> NDArray[np.int64]:
    """For each cause, the first that it is a copy of: itself, if of no other."""
    linked = strengths > 0
    same = (overlaps(linked, linked) == 1) & (overlaps(strengths, strengths) >= COPY)
    first = np.array([row.argmax() for row in same], dtype=np.int64)
    return np.where(first[first] == first, first, np.arange(len(first)))


def _distinct(network: Network) -> Floats:
    return network.strengths[:, np.unique(_originals(network.strengths))]


def _likeness(a: Floats, b: Floats) -> float:
    """The mean overlap of each column with the nearest column of the other matrix."""
    overlap = overlaps(a, b)
    nearest = np.concatenate([overlap.max(axis=axis, initial=0.0) for axis in (0, 1)])
    return float(nearest.mean()) if len(nearest) else 1.0


def _recurring(draws: Sequence[Floats]) -> Floats:
    """The causes of the most typical draw, and any that recur among those that it leaves over."""
    reference = max(draws, key=lambda a: sum(_likeness(a, b) for b in draws))
    reference = recurrence(reference, draws).membership
    while True:
        found = recurrence(reference, draws)
        left = [np.delete(Z, p[p >= 0], axis=1) for Z, p in zip(draws, found.partners, strict=True)]
        spare = np.hstack(left)
        nearest = np.array([overlaps(spare, Z).max(axis=1, initial=0.0) for Z in left])
        support = (nearest >= SAME_FEATURE).mean(axis=0)
        is_crowded = reference.shape[1] > 2 * max(Z.shape[1] for Z in draws)
        if support.max(initial=0.0) < LEAST_FOLLOWED or is_crowded:
            return found.membership[:, found.existence >= LEAST_FOLLOWED]
        reference = np.column_stack([reference, spare[:, (support * nearest.mean(0)).argmax()]])


def _followed(partners: NDArray[np.int64], draws: Sequence[Floats]) -> tuple[Floats, Floats]:
    """Each link's probability, and its mean strength with 0 where it is absent."""
    links, strengths = np.zeros((2, len(draws[0]), partners.shape[1]))
    for partner, Z in zip(partners, draws, strict=True):
        matched = Z[:, partner[partner >= 0]]
        links[:, partner >= 0] += matched > 0
        strengths[:, partner >= 0] += matched
    return links / len(draws), strengths / len(draws)


def _grouped(network: Network, partner: NDArray[np.int64]) -> Network:
    """With its causes in the order of the answer's columns, which `partner` has matched."""
    _, distinct = np.unique(_originals(network.strengths), return_inverse=True)
    groups = np.full(len(distinct), -1)
    for column, k in enumerate(partner):
        groups[distinct == k] = column
    order = np.argsort(np.where(groups < 0, len(partner), groups), kind="stable")
    strengths, prevalences = network.strengths[:, order], network.prevalences[order]
    return network._replace(strengths=strengths, prevalences=prevalences, groups=groups[order])


def _own_links(networks: Sequence[Network]) -> Floats:
    return np.mean([network.own_off < 1 for network in networks], axis=0)


def consensus(networks: Sequence[Network], n_kept: int) -> Consensus:
    """About `n_kept` of the networks are kept, and at least one for each reported cause."""
    draws = [_distinct(network) for network in networks]
    found = recurrence(_recurring(spaced(draws, CANDIDATES)), draws)
    links, strengths = _followed(found.partners, draws)
    sizes = (links >= 0.5).sum(axis=0)
    order = np.lexsort((-found.existence, -sizes))
    reported = order[sizes[order] > 1]
    vague = [
        (float(found.existence[k]), np.flatnonzero(links[:, k] >= 0.5 * links[:, k].max()))
        for k in order
        if sizes[k] < 2 and found.existence[k] >= 0.5
    ]
    partners, has_own = found.partners[:, reported], _own_links(networks)
    alone = np.flatnonzero(has_own > 0.5)
    has = np.hstack([partners >= 0, [network.own_off[alone] < 1 for network in networks]])
    kept = spaced_indices(len(draws), n_kept)
    while not (covered := has[kept].any(axis=0)).all():
        kept = np.append(kept, has[:, ~covered].sum(axis=1).argmax())

    own: Any = np.arange(len(links))[:, None] == alone
    shown, on = (
        np.sum([1 - getattr(n, f) for n in networks], 0) for f in ("own_spared", "own_off")
    )
    return Consensus(
        links=np.hstack([links[:, reported], own * has_own[alone]]),
        strengths=np.hstack(
            [strengths[:, reported] / links[:, reported].clip(1e-9), own * shown[alone] / on[alone]]
        ),
        existence=np.concatenate([found.existence[reported], has_own[alone]]),
        networks=[_grouped(networks[d], partners[d]) for d in kept],
        vague=vague,
    )


def stability(links: Floats, strengths: Floats, chains: Sequence[Sequence[Network]]) -> Floats:
    """The mean over chains of the overlap of a cause's expected strengths with the answer's."""
    shared = (links >= 0.5).sum(axis=0) > 1
    expected, each = (links * strengths)[:, shared], []
    reference = expected / links[:, shared].max(axis=0, initial=0.0)
    for networks in chains:
        draws = [_distinct(network) for network in networks]
        _, theirs = _followed(recurrence(reference, draws).partners, draws)
        has_own = _own_links(networks)[links[:, ~shared].argmax(axis=0)] > 0.5
        each.append(np.concatenate([overlaps(expected, theirs).diagonal(), has_own]))
    return np.mean(each, axis=0).clip(0, 1)
