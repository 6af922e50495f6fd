"""LDA on the chain runner, with a given number of topics or a hierarchical Dirichlet process."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse

from latentia.core.memory import require_memory
from latentia.data.corpus import token_arrays
from latentia.inference.sampler import Budget, Draw, State
from latentia.models.topics.flat.gibbs import free_slot, gibbs_tokens
from latentia.models.topics.flat.hyperparameters import (
    TINY,
    USUAL_TOTAL,
    alpha_rate,
    draw_eta,
    draw_finite_weights,
    draw_process_weights,
    log_assignments,
    log_eta_prior,
    log_words,
    tally,
)
from latentia.models.topics.flat.split_merge import halves_for, redeal, split_or_merge
from latentia.models.topics.flat.state import ETA, GAMMA, UNSEEN, Tokens, build_tables, recount

HOLD = 0.2  # the share of the warm-up in which the topics form under fixed hyperparameters
PAIR_TRIES = 2
REDEAL_TOKENS = 20_000  # larger corpora seldom accept a fresh deal, and try fewer
# Free to fall, eta lets a growing model give each pair of words that go together its own topic.
LEAST_ETA = 0.1
SPARE_SLOTS = 8
PROBED_DOCUMENTS = 12
TOKEN_VISITS = 8e7  # by a chain that is left alone
FIRST_ETA = 0.02
FIRST_ALPHA = 10.0  # summed over the topics


class Options(NamedTuple):
    """None is learned."""

    n_topics: int | None
    alpha: float | NDArray[np.float64] | None
    eta: float | None
    gamma: float | None


class FlatChain:
    def __init__(self, tokens: Tokens, options: Options, state: State, rng: Generator) -> None:
        self.tokens, self.options, self.rng = tokens, options, rng
        self.grows = options.n_topics is None
        alpha = np.pad(state["alpha"], (0, SPARE_SLOTS * self.grows))
        priors = [state["eta"], state["gamma"], state["unseen"]]
        self.tables = build_tables(tokens, state["z"], alpha, priors)
        self._highest_frequency = int(tokens.frequencies.max())
        self._halves = halves_for(tokens)

    def sweep(self, warm_up: float) -> None:
        self.redraw_tokens()
        if warm_up < HOLD:
            return
        self.redraw_weights()
        if self.options.eta is None:
            self.redraw_eta()
        for _ in range(PAIR_TRIES):
            if self.grows:
                self.split_or_merge()
            elif self.rng.random() * len(self.tokens.words) < REDEAL_TOKENS:
                self.redeal()

    def redraw_tokens(self) -> None:
        done = 0
        while done < len(self.tokens.words):
            self._keep_a_slot_free()
            done = gibbs_tokens(self.rng, self.tables, done)

    def redraw_weights(self) -> None:
        learn_alpha, learn_gamma = self.options.alpha is None, self.options.gamma is None
        if self.grows:
            draw_process_weights(self.rng, self.tables, learn_alpha, learn_gamma)
        elif learn_alpha:
            draw_finite_weights(self.rng, self.tables)

    def redraw_eta(self) -> None:
        counts = tally(self.tables, self._highest_frequency, LEAST_ETA * self.grows)
        self.tables.priors[ETA] = draw_eta(self.rng, counts, self.tables.priors[ETA])

    def split_or_merge(self) -> None:
        self._keep_a_slot_free()
        if split_or_merge(self.rng, self.tables, self.tokens, self._halves):
            recount(self.tables, self.tokens.by_word, self.tokens.frequencies)

    def redeal(self) -> None:
        if redeal(self.rng, self.tables, self._halves, self.options.alpha is None):
            recount(self.tables, self.tokens.by_word, self.tokens.frequencies)

    def _keep_a_slot_free(self) -> None:
        s = self.tables
        if self.grows and free_slot(s) < 0:
            more = SPARE_SLOTS + len(s.alpha) // 4
            require_room(self.tokens.starts.size, len(s.row_length), len(s.alpha) + more)
            self.tables = build_tables(self.tokens, s.z, np.pad(s.alpha, (0, more)), s.priors)

    def log_likelihood(self) -> float:
        """log p(words, z | alpha, eta)."""
        counts = tally(self.tables, self._highest_frequency)
        return log_words(counts, self.tables.priors[ETA]) + log_assignments(self.tables)

    def draw(self) -> Draw:
        s, options = self.tables, self.options
        eta, gamma, unseen = s.priors.tolist()
        alpha, used = s.alpha.sum() + unseen, int(np.count_nonzero(s.sizes))
        log_joint = self.log_likelihood() + log_eta_prior(math.log(eta)) * (options.eta is None)
        if options.n_topics is None:
            # The density of the logs of the weights in use, with the rest summed out.
            rest = (unseen + s.alpha[s.sizes == 0].sum()) / alpha
            log_joint += used * math.log(gamma) + gamma * math.log(max(rest, TINY))
            log_joint -= alpha / USUAL_TOTAL * (options.alpha is None)
            log_joint -= gamma * (options.gamma is None)
            hyperparameters = {"alpha": options.alpha or alpha, "eta": eta, "gamma": gamma}
        else:
            log_joint -= alpha * alpha_rate(options.n_topics) * (options.alpha is None)
            hyperparameters = {"alpha": float(s.alpha.mean()), "eta": eta}
        size = options.n_topics or used
        return Draw(float(log_joint), size, hyperparameters, {"overlaps": self._overlaps()})

    def _overlaps(self) -> NDArray[np.float32]:
        """The share of their topics that pairs of documents have in common."""
        s = self.tables
        filled = np.flatnonzero(np.diff(s.starts))
        probed = filled[:: -(-len(filled) // PROBED_DOCUMENTS)]
        topics = [s.z[s.starts[d] : s.starts[d + 1]] for d in probed]
        shares = np.array([np.bincount(z, minlength=len(s.sizes)) / len(z) for z in topics])
        common = np.minimum(shares[:, None], shares).sum(axis=2, dtype=np.float32)
        return common[np.tri(len(probed), k=-1, dtype=bool)]

    def state(self) -> State:
        s = self.tables
        kept = s.sizes > 0 if self.grows else np.ones(len(s.sizes), bool)
        label = np.maximum(0, np.cumsum(kept) - 1).astype(np.min_scalar_type(kept.sum()))
        eta, gamma, unseen = s.priors[[ETA, GAMMA, UNSEEN]].tolist()
        unseen += float(s.alpha[~kept].sum())
        return {
            "z": label[s.z],
            "alpha": s.alpha[kept],
            "eta": eta,
            "gamma": gamma,
            "unseen": unseen,
        }


def require_room(n_documents: int, n_words: int, n_topics: int) -> None:
    """The answer holds each topic's share of every word and of every document."""
    require_memory(32.0 * n_topics * (n_documents + n_words), f"a model of {n_topics:,} topics")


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
