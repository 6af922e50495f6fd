"""Hierarchical LDA on the chain runner."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse

from latentia.inference.sampler import Budget, Draw, State
from latentia.models.topics.tree.hyperparameters import draw_alpha, draw_eta, draw_gamma
from latentia.models.topics.tree.joint import log_joint
from latentia.models.topics.tree.start import first_state, tokens_of
from latentia.models.topics.tree.state import Tokens, TreeState, build_tree, state_of
from latentia.models.topics.tree.sweep import draw_all_levels, sweep

TOKEN_VISITS = 32_000_000  # the budget of one chain
FEWEST_SWEEPS, MOST_SWEEPS = 90, 1500
# In a small corpus the levels, alpha and eta drift together, so they get several rounds a sweep.
ROUND_TOKENS, MOST_ROUNDS = 8_000, 5
N_PROBES = 500
STARTING_VALUES = {"gamma": 1.0, "alpha": 4.0, "eta": 0.1}
_UPDATES = {"gamma": draw_gamma, "alpha": draw_alpha, "eta": draw_eta}


@dataclass
class TreeChain:
    tree: TreeState
    rng: Generator
    learned: list[str]

    def sweep(self, warm_up: float) -> None:
        self.tree = sweep(self.rng, self.tree)
        rounds = min(MOST_ROUNDS, 1 + ROUND_TOKENS // len(self.tree.words)) if self.learned else 0
        for later in range(rounds):
            if later:
                draw_all_levels(self.rng, self.tree)
            for name in self.learned:
                _UPDATES[name](self.rng, self.tree)

    def draw(self) -> Draw:
        position = self.state()
        values, paths = {name: position[name] for name in _UPDATES}, position["paths"]
        return Draw(log_joint(self.tree), int(paths.max()) + 1, values, {"paths": paths})

    def state(self) -> State:
        return state_of(self.tree)


@dataclass(frozen=True)
class TreeSampler:
    counts: sparse.csr_array
    depth: int
    fixed: dict[str, Any]  # those of gamma, alpha and eta that are not learned

    @cached_property
    def tokens(self) -> Tokens:
        return tokens_of(self.counts)

    def budget(self) -> Budget:
        most = int(np.clip(TOKEN_VISITS // len(self.tokens.words), FEWEST_SWEEPS, MOST_SWEEPS))
        warm_up = min(100, most // 3)
        return Budget(warm_up=warm_up, min_sweeps=3 * warm_up, max_sweeps=most, draws=100)

    def _by_level(self, values: dict[str, Any]) -> State:
        return values | {name: np.full(self.depth, values[name]) for name in ("alpha", "eta")}

    def start(self, rng: Generator, index: int) -> State:
        values = self._by_level(STARTING_VALUES | self.fixed)
        return first_state(rng, self.counts, values, learn_gamma="gamma" not in self.fixed)

    def open(self, state: State, rng: Generator) -> TreeChain:
        tree = build_tree(self.tokens, self._by_level(state | self.fixed))
        return TreeChain(tree, rng, [name for name in _UPDATES if name not in self.fixed])

    def probes(self, draws: Sequence[Draw]) -> NDArray[np.floating]:
        """Whether two documents share a node, for some fixed pairs and every level."""
        i, j = np.random.default_rng(0).integers(self.counts.shape[0], size=(2, N_PROBES))
        paths = (draw.structure["paths"][:, 1:] for draw in draws)
        return np.array([(p[i] == p[j]).ravel() for p in paths], dtype=np.float32)
