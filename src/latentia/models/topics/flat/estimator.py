"""Latent Dirichlet allocation."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import matmul
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from latentia.core.messages import InputError, Message, Option, list_names
from latentia.core.options import bad_option, check_whole
from latentia.data.vocabulary import word_list
from latentia.inference.halting import out_of_time
from latentia.inference.hierarchy import cut_linkage
from latentia.inference.pools import Shards, ThreadPool
from latentia.inference.sampler import Draw, Sampler, State
from latentia.inference.segments import SegmentRunner, on_threads
from latentia.models.findings import Memberships
from latentia.models.shared_entries import with_shared_entries
from latentia.models.topics.base import SCORED_CHAINS, TopicModel, check_hyperparameter
from latentia.models.topics.flat import consensus
from latentia.models.topics.flat.model import Options
from latentia.models.topics.flat.predict import SettledTopics, novelty, settle
from latentia.models.topics.flat.sampler import FlatSampler, require_room
from latentia.models.topics.flat.shards.chain import ShardedSampler, shard_ends
from latentia.models.topics.heldout import TopicSet, level_weights
from latentia.models.topics.on_workers import WorkerCorpus
from latentia.results.topics import TopicResult, label_words, meetings, npmi_of_shares, top_word_ids
from latentia.store.model_file import Document

SETTLING_SWEEPS = 20
SMALL_FIRST = 0.25  # small topics join others early, so that a cut is spent on large differences


@with_shared_entries
@dataclass(kw_only=True, repr=False, eq=False)
class LDA(TopicModel):
    """Find topics, of which each document is a mixture, by latent Dirichlet allocation.

    The documents are strings, lists of tokens, the rows of a dense or sparse matrix of counts, or
    what `latentia.read_documents` returns. With a `scheduler`, those of a Dask series or bag stay
    on the workers. The posterior is sampled by collapsed Gibbs sampling.

    Parameters
    ----------
    n_topics : int, optional
        The number of topics. By default it is learned: the narrow topics of a hierarchical
        Dirichlet process are grouped by the documents that use them.
    alpha : float or array-like of shape (n_topics,), optional
        A document's topic weights are Dirichlet(alpha), so a smaller value gives it fewer topics.
        When the number of topics is learned, alpha is the sum over all topics. By default a value
        is learned for each topic. With `n_topics` given, the "alpha" of `posterior_` is the mean
        over the topics.
    eta : float, optional
        A topic's word probabilities are Dirichlet(eta), so a smaller value gives it fewer words. It
        is learned by default.
    gamma : float, optional
        How readily new topics appear. It is learned by default, and cannot be combined with
        `n_topics`.
    seed_words : list of lists of str, optional
        Words for the first topics, with a list for each. The other topics are free.
    classic : bool, optional
        Whether to fit the classic model, which has no background topic and makes no allowance for a
        word's repeats within a document. By default it is fitted if both `alpha` and `eta` are
        given.
    $topic_options

    Attributes
    ----------
    components_ : ndarray of shape (n_topics, n_words)
        Each topic's word probabilities. Seeded topics come first, and then the largest.
    document_topics_ : ndarray of shape (n_documents, n_topics)
        Each fitted document's topic weights, which sum to 1.
    passage_topics_ : ndarray of shape (n_passages, n_topics)
        The topic weights of each line of `passages_`.
    alpha_ : ndarray of shape (n_topics,)
        Each topic's prior weight in a document.
    hierarchy_ : ndarray of shape (n_topics - 1, 4)
        A SciPy linkage matrix over the topics, by how alike their documents' words are.
    stability_ : ndarray of shape (n_topics,)
        From 0 to 1, the mean cosine between two chains' versions of each topic.
    $topic_attributes

    Examples
    --------
    The run is kept short here. For real work, leave out `n_sweeps` and `n_chains`.

    >>> from latentia import LDA
    >>> documents = ["goal match team coach score", "oven flour butter sugar dough"] * 30
    >>> model = LDA(n_topics=2, n_sweeps=40, n_chains=2, random_state=0, verbose=False)
    >>> model = model.fit(documents)
    >>> for words in sorted(map(sorted, model.top_words(5))):
    ...     print(*words)
    butter dough flour oven sugar
    coach goal match score team
    >>> model.transform(["The team needs a goal."]).shape
    (1, 2)
    """

    n_topics: int | None = None
    alpha: ArrayLike | None = None
    eta: float | None = None
    gamma: float | None = None
    seed_words: Sequence[Sequence[str]] | None = None

    _unit: ClassVar[str] = "topics"
    _mixes_parts: ClassVar[bool] = True
    _most_chains: ClassVar[int] = 8

    def transform(self, X: Any) -> NDArray[np.float64]:
        """Estimate each document's topic weights, without changing the topics.

        Parameters
        ----------
        X : list of str, list of lists of str, or counts of shape (n_documents, n_words)
            The documents, in any form that `fit` takes.

        Returns
        -------
        ndarray of shape (n_documents, n_topics)
            The weights of the rows of `components_`, which sum to 1. A document with no known word
            gets the prior's weights.
        """
        counts, passages = self._encode(X)
        return passages.mean(level_weights(counts, self._topics._replace(unseen=0.0).with_unseen()))

    def novelty(self, X: Any) -> NDArray[np.float64]:
        """Compute each document's probability of needing a new topic.

        Unknown words count, as words that no topic has used.

        Parameters
        ----------
        X : list of str, list of lists of str, or counts of shape (n_documents, n_words)
            The documents, in any form that `fit` takes.

        Returns
        -------
        ndarray of shape (n_documents,)
            Probabilities, which are all 0 if `n_topics` is given. A document that is cut into
            passages gets their mean.
        """
        corpus = self._read(X)
        known, passages = self._encode(corpus)
        counts = sparse.hstack([known, self._count_unknown(corpus)], format="csr")
        chances = np.mean([novelty(counts, c) for c in self._chain_topics[:SCORED_CHAINS]], axis=0)
        return replace(passages, lengths=counts.sum(axis=1)).mean(chances)

    @property
    def hierarchy_(self) -> NDArray[np.float64]:
        """A SciPy linkage matrix over the topics, of shape (n_topics - 1, 4)."""
        check_is_fitted(self)
        weights = self.passage_topics_.T @ self._likeness
        weights = (weights + weights.T) / 2
        sizes = weights.sum(axis=0) / weights.sum() ** 0.5
        linkage = consensus.average_linkage(weights, sizes, SMALL_FIRST)
        linkage[:, 2] = 1 / (1 + linkage[:, 2])
        return linkage

    def cut(self, k: int) -> NDArray[np.int64]:
        """Join the topics into groups by cutting `hierarchy_`, and put each document in one.

        A document goes to the group whose documents' words are most like its own, by the cosine.

        Parameters
        ----------
        k : int
            The number of groups. With fewer topics than that, each is a group.

        Returns
        -------
        ndarray of int of shape (n_fitted_documents,)
            Each fitted document's group. Topic 0 is in group 0.
        """
        check_whole("k", k)
        member = consensus.one_hot(cut_linkage(self.hierarchy_, k))
        likeness, weights = self._likeness @ member, self.passage_topics_ @ member
        cosines = likeness / np.sqrt((likeness * weights).sum(axis=0))
        return self._passages.mean(cosines).argmax(axis=1)

    def summary(self) -> pd.DataFrame:
        """Summarise the topics in a table.

        Returns
        -------
        DataFrame
            A line for each topic. It has its `share` of all topics' tokens, the number of
            `documents` (or `passages`) that it leads, its `support` (the share of chains that found
            it), its `stability` and `coherence`, and its most telling `words`.
        """
        check_is_fitted(self)
        sizes = self._topics.counts.sum(axis=1).astype(np.float64)
        leading = self.passage_topics_[self._lengths > 0].argmax(axis=1)
        columns = {
            "share": sizes / sizes.sum(),
            f"{self._passages.unit}s": np.bincount(leading, minlength=len(sizes)),
            "support": self._support,
            "stability": self.stability_,
            "coherence": self._coherence,
            "words": [", ".join(words[:10]) for words in self._labels],
        }
        return pd.DataFrame(columns).rename_axis("topic")

    def result(self) -> TopicResult:
        return TopicResult(
            **self._shared_results(),
            hierarchy=lambda: self.hierarchy_,
            cut=self.cut,
            passage_topics=self.passage_topics_,
            labels=self._labels,
            background=self._topics.background,
            n_chains=len(self._chain_topics),
        )

    def _is_classic(self) -> bool:
        given = self.alpha is not None and self.eta is not None
        return given if self.classic is None else self.classic

    def _named_words(self) -> list[str]:
        return [word for words in self._seed_lists() for word in words]

    def _seed_lists(self) -> list[list[str]]:
        lists = [] if self.seed_words is None else self.seed_words
        if not isinstance(lists, list | tuple) or any(isinstance(w, str) for w in lists):
            raise bad_option("seed_words", "a list of lists of words", lists)
        return [word_list("seed_words", words) for words in lists]

    def _seed_columns(self) -> list[dict[str, int]]:
        """For each seeded topic, its words' columns, or -1."""
        column = {word: w for w, word in enumerate(self.vocabulary_) if self._spread[w]}
        cut = self._tokeniser

        def find(word: str) -> int:
            run = cut.run_of(word) if cut.rule == "words" else tuple(word.split())
            return column.get(word, column.get(cut.terms.get(run, " ".join(run)), -1))

        return [{word: find(word) for word in words} for words in self._seed_lists()]

    def _check_seeds(self) -> None:
        seeds, option = self._seed_columns(), Option("seed_words")
        if len(seeds) > (self.n_topics or len(seeds)):
            raise bad_option("n_topics", f"at least the {len(seeds)} seeded topics", self.n_topics)
        tied = [w for words in seeds for w in set(words.values()) if w >= 0]
        if twice := [self.vocabulary_[w] for w in sorted(set(tied)) if tied.count(w) > 1]:
            cause = f" has words in more than one list: {list_names(twice)}."
            raise InputError(option, cause, code="bad_option", option="seed_words")
        for words in seeds:
            if max(words.values(), default=-1) < 0:
                cause = f" has a list with no word of the vocabulary: {list(words)}."
                raise InputError(option, cause, code="bad_option", option="seed_words")
        if absent := [word for words in seeds for word, w in words.items() if w < 0]:
            text = f" has words that are not in the vocabulary: {list_names(absent)}."
            self._notify(Message(option, text, code="never_matches", option="seed_words"))

    def _parts(self) -> pd.DataFrame:
        return pd.DataFrame(
            {"stability": self.stability_, "weight": self._topics.counts.sum(axis=1)}
        )

    def _prevalence(self) -> tuple[NDArray[np.float64], list[NDArray[np.float64]], list[int]]:
        draws = [_weights(counts, self.alpha_) for counts in self._chain_documents]
        draws = [*map(self._passages.mean, draws)]
        return self.document_topics_, draws, list(range(len(self.alpha_)))

    def _fitted_parts(self) -> Memberships:
        """Each document's n_dk / n_d. Its weights lean to the prior, which flattens effects."""
        found, chains = super()._fitted_parts(), self._chain_documents
        lengths = np.mean([c.sum(axis=1) for c in chains], axis=0) if chains else self._lengths

        def shares(weights: NDArray[np.float64]) -> NDArray[np.float64]:
            lean = self.alpha_ - self.alpha_.sum() * weights
            return self._passages.mean(weights - lean / np.maximum(lengths, 1)[:, None])

        found["memberships"] = shares(self.passage_topics_)
        found["draws"] = (shares(_weights(counts, self.alpha_)) for counts in chains)
        found["frequencies"] = (self._passages.total(self._lengths) > 0).astype(np.float64)
        return found

    def _check_options(self) -> None:
        check_whole("n_topics", self.n_topics, optional=True)
        if self.n_topics is not None and self.gamma is not None:
            raise InputError(
                Option("gamma"),
                " applies only when the number of topics is learned.",
                code="bad_option",
                option="gamma",
            )
        alphas = np.array(self.alpha, dtype=object)
        if alphas.shape not in ((), (self.n_topics,)):
            raise bad_option("alpha", "one number, or one for each of n_topics", self.alpha)
        for name in ("eta", "gamma", "alpha"):
            if (given := getattr(self, name)) is not None:
                for value in alphas.flat if name == "alpha" else [given]:
                    check_hyperparameter(name, value)
        require_room(len(self._lengths), len(self.vocabulary_), self.n_topics or 100)
        self._check_seeds()

    def _prepare(self, X: Any) -> None:
        if (corpus := WorkerCorpus.of(X, self.scheduler)) is None:
            super()._prepare(X)
        else:
            self._on_workers, self._has_data = self._prepare_on_workers(corpus), False
            self._stayed_on_workers = True

    def _require_data(self) -> None:
        if hasattr(self, "_stayed_on_workers"):
            cause = "The documents stayed on the Dask workers, so this model does not have them."
            raise InputError(cause, code="no_data")
        super()._require_data()

    def _options(self) -> Options:
        alpha: Any = None if self.alpha is None else np.array(self.alpha, np.float64).ravel()
        alpha = alpha if alpha is None or len(alpha) > 1 else alpha.item()
        return Options(self.n_topics, alpha, self.eta, self.gamma, self._is_classic())

    def _seeds(self) -> dict[int, int]:
        columns = enumerate(self._seed_columns())
        return {w: k for k, words in columns for w in words.values() if w >= 0}

    def _sampler(self) -> FlatSampler | ShardedSampler:
        options, seeds = self._options(), self._seeds()
        if hasattr(self, "_on_workers"):
            return ShardedSampler.of(*self._on_workers, options, seeds)
        ends = shard_ends(self._lengths, len(self.vocabulary_), options)
        if len(ends) == 1:
            return FlatSampler(self._counts, options, seeds)
        cuts = [slice(*limits) for limits in pairwise([0, *ends])]
        # A chain that is sent to a Dask worker has one of its threads.
        pool = ThreadPool(self._n_threads() if self.scheduler is None else 1)
        counts = Shards(pool, [self._counts[cut] for cut in cuts])
        return ShardedSampler.of(counts, [self._lengths[cut] for cut in cuts], options, seeds)

    def _segment_runner(self, sampler: Sampler) -> AbstractContextManager[SegmentRunner]:
        """With the documents on workers, the chains are steered from here."""
        if hasattr(self, "_on_workers"):
            return on_threads(sampler, self._n_chains())
        return super()._segment_runner(sampler)

    def _count_shards(self) -> Shards:
        if hasattr(self, "_on_workers"):
            return self._on_workers[0]
        return Shards(ThreadPool(), [self._counts])

    def _extend_state(self, sampler: Sampler, state: State, rng: Generator) -> State:
        if not isinstance(sampler, FlatSampler):
            sampler = FlatSampler(self._counts, self._options(), self._seeds())
        return sampler.extend(state, rng)

    def _summarise(self, draws: list[Draw], rng: Generator) -> None:
        chains, documents = self._settled_chains(rng)
        n_real, n_seeded = len(set(self.posterior_.chain)), len(self._seed_lists())
        if self._is_classic():  # the best chain's
            versions = consensus.nearest(chains[0], chains)
            versions[0] = sparse.eye_array(len(chains[0].alpha), format="csr")
            weights = np.eye(len(chains))[:, :1]
        elif self.n_topics is None:
            versions = consensus.grouped(chains, documents, n_seeded)
            weights = np.full((len(chains), 1), 1 / len(chains))
        else:
            versions, weights = consensus.matched(chains, n_seeded)
        parts = [
            (version * weight).tocsr() for version, weight in zip(versions, weights, strict=True)
        ]
        pooled = sparse.vstack(parts, format="csr")
        counts = pooled.T @ sparse.vstack([chain.counts for chain in chains])
        alpha = np.concatenate([chain.alpha for chain in chains]) @ pooled
        topics = chains[0]._replace(counts=counts.tocsr().astype(np.float32), alpha=alpha)
        if not self._is_classic():
            background = np.mean([np.asarray(chain.background) for chain in chains], axis=0)
            topics = topics._replace(background=background)
        by_document = _weights(sum(map(matmul, documents, parts)), alpha)
        shards, top = self._count_shards(), top_word_ids(topics.probabilities(), 10)
        met = np.sum(shards.ask(meetings, top=top), axis=0)
        stability, support = consensus.agreement(topics.counts, chains, versions)
        self._restore_answer(
            {
                "topics": topics._asdict(),
                "chain_topics": [chain._asdict() for chain in chains[:n_real]],
                "document_topics": by_document,
                "chain_documents": [
                    (counts @ version).astype(np.float32)
                    for counts, version in zip(documents, versions, strict=True)
                ],
                "likeness": consensus.word_likeness(shards, self._spread, by_document),
                "coherence": npmi_of_shares(met / len(by_document)),
                "stability": stability,
                "support": support,
            }
        )
        self.__dict__.pop("_on_workers", None)  # which frees their memory

    def _settled_chains(self, rng: Generator) -> tuple[list[SettledTopics], list[Any]]:
        """Each chain's topics and mean n_dk, the best first. A lone chain is also run on."""
        sampler, settled = self._sampler(), []
        log_joints = pd.Series(self.posterior_.log_joint).groupby(self.posterior_.chain).mean()
        for index in log_joints.sort_values(ascending=False, kind="stable").index:
            record: Any = self._run.chains[index]
            sweeps = min(SETTLING_SWEEPS, record.sweeps // (20 if self._is_classic() else 8))
            settled.append(settle(chain := sampler.open(record.state, rng), sweeps))
        if len(settled) == 1:
            for _ in range(sweeps):
                if not out_of_time():
                    chain.sweep(1.0)
            settled.append(settle(sampler.open(chain.state(), rng), sweeps))
        return [topics for topics, _ in settled], [documents for _, documents in settled]

    def _answer(self) -> Document:
        return {
            "topics": self._topics._asdict(),
            "chain_topics": [topics._asdict() for topics in self._chain_topics],
            "document_topics": self.passage_topics_,
            "chain_documents": self._chain_documents,
            "likeness": self._likeness,
            "coherence": self._coherence,
            "stability": self.stability_,
            "support": self._support,
        }

    def _restore_answer(self, answer: Document) -> None:
        self._topics = topics = SettledTopics(**answer["topics"])
        self._chain_topics = chains = [SettledTopics(**each) for each in answer["chain_topics"]]
        self.components_, self.alpha_ = topics.probabilities(), topics.alpha
        self.passage_topics_, self._coherence = answer["document_topics"], answer["coherence"]
        self.document_topics_ = self._passages.mean(self.passage_topics_)
        self._chain_documents, self._likeness = answer["chain_documents"], answer["likeness"]
        self.stability_, self._support = answer["stability"], answer["support"]
        if self.stability_ is None:
            versions = consensus.nearest(topics, chains)
            self.stability_, self._support = consensus.agreement(topics.counts, chains, versions)
            shards = self._count_shards()
            self._likeness = consensus.word_likeness(shards, self._spread, self.passage_topics_)
        self._labels = label_words(topics.counts.toarray(), self._spread, self.vocabulary_, 12)

    def _topic_sets(self) -> list[TopicSet]:
        most = None if self._is_classic() else SCORED_CHAINS
        return [chain.with_unseen() for chain in self._chain_topics[:most]]

    def _passage_topics(self) -> NDArray[np.float64]:
        return self.passage_topics_


def _weights(counts: sparse.csr_array, alpha: NDArray[np.float64]) -> NDArray[np.float64]:
    weights = counts.toarray() + alpha
    weights /= weights.sum(axis=1, keepdims=True)
    return weights
