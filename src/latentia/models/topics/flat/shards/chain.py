"""The chain for a large corpus, whose shards run side by side and exchange only counts of words."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import gen_even_slices

from latentia.inference.pools import Held, Shards
from latentia.inference.sampler import Budget, Draw, State
from latentia.models.topics.flat.hyperparameters import (
    TopicWordCounts,
    draw_eta,
    finite_weights_given,
    log_words,
    process_weights_given,
)
from latentia.models.topics.flat.model import (
    ONLY_TOPICS,
    Options,
    SourceWeights,
    Tallies,
    TopicWeights,
    draw_source_weights,
    with_sources,
)
from latentia.models.topics.flat.sampler import flat_budget, likely_topics, overlap_probes
from latentia.models.topics.flat.shards import tasks
from latentia.models.topics.flat.shards.blocked import COPIED, draw_gammas, join_topics
from latentia.models.topics.flat.state import ETA, UNSEEN
from latentia.models.topics.repeats import COPY, TOPICAL, FreshTokens

SHARDED_FROM, TOKENS_PER_SHARD, MAX_SHARDS = 4_000_000, 500_000, 64  # tokens, in memory
PILOT_TOKENS = 1_000_000
ANCHOR_STRIDE = 32
CELLS_PER_TASK = 500_000  # of the topics' table, when it is drawn


def shard_ends(lengths: NDArray[np.int64], n_words: int, options: Options) -> NDArray[np.int64]:
    """The document at which each shard of a corpus in memory ends. One shard means no sharding.

    Drawing the topics costs about a token's step for each of their cells, so it pays only where
    the tokens are more.
    """
    ends, n_tokens = np.cumsum(lengths), int(lengths.sum())
    n_topics = options.n_topics or likely_topics(n_tokens, n_words, len(lengths), options.classic)
    if n_tokens < max(SHARDED_FROM, n_topics * n_words):
        return np.array([len(lengths)])
    n_shards = min(MAX_SHARDS, n_tokens // TOKENS_PER_SHARD)
    cuts = np.searchsorted(ends, np.arange(1, n_shards) * n_tokens // n_shards) + 1
    return np.unique(np.append(cuts, len(lengths)))


def _seed(rng: Generator) -> int:
    return int(rng.integers(2**63))


@dataclass(frozen=True)
class ShardedSampler:
    """Its states are those of the collapsed chains, so either can go on from the other's."""

    counts: Shards  # of (documents, words) matrices
    documents: Shards  # the same, as `tasks.Documents`
    sizes: NDArray[np.int64]  # each shard's tokens
    fresh: FreshTokens  # for the documents' lengths
    options: Options
    seeds: Mapping[int, int]

    @classmethod
    def of(
        cls,
        counts: Shards,
        lengths: list[NDArray[np.int64]],
        options: Options,
        seeds: Mapping[int, int],
    ) -> Self:
        sizes, documents = np.array([*map(np.sum, lengths)]), counts.map(tasks.Documents.of)
        fresh = FreshTokens.of_lengths(np.concatenate(lengths), 0)
        return cls(counts, documents, sizes, fresh, options, seeds)

    def budget(self) -> Budget:
        return flat_budget(int(self.sizes.sum()), self.options.classic)

    def start(self, rng: Generator, index: int) -> State:
        """Every shard places its tokens in the mean topics of a pilot run."""
        pool, told = self.counts.pool, {"seeds": self.seeds}
        share = min(1.0, PILOT_TOKENS / self.sizes.sum())
        samples = [
            pool.submit(tasks.sample, piece, share=share, seed=_seed(rng), **told)
            for piece in self.counts.pieces
        ]
        pilot = pool.submit(tasks.pilot, *samples, options=self.options, seed=_seed(rng), **told)
        [(state, counts)] = pool.gather([pilot])
        takes_part = np.append(np.ones(len(state["alpha"]), bool), not self.options.classic)
        topics = self.topics(counts, takes_part, state, None)
        labels = [
            pool.submit(tasks.place, piece, topics, seed=_seed(rng), **told)
            for piece in self.documents.pieces
        ]
        return state | self.token_state(labels)

    def source_weights(self, state: State) -> SourceWeights:
        return ONLY_TOPICS if self.options.classic else SourceWeights.of(state)

    def topics(
        self,
        counts: sparse.csr_array,
        takes_part: NDArray[np.bool_],
        state: State,
        rng: Generator | None,
    ) -> Held:
        """A draw of the topics, or with no generator, their mean. The words share out the work."""
        pool, weights = self.counts.pool, self.source_weights(state)
        eta = np.append(np.full(len(takes_part) - 1, state["eta"]), weights.background_eta)
        n_tasks = math.ceil(counts.shape[0] * counts.shape[1] / CELLS_PER_TASK)
        gammas = [
            pool.submit(
                draw_gammas, counts=counts[w], eta=eta * takes_part, seed=rng and _seed(rng)
            )
            for w in gen_even_slices(counts.shape[0], n_tasks)
        ]
        told = {"alpha": np.array(state["alpha"], float), "unseen": state["unseen"]}
        return pool.submit(
            join_topics, *gammas, takes_part=takes_part, weights=weights, tied=[*self.seeds], **told
        )

    def token_state(self, labels: list[Held]) -> State:
        packed = np.concatenate(Shards(self.counts.pool, labels).ask(tasks.packed))
        sources = (COPY - np.minimum(packed, COPY)).astype(np.uint8)
        z = {"z": packed[sources == TOPICAL] - COPY}
        return z if self.options.classic else z | {"sources": sources}

    def open(self, state: State, rng: Generator) -> "ShardedChain":
        return ShardedChain(self, state, rng)

    def probes(self, draws: Sequence[Draw]) -> NDArray[np.floating]:
        return overlap_probes(draws)


