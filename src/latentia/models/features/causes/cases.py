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
from latentia.compute.references import by_reference
from latentia.models.features.causes.state import ABSENT, MISSING


@by_reference
class CauseGraph(NamedTuple):
    strengths: NDArray[np.float64]  # (causes, signs): the shared causes, with 0 for no link
    prevalences: NDArray[np.float64]  # (causes,)
    leaks: NDArray[np.float64]  # (signs,)
    own_off: NDArray[np.float64]  # (signs,): P(none of the sign's own causes is on)
    own_spared: NDArray[np.float64]  # (signs,): P(none of them produces it)
    starts: NDArray[np.int64]  # sign i has the causes parents[starts[i]:starts[i + 1]], in order
    parents: NDArray[np.int64]
    groups: NDArray[np.int64]  # (causes,): the column of the answer that each counts for, or -1
    offsets: NDArray[np.float64]  # (causes,): uniform draws for the thinning


@by_reference
class CaseBeam(NamedTuple):
    active: NDArray[np.bool_]  # (2, causes, width): the combinations, before and after a step
    weights: NDArray[np.float64]  # (width,)
    children: NDArray[np.float64]  # (2, width): each with the next cause off, and on
    ancestors: NDArray[np.uint32]  # (width,)
    absent: NDArray[np.float64]  # (width,), scratch


@kernel(allocates=False, vectorise=True)
def _set_absent(g: CauseGraph, beam: CaseBeam, i: int, k: int, size: int) -> None:
    """P(sign i is absent) in each combination of the causes before k, but for k and own causes."""
    absent = 1 - g.leaks[i]
    for j in g.parents[g.starts[i] : g.starts[i + 1]]:
        absent *= 1 - g.prevalences[j] * g.strengths[j, i] if j > k else 1.0
    for m in range(size):
        beam.absent[m] = absent
    for j in g.parents[g.starts[i] : g.starts[i + 1]]:
        spared, active = 1 - g.strengths[j, i], beam.active[k % 2, j]
        for m in range(size if j < k else 0):
            beam.absent[m] *= spared if active[m] else 1.0


@kernel(allocates=False, vectorise=True)
def _weigh_children(
    g: CauseGraph, beam: CaseBeam, case: NDArray[np.uint8], k: int, size: int
) -> float:
    """Returns the log of a factor that has been taken out of all the weights."""
    off, on, prevalence = beam.children[0], beam.children[1], g.prevalences[k]
    for m in range(size):
        off[m] = on[m] = beam.weights[m]
    log_off, log_on = math.log1p(-prevalence), math.log(prevalence)
    for i in range(len(case)):
        if g.strengths[k, i] == 0 or case[i] == MISSING:
            continue
        spared, average = 1 - g.strengths[k, i], 1 - prevalence * g.strengths[k, i]
        if case[i] == ABSENT:
            log_off, log_on = log_off - math.log(average), log_on + math.log(spared / average)
            continue
        _set_absent(g, beam, i, k, size)
        total = 0.0
        for m in range(size):
            absent = beam.absent[m] * g.own_spared[i]
            off[m] *= (1 - absent) / (1 - absent * average)
            on[m] *= (1 - absent * spared) / (1 - absent * average)
            total += on[m]
        if total > 1e100:
            log_on += math.log(total)
            for m in range(size):
                on[m] /= total
    largest = max(log_off, log_on)
    if_off, if_on = math.exp(log_off - largest), math.exp(log_on - largest)
    for m in range(size):
        off[m] *= if_off
        on[m] *= if_on
    return largest


@kernel(allocates=False, vectorise=True)
def _keep_children(beam: CaseBeam, k: int, size: int) -> int:
    """Every combination twice: first with cause k off, and then with it on."""
    for on in range(2):
        weights, children = beam.weights[on * size :], beam.children[on]
        for m in range(size):
            weights[m] = children[m]
        for j in range(k + 1):
            before, after = beam.active[k % 2, j], beam.active[1 - k % 2, j, on * size :]
            for m in range(size):
                after[m] = before[m] if j < k else on > 0
    return 2 * size


