"""LDA on the chain runner, with a given number of topics or a hierarchical Dirichlet process."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse

from latentia.core.memory import require_memory
from latentia.inference.halting import out_of_time
from latentia.inference.sampler import Budget, Draw, State
from latentia.models.topics.flat.background import Balance, Pool, redeal_background
from latentia.models.topics.flat.exchange import exchange_with_background
from latentia.models.topics.flat.gibbs import gibbs_tokens
from latentia.models.topics.flat.hyperparameters import (
    draw_eta,
    draw_usage,
    finite_weights_given,
    log_assignments,
    log_words,
    process_weights_given,
    tally,
)
from latentia.models.topics.flat.model import (
    LEAST_ETA,
    ONLY_TOPICS,
    Options,
    SourceWeights,
    Tallies,
    TopicWeights,
    document_counts,
    draw_source_weights,
    overlaps,
    probed_documents,
    with_sources,
)
from latentia.models.topics.flat.sources import Sources, gibbs_sources
from latentia.models.topics.flat.split_merge import halves_for, redeal, split_or_merge
from latentia.models.topics.flat.state import (
    ETA,
    UNSEEN,
    Tokens,
    build_tables,
    recount,
    seeded_words,
    word_counts,
)
from latentia.models.topics.flat.steps import free_slot
from latentia.models.topics.repeats import (
    BACKGROUND,
    COPY,
    TOPICAL,
    FreshTokens,
    Text,
    for_all_tokens,
    log_choices,
)

# The share of the warm-up in which the topics form under fixed hyperparameters
HOLD, CLASSIC_HOLD = 0.6, 0.2
PAIR_TRIES = 2
REDEAL_TOKENS = 20_000  # larger corpora seldom accept a fresh deal, and try fewer
# In a corpus this small, the background and a topic can trade parts. So it is dealt afresh or
# exchanged with one, and it begins sparse, or a topic would take the commonest words for good.
FEW_TOKENS, SPARSE_BACKGROUND = 3_000, 0.01
SPARE_SLOTS = 8
TOKEN_VISITS, CLASSIC_TOKEN_VISITS = 4e6, 8e7  # by a chain that is left alone
# A larger corpus forms its topics on a sample, which then doubles. These are the sweeps of the
# first sample, of the second, and so on; and the token visits of a chain that starts so.
SAMPLED_TOKENS, SAMPLE_SWEEPS, GROWN_TOKEN_VISITS = 500_000, (40, 12, 6, 3), 4e7
FIRST_ETA = 0.02
FIRST_ALPHA, CLASSIC_FIRST_ALPHA = 1.0, 10.0  # summed over the topics
FIRST_SOURCES = {"repeat_concentration": 300.0, "background_share": 0.4, "background_eta": 0.5}


class FlatChain:
    """The topics of given tokens: the whole of the classic model."""

    def __init__(self, tokens: Tokens, options: Options, state: State, rng: Generator) -> None:
        self.tokens, self.options, self.rng = tokens, options, rng
        self.grows, self.n_seeded = options.n_topics is None, int(tokens.seeded.max()) + 1
        alpha = np.pad(state["alpha"], (0, SPARE_SLOTS * self.grows))
        priors = [state["eta"], state["gamma"], state["unseen"]]
        self.tables = build_tables(tokens, state["z"], alpha, priors)
        self._highest_frequency = int(tokens.most.max())
        self._halves = halves_for(tokens)
        self.places = np.zeros(tokens.most.sum(), np.uint16)
        self.probed = probed_documents(tokens.starts)

    def use(self, tokens: Tokens, z: NDArray[np.uint32]) -> None:
        """Go on with other tokens, whose counts the tables already hold."""
        self.tokens = tokens
        self.tables = self.tables._replace(words=tokens.words, starts=tokens.starts, z=z)

    def sweep(self, warm_up: float) -> None:
        self.redraw_tokens()
        if warm_up >= CLASSIC_HOLD:
            self.redraw_topics()

    def redraw_topics(self) -> None:
        """The moves that are not one token's."""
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
            self.keep_a_slot_free()
            done = gibbs_tokens(self.rng, self.tables, self.places, done)

    def redraw_weights(self) -> None:
        learn_alpha, learn_gamma = self.options.alpha is None, self.options.gamma is None
        if not (self.grows or learn_alpha):
            return
        s = self.tables
        exposure = draw_usage(self.rng, s, learn_alpha)
        if self.grows:
            given = s.weights, exposure, learn_alpha, learn_gamma
            process_weights_given(self.rng, s.alpha, s.priors, *given)
        else:
            finite_weights_given(self.rng, s.alpha, s.weights, exposure)

    def redraw_eta(self) -> None:
        counts = tally(self.tables, self._highest_frequency, self.options.least_eta)
        self.tables.priors[ETA] = draw_eta(self.rng, counts, self.tables.priors[ETA])

    def split_or_merge(self) -> None:
        self.keep_a_slot_free()
        if split_or_merge(self.rng, self.tables, self._halves):
            recount(self.tables)

    def redeal(self) -> None:
        if redeal(self.rng, self.tables, self._halves, self.options.alpha is None):
            recount(self.tables)

    def keep_a_slot_free(self) -> None:
        s = self.tables
        if self.grows and free_slot(s) < 0:
            more = SPARE_SLOTS + len(s.alpha) // 4
            require_room(self.tokens.starts.size, len(s.row_length), len(s.alpha) + more)
            self.tables = build_tables(self.tokens, s.z, np.pad(s.alpha, (0, more)), s.priors)

    def log_likelihood(self) -> float:
        """log p(words, z | alpha, eta)."""
        counts = tally(self.tables, self._highest_frequency)
        return log_words(counts, self.tables.priors[ETA]) + log_assignments(self.tables)

    def tallies(self) -> Tallies:
        s = self.tables
        documents = document_counts(s.z, s.starts, len(s.sizes))
        return Tallies(word_counts(s), documents, np.zeros(len(s.row_length), np.int64))

    def draw(self) -> Draw:
        s = self.tables
        probes = overlaps([s.z[s.starts[d] : s.starts[d + 1]] for d in self.probed], len(s.sizes))
        weights = TopicWeights(s.alpha, s.priors, s.sizes)
        return weights.draw(self.options, self.log_likelihood(), probes)

    def state(self) -> State:
        s = self.tables
        return TopicWeights(s.alpha, s.priors, s.sizes).state(self.options, s.z)


