"""What all chains of flat topics share: the options, and what is drawn or recorded from totals."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse

from latentia.inference.sampler import Draw, State
from latentia.models.topics.flat.hyperparameters import (
    TINY,
    USUAL_TOTAL,
    TopicWordCounts,
    alpha_rate,
    draw_eta,
    log_eta_prior,
    log_words,
)
from latentia.models.topics.flat.state import UNSEEN
from latentia.models.topics.repeats import FreshTokens, log_concentration_posterior, slice_urn

LEAST_ETA = 0.1  # of the classic process, which would else give each repeated word its own topic
PROBED_DOCUMENTS = 12


class Options(NamedTuple):
    """None is learned."""

    n_topics: int | None
    alpha: float | NDArray[np.float64] | None
    eta: float | None
    gamma: float | None
    classic: bool = True

    @property
    def least_eta(self) -> float:
        return LEAST_ETA * (self.n_topics is None and self.classic)


class SourceWeights(NamedTuple):
    """The default model's hyperparameters, beyond those of the classic one."""

    repeat_concentration: float
    background_share: float
    background_eta: float

    @classmethod
    def of(cls, state: State) -> "SourceWeights":
        return cls(*(float(state[name]) for name in cls._fields))


ONLY_TOPICS = SourceWeights(math.inf, 0.0, 1.0)  # neither copies nor a background


class Tallies(NamedTuple):
    """A chain's counts as they stand."""

    words: sparse.csr_array  # (words, slots): n_wk
    documents: sparse.csr_array  # (documents, slots): n_dk, perhaps with entries repeated
    background: NDArray[np.int64]  # (words,)


def document_counts(z: NDArray[np.integer], starts: NDArray[np.int64], k: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(z), np.float32), z, starts), (len(starts) - 1, k))


def background_counts(background: NDArray[np.int64]) -> TopicWordCounts:
    return TopicWordCounts.of(background, np.array([background.sum()], float), len(background))


def draw_source_weights(
    rng: Generator, old: SourceWeights, fresh: FreshTokens, background: NDArray[np.int64]
) -> SourceWeights:
    n_general = background.sum()
    return SourceWeights(
        slice_urn(rng, fresh, old.repeat_concentration),
        rng.beta(1 + n_general, 1 + fresh.n - n_general),
        draw_eta(rng, background_counts(background), old.background_eta),
    )


def with_sources(
    draw: Draw,
    weights: SourceWeights,
    fresh: FreshTokens,
    background: NDArray[np.int64],
    log_choices: float,
) -> Draw:
    """A draw of the topics, with the part of the copies and the background added."""
    (c, share, eta), n_general = weights, background.sum()
    rest = log_concentration_posterior(fresh, math.log(c)) + log_choices
    rest += n_general * math.log(share) + (fresh.n - n_general) * math.log1p(-share)
    rest += log_words(background_counts(background), eta) + log_eta_prior(math.log(eta))
    values = draw.hyperparameters | weights._asdict()
    return draw._replace(log_joint=draw.log_joint + float(rest), hyperparameters=values)


class TopicWeights(NamedTuple):
    """The fields of these names in `TopicTables`."""

    alpha: NDArray[np.float64]
    priors: NDArray[np.float64]
    sizes: NDArray[np.float64]

    def draw(self, options: Options, log_likelihood: float, overlaps: NDArray[np.float32]) -> Draw:
        eta, gamma, unseen = self.priors.tolist()
        alpha, used = self.alpha.sum() + unseen, int(np.count_nonzero(self.sizes))
        log_joint = log_likelihood + log_eta_prior(math.log(eta)) * (options.eta is None)
        if options.n_topics is None:
            # The density of the logs of the weights in use, with the rest summed out.
            rest = (unseen + self.alpha[self.sizes == 0].sum()) / alpha
            log_joint += used * math.log(gamma) + gamma * math.log(max(rest, TINY))
            log_joint -= alpha / USUAL_TOTAL * (options.alpha is None)
            log_joint -= gamma * (options.gamma is None)
            hyperparameters = {"alpha": options.alpha or alpha, "eta": eta, "gamma": gamma}
        else:
            log_joint -= alpha * alpha_rate(options.n_topics) * (options.alpha is None)
            hyperparameters = {"alpha": float(self.alpha.mean()), "eta": eta}
        size = options.n_topics or used
        return Draw(float(log_joint), size, hyperparameters, {"overlaps": overlaps})

    def state(self, options: Options, z: NDArray[np.integer]) -> State:
        """With a learned number of topics, the empty ones are left out."""
        kept = (self.sizes > 0) | (options.n_topics is not None)
        label = np.maximum(0, np.cumsum(kept) - 1).astype(np.min_scalar_type(kept.sum()))
        eta, gamma, _ = self.priors.tolist()
        unseen = float(self.priors[UNSEEN] + self.alpha[~kept].sum())
        values = {"alpha": self.alpha[kept], "eta": eta, "gamma": gamma, "unseen": unseen}
        return {"z": label[z]} | values


def probed_documents(starts: NDArray[np.int64]) -> NDArray[np.int64]:
    filled = np.flatnonzero(np.diff(starts))
    return filled[:: -(-len(filled) // PROBED_DOCUMENTS)]


def overlaps(topics: list[NDArray[np.integer]], slots: int) -> NDArray[np.float32]:
    """From some documents' tokens' topics, the share that pairs of them have in common."""
    shares = np.array([np.bincount(z, minlength=slots) / max(1, len(z)) for z in topics])
    common = np.minimum(shares[:, None], shares).sum(axis=2, dtype=np.float32)
    return common[np.tri(len(topics), k=-1, dtype=bool)]
