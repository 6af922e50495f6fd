"""What one graph says about cases: their causes, their missing signs and their probability."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.inference.sampler import Draw
from latentia.models.features.causes.cases import CaseBeam, CauseGraph, explain_case, explain_cases
from latentia.models.features.causes.state import MISSING

BEAM_WIDTH = 1024  # combinations of causes kept for a case


class Explanation(NamedTuple):
    log_p: NDArray[np.float64]
    groups_on: NDArray[np.float64]
    signs: NDArray[np.float64]


class Network(NamedTuple):
    """A noisy-OR network, with a value for each link, cause and sign."""

    strengths: NDArray[np.float64]  # (signs, causes): the shared causes, with 0 for no link
    prevalences: NDArray[np.float64]
    leaks: NDArray[np.float64]
    own_off: NDArray[np.float64]  # (signs,): P(none of the sign's own causes is on)
    own_spared: NDArray[np.float64]  # (signs,): P(none of them produces it)
    groups: NDArray[np.int64]  # (causes,): the column of the answer that each counts for, or -1


def network_of(draw: Draw) -> Network:
    """A value that the draw does not have for each link, sign or cause is the typical one."""
    values, Z = draw.hyperparameters | draw.structure, draw.structure["features"]
    alone = Z.sum(axis=0) == 1
    members, own = Z[:, ~alone].T, Z[:, alone].sum(axis=1)
    strengths, leaks = np.zeros(members.shape), np.full(len(Z), values["leak"])
    strengths[members] = values["strength"]
    if "leak" in draw.structure:  # under the CRP, a sign's cause of its own is its leak
        own_off = own_spared = 1 - own * leaks
        leaks = leaks * (1 - own)
    else:
        prevalence, strength = (draw.hyperparameters[n] for n in ("prevalence", "strength"))
        own_off, own_spared = (1 - prevalence) ** own, (1 - prevalence * strength) ** own
    prevalences = np.full(len(members), values["prevalence"])
    return Network(strengths.T, prevalences, leaks, own_off, own_spared, np.full(len(members), -1))


def graph_of(network: Network) -> CauseGraph:
    linked, n_causes = network.strengths > 0, len(network.prevalences)
    floats = network._asdict() | {"strengths": network.strengths.T}
    del floats["groups"]
    return CauseGraph(
        **{name: np.array(value, dtype=np.float64, order="C") for name, value in floats.items()},  # type: ignore[arg-type]
        starts=np.concatenate([[0], linked.sum(axis=1).cumsum()]).astype(np.int64),
        parents=np.array(np.nonzero(linked)[1], dtype=np.int64),
        groups=np.array(network.groups, dtype=np.int64),
        offsets=np.random.default_rng(0).random(n_causes),  # a case always gets the same answer
    )


def _beam(graph: CauseGraph, width: int) -> CaseBeam:
    return CaseBeam(
        active=np.zeros((2, len(graph.strengths), width), dtype=np.bool_),
        weights=np.zeros(width),
        children=np.zeros((2, width)),
        ancestors=np.zeros(width, dtype=np.uint32),
        absent=np.zeros(width),
    )


def distinct_cases(values: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """The different rows, and which of them each row is."""
    rows = np.ascontiguousarray(values).view(np.dtype((np.void, values.shape[1]))).ravel()
    _, first, which = np.unique(rows, return_index=True, return_inverse=True)
    return np.ascontiguousarray(values[first]), which


def explain(
    graph: CauseGraph, cases: NDArray[np.uint8], width: int = BEAM_WIDTH, *, signs: bool = False
) -> Explanation:
    found = Explanation(
        np.zeros(len(cases)),
        np.zeros((len(cases), graph.groups.max(initial=-1) + 1)),
        np.zeros((len(cases), cases.shape[1] if signs else 0)),
    )
    explain_cases(graph, _beam(graph, width), cases, *found)
    return found


def activations(
    networks: Sequence[Network],
    features: NDArray[np.bool_],
    values: NDArray[np.uint8],
    width: int = BEAM_WIDTH,
) -> NDArray[np.float64]:
    """(cases, causes): P(each cause of `features` is on), over the networks that have it."""
    cases, which = distinct_cases(values)
    alone = features[:, features.sum(axis=0) == 1].argmax(axis=0)
    n_shared = features.shape[1] - len(alone)
    total, counts = np.zeros((len(cases), features.shape[1])), np.zeros(features.shape[1])
    for network in networks if features.size else ():
        found = explain(graph_of(network), cases, width, signs=len(alone) > 0)
        own_on = 1 - network.own_off
        total[:, : found.groups_on.shape[1]] += found.groups_on
        total[:, n_shared:] += np.where(
            cases[:, alone] == MISSING, own_on[alone], found.signs[:, alone]
        )
        counts += np.concatenate([np.isin(range(n_shared), network.groups), own_on[alone] > 0])
    return (total / counts.clip(min=1)).clip(0, 1)[which]


def draw_cases(
    rng: Generator, graph: CauseGraph, given: NDArray[np.uint8], n: int, width: int = BEAM_WIDTH
) -> NDArray[np.bool_]:
    """Cases whose causes are drawn given some signs. Those signs are the caller's to copy in."""
    beam, n_causes = _beam(graph, width), len(graph.strengths)
    _, size = explain_case(graph, beam, given)
    active = beam.active[n_causes % 2].T[rng.choice(size, n, p=beam.weights[:size])]
    free = ~graph.strengths[:, given != MISSING].any(axis=1)
    active[:, free] = rng.random((n, free.sum())) < graph.prevalences[free]  # beyond the beam's few
    absent = (1 - graph.leaks) * graph.own_spared * np.exp(active @ np.log1p(-graph.strengths))
    return rng.random(absent.shape) >= absent
