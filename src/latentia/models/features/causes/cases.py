"""Which causes are on in a case, given a graph.

Causes are decided one after another. Every combination is kept while there is room; after that the
light ones are thinned without bias, as in Fearnhead and Clifford (2003). Causes not yet decided
count at their average effect, which steers the thinning and cancels by the end.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from latentia.compute.compiled import kernel
from latentia.compute.integers import int64
from latentia.models.features.causes.moves import ABSENT, MISSING, PRESENT


class CauseGraph(NamedTuple):
    members: NDArray[np.bool_]  # (causes, signs): the shared causes
    starts: NDArray[np.int64]  # sign i has the causes parents[starts[i]:starts[i + 1]], in order
    parents: NDArray[np.int64]
    own: NDArray[np.int64]  # (signs,)
    groups: NDArray[np.int64]  # (causes,): the column of the answer that each counts for, or -1
    offsets: NDArray[np.float64]  # (causes,): uniform draws for the thinning
    strength: float
    leak: float
    prevalence: float


class CaseBeam(NamedTuple):
    active: NDArray[np.bool_]  # (2, width, causes): the combinations, before and after a step
    weights: NDArray[np.float64]  # (width,)
    children: NDArray[np.float64]  # (width, 2): each with the next cause off, and on
    ratios: NDArray[np.float64]  # (2, causes + 1)


@kernel(allocates=False, inline=True)
def _causes_on(g: CauseGraph, active: NDArray[np.bool_], i: int, below: int) -> int:
    n = 0
    for j in range(g.starts[i], g.starts[i + 1]):
        if g.parents[j] < below:
            n += active[g.parents[j]]
    return n


@kernel(allocates=False)
def _weigh_children(
    g: CauseGraph, beam: CaseBeam, case: NDArray[np.uint8], k: int, size: int
) -> None:
    spared, average = 1 - g.strength, 1 - g.prevalence * g.strength
    for m in range(size):
        beam.children[m, 0] = beam.weights[m] * (1 - g.prevalence)
        beam.children[m, 1] = beam.weights[m] * g.prevalence
    for i in range(len(case)):
        if not g.members[k, i] or case[i] == MISSING:
            continue
        decided = 0
        while g.parents[g.starts[i] + decided] < k:
            decided += 1
        undecided = g.own[i] + g.starts[i + 1] - g.starts[i] - decided - 1
        absent = (1 - g.leak) * average**undecided
        for n in range(decided + 1):
            if case[i] == ABSENT:
                beam.ratios[0, n], beam.ratios[1, n] = 1 / average, spared / average
            else:
                beam.ratios[0, n] = (1 - absent) / (1 - absent * average)
                beam.ratios[1, n] = (1 - absent * spared) / (1 - absent * average)
            absent *= spared
        for m in range(size):
            n = _causes_on(g, beam.active[k % 2, m], i, k) if case[i] == PRESENT else 0
            beam.children[m, 0] *= beam.ratios[0, n]
            beam.children[m, 1] *= beam.ratios[1, n]


@kernel(allocates=False)
def explain_case(g: CauseGraph, beam: CaseBeam, case: NDArray[np.uint8]) -> tuple[float, int]:
    """log P(case), and the number of weighted combinations left in `beam.active[causes % 2]`."""
    log_p, width, size = 0.0, len(beam.weights), int64(1)
    for i in range(len(case)):
        log_absent = math.log1p(-g.leak)
        log_absent += (g.own[i] + g.starts[i + 1] - g.starts[i]) * math.log1p(
            -g.prevalence * g.strength
        )
        if case[i] != MISSING:
            log_p += log_absent if case[i] == ABSENT else math.log(-math.expm1(log_absent))
    beam.weights[0] = 1.0
    for k in range(len(g.members)):
        _weigh_children(g, beam, case, k, size)
        total = 0.0
        for m in range(size):
            total += beam.children[m, 0] + beam.children[m, 1]
        least = 0.0 if 2 * size <= width else total / width
        kept, mass, position = 0, 0.0, g.offsets[k] * least
        for m in range(size):
            for on in range(2):
                weight = beam.children[m, on]
                if weight < least:
                    position -= weight
                    weight = least if position < 0 else 0.0
                    position += weight
                if weight > 0 and kept < width:
                    for j in range(k):
                        beam.active[1 - k % 2, kept, j] = beam.active[k % 2, m, j]
                    beam.active[1 - k % 2, kept, k] = on
                    beam.weights[kept] = weight
                    mass += weight
                    kept += 1
        size = kept
        for m in range(size):
            beam.weights[m] /= mass
        log_p += math.log(mass)
    return log_p, size


@kernel(allocates=False)
def explain_cases(
    g: CauseGraph,
    beam: CaseBeam,
    cases: NDArray[np.uint8],
    log_p: NDArray[np.float64],
    groups_on: NDArray[np.float64],
    signs: NDArray[np.float64],
) -> None:
    """Fill in each case's log probability and, unless their arrays are empty, two posteriors.

    `groups_on` gets P(a cause of the group is on). `signs` gets P(present) for a missing sign, and
    P(one of its own causes is on) for a seen one. Both start as zeros.
    """
    n_causes = len(g.members)
    for t in range(len(cases)):
        log_p[t], size = explain_case(g, beam, cases[t])
        for m in range(size):
            active, weight = beam.active[n_causes % 2, m], beam.weights[m]
            if groups_on.size:
                counted = -1
                for k in range(n_causes):  # a group's causes are neighbours
                    if active[k] and g.groups[k] >= 0 and g.groups[k] != counted:
                        counted = g.groups[k]
                        groups_on[t, counted] += weight
            for i in range(cases.shape[1] if signs.size else 0):
                bare = (1 - g.leak) * (1 - g.strength) ** _causes_on(g, active, i, n_causes)
                own_spared = (1 - g.prevalence * g.strength) ** g.own[i]
                none_on = (1 - g.prevalence) ** g.own[i]
                if cases[t, i] == MISSING:
                    signs[t, i] += weight * (1 - bare * own_spared)
                elif cases[t, i] == ABSENT:
                    signs[t, i] += weight * (1 - none_on / own_spared)
                else:
                    signs[t, i] += weight * (1 - none_on * (1 - bare) / (1 - bare * own_spared))
