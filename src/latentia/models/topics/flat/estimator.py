"""Latent Dirichlet allocation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from latentia.core.messages import InputError, Option
from latentia.core.options import bad_option, check_whole
from latentia.data.corpus import as_corpus
from latentia.inference.sampler import Draw, State
from latentia.models.topics.base import TopicModel, check_hyperparameter
from latentia.models.topics.flat.predict import SettledTopics, novelty, settle, support
from latentia.models.topics.flat.sampler import FlatSampler, Options, require_room
from latentia.models.topics.heldout import TopicSet, level_weights
from latentia.results.topics import TopicResult, npmi, top_word_ids
from latentia.store.model_file import Document

SETTLING_SWEEPS = 20


@dataclass(kw_only=True, repr=False, eq=False)
class LDA(TopicModel):
    """Topics, of which each document is a mixture, by collapsed Gibbs sampling.

    Documents are strings, lists of tokens, or the rows of a matrix of counts.

    Parameters
    ----------
    n_topics : int or None
        None learns the number, under a hierarchical Dirichlet process.
    alpha : float, array of length `n_topics`, or None
        A document's topic weights are Dirichlet(alpha). When the number of topics is learned,
        alpha is the sum over all topics. None learns a value for each topic.
    eta : float or None
        A topic's word probabilities are Dirichlet(eta). None learns it.
    gamma : float or None
        How readily new topics appear, when their number is learned. None learns it.
    stop_words : "auto", "english", list of words, or None
        Words to leave out. "auto" takes English ones out of strings, and none out of other input.
    min_df, max_df : int, float or None
        Keep words found in at least, and at most, this number or share of the documents. By
        default strings lose their rarest words, and other input loses none.
    max_words : int or None
        Keep only this many words, the most frequent.
    vocabulary : list of words or None
        The words of a matrix's columns, or the only words of a text to model.
    n_sweeps, burn_in, thin, n_chains, n_jobs, random_state, max_time, verbose, and others
        The run, as for every sampler.

    Attributes
    ----------
    components_ : (topics, words) array
        Each topic's word probabilities, largest topic first. They come from the chain with the
        highest mean log joint, averaged over up to 20 sweeps from its last position.
    document_topics_ : (documents, topics) array
        Each fitted document's topic weights.
    alpha_ : (topics,) array
        Each topic's prior weight in a document.
    vocabulary_, document_names_ : lists of str
    posterior_, converged_, diagnostics_, notices_
        As for every sampler. With `n_topics` given, the posterior's "alpha" is the topics' mean.
    """

    n_topics: int | None = None
    alpha: ArrayLike | None = None
    eta: float | None = None
    gamma: float | None = None

    def transform(self, X: Any) -> NDArray[np.float64]:
        """(documents, topics): the weights of `components_`. With no known word, the prior's."""
        return level_weights(self._encode(X), TopicSet.flat(self.components_, self.alpha_))

    def novelty(self, X: Any) -> NDArray[np.float64]:
        """Each document's probability of needing a new topic, which is 0 if `n_topics` is given.

        Unknown words count, as words that no topic has used.
        """
        check_is_fitted(self)
        corpus = self._named(as_corpus(X))
        unknown = sparse.csr_array(self._count_unknown(corpus)[:, None])
        counts = sparse.hstack([self._encode(corpus), unknown], format="csr")
        return np.mean([novelty(counts, chain) for chain in self._chain_topics], axis=0)

    def summary(self) -> pd.DataFrame:
        """For each topic: its share of all tokens, the documents that it leads, the share of chains
        that found it, its coherence and its top words."""
        check_is_fitted(self)
        sizes = self._chain_topics[0].counts.sum(axis=1).astype(np.float64)
        leading = self.document_topics_[self._lengths > 0].argmax(axis=1)
        columns = {
            "share": sizes / sizes.sum(),
            "documents": np.bincount(leading, minlength=len(sizes)),
            "support": support(self._chain_topics),
            "coherence": self._coherence,
            "words": [", ".join(words) for words in self.top_words()],
        }
        return pd.DataFrame(columns).rename_axis("topic")

    def result(self) -> TopicResult:
        """All that reports, tables and JSON are made from."""
        return TopicResult(
            **self._shared_results(),
            document_topics=self.document_topics_,
            n_chains=len(self._chain_topics),
        )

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
        n_documents, n_words = self._counts.shape
        require_room(n_documents, n_words, self.n_topics or 100)

    def _sampler(self) -> FlatSampler:
        alpha: Any = None if self.alpha is None else np.array(self.alpha, np.float64).ravel()
        alpha = alpha if alpha is None or len(alpha) > 1 else alpha.item()
        return FlatSampler(self._counts, Options(self.n_topics, alpha, self.eta, self.gamma))

    def _extend_state(self, sampler: FlatSampler, state: State, rng: Generator) -> State:
        return sampler.extend(state, rng)

    def _summarise(self, draws: list[Draw], rng: Generator) -> None:
        sampler, chain_of = self._sampler(), self.posterior_.chain
        log_joints = pd.Series(self.posterior_.log_joint).groupby(chain_of).mean()
        self._chain_topics: list[SettledTopics] = []
        for index in log_joints.sort_values(ascending=False, kind="stable").index:
            chain = self._run.chains[index]
            sweeps = min(SETTLING_SWEEPS, chain.sweeps // 20)
            topics, documents = settle(
                sampler.open(chain.state, rng), len(chain.state["alpha"]), sweeps
            )
            if not self._chain_topics:
                weights = documents.toarray() + topics.alpha
                self.document_topics_ = weights / weights.sum(axis=1, keepdims=True)
                self.components_, self.alpha_ = topics.probabilities(), topics.alpha
            self._chain_topics.append(topics)
        self._coherence = npmi(self._counts, top_word_ids(self.components_, 10))

    def _answer(self) -> Document:
        return {
            "chain_topics": [topics._asdict() for topics in self._chain_topics],
            "document_topics": self.document_topics_,
            "coherence": self._coherence,
        }

    def _restore_answer(self, answer: Document) -> None:
        self._chain_topics = [SettledTopics(**topics) for topics in answer["chain_topics"]]
        self.document_topics_, self._coherence = answer["document_topics"], answer["coherence"]
        best = self._chain_topics[0]
        self.components_, self.alpha_ = best.probabilities(), best.alpha

    def _topic_sets(self) -> list[TopicSet]:
        return [chain.with_unseen() for chain in self._chain_topics]

    def _document_topics(self) -> NDArray[np.float64]:
        return self.document_topics_