def seed_documents(counts: sparse.csr_array, seeds: Mapping[int, int]) -> NDArray[np.int64]:
    """A document for each seed word. A sample needs them, or it would lose seeded topics."""
    cells = counts[:, list(seeds)].tocsc()
    return cells.indices[cells.indptr[:-1][np.diff(cells.indptr) > 0]].astype(np.int64)


def _seeded_topics(tokens: Tokens) -> NDArray[np.int32]:
    """A first topic for the seed words, and for the documents richest in them; -1 for the rest."""
    tied, lengths = tokens.seeded[tokens.words], np.diff(tokens.starts)
    if tied.max() < 0:
        return tied
    owner = np.repeat(np.arange(len(lengths)), lengths)
    shares = np.zeros((len(lengths), tied.max() + 1))
    np.add.at(shares, (owner[tied >= 0], tied[tied >= 0]), 1 / lengths[owner[tied >= 0]])
    is_rich = shares >= [np.median(share[share > 0]) for share in shares.T]
    home = np.where(is_rich.any(axis=1), (shares * is_rich).argmax(axis=1), -1)
    return np.where(tied >= 0, tied, home[owner]).astype(np.int32)


class UrnChain:
    """The default model, in which a token may also be a copy or a word of the background."""

    def __init__(self, sampler: "FlatSampler", state: State, rng: Generator) -> None:
        self.sampler, self.text, self.rng = sampler, sampler.text, rng
        self.source = np.array(state["sources"], np.uint8)
        self.values = SourceWeights.of(state)._asdict()
        tokens = sampler.topical(self.source)
        self.topics = FlatChain(tokens, sampler.options, state, rng)
        self.topics.probed = probed_documents(self.text.starts)
        self.options, self.n_seeded = sampler.options, self.topics.n_seeded
        general = self.text.words[self.source == BACKGROUND]
        self.background = np.bincount(general, minlength=len(tokens.most))

    def sweep(self, warm_up: float) -> None:
        self.redraw_tokens()
        if warm_up >= HOLD:
            self.topics.redraw_topics()
            self.redraw_source_weights()
            if len(self.source) <= FEW_TOKENS:
                for _ in range(PAIR_TRIES):
                    self.redeal_background()
                self.exchange_with_background()

    def redraw_tokens(self) -> None:
        done = 0
        while done < len(self.source):
            self.topics.keep_a_slot_free()
            s = self.topics.tables
            topic = for_all_tokens(self.source, s.z, len(s.sizes))
            sources = Sources(
                self.source, topic, self.topics.places, self.background, *self.values.values()
            )
            done = gibbs_sources(self.rng, s, self.text, sources, done)
            self._keep_topical(topic)

    def _keep_topical(self, topic: NDArray[np.uint32]) -> None:
        words, starts, z = self.text.topical(self.source, topic)
        self.topics.use(self.topics.tokens._replace(words=words, starts=starts), z)

    def redeal_background(self) -> None:
        rng, s, text, grows = self.rng, self.topics.tables, self.text, self.topics.grows
        choices = np.flatnonzero((s.sizes > 0) | (not grows))
        k = choices[rng.integers(len(choices))]
        topic = for_all_tokens(self.source, s.z, len(s.sizes))
        n_documents = len(text.starts) - 1
        owner = np.repeat(np.arange(n_documents), np.diff(text.starts))
        tokens = np.flatnonzero((topic == k) | (self.source == BACKGROUND))
        turns = rng.permutation(n_documents)[owner[tokens]] + rng.random(len(tokens)) / 2
        tokens = tokens[np.argsort(turns)]
        others = np.bincount(owner[(self.source == TOPICAL) & (topic != k)], minlength=n_documents)
        rest = np.delete(s.alpha, k).sum() + s.priors[UNSEEN]
        pool = Pool(text.words[tokens], owner[tokens], others, rest, s.seeded, s.priors[ETA])
        old = Balance(s.alpha[k], self.values["background_share"], self.values["background_eta"])
        topical, learn = topic[tokens] == k, self.topics.options.alpha is None
        if new := redeal_background(rng, s, pool, old, topical, grows=grows, learn_alpha=learn):
            s.alpha[k], self.values["background_share"], self.values["background_eta"] = new
            self.source[tokens], topic[tokens] = np.where(topical, TOPICAL, BACKGROUND), k
            self.background = np.bincount(pool.words[~topical], minlength=len(self.background))
            self._keep_topical(topic)
            recount(self.topics.tables)

    def exchange_with_background(self) -> None:
        given = self.text, self.source, SourceWeights(**self.values), self.options
        if new := exchange_with_background(self.rng, self.topics.tables, *given):
            s, self.source, weights = new
            self.topics.tables, self.values = s, weights._asdict()
            self.topics.use(self.topics.tokens._replace(words=s.words, starts=s.starts), s.z)
            general = self.text.words[self.source == BACKGROUND]
            self.background = np.bincount(general, minlength=len(self.background))
            recount(s)

    def redraw_source_weights(self) -> None:
        old, fresh = SourceWeights(**self.values), FreshTokens.of(self.text, self.source)
        self.values = draw_source_weights(self.rng, old, fresh, self.background)._asdict()

    def tallies(self) -> Tallies:
        return self.topics.tallies()._replace(background=self.background)

    def draw(self) -> Draw:
        weights, fresh = SourceWeights(**self.values), FreshTokens.of(self.text, self.source)
        choices = log_choices(self.text, self.source == COPY)
        return with_sources(self.topics.draw(), weights, fresh, self.background, choices)

    def state(self) -> State:
        return self.topics.state() | self.values | {"sources": self.source.copy()}


