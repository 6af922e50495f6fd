"""What the flat and the hierarchical topic model share: text in, and scores out."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import logsumexp, softmax
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from latentia.compute.compiled import announcing_compilation
from latentia.core.memory import require_memory
from latentia.core.messages import InputError
from latentia.core.options import as_generator, check_whole
from latentia.data.corpus import MAX_TOKENS, Corpus, as_corpus
from latentia.data.vocabulary import select_words, word_list
from latentia.inference.sampler import State
from latentia.models.sampled import SampledModel
from latentia.models.topics.heldout import TopicSet, log_likelihoods
from latentia.models.topics.words import npmi, top_word_ids

BYTES_PER_TOKEN = 24  # in one chain


@dataclass(kw_only=True, repr=False, eq=False)
class TopicModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, SampledModel):
    """Keeps the documents as `_counts`, whose columns are the words of `vocabulary_`.

    `_summarise` must set `components_` (topics, words), whose rows sum to 1.
    """

    stop_words: str | Collection[str] | None = "auto"
    min_df: float | None = None
    max_df: float | None = None
    max_words: int | None = None
    vocabulary: Collection[str] | None = None

    def _check_options(self) -> None:
        """Check the model's own options, and that `_counts` can be fitted with them."""
        raise NotImplementedError

    def _extend_state(self, sampler: Any, state: State, rng: Generator) -> State:
        """A chain's state with the documents, and words, that `sampler` has gained at its end."""
        raise NotImplementedError

    def _topic_sets(self) -> list[TopicSet]:
        """The few draws over which the scores of unseen documents are averaged."""
        raise NotImplementedError

    def _document_topics(self) -> NDArray[np.float64]:
        """(fitted documents, topics): the weights of the rows of `components_`."""
        raise NotImplementedError

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add documents, and any new words, then run the chains on from where they stand."""
        if not self.__sklearn_is_fitted__():
            return self.fit(X)
        self._check_run_options()
        self._refuse_changed_options()
        earlier = dict(vars(self))
        rng = np.random.default_rng([self._run.summary_seed, self._counts.shape[0]])
        try:
            self.notices_ = list(self.notices_)
            self._add_documents(self._named(as_corpus(X), may_widen=True))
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
        """The log probability of each document's known words, in sequence."""
        counts = self._encode(X)
        scores = [log_likelihoods(counts, topics) for topics in self._topic_sets()]
        return np.minimum(0.0, logsumexp(scores, axis=0) - np.log(len(scores)))

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log probability of a document. Higher is better."""
        return float(self.score_samples(X).mean())

    def perplexity(self, X: Any) -> float:
        """exp(-log probability per known word). Lower is better."""
        corpus = as_corpus(X)
        n_tokens = self._encode(corpus).sum()
        if not n_tokens:
            raise InputError("These documents hold no word that the model knows.")
        return float(np.exp(-self.score_samples(corpus).sum() / n_tokens))

    def sample(self, n: int = 1, random_state: Any = None) -> list[list[str]]:
        """New documents, as lists of words. Their lengths are those of fitted documents."""
        check_is_fitted(self)
        check_whole("n", n)
        rng, models, documents = as_generator(random_state), self._topic_sets(), []
        for length in rng.choice(self._counts.sum(axis=1), n):
            model = models[rng.integers(len(models))]
            path = rng.choice(model.paths, p=softmax(model.log_prior))
            chances = rng.dirichlet(model.alpha) @ model.topics[path]
            words = rng.choice(len(chances), length, p=chances / chances.sum())
            documents.append([self.vocabulary_[w] for w in np.ravel(words)])
        return documents

    def top_words(self, n: int = 10) -> list[list[str]]:
        """The likeliest words of each row of `components_`."""
        check_is_fitted(self)
        check_whole("n", n)
        return np.array(self.vocabulary_, dtype=object)[top_word_ids(self.components_, n)].tolist()

    def coherence(self, X: Any = None, n_words: int = 10) -> NDArray[np.float64]:
        """Each topic's NPMI, from -1 to 1, in X or by default in the fitted documents."""
        check_is_fitted(self)
        check_whole("n_words", n_words, least=2)
        counts = self._counts if X is None else self._encode(X)
        return npmi(counts, top_word_ids(self.components_, n_words))

    def to_pyldavis(self) -> dict[str, Any]:
        """The arguments of `pyLDAvis.prepare(**model.to_pyldavis())`."""
        check_is_fitted(self)
        return {
            "topic_term_dists": self.components_.copy(),
            "doc_topic_dists": self._document_topics().copy(),
            "doc_lengths": self._counts.sum(axis=1),
            "vocab": list(self.vocabulary_),
            "term_frequency": self._counts.sum(axis=0),
        }

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _document_label(self, d: int) -> str:
        """A document's name and how it begins, for people."""
        name, excerpt = self.document_names_[d], self._excerpts[d]
        if name == str(d):
            return excerpt or f"document {d}"
        return f"{name}: {excerpt}" if excerpt else name

    def _prepare(self, X: Any) -> None:
        corpus = as_corpus(X)
        given = None if self.vocabulary is None else word_list("vocabulary", self.vocabulary)
        self._columns: list[str] | None = None  # the words of a matrix that does not name them
        if corpus.kind == "counts":
            self.n_features_in_ = width = corpus.counts.shape[1]
            if corpus.words is not None:
                self.feature_names_in_ = np.array(corpus.words, dtype=object)
            elif given is not None and len(given) != width:
                raise InputError(f"vocabulary has {len(given):,} words, for {width:,} columns.")
            require_memory(200.0 * width, f"a vocabulary of {width:,} words")
            self._columns = corpus.words or given or _numbered(0, width)
        if given is not None and corpus.words is not None:
            given = list(dict.fromkeys(given))
            corpus = replace(corpus, counts=corpus.counts_of(given), words=given, kind="counts")
        self._counts = sparse.csr_array((0, 0), dtype=np.int32)
        self.vocabulary_: list[str] = []
        self.document_names_: list[str] = []
        self._excerpts: list[str] = []
        self._too_common: list[str] = []
        self._add_documents(self._named(corpus))

    def _named(self, corpus: Corpus, may_widen: bool = False) -> Corpus:
        """The corpus with words for its columns. A bare matrix is laid out like the fitted one."""
        if not len(corpus):
            raise InputError("There are no documents (0 samples).")
        if corpus.words is not None:
            if corpus.kind != "counts" and self._has_numbered_words():
                raise InputError(
                    "The model was fitted on counts with no names for their columns, so it knows "
                    "no words. Give it a matrix like that one, or fit it with `vocabulary`."
                )
            return corpus
        columns = self.vocabulary_ if self._columns is None else self._columns
        width = corpus.counts.shape[1]
        if may_widen and width > len(columns) and self._has_numbered_words():
            self._columns = columns = _numbered(0, width)
            self.n_features_in_ = width
        if width == len(columns):
            return replace(corpus, words=columns)
        raise InputError(
            f"X has {width} features, but {type(self).__name__} is expecting {len(columns)} "
            "features as input. Give a data frame to match columns by word."
        )

    def _has_numbered_words(self) -> bool:
        return self._columns is not None and self._columns == _numbered(0, len(self._columns))

    def _new_words(self, corpus: Corpus) -> list[str]:
        check_whole("max_words", self.max_words, optional=True)
        if self.vocabulary_ and self.vocabulary is not None:
            return []
        room = self.max_words and max(0, self.max_words - len(self.vocabulary_))
        kept, too_common, notice = select_words(
            corpus,
            stop_words=self.stop_words,
            min_df=self.min_df,
            max_df=self.max_df,
            max_words=room,
            settled=self.vocabulary_ + self._too_common,
        )
        self._too_common = self._too_common + too_common
        if not self.vocabulary_ and not corpus.counts_of(kept).nnz:
            raise InputError(f"The documents hold no words to model. {notice or ''}".strip())
        if notice and not self.vocabulary_:
            self._notify(notice)
        return kept

    def _add_documents(self, corpus: Corpus) -> None:
        """New words go after the old, and new documents too, so earlier tokens keep their place."""
        self.vocabulary_ = self.vocabulary_ + self._new_words(corpus)
        old, added = self._counts, corpus.counts_of(self.vocabulary_)
        n_tokens = int(old.sum()) + int(added.sum())
        if n_tokens > MAX_TOKENS:
            raise InputError(f"There are {n_tokens:,} words in all; the limit is {MAX_TOKENS:,}.")
        require_memory(
            BYTES_PER_TOKEN * n_tokens * self.n_chains, f"a corpus of {n_tokens:,} words"
        )
        n_old = old.shape[0]
        wider = sparse.csr_array((old.data, old.indices, old.indptr), (n_old, added.shape[1]))
        self._counts = sparse.vstack([wider, added], format="csr")
        self.document_names_ = self.document_names_ + (
            corpus.names or _numbered(n_old, n_old + len(corpus))
        )
        self._excerpts = self._excerpts + (corpus.excerpts or [""] * len(corpus))
        self._check_options()
        if n_empty := int((np.diff(added.indptr) == 0).sum()):
            self._notify(
                f"Documents with no words to model: {n_empty:,} of {len(corpus):,}. "
                "What is reported for them comes from the prior alone."
            )

    def _encode(self, X: Any) -> sparse.csr_array:
        """Unseen documents as counts of `vocabulary_`. Other words are left out."""
        check_is_fitted(self)
        return self._named(as_corpus(X)).counts_of(self.vocabulary_)

    def _count_unknown(self, corpus: Corpus) -> NDArray[np.int64]:
        """Each document's tokens that are neither in `vocabulary_` nor left out on purpose."""
        settled = self.vocabulary_ + self._too_common
        limits: dict[str, Any] = {"min_df": 0, "max_df": None, "max_words": None}
        unknown = select_words(corpus, stop_words=self.stop_words, settled=settled, **limits).kept
        return corpus.counts_of(unknown if self.vocabulary is None else []).sum(axis=1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = tags.input_tags.allow_nan = True
        return tags


def _numbered(first: int, end: int) -> list[str]:
    return [str(i) for i in range(first, end)]
