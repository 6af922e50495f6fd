"""LDA's data, starts and budget, for the chain runner."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse

from latentia.data.corpus import token_arrays
from latentia.inference.sampler import Budget, Draw, State
from latentia.models.topics.flat.chain import LEAST_ETA, FlatChain, Options
from latentia.models.topics.flat.gibbs import gibbs_tokens
from latentia.models.topics.flat.tables import Tokens, build_tables

TOKEN_VISITS = 8e7  # by a chain that is left alone
FIRST_ETA = 0.02
FIRST_ALPHA = 10.0  # summed over the topics


class FlatSampler:
    def __init__(self, counts: sparse.csr_array, options: Options) -> None:
        words, starts = token_arrays(counts)
        frequencies = np.bincount(words, minlength=counts.shape[1])
        by_word = np.argsort(words, kind="stable").astype(np.uint32)
        self.tokens = Tokens(words.astype(np.uint32), starts, frequencies, by_word)
        self.options = options

    def budget(self) -> Budget:
        most = int(np.clip(TOKEN_VISITS / len(self.tokens.words), 300, 1500))
        return Budget(warm_up=most // 4, min_sweeps=most // 2, max_sweeps=most, draws=200)

    def start(self, rng: Generator, index: int) -> State:
        n_topics, alpha, eta, gamma = self.options
        if n_topics is None:
            n_topics = math.ceil(self._likely_topics() * rng.uniform(0.7, 1.3))
            unseen = (FIRST_ALPHA if alpha is None else float(alpha)) / (n_topics + 1)
            weights, eta = np.full(n_topics, unseen), eta or 1.1 * LEAST_ETA
        else:
            each = min(1.0, FIRST_ALPHA / n_topics) if alpha is None else alpha
            weights, unseen, eta = np.full(n_topics, each), 0.0, eta or FIRST_ETA
        priors = {"alpha": weights, "unseen": unseen, "eta": eta, "gamma": gamma or 1.0}
        return self._place(priors | {"z": np.zeros(0, np.uint8)}, rng)

    def _likely_topics(self) -> float:
        """Far too many would start as fragments of true topics, which are slow to join."""
        words, starts, frequencies, _ = self.tokens
        return min(len(words) ** 0.5 / 4, 1.2 * np.count_nonzero(frequencies) ** 0.5, len(starts))

    def extend(self, state: State, rng: Generator) -> State:
        """A state that covers the tokens added since. New subjects find empty topics waiting."""
        if self.options.n_topics is None:
            old, new_share = state["alpha"], 1 - len(state["z"]) / len(self.tokens.words)
            alpha = np.append(old, np.full(math.ceil(new_share * len(old)), old.mean()))
            state = state | {"alpha": alpha * old.sum() / alpha.sum()}
        return self._place(state, rng)

    def _place(self, state: State, rng: Generator) -> State:
        """Give each token that has no topic one from its Gibbs step, given the tokens before it.

        Those that wait sit in an extra topic of infinite size, which so attracts nothing.
        """
        n_placed, waiting = len(state["z"]), len(state["alpha"])
        z = np.full(len(self.tokens.words), waiting)
        z[:n_placed] = state["z"]
        priors = [state["eta"], state["gamma"], 0.0]
        tables = build_tables(self.tokens, z, np.append(state["alpha"], 0.0), priors)
        tables.sizes[waiting] = math.inf
        gibbs_tokens(rng, tables, n_placed)
        return state | {"z": np.minimum(tables.z, waiting - 1).astype(np.min_scalar_type(waiting))}

    def open(self, state: State, rng: Generator) -> FlatChain:
        return FlatChain(self.tokens, self.options, state, rng)

    def probes(self, draws: Sequence[Draw]) -> NDArray[np.floating]:
        return np.array([draw.structure["overlaps"] for draw in draws])