def require_room(n_documents: int, n_words: int, n_topics: int) -> None:
    """The answer holds each topic's share of every word and of every document."""
    require_memory(32.0 * n_topics * (n_documents + n_words), f"a model of {n_topics:,} topics")


def flat_budget(n_tokens: int, classic: bool) -> Budget:
    if classic:
        most = int(np.clip(CLASSIC_TOKEN_VISITS / n_tokens, 300, 1500))
        return Budget(warm_up=most // 4, min_sweeps=most // 2, max_sweeps=most, draws=200)
    most = int(np.clip(TOKEN_VISITS / n_tokens, 100, 400))
    if n_tokens > SAMPLED_TOKENS:
        most = int(np.clip(GROWN_TOKEN_VISITS / n_tokens, 20, most))
    return Budget(warm_up=most // 2, min_sweeps=most * 3 // 4, max_sweeps=most, draws=50)


def likely_topics(n_tokens: int, n_words: int, n_documents: int, classic: bool) -> float:
    """Far too many would start as fragments of true topics, which are slow to join."""
    by_size = n_tokens**0.5 / 4 if classic else 2 * n_tokens ** (1 / 3)
    return min(by_size, 1.2 * n_words**0.5, n_documents + 1)


def overlap_probes(draws: Sequence[Draw]) -> NDArray[np.floating]:
    return np.array([draw.structure["overlaps"] for draw in draws])


class FlatSampler:
    def __init__(
        self, counts: sparse.csr_array, options: Options, seeds: Mapping[int, int] | None = None
    ) -> None:
        """`seeds` maps words to the topics that they are tied to."""
        self.counts, self.text, self.options = counts, Text.of(counts), options
        self.seeds = seeds or {}
        self.starts_on_samples = not options.classic and len(self.text.words) > SAMPLED_TOKENS
        words, seeded = self.text.words, seeded_words(counts.shape[1], self.seeds)
        frequencies = np.bincount(words, minlength=counts.shape[1])
        self.tokens = Tokens(
            words, self.text.starts, frequencies, seeded, int(np.diff(self.text.starts).max())
        )

    def topical(self, sources: NDArray[np.uint8]) -> Tokens:
        words, starts, _ = self.text.topical(sources, self.text.words)
        return self.tokens._replace(words=words, starts=starts)

    def budget(self) -> Budget:
        return flat_budget(len(self.text.words), self.options.classic)

    def warmed_up(self, rng: Generator) -> State:
        """The state of a new chain at the end of its warm-up."""
        chain, sweeps = self.open(self.start(rng, 0), rng), self.budget().warm_up
        for done in range(sweeps):
            if not out_of_time():
                chain.sweep(done / sweeps)
        return chain.state()

    def start(self, rng: Generator, index: int) -> State:
        n_topics, alpha, eta, gamma, classic = self.options
        total = CLASSIC_FIRST_ALPHA if classic else FIRST_ALPHA
        if n_topics is None:
            n_topics = math.ceil(self._likely_topics() * rng.uniform(0.7, 1.3))
            n_topics += int(self.tokens.seeded.max()) + 1
            unseen = (total if alpha is None else float(alpha)) / (n_topics + 1)
            weights, eta = (
                np.full(n_topics, unseen),
                eta or (1.1 * LEAST_ETA if classic else FIRST_ETA),
            )
        else:
            each = min(1.0, total / n_topics) if alpha is None else alpha
            weights, unseen, eta = np.full(n_topics, each), 0.0, eta or FIRST_ETA
        priors = {"alpha": weights, "unseen": unseen, "eta": eta, "gamma": gamma or 1.0}
        if not classic:
            priors |= FIRST_SOURCES | {"sources": np.zeros(0, np.uint8)}
            if len(self.text.words) <= FEW_TOKENS:
                priors["background_eta"] = SPARSE_BACKGROUND
        state = priors | {"z": np.zeros(0, np.uint8)}
        return self._grown(state, rng) if self.starts_on_samples else self._place(state, rng)

    def _grown(self, state: State, rng: Generator) -> State:
        """Topics form on a sample of the documents, which doubles until it holds them all.

        A token that has yet to be placed counts as a copy, which no table holds. Its first Gibbs
        step then draws it given the tokens that are placed.
        """
        lengths = np.diff(self.text.starts)
        order, before = rng.permutation(len(lengths)), np.zeros(len(lengths), bool)
        tokens_before = np.empty_like(lengths)
        tokens_before[order] = np.cumsum(lengths[order]) - lengths[order]
        tokens_before[seed_documents(self.counts, self.seeds)] = 0
        halvings = math.ceil(math.log2(len(self.text.words) / SAMPLED_TOKENS))
        for stage in range(halvings + 1):
            chosen = tokens_before < len(self.text.words) >> (halvings - stage)
            sample = self if chosen.all() else self._of(np.flatnonzero(chosen))
            if stage:
                state = sample._with_waiting(state, np.repeat(before[chosen], lengths[chosen]))
            chain = UrnChain(sample, state if stage else sample._place(state, rng), rng)
            sweeps = SAMPLE_SWEEPS[min(stage, len(SAMPLE_SWEEPS) - 1)] if stage < halvings else 0
            chain.redraw_tokens()
            for _ in range(sweeps):
                if not out_of_time():
                    chain.redraw_tokens()
            state, before = chain.state(), chosen
        return state

    def _of(self, documents: NDArray[np.int64]) -> "FlatSampler":
        return FlatSampler(self.counts[documents], self.options, self.seeds)

    def _with_waiting(self, state: State, is_placed: NDArray[np.bool_]) -> State:
        """From the state of some tokens, one for all. Seed words take their topics at once."""
        topic = self.tokens.seeded[self.text.words]
        sources = np.where((topic >= 0) & (self.text.earlier == 0), TOPICAL, COPY).astype(np.uint8)
        sources[is_placed] = state["sources"]
        topic[is_placed & (sources == TOPICAL)] = state["z"]
        return state | {"sources": sources, "z": topic[sources == TOPICAL]}

    def _likely_topics(self) -> float:
        n_words, n_documents = np.count_nonzero(self.tokens.most), self.counts.shape[0]
        return likely_topics(len(self.text.words), int(n_words), n_documents, self.options.classic)

    def extend(self, state: State, rng: Generator) -> State:
        """A state that covers the tokens added since. New subjects find empty topics waiting."""
        if self.options.n_topics is None:
            old, placed = state["alpha"], len(state["z" if self.options.classic else "sources"])
            new_share = 1 - placed / len(self.tokens.words)
            alpha = np.append(old, np.full(math.ceil(new_share * len(old)), old.mean()))
            state = state | {"alpha": alpha * old.sum() / alpha.sum()}
        return self._place(state, rng)

    def _place(self, state: State, rng: Generator) -> State:
        """Give each token that has no topic one from its Gibbs step, given the tokens before it.

        Those that wait sit in an extra topic of infinite size, which so attracts nothing.
        """
        tokens = self.tokens
        if not self.options.classic:
            state = state | {"sources": self._all_sources(state, rng)}
            tokens = self.topical(state["sources"])
        n_placed, waiting = len(state["z"]), len(state["alpha"])
        z = _seeded_topics(tokens)
        z[z < 0] = waiting
        z[:n_placed] = state["z"]
        priors = [state["eta"], state["gamma"], 0.0]
        tables = build_tables(tokens, z, np.append(state["alpha"], 0.0), priors)
        tables.sizes[waiting] = math.inf
        places = np.zeros(len(z), np.uint16)
        if self.options.classic:
            gibbs_tokens(rng, tables, places, n_placed)
        else:  # the same step, with neither copies nor a background, spares compiling a kernel
            text = Text(tokens.words, tokens.starts, np.zeros_like(tokens.words))
            source, background = np.full(len(z), TOPICAL, np.uint8), np.zeros_like(tokens.most)
            only_topics = Sources(source, tables.z, places, background, *ONLY_TOPICS)
            gibbs_sources(rng, tables, text, only_topics, n_placed)
        return state | {"z": np.minimum(tables.z, waiting - 1).astype(np.min_scalar_type(waiting))}

    def _all_sources(self, state: State, rng: Generator) -> NDArray[np.uint8]:
        sources = self.text.first_sources(rng, state["repeat_concentration"])
        general = rng.random(len(sources)) < state["background_share"]
        sources[1:][(general & (sources == TOPICAL))[1:]] = BACKGROUND  # some token is topical
        tied = self.tokens.seeded[self.text.words] >= 0
        sources[tied] = np.where(self.text.earlier[tied] == 0, TOPICAL, COPY)
        sources[: len(state["sources"])] = state["sources"]
        return sources

    def open(self, state: State, rng: Generator) -> FlatChain | UrnChain:
        if self.options.classic:
            return FlatChain(self.tokens, self.options, state, rng)
        return UrnChain(self, state, rng)

    def probes(self, draws: Sequence[Draw]) -> NDArray[np.floating]:
        return overlap_probes(draws)
