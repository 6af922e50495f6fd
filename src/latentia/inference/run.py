"""Where a run stands: its schedule, and each chain's state and kept draws."""

import math
from dataclasses import dataclass, field

from numpy.random import Generator

from latentia.inference.sampler import Budget, Draw, State

DRAW_MEMORY = 256 * 2**20  # bytes, for the kept draws of all chains together
MIN_SEGMENT = 10
MIN_KEPT = 2


@dataclass
class ChainRecord:
    rng: Generator
    state: State | None = None  # None until the chain has started
    sweeps: int = 0
    thin: int = 1
    kept_at: list[int] = field(default_factory=list)  # the sweep of each draw, from 1
    draws: list[Draw] = field(default_factory=list)

    def keep_only(self, burn_in: int, origin: int) -> None:
        """Drop draws within the burn-in, and those off the grid that starts after `origin`."""
        keep = [t > burn_in and (t - origin - 1) % self.thin == 0 for t in self.kept_at]
        self.kept_at = [t for t, kept in zip(self.kept_at, keep, strict=True) if kept]
        self.draws = [draw for draw, kept in zip(self.draws, keep, strict=True) if kept]


@dataclass
class Schedule:
    """Which sweeps run and which are kept. It depends on sweep numbers alone, never on time."""

    warm_up: int
    burn_in: int
    end: int
    first_test: int | None  # None if the run goes to its end whatever the chains do
    sliding: bool  # whether the burn-in grows to stay a third of the sweeps so far
    max_draws: int | None  # per chain; None if the user chose the thinning
    max_bytes: int  # per chain

    @classmethod
    def plan(
        cls,
        budget: Budget,
        n_sweeps: int | None,
        burn_in: int | None,
        thin: int | None,
        chains: int,
    ) -> "Schedule":
        sliding = burn_in is None
        if burn_in is None:
            burn_in = budget.warm_up if n_sweeps is None else min(budget.warm_up, n_sweeps // 3)
        extra = max(0, burn_in - budget.warm_up)
        return cls(
            warm_up=min(burn_in, budget.warm_up),
            burn_in=burn_in,
            end=n_sweeps or max(budget.max_sweeps + extra, burn_in + 1),
            first_test=None if n_sweeps else budget.min_sweeps + extra,
            sliding=sliding,
            max_draws=None if thin else budget.draws,
            max_bytes=DRAW_MEMORY // chains,
        )

    def burn_in_after(self, sweeps: int) -> int:
        return max(self.burn_in, sweeps // 3) if self.sliding else self.burn_in

    def next_stop(self, sweeps: int) -> int:
        """Segments lengthen with the run, so that pauses cost little and a kill loses little."""
        return min(self.end, sweeps + max(MIN_SEGMENT, sweeps // 8))

    def is_due(self, chain: ChainRecord) -> bool:
        return chain.sweeps > self.burn_in and (chain.sweeps - self.burn_in - 1) % chain.thin == 0

    def thin_to_fit(self, chain: ChainRecord) -> None:
        """Double the chain's thinning if its draws are too many or too large."""
        most = max(MIN_KEPT, self.max_bytes // max(1, chain.draws[-1].nbytes))
        if len(chain.draws) > min(most, self.max_draws or math.inf):
            chain.thin *= 2
            chain.keep_only(self.burn_in, self.burn_in)


@dataclass
class Run:
    schedule: Schedule
    chains: list[ChainRecord]
    summary_seed: int
    stopped_by: str | None = None  # "agreement", "budget", "n_sweeps", "max_time" or "interrupt"

    @property
    def sweeps(self) -> int:
        return min(chain.sweeps for chain in self.chains)

    def kept(self) -> list[list[Draw]]:
        return [chain.draws for chain in self.chains]

    def level_thinning(self) -> None:
        """Thin all chains alike, so that each has the same weight in the posterior."""
        thin = max(chain.thin for chain in self.chains)
        burn_in = self.schedule.burn_in_after(self.sweeps)
        for chain in self.chains:
            chain.thin = thin
            chain.keep_only(burn_in, self.schedule.burn_in)

    def extend(self, n_sweeps: int) -> None:
        self.schedule.end = max(chain.sweeps for chain in self.chains) + n_sweeps
        self.schedule.first_test = None
        self.schedule.sliding = False
