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
from latentia.core.messages import InputError, Message, Option
from latentia.core.options import bad_option, check_positive, check_whole
from latentia.data.column_kinds import COUNT
from latentia.data.corpus import Corpus, as_corpus, check_size
from latentia.data.schema import Schema
from latentia.data.vocabulary import select_words, word_list
from latentia.inference.sampler import State
from latentia.models.sampled import SampledModel
from latentia.models.topics.heldout import TopicSet, log_likelihoods
from latentia.results.topics import npmi, top_word_ids
from latentia.store.model_file import Document

BYTES_PER_TOKEN = 24  # in one chain
SMALLEST, LARGEST = 1e-8, 1e8  # beyond these, sums of counts and hyperparameters lose precision


@dataclass(kw_only=True, repr=False, eq=False)
class TopicModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, SampledModel):
    """Keeps the documents as `_counts`, whose columns are the schema's used names: `vocabulary_`.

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

    def _answer(self) -> Document:
        """What `_summarise` set, for the model file."""
        raise NotImplementedError

    def _restore_answer(self, answer: Document) -> None:
        raise NotImplementedError

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add documents, and any new words, then run the chains on from where they stand."""
        if not self.__sklearn_is_fitted__():
            return self.fit(X)
        self._check_run_options()
        self._refuse_changed_options()
        self._require_data()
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
            raise InputError("These documents hold no word that the model knows.", code="no_words")
        return float(np.exp(-self.score_samples(corpus).sum() / n_tokens))

    def sample(self, n: int = 1, random_state: Any = None) -> list[list[str]]:
        """New documents, as lists of words. Their lengths are those of fitted documents."""
        check_is_fitted(self)
        check_whole("n", n)
        rng, models, documents = self._sampling_generator(random_state), self._topic_sets(), []
        for length in rng.choice(self._lengths, n):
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
        if X is None:
            self._require_data()
        counts = self._counts if X is None else self._encode(X)
        return npmi(counts, top_word_ids(self.components_, n_words))

    def to_pyldavis(self) -> dict[str, Any]:
        """The arguments of `pyLDAvis.prepare(**model.to_pyldavis())`."""
        check_is_fitted(self)
        return {
            "topic_term_dists": self.components_.copy(),
            "doc_topic_dists": self._document_topics().copy(),
            "doc_lengths": self._lengths.copy(),
            "vocab": list(self.vocabulary_),
            "term_frequency": self._frequencies.copy(),
        }

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _shared_results(self) -> dict[str, Any]:
        return super()._shared_results() | {
            "components": self.components_,
            "document_names": self.document_names_,
            "excerpts": self._excerpts,
            "lengths": self._lengths,
        }

    def _sections(self, with_data: bool) -> Document:
        return {
            "encoding": {"columns": self._columns, "columns_named": self._columns_named},
            "documents": {
                "names": self.document_names_,
                "lengths": self._lengths,
                "word_frequencies": self._frequencies,
            },
            "data": {"counts": self._counts, "excerpts": self._excerpts} if with_data else None,
            "answer": self._answer() if self._is_summarised else None,
        }

    def _restore(self, document: Document) -> None:
        known = document["documents"]
        self.document_names_, self._lengths = known["names"], known["lengths"]
        self._frequencies = known["word_frequencies"]
        super()._restore(document)

    def _restore_sections(self, encoding: Any, data: Any, answer: Any) -> None:
        self._set_columns(encoding["columns"], encoding["columns_named"])
        self._excerpts = [""] * len(self._lengths)
        if data is not None:
            self._counts, self._excerpts = data["counts"], data["excerpts"]
        if answer is not None:
            self._restore_answer(answer)

    def _set_schema(self, schema: Schema) -> None:
        """Text has words but no input columns, so scikit-learn's names wait for `_set_columns`."""
        self._schema, self.vocabulary_ = schema, list(schema.used_names)

    def _set_columns(self, columns: list[str] | None, named: bool) -> None:
        """The words of a fitted matrix's columns, and whether the matrix itself named them."""
        self._columns, self._columns_named = columns, named
        if columns is not None:
            self.n_features_in_ = len(columns)
        if named:
            self.feature_names_in_ = np.array(columns, dtype=object)

    def _prepare(self, X: Any) -> None:
        corpus = as_corpus(X)
        given = None if self.vocabulary is None else word_list("vocabulary", self.vocabulary)
        self._set_columns(None, named=False)
        if corpus.kind == "counts":
            width = corpus.counts.shape[1]
            if corpus.words is None and given is not None and len(given) != width:
                cause = f" has {len(given):,} words, for {width:,} columns."
                raise InputError(Option("vocabulary"), cause, code="wrong_width")
            require_memory(200.0 * width, f"a vocabulary of {width:,} words")
            self._set_columns(corpus.words or given or _numbered(0, width), bool(corpus.words))
        if given is not None and corpus.words is not None:
            given = list(dict.fromkeys(given))
            corpus = replace(corpus, counts=corpus.counts_of(given), words=given, kind="counts")
        self._counts = sparse.csr_array((0, 0), dtype=np.int32)
        self.document_names_, self._excerpts = [], []
        self._set_schema(Schema.of([], COUNT))
        self._add_documents(self._named(corpus))

    def _named(self, corpus: Corpus, may_widen: bool = False) -> Corpus:
        """The corpus with words for its columns. A bare matrix is laid out like the fitted one."""
        if not len(corpus):
            raise InputError("There are no documents (0 samples).", code="no_rows")
        if corpus.words is not None:
            if corpus.kind != "counts" and self._has_numbered_words():
                raise InputError(
                    "The model was fitted on counts with no names for their columns, so it knows "
                    "no words. Give it a matrix like that one, or fit it with ",
                    Option("vocabulary"),
                    ".",
                    code="no_vocabulary",
                )
            return corpus
        columns = self.vocabulary_ if self._columns is None else self._columns
        width = corpus.counts.shape[1]
        if may_widen and width > len(columns) and self._has_numbered_words():
            self._set_columns(columns := _numbered(0, width), self._columns_named)
        if width == len(columns):
            return replace(corpus, words=columns)
        raise InputError(
            f"X has {width} features, but {type(self).__name__} is expecting {len(columns)} "
            "features as input. Give a data frame to match columns by word.",
            code="wrong_width",
        )

    def _has_numbered_words(self) -> bool:
        return self._columns is not None and self._columns == _numbered(0, len(self._columns))

    def _admit_words(self, corpus: Corpus) -> None:
        """Add to the schema the new words that are kept, and those left out for good."""
        check_whole("max_words", self.max_words, optional=True)
        schema, is_first = self._schema, not self.vocabulary_
        if not is_first and self.vocabulary is not None:
            return
        kept, too_common, notice = select_words(
            corpus,
            stop_words=self.stop_words,
            min_df=self.min_df,
            max_df=self.max_df,
            max_words=self.max_words and max(0, self.max_words - len(self.vocabulary_)),
            settled=schema.names,
        )
        if is_first and not corpus.counts_of(kept).nnz:
            reasons = [" ", notice] if notice else []
            raise InputError("The documents hold no words to model.", *reasons, code="no_words")
        labels = list(corpus.left_out)
        told = Schema.of(labels, left_out=dict(enumerate(corpus.left_out.values()))).notices()
        self._notify(*told, *[notice] if notice and is_first else [])
        names = schema.names + kept + too_common
        schema = Schema.of(names, COUNT, left_out=schema.left_out)
        self._set_schema(schema.without(range(len(names) - len(too_common), len(names)), "common"))

    def _add_documents(self, corpus: Corpus) -> None:
        """New words go after the old, and new documents too, so earlier tokens keep their place."""
        self._admit_words(corpus)
        old, added = self._counts, corpus.counts_of(self.vocabulary_)
        check_size(n_tokens := int(old.sum()) + int(added.sum()))
        require_memory(
            BYTES_PER_TOKEN * n_tokens * self.n_chains, f"a corpus of {n_tokens:,} words"
        )
        n_old = old.shape[0]
        wider = sparse.csr_array((old.data, old.indices, old.indptr), (n_old, added.shape[1]))
        self._counts = sparse.vstack([wider, added], format="csr")
        self._lengths, self._frequencies = self._counts.sum(axis=1), self._counts.sum(axis=0)
        self.document_names_ = self.document_names_ + (
            corpus.names or _numbered(n_old, n_old + len(corpus))
        )
        self._excerpts = self._excerpts + (corpus.excerpts or [""] * len(corpus))
        self._check_options()
        if n_empty := int((np.diff(added.indptr) == 0).sum()):
            text = (
                f"Documents with no words to model: {n_empty:,} of {len(corpus):,}. "
                "What is reported for them comes from the prior alone."
            )
            self._notify(Message(text, code="empty_documents", count=n_empty))

    def _encode(self, X: Any) -> sparse.csr_array:
        """Unseen documents as counts of `vocabulary_`. Other words are left out."""
        check_is_fitted(self)
        return self._named(as_corpus(X)).counts_of(self.vocabulary_)

    def _count_unknown(self, corpus: Corpus) -> NDArray[np.int64]:
        """Each document's tokens that are neither in `vocabulary_` nor left out on purpose."""
        settled = self._schema.names
        limits: dict[str, Any] = {"min_df": 0, "max_df": None, "max_words": None}
        unknown = select_words(corpus, stop_words=self.stop_words, settled=settled, **limits).kept
        return corpus.counts_of(unknown if self.vocabulary is None else []).sum(axis=1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = tags.input_tags.allow_nan = True
        return tags


def known_words(model: TopicModel, X: Any) -> NDArray[np.int64]:
    """How many of each document's tokens the model knows."""
    return model._encode(X).sum(axis=1)


def check_hyperparameter(name: str, value: Any) -> None:
    check_positive(name, value)
    if not SMALLEST <= value <= LARGEST:
        raise bad_option(name, f"between {SMALLEST:g} and {LARGEST:g}", value)


def _numbered(first: int, end: int) -> list[str]:
    return [str(i) for i in range(first, end)]
