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
from latentia.models.topics.repeats import (
    LARGE_CORPUS,
    TOPICAL,
    USUAL_CONCENTRATION,
    Text,
    draw_concentration,
    for_all_tokens,
    log_copies,
)
from latentia.models.topics.tree.diffusion import draw_variances
from latentia.models.topics.tree.hyperparameters import draw_alpha, draw_eta, draw_gamma
from latentia.models.topics.tree.joint import log_joint
from latentia.models.topics.tree.levels import redraw_copies
from latentia.models.topics.tree.start import (
    Search,
    extended_state,
    first_state,
    tokens_of,
)
from latentia.models.topics.tree.state import Embeddings, TreeState, build_tree, state_of
from latentia.models.topics.tree.sweep import draw_all_levels, sweep

# The budget of one chain: token visits, and the fewest and most sweeps
BUDGET, CLASSIC_BUDGET = (2_000_000, 30, 210), (32_000_000, 90, 1500)
LARGE_BUDGET = (30_000_000, 12, 30)  # each sweep of a large corpus says more
DOCUMENT_VISITS = 20  # moving a document costs as much as visiting this many tokens
# In a small corpus the levels, alpha and eta drift together, so they get several rounds a sweep.
ROUND_TOKENS, MOST_ROUNDS = 8_000, 5
N_PROBES = 500
STARTING_VALUES = {"gamma": 1.0, "alpha": 4.0, "eta": 0.1}
_UPDATES = {"gamma": draw_gamma, "alpha": draw_alpha, "eta": draw_eta}
HYPERPARAMETERS = (*_UPDATES, "embedding_noise", "embedding_spread")


@dataclass
class TreeChain:
    tree: TreeState
    rng: Generator
    learned: list[str]

    def sweep(self, warm_up: float) -> None:
        self.tree = sweep(self.rng, self.tree)
        if self.tree.diffusion.documents.size:
            draw_variances(self.rng, self.tree)
        rounds = min(MOST_ROUNDS, 1 + ROUND_TOKENS // len(self.tree.words)) if self.learned else 0
        for later in range(rounds):
            if later:
                draw_all_levels(self.rng, self.tree)
            for name in self.learned:
                _UPDATES[name](self.rng, self.tree)

    def draw(self) -> Draw:
        position = self.state()
        values = {name: position[name] for name in HYPERPARAMETERS if name in position}
        paths = position["paths"]
        return Draw(log_joint(self.tree), int(paths.max()) + 1, values, {"paths": paths})

    def state(self) -> State:
        return state_of(self.tree)


@dataclass
class UrnTreeChain:
    """The default model, in which a token may be a copy. The tree holds the fresh tokens."""

    fresh: TreeChain
    text: Text
    sources: NDArray[np.uint8]
    concentration: float

    def sweep(self, warm_up: float) -> None:
        self.redraw_copies()
        self.concentration = draw_concentration(
            self.fresh.rng, self.text, self.sources, self.concentration
        )
        self.fresh.sweep(warm_up)

    def redraw_copies(self) -> None:
        tree = self.fresh.tree
        levels = for_all_tokens(self.sources, tree.levels, 0)
        redraw_copies(self.fresh.rng, tree, self.text, self.sources, levels, self.concentration)
        words, starts, levels = self.text.topical(self.sources, levels)
        bag = np.empty(len(words) + 1, np.uint32)
        self.fresh.tree = tree._replace(starts=starts, words=words, levels=levels, bag=bag)

    def draw(self) -> Draw:
        draw, c = self.fresh.draw(), self.concentration
        return draw._replace(
            log_joint=draw.log_joint + log_copies(self.text, self.sources, c),
            hyperparameters=draw.hyperparameters | {"repeat_concentration": c},
        )

    def state(self) -> State:
        urn = {"sources": self.sources.copy(), "repeat_concentration": self.concentration}
        return self.fresh.state() | urn


@dataclass(frozen=True)
class TreeSampler:
    counts: sparse.csr_array
    depth: int
    fixed: dict[str, Any]  # those of gamma, alpha and eta that are not learned
    classic: bool = True
    embeddings: Embeddings | None = None

    @cached_property
    def text(self) -> Text:
        return Text.of(self.counts)

    def fresh_counts(self, state: State) -> sparse.csr_array:
        """The counts of the tokens that topics gave rise to."""
        if self.classic:
            return self.counts
        ends = np.cumsum(state["sources"] == TOPICAL)[np.cumsum(self.counts.data) - 1]
        cells = np.diff(ends, prepend=0).astype(np.int32), self.counts.indices, self.counts.indptr
        return sparse.csr_array(cells, self.counts.shape)

    def _urn(self, rng: Generator, state: State) -> State:
        """The state's sources, and first ones for the tokens that it lacks."""
        if self.classic:
            return {}
        c, known = state.get("repeat_concentration", USUAL_CONCENTRATION), state.get("sources", [])
        sources = self.text.first_sources(rng, c)
        sources[: len(known)] = known
        return {"sources": sources, "repeat_concentration": c}

    @property
    def _visits_a_sweep(self) -> int:
        return len(self.text.words) + DOCUMENT_VISITS * self.counts.shape[0] * (not self.classic)

    def budget(self) -> Budget:
        visits, fewest, most = CLASSIC_BUDGET if self.classic else BUDGET
        if not self.classic and len(self.text.words) > LARGE_CORPUS:
            visits, fewest, most = LARGE_BUDGET
        most = int(np.clip(visits // self._visits_a_sweep, fewest, most))
        warm_up = min(100, most // 3)
        draws = 100 if self.classic else 30
        return Budget(warm_up=warm_up, min_sweeps=3 * warm_up, max_sweeps=most, draws=draws)

    def _by_level(self, values: dict[str, Any]) -> State:
        return values | {name: np.full(self.depth, values[name]) for name in ("alpha", "eta")}

    def start(self, rng: Generator, index: int) -> State:
        values = self._by_level(STARTING_VALUES | self.fixed)
        urn = self._urn(rng, {})
        search = Search() if self.classic else Search.brief(rng, self.depth, self._visits_a_sweep)
        search = search._replace(leans=search.equal_leaves and "alpha" not in self.fixed)
        counts, learn_gamma = self.fresh_counts(urn), "gamma" not in self.fixed
        return first_state(rng, counts, self.embeddings, values, learn_gamma, search) | urn

    def extend(self, state: State, rng: Generator) -> State:
        """A state that covers the documents added since."""
        urn = self._urn(rng, state)
        counts, learn_gamma = self.fresh_counts(urn), "gamma" not in self.fixed
        return extended_state(rng, counts, self.embeddings, state, learn_gamma) | urn

    def open(self, state: State, rng: Generator) -> TreeChain | UrnTreeChain:
        tokens = tokens_of(self.fresh_counts(state), self.embeddings)
        tree = build_tree(tokens, self._by_level(state | self.fixed))
        chain = TreeChain(tree, rng, [name for name in _UPDATES if name not in self.fixed])
        if self.classic:
            return chain
        sources = np.array(state["sources"], np.uint8)
        return UrnTreeChain(chain, self.text, sources, float(state["repeat_concentration"]))

    def probes(self, draws: Sequence[Draw]) -> NDArray[np.floating]:
        """Whether two documents share a node, for some fixed pairs and every level."""
        i, j = np.random.default_rng(0).integers(self.counts.shape[0], size=(2, N_PROBES))
        paths = (draw.structure["paths"][:, 1:] for draw in draws)
        return np.array([(p[i] == p[j]).ravel() for p in paths], dtype=np.float32)
