"""One chain of LDA, with a fixed number of topics or under the hierarchical Dirichlet process."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.core.memory import require_memory
from latentia.inference.sampler import Draw, State
from latentia.models.topics.flat import weights
from latentia.models.topics.flat.gibbs import free_slot, gibbs_tokens
from latentia.models.topics.flat.likelihood import (
    draw_eta,
    log_assignments,
    log_eta_prior,
    log_words,
    tally,
)
from latentia.models.topics.flat.split_merge import halves_for, redeal, split_or_merge
from latentia.models.topics.flat.tables import ETA, GAMMA, UNSEEN, Tokens, build_tables, recount

HOLD = 0.2  # the share of the warm-up in which the topics form under fixed hyperparameters
PAIR_TRIES = 2
REDEAL_TOKENS = 20_000  # larger corpora seldom accept a fresh deal, and try fewer
# Free to fall, eta lets a growing model give each pair of words that go together its own topic.
LEAST_ETA = 0.1
SPARE_SLOTS = 8
PROBED_DOCUMENTS = 12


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
            weights.draw_process_weights(self.rng, self.tables, learn_alpha, learn_gamma)
        elif learn_alpha:
            weights.draw_finite_weights(self.rng, self.tables)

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
            log_joint += used * math.log(gamma) + gamma * math.log(max(rest, weights.TINY))
            log_joint -= alpha / weights.USUAL_TOTAL * (options.alpha is None)
            log_joint -= gamma * (options.gamma is None)
            hyperparameters = {"alpha": options.alpha or alpha, "eta": eta, "gamma": gamma}
        else:
            log_joint -= alpha * weights.alpha_rate(options.n_topics) * (options.alpha is None)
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
