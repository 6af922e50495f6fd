"""What the flat and the hierarchical topic model share: scores, samples and exports."""

from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import logsumexp
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from latentia.compute.compiled import announcing_compilation
from latentia.core.messages import InputError
from latentia.core.options import bad_option, check_positive, check_whole
from latentia.inference.sampler import State
from latentia.inference.three_step import prevalence_by_group
from latentia.models.findings import Effects, Memberships
from latentia.models.topics.heldout import TopicSet, log_likelihoods
from latentia.models.topics.repeats import LARGE_CORPUS
from latentia.models.topics.text_model import TextModel
from latentia.results.topics import npmi, top_word_ids

LONG_CHAINS, FEWEST_CHAINS, SCORED_CHAINS = 4, 6, 4
CHAINS_TIMES_TOKENS = 1_300_000
SIMULATED_TOKENS = 200_000
SMALLEST, LARGEST = 1e-8, 1e8  # beyond these, sums of counts and hyperparameters lose precision


@dataclass(kw_only=True, repr=False, eq=False)
class TopicModel(Effects, ClassNamePrefixFeaturesOutMixin, TransformerMixin, TextModel):
    """`_summarise` must set `components_` (topics, words), whose rows sum to 1."""

    n_chains: int | None = None  # type: ignore[assignment]
    classic: bool | None = None

    _most_chains: ClassVar[int]

    def _prevalence(self) -> tuple[NDArray[np.float64], list[NDArray[np.float64]], list[int]]:
        """The fitted documents' shares of some topics, draws of those shares, and the topics."""
        raise NotImplementedError

    def _extend_state(self, sampler: Any, state: State, rng: Generator) -> State:
        """A chain's state with the documents, and words, that `sampler` has gained at its end."""
        raise NotImplementedError

    def _topic_sets(self) -> list[TopicSet]:
        """The few draws over which the scores of unseen documents are averaged."""
        raise NotImplementedError

    def _passage_topics(self) -> NDArray[np.float64]:
        """(fitted rows, topics): the weights of the rows of `components_`."""
        raise NotImplementedError

    def transform(self, X: object) -> NDArray[np.float64]:
        raise NotImplementedError

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add documents, and any new words, and run the chains on from where they stand.

        On a model that is not fitted, this is `fit`. A fitted one must still hold its data.

        Parameters
        ----------
        X : list of str, list of lists of str, or counts of shape (n_documents, n_words)
            The documents, in any form that `fit` takes.
        y : ignored
            It is there for scikit-learn's pipelines.

        Returns
        -------
        self
            The fitted model.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X)
        self._check_run_options()
        self._refuse_changed_options()
        self._require_data()
        earlier = dict(vars(self))
        rng = np.random.default_rng([self._run.summary_seed, self._counts.shape[0]])
        try:
            self.notices_ = list(self.notices_)
            self._add_documents(self._read(X, may_widen=True))
            self._check_options()
            sampler = self._sampler()
            with announcing_compilation(self.verbose):
                states: list[Any] = [
                    chain.state and self._extend_state(sampler, chain.state, rng)
                    for chain in self._run.chains
                ]
        except BaseException:  # refused documents leave the earlier fit whole
            self.__dict__.update(earlier)
            raise
        return self._run_from(rng, states)

    def score_samples(self, X: Any) -> NDArray[np.float64]:
        """Compute the log probability of each document's known words, taken as a sequence.

        Parameters
        ----------
        X : list of str, list of lists of str, or counts of shape (n_documents, n_words)
            The documents, in any form that `fit` takes.

        Returns
        -------
        ndarray of shape (n_documents,)
            Log probabilities. Words outside `vocabulary_` are left out, so a document with no known
            word gets 0.
        """
        counts, passages = self._encode(X)
        scores = [passages.total(log_likelihoods(counts, topics)) for topics in self._topic_sets()]
        return np.minimum(0.0, logsumexp(scores, axis=0) - np.log(len(scores)))

    def score(self, X: Any, y: Any = None) -> float:
        """Compute the mean log probability of a document, with all its words.

        A word outside the vocabulary has its frequency in the fitted text, so that models with
        different vocabularies can be compared.

        Parameters
        ----------
        X : list of str, list of lists of str, or counts of shape (n_documents, n_words)
            The documents, in any form that `fit` takes.
        y : ignored
            It is there for scikit-learn's pipelines.

        Returns
        -------
        float
            The mean over the documents. Higher is better.
        """
        corpus = self._read(X)
        scores, others = self.score_samples(corpus), self._other_words
        total = scores.sum()
        if others is not None:
            n_known = self._lengths.sum()
            n_all = n_known + sum(others["common"].values()) + others["rare_tokens"]
            usual = max(1.0, others["rare_tokens"] / max(1, others["rare_words"]))
            known = dict.fromkeys(self.vocabulary_, n_known)
            uses = [known.get(w) or others["common"].get(w, usual) for w in corpus.words or []]
            total += corpus.counts.sum(axis=0) @ np.log(np.divide(uses, n_all))
        return float(total / len(scores))

    def describe(self, table: Any) -> pd.DataFrame:
        """Estimate how prevalent each topic is in groups of documents, such as years or authors.

        Each column of the table groups the fitted documents by its values. Dates are grouped by
        period, and a column of many different numbers by quartile. The topics of a tree are the
        nodes of its first level.

        Parameters
        ----------
        table : DataFrame or array-like of shape (n_fitted_documents, n_columns)
            A row for each fitted document. Rows are matched by name if both have names, and
            otherwise by position.

        Returns
        -------
        DataFrame
            A line for each `part` (a topic), `column` and `value`, with the `estimate` of the
            topic's mean share of those documents, and its 95% interval from `lower` to `upper`.
        """
        check_is_fitted(self)
        shares, draws, parts = self._prevalence()
        names = pd.Index(self.document_names_)
        return prevalence_by_group(table, names, shares, draws, parts=parts)

    def _fitted_parts(self) -> Memberships:
        shares, draws, parts = self._prevalence()
        names = pd.Index(self.document_names_)
        return Memberships(row_names=names, memberships=shares, draws=draws, parts=parts)

    def perplexity(self, X: Any) -> float:
        """Compute the perplexity of the documents' known words.

        Parameters
        ----------
        X : list of str, list of lists of str, or counts of shape (n_documents, n_words)
            The documents, in any form that `fit` takes.

        Returns
        -------
        float
            The exponential of minus the log probability per known word. Lower is better.
        """
        corpus = self._read(X)
        n_tokens = corpus.counts_of(self.vocabulary_).sum()
        if not n_tokens:
            raise InputError("These documents hold no word that the model knows.", code="no_words")
        return float(np.exp(-self.score_samples(corpus).sum() / n_tokens))

    def sample(self, n: int = 1, random_state: Any = None) -> list[list[str]]:
        """Draw new documents from the model, with lengths like those of the fitted passages.

        Parameters
        ----------
        n : int, default=1
            The number of documents.
        random_state : int, Generator or RandomState, optional
            The seed. By default, successive calls give different results that follow from the
            model's own seed.

        Returns
        -------
        list of lists of str
            The words of each document.
        """
        check_is_fitted(self)
        check_whole("n", n)
        rng = self._sampling_generator(random_state)
        documents = self._simulate(rng, rng.choice(self._lengths, n))
        return [[self.vocabulary_[w] for w in words] for words in documents]

    def _simulate(self, rng: Generator, lengths: NDArray[np.int64]) -> list[NDArray[np.int64]]:
        models = self._topic_sets()
        return [models[rng.integers(len(models))].sample(rng, length) for length in lengths]

    def _simulated_counts(self) -> sparse.csr_array:
        """Documents from the model, like some of the fitted ones in length."""
        rng = np.random.default_rng(0)
        lengths = rng.permutation(self._lengths)[:1000]
        lengths = lengths[: 1 + np.searchsorted(np.cumsum(lengths), SIMULATED_TOKENS)]
        words = np.concatenate(self._simulate(rng, lengths))
        cells = np.ones_like(words), (np.repeat(np.arange(len(lengths)), lengths), words)
        return sparse.csr_array(cells, (len(lengths), len(self.vocabulary_)))

    def top_words(self, n: int = 10) -> list[list[str]]:
        """List the likeliest words of each topic.

        Parameters
        ----------
        n : int, default=10
            The number of words for each topic.

        Returns
        -------
        list of lists of str
            A list for each row of `components_`, with the likeliest word first.
        """
        check_is_fitted(self)
        check_whole("n", n)
        return np.array(self.vocabulary_, dtype=object)[top_word_ids(self.components_, n)].tolist()

    def coherence(self, X: Any = None, n_words: int = 10) -> NDArray[np.float64]:
        """Measure how often each topic's likeliest words occur in the same documents.

        Parameters
        ----------
        X : list of str, list of lists of str, or counts, optional
            The documents in which to look. By default they are the fitted ones, which the model
            must still hold.
        n_words : int, default=10
            The number of each topic's words to compare, which is at least 2.

        Returns
        -------
        ndarray of shape (n_topics,)
            For each row of `components_`, the mean normalised pointwise mutual information (NPMI)
            of its pairs of words. It is -1 if they never meet, 0 if they are independent, and 1 if
            they always come together.
        """
        check_is_fitted(self)
        check_whole("n_words", n_words, least=2)
        if X is None:
            self._require_data()
        counts = self._counts if X is None else self._encode(X)[0]
        return npmi(counts, top_word_ids(self.components_, n_words))

    def to_pyldavis(self) -> dict[str, Any]:
        """Export the topics for pyLDAvis, as in `pyLDAvis.prepare(**model.to_pyldavis())`.

        Returns
        -------
        dict
            The arguments `topic_term_dists`, `doc_topic_dists`, `doc_lengths`, `vocab` and
            `term_frequency`, in which each passage is a document. It also has `mds` where
            pyLDAvis's own map of the topics would fail.
        """
        check_is_fitted(self)
        weights = self._passage_topics()
        return _real_map(self.components_, self._lengths @ weights) | {
            "topic_term_dists": self.components_.copy(),
            "doc_topic_dists": weights.copy(),
            "doc_lengths": self._lengths.copy(),
            "vocab": list(self.vocabulary_),
            "term_frequency": self._frequencies.copy(),
        }

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _n_chains(self) -> int:
        """A chain on real text stays near where it settles, so many short ones say more."""
        if self.n_chains is not None:
            return self.n_chains
        n_tokens = int(np.sum(getattr(self, "_lengths", 0)))
        if self._is_classic() or n_tokens > LARGE_CORPUS:
            return LONG_CHAINS
        pairs = CHAINS_TIMES_TOKENS // max(1, 2 * n_tokens)
        return min(max(2 * pairs, FEWEST_CHAINS), self._most_chains)

    def _shared_results(self) -> dict[str, Any]:
        return super()._shared_results() | {
            "components": self.components_,
            "document_names": self.document_names_,
            "excerpts": self._excerpts,
            "passages": self._passages,
            "options": self._plain_options(self.get_params(deep=False)),
            "word_spread": self._spread,
            "repeats": self._repeats,
            "simulate": self._simulated_counts,
        }

    def _check_run_options(self) -> None:
        if self.classic not in (None, True, False):
            raise bad_option("classic", "True, False or None", self.classic)
        super()._check_run_options()


def check_hyperparameter(name: str, value: Any) -> None:
    check_positive(name, value)
    if not SMALLEST <= value <= LARGEST:
        raise bad_option(name, f"between {SMALLEST:g} and {LARGEST:g}", value)


def _real_map(topics: NDArray[np.float64], sizes: NDArray[np.float64]) -> dict[str, Any]:
    """pyLDAvis uses a general eigensolver, whose complex type it then cannot write as JSON."""
    if find_spec("pyLDAvis") is None or len(topics) < 2:
        return {}
    scaling = import_module("pyLDAvis").js_PCoA
    if any(np.iscomplexobj(scaling(rows)) for rows in (topics, topics[np.argsort(-sizes)])):
        return {"mds": lambda rows: scaling(rows).real}
    return {}
