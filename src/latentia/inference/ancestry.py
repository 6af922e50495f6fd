"""What each particle chose for each row, kept as a tree so that shared pasts are held once.

Resampling notes only each particle's parent. Every so often the notes are traced back into a
segment, and branches without descendants are cut from the earlier ones. Lineages soon merge, so
memory grows with the rows plus the particles (Jacob, Murray and Rubenthaler 2015).
"""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from latentia.inference.particles import Floats, Ints, trace_back

NOTED_CELLS = 2**16  # rows times particles, between tracings
NOTED_BATCHES = 128


class Steps(NamedTuple):
    """The notes on some rows."""

    parents: NDArray[np.int32]  # (rows, particles)
    choices: Ints  # (rows, particles): a cluster, or a set of features as bits
    fills: Floats  # (cells, particles): what was drawn for missing cells, row after row
    n_fills: Ints  # (rows,)

    @classmethod
    def blank(cls, n_particles: int, n_fills: Ints) -> "Steps":
        shape = (len(n_fills), n_particles)
        fills = np.zeros((n_fills.sum(), n_particles))
        return cls(np.zeros(shape, np.int32), np.zeros(shape, np.int64), fills, n_fills)


class Segment(NamedTuple):
    origins: Ints  # (lineages,): each one's place in the segment before
    choices: NDArray[Any]  # (lineages, rows)
    fills: Floats  # (lineages, cells)

    def only(self, lineages: Ints) -> "Segment":
        return Segment._make(array[lineages] for array in self)


def _narrow(choices: NDArray[Any]) -> NDArray[Any]:
    return choices.astype(np.min_scalar_type(choices.max()))


@dataclass
class Ancestry:
    """Arrays are never changed once they are here, so a copy of the two lists is a snapshot."""

    window: int | None  # the rows that must be kept
    segments: list[Segment] = field(default_factory=list)
    notes: list[Steps] = field(default_factory=list)

    @classmethod
    def from_fields(cls, window: int | None, saved: dict[str, Any]) -> "Ancestry":
        segments = [Segment(**segment) for segment in saved["segments"]]
        return cls(window, segments, [Steps(**steps) for steps in saved["steps"]])

    def fields(self, with_fills: bool) -> dict[str, Any]:
        """For a model file."""
        past = self.snapshot()
        past._trace()
        kept = (s if with_fills else s._replace(fills=s.fills[:, :0]) for s in past.segments)
        return {"segments": [segment._asdict() for segment in kept], "steps": []}

    def snapshot(self) -> "Ancestry":
        return Ancestry(self.window, [*self.segments], [*self.notes])

    def replace(self, choices: NDArray[Any], fills: Floats) -> None:
        """Begin again from particles that share nothing."""
        self.segments = [Segment(np.zeros(len(choices), np.int64), _narrow(choices), fills)]
        self.notes = []

    def extend(self, steps: Steps) -> None:
        self.notes.append(steps)
        noted = sum(note.parents.size for note in self.notes)
        if noted >= NOTED_CELLS or len(self.notes) == NOTED_BATCHES:
            self._trace()

    def _trace(self) -> None:
        if not self.notes:
            return
        steps, self.notes = Steps(*map(np.concatenate, zip(*self.notes, strict=True))), []
        paths = np.empty((len(steps.parents) + 1, steps.parents.shape[1]), np.int32)
        trace_back(steps.parents, paths)
        choices = np.take_along_axis(steps.choices, paths[1:], axis=1)
        fills = np.take_along_axis(steps.fills, paths[1:].repeat(steps.n_fills, axis=0), axis=1)
        self.segments.append(Segment(paths[0].astype(np.int64), _narrow(choices).T, fills.T))
        self._prune()

    def _prune(self) -> None:
        segments = self.segments
        if self.window is not None:
            while sum(segment.choices.shape[1] for segment in segments[1:]) >= self.window:
                del segments[0]
        for s in range(len(segments) - 1, 0, -1):
            alive, origins = np.unique(segments[s].origins, return_inverse=True)
            if len(alive) == len(segments[s - 1].origins):
                break
            segments[s - 1] = segments[s - 1].only(alive)
            segments[s] = segments[s]._replace(origins=origins)

    def paths(self, particles: Ints, most: float = math.inf) -> tuple[NDArray[Any], Floats]:
        """(particles, rows) choices for the latest rows, and fills, which may begin earlier."""
        self._trace()
        found, n_rows, most = [], 0, min(most, self.window or most)
        for segment in reversed(self.segments):
            if n_rows < most:
                found.append(segment.only(particles))
                particles, n_rows = found[-1].origins, n_rows + segment.choices.shape[1]
        choices = np.hstack([segment.choices for segment in reversed(found)])
        fills = np.hstack([segment.fills for segment in reversed(found)])
        return choices[:, -int(min(most, n_rows)) :], fills