class ShardedChain:
    def __init__(self, sampler: ShardedSampler, state: State, rng: Generator) -> None:
        self.sampler, self.options, self.rng = sampler, sampler.options, rng
        self.pool, self.pieces = sampler.counts.pool, sampler.documents.pieces
        self.n_seeded = max(sampler.seeds.values(), default=-1) + 1
        self.alpha = np.array(state["alpha"], np.float64)
        self.priors = np.array([state["eta"], state["gamma"], state["unseen"]], np.float64)
        self.weights = sampler.source_weights(state)
        packed = np.split(tasks.packed(tasks.labels_of(state)), np.cumsum(sampler.sizes)[:-1])
        self.labels = [self.pool.submit(tasks.unpacked, labels=labels) for labels in packed]
        self._recount()

    def _everywhere(
        self, task: Callable[..., Any], *held: Held, seeded: bool = False, **told: Any
    ) -> list[Held]:
        return [
            self.pool.submit(
                task, *at, *held, **told, **{"seed": _seed(self.rng)} if seeded else {}
            )
            for at in zip(self.pieces, self.labels, strict=True)
        ]

    def _recount(self) -> None:
        replies = self.pool.gather(self._everywhere(tasks.count_words, slots=len(self.alpha)))
        self.counts: sparse.csr_array = sum(replies[1:], replies[0])  # as from `count_words`

    def sweep(self, warm_up: float) -> None:
        self.redraw_tokens()
        self.redraw_weights()
        if self.options.eta is None:
            counts = self._word_counts()._replace(least_eta=self.options.least_eta)
            self.priors[ETA] = draw_eta(self.rng, counts, self.priors[ETA])
        if not self.options.classic:
            self.weights = draw_source_weights(self.rng, self.weights, *self._sources())

    def redraw_tokens(self) -> None:
        self.reseat_window()
        self.blocked_gibbs()

    def reseat_window(self) -> None:
        ends = np.cumsum(self.sampler.sizes)
        s = int(np.searchsorted(ends, self.rng.integers(ends[-1]), side="right"))
        both = self.pool.submit(
            tasks.reseat_window,
            self.pieces[s],
            self.labels[s],
            counts=self.counts,
            alpha=self.alpha,
            priors=self.priors,
            weights=self.weights,
            grows=self.options.n_topics is None,
            seeds=self.sampler.seeds,
            seed=_seed(self.rng),
        )
        self.labels[s] = self.pool.submit(itemgetter(0), both)
        [(change, alpha, priors)] = self.pool.gather([self.pool.submit(itemgetter(1), both)])
        c = self.counts  # the background stays the last column
        columns = np.where(c.indices == len(self.alpha), len(alpha), c.indices)
        self.counts = sparse.csr_array((c.data, columns, c.indptr), change.shape) + change
        self.alpha, self.priors = alpha.copy(), priors.copy()

    def blocked_gibbs(self) -> None:
        """Only topics with an anchor take part, so that none opens or empties."""
        stride = int(min(ANCHOR_STRIDE, self.sampler.sizes.max()))
        anchors = {"anchor": int(self.rng.integers(stride)), "stride": stride}
        anchored = np.concatenate(Shards(self.pool, self.labels).ask(tasks.anchored, **anchors))
        takes_part = np.zeros(len(self.alpha) + 1, bool)
        takes_part[anchored[anchored != COPIED]] = True
        values = {"alpha": self.alpha, "eta": self.priors[ETA], "unseen": self.priors[UNSEEN]}
        values |= self.weights._asdict()
        topics = self.sampler.topics(self.counts, takes_part, values, self.rng)
        self.labels = self._everywhere(tasks.blocked, topics, seeded=True, **anchors)
        self._recount()

    def redraw_weights(self) -> None:
        learn_alpha, learn_gamma = self.options.alpha is None, self.options.gamma is None
        if self.options.n_topics is not None and not learn_alpha:
            return
        held = self._everywhere(tasks.usage, seeded=True, alpha=self.alpha, priors=self.priors)
        usage = np.sum(self.pool.gather(held), axis=0)
        if self.options.n_topics is None:
            given = usage[:-1], usage[-1], learn_alpha, learn_gamma
            process_weights_given(self.rng, self.alpha, self.priors, *given)
        else:
            finite_weights_given(self.rng, self.alpha, usage[:-1], usage[-1])

    def _sizes(self) -> NDArray[np.float64]:
        return self.counts.sum(axis=0)[:-1].astype(np.float64)

    def _word_counts(self) -> TopicWordCounts:
        cells = self.counts.data[self.counts.indices < len(self.alpha)]
        return TopicWordCounts.of(cells, self._sizes(), self.counts.shape[0])

    def _background(self) -> NDArray[np.int64]:
        return self.counts[:, [-1]].toarray().ravel().astype(np.int64)

    def _sources(self) -> tuple[FreshTokens, NDArray[np.int64]]:
        return self.sampler.fresh._replace(n=int(self.counts.data.sum())), self._background()

    def tallies(self) -> Tallies:
        held = self._everywhere(tasks.count_documents, slots=len(self.alpha))
        documents = sparse.vstack(self.pool.gather(held), format="csr")
        return Tallies(self.counts[:, :-1], documents, self._background())

    def draw(self) -> Draw:
        s = int(self.sampler.sizes.argmax())
        *terms, overlaps = self.pool.gather(
            [
                *self._everywhere(tasks.log_terms, alpha=self.alpha, priors=self.priors),
                self.pool.submit(
                    tasks.overlaps, self.pieces[s], self.labels[s], slots=len(self.alpha)
                ),
            ]
        )
        log_topics, log_choices = np.sum(terms, axis=0)
        log_likelihood = log_topics + log_words(self._word_counts(), self.priors[ETA])
        draw = self._topic_weights().draw(self.options, log_likelihood, overlaps)
        if self.options.classic:
            return draw
        return with_sources(draw, self.weights, *self._sources(), log_choices)

    def _topic_weights(self) -> TopicWeights:
        return TopicWeights(self.alpha, self.priors, self._sizes())

    def state(self) -> State:
        tokens = self.sampler.token_state(self.labels)
        state = tokens | self._topic_weights().state(self.options, tokens["z"])
        return state if self.options.classic else state | self.weights._asdict()
