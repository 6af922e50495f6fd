"""What one graph says about cases: their causes, their missing signs and their probability."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.models.features.causes.cases import CaseBeam, CauseGraph, explain_case, explain_cases
from latentia.models.features.causes.moves import MISSING


class Explanation(NamedTuple):
    log_p: NDArray[np.float64]
    groups_on: NDArray[np.float64]
    signs: NDArray[np.float64]


def graph_of(
    shared: NDArray[np.bool_],
    own: NDArray[np.int64],
    hyperparameters: dict[str, Any],
    groups: NDArray[np.int64] | None = None,
) -> CauseGraph:
    n_causes: int = shared.shape[1]
    return CauseGraph(
        members=np.array(shared.T, order="C"),
        starts=np.concatenate([[0], shared.sum(axis=1).cumsum()]).astype(np.int64),
        parents=np.array(np.nonzero(shared)[1], dtype=np.int64),
        own=np.array(own, dtype=np.int64),
        groups=np.array(np.full(n_causes, -1) if groups is None else groups, dtype=np.int64),
        offsets=np.random.default_rng(0).random(n_causes),  # a case always gets the same answer
        strength=float(hyperparameters["strength"]),
        leak=float(hyperparameters["leak"]),
        prevalence=float(hyperparameters["prevalence"]),
    )


def _beam(graph: CauseGraph, width: int) -> CaseBeam:
    n_causes = len(graph.members)
    active = np.zeros((2, width, n_causes), dtype=np.bool_)
    return CaseBeam(active, np.zeros(width), np.zeros((width, 2)), np.zeros((2, n_causes + 1)))


def distinct_cases(values: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """The different rows, and which of them each row is."""
    rows = np.ascontiguousarray(values).view(np.dtype((np.void, values.shape[1]))).ravel()
    _, first, which = np.unique(rows, return_index=True, return_inverse=True)
    return np.ascontiguousarray(values[first]), which


def explain(
    graph: CauseGraph, cases: NDArray[np.uint8], width: int, *, signs: bool = False
) -> Explanation:
    found = Explanation(
        np.zeros(len(cases)),
        np.zeros((len(cases), graph.groups.max(initial=-1) + 1)),
        np.zeros((len(cases), cases.shape[1] if signs else 0)),
    )
    explain_cases(graph, _beam(graph, width), cases, *found)
    return found


def draw_cases(
    rng: Generator, graph: CauseGraph, given: NDArray[np.uint8], n: int, width: int
) -> NDArray[np.bool_]:
    """Cases whose causes are drawn given some signs. Those signs are the caller's to copy in."""
    beam, n_causes = _beam(graph, width), len(graph.members)
    _, size = explain_case(graph, beam, given)
    active = beam.active[n_causes % 2, rng.choice(size, n, p=beam.weights[:size])]
    free = ~graph.members[:, given != MISSING].any(
        axis=1
    )  # drawn afresh, for more variety than a beam's
    active[:, free] = rng.random((n, free.sum())) < graph.prevalence
    quiet = (1 - graph.leak) * (1 - graph.prevalence * graph.strength) ** graph.own
    absent = quiet * (1 - graph.strength) ** (active.astype(np.float32) @ graph.members)
    return rng.random(absent.shape) >= absent