@kernel(allocates=False)
def _thin_children(g: CauseGraph, beam: CaseBeam, k: int, size: int) -> int:
    """Keep the heavy combinations, and a systematic sample of the light ones."""
    total, width = 0.0, len(beam.weights)
    for m in range(size):
        total += beam.children[0, m] + beam.children[1, m]
    least = total / width
    kept, position = int64(0), g.offsets[k] * least
    for on in range(2):
        for m in range(size):
            weight = beam.children[on, m]
            if weight < least:
                position -= weight
                weight = least if position < 0 else 0.0
                position += weight
            if weight > 0 and kept < width:
                beam.ancestors[kept], beam.active[1 - k % 2, k, kept] = m, on
                beam.weights[kept] = weight
                kept += 1
    for j in range(k):
        before, after = beam.active[k % 2, j], beam.active[1 - k % 2, j]
        for m in range(kept):
            after[m] = before[beam.ancestors[m]]
    return kept


@kernel(allocates=False, vectorise=True)
def _normalise_beam(beam: CaseBeam, size: int) -> float:
    """Make the weights sum to 1, and return the log of their sum."""
    mass, weights = 0.0, beam.weights
    for m in range(size):
        mass += weights[m]
    for m in range(size):
        weights[m] /= mass
    return math.log(mass)


@kernel(allocates=False, vectorise=True)
def _add_groups(g: CauseGraph, beam: CaseBeam, size: int, groups_on: NDArray[np.float64]) -> None:
    """Add P(a cause of each group is on). A group's causes are neighbours."""
    n_causes, uncounted = len(g.strengths), beam.absent
    for k in range(n_causes):
        if g.groups[k] < 0:
            continue
        for m in range(size if k == 0 or g.groups[k] != g.groups[k - 1] else 0):
            uncounted[m] = beam.weights[m]
        total, active = 0.0, beam.active[n_causes % 2, k]
        for m in range(size):
            total += uncounted[m] if active[m] else 0.0
            uncounted[m] = 0.0 if active[m] else uncounted[m]
        groups_on[g.groups[k]] += total


@kernel(allocates=False)
def explain_case(g: CauseGraph, beam: CaseBeam, case: NDArray[np.uint8]) -> tuple[float, int]:
    """log P(case), and the number of weighted combinations left in `beam.active[causes % 2]`."""
    log_p, width, size = 0.0, len(beam.weights), int64(1)
    for i in range(len(case)):
        absent = (1 - g.leaks[i]) * g.own_spared[i]
        for j in g.parents[g.starts[i] : g.starts[i + 1]]:
            absent *= 1 - g.prevalences[j] * g.strengths[j, i]
        if case[i] != MISSING:
            log_p += math.log(max(absent, 1e-300)) if case[i] == ABSENT else math.log1p(-absent)
    beam.weights[0] = 1.0
    for k in range(len(g.strengths)):
        log_p += _weigh_children(g, beam, case, k, size)
        size = (
            _keep_children(beam, k, size) if 2 * size <= width else _thin_children(g, beam, k, size)
        )
        log_p += _normalise_beam(beam, size)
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
    n_causes = len(g.strengths)
    for t in range(len(cases)):
        log_p[t], size = explain_case(g, beam, cases[t])
        if groups_on.size:
            _add_groups(g, beam, size, groups_on[t])
        for i in range(cases.shape[1] if signs.size else 0):
            _set_absent(g, beam, i, n_causes, size)
            own_off, own_spared = g.own_off[i], g.own_spared[i]
            for m in range(size):
                weight, bare = beam.weights[m], beam.absent[m]
                if cases[t, i] == MISSING:
                    signs[t, i] += weight * (1 - bare * own_spared)
                elif cases[t, i] == ABSENT:
                    signs[t, i] += weight * (1 - own_off / own_spared)
                else:
                    signs[t, i] += weight * (1 - own_off * (1 - bare) / (1 - bare * own_spared))
