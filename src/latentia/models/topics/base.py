"""What the flat and the hierarchical topic model share: text in, and scores out."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from importlib.util import find_spec
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import logsumexp
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from latentia.compute.compiled import announcing_compilation
from latentia.core.memory import require_memory
from latentia.core.messages import InputError, Message, Option, list_names, warn
from latentia.core.options import bad_option, check_positive, check_whole
from latentia.data.column_kinds import COUNT
from latentia.data.corpus import Corpus, as_corpus, check_size, collect
from latentia.data.schema import Schema
from latentia.data.tokens import Tokeniser, normalise
from latentia.data.vocabulary import (
    choose_tokeniser,
    select_words,
    stop_test,
    with_collocations,
    with_terms,
    word_list,
)
from latentia.inference.sampler import State
from latentia.inference.three_step import prevalence_by_group
from latentia.models.sampled import SampledModel
from latentia.models.topics.heldout import TopicSet, log_likelihoods
from latentia.models.topics.repeats import count_earlier
from latentia.results.topics import npmi, repeat_counts, top_word_ids
from latentia.store.model_file import Document

SHORT_CHAINS, CLASSIC_CHAINS, SCORED_CHAINS = 8, 4, 4
SIMULATED_TOKENS = 200_000
NAMED_USES = 5  # a left-out word that is rarer than this is not remembered by name
BYTES_PER_TOKEN = 24  # in one chain
SMALLEST, LARGEST = 1e-8, 1e8  # beyond these, sums of counts and hyperparameters lose precision


@dataclass(kw_only=True, repr=False, eq=False)
class TopicModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, SampledModel):
    """Keeps the documents as `_counts`, whose columns are the schema's used names: `vocabulary_`.

    `_summarise` must set `components_` (topics, words), whose rows sum to 1.
    """

    n_chains: int | None = None  # type: ignore[assignment]
    classic: bool | None = None
    language: str | Sequence[str] | None = "auto"
    tokenizer: Callable[[str], Iterable[str]] | str | None = None
    phrases: bool | Collection[str] = False
    stop_words: str | Collection[str] | None = "auto"
    min_df: float | None = None
    max_df: float | None = None
    max_words: int | None = None
    vocabulary: Collection[str] | None = None

    def _is_classic(self) -> bool:
        raise NotImplementedError

    def _prevalence(self) -> tuple[NDArray[np.float64], list[NDArray[np.float64]], list[int]]:
        """The fitted documents' shares of some topics, draws of those shares, and the topics."""
        raise NotImplementedError

    def _named_words(self) -> list[str]:
        """Words or phrases that the model's own options name."""
        return []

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
            self._add_documents(self._read(X, may_widen=True))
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
        """The mean log probability of all of a document's words. Higher is better.

        A word outside the vocabulary has its frequency in the fitted text, so that models of
        different vocabularies can be compared.
        """
        corpus = self._read(X)
        total, others = self.score_samples(corpus).sum(), self._other_words
        if others is not None:
            n_known = self._lengths.sum()
            n_all = n_known + sum(others["common"].values()) + others["rare_tokens"]
            usual = max(1.0, others["rare_tokens"] / max(1, others["rare_words"]))
            known = dict.fromkeys(self.vocabulary_, n_known)
            uses = [known.get(w) or others["common"].get(w, usual) for w in corpus.words or []]
            total += corpus.counts.sum(axis=0) @ np.log(np.divide(uses, n_all))
        return float(total / len(corpus))

    def describe(self, table: Any) -> pd.DataFrame:
        """The topics' prevalence in the groups that other columns make of the fitted documents.

        Dates are grouped by period, and many numbers by quartile. Returns a data frame with a row
        for each `part` (a topic), `column` and `value`: the `estimate` of the topic's mean share
        of those documents, and its 95% interval, from `lower` to `upper`.
        """
        check_is_fitted(self)
        shares, draws, parts = self._prevalence()
        names = pd.Index(self.document_names_)
        if isinstance(table, pd.DataFrame | pd.Series):  # documents' names are text
            index, is_named = (
                table.index.astype(str),
                self.document_names_ != _numbered(0, len(names)),
            )
            by_name = is_named and names.isin(index).all()
            table = table.set_axis(index) if by_name else table.reset_index(drop=True)
        return prevalence_by_group(table, names, shares, draws, parts=parts)

    def perplexity(self, X: Any) -> float:
        """exp(-log probability per known word). Lower is better."""
        corpus = self._read(X)
        n_tokens = corpus.counts_of(self.vocabulary_).sum()
        if not n_tokens:
            raise InputError("These documents hold no word that the model knows.", code="no_words")
        return float(np.exp(-self.score_samples(corpus).sum() / n_tokens))

    def sample(self, n: int = 1, random_state: Any = None) -> list[list[str]]:
        """New documents, as lists of words. Their lengths are those of fitted documents."""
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
        """The arguments of `pyLDAvis.prepare(**model.to_pyldavis())`.

        They include `mds` only where pyLDAvis's own map of the topics would fail.
        """
        check_is_fitted(self)
        weights = self._document_topics()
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
        usual = CLASSIC_CHAINS if self._is_classic() else SHORT_CHAINS
        return usual if self.n_chains is None else self.n_chains

    def _plain_options(self, options: dict[str, Any]) -> dict[str, Any]:
        """With None for a function, and a list for gensim's dictionary."""
        plain = dict(options)
        if callable(plain.get("tokenizer")):
            plain["tokenizer"] = None
        if isinstance(words := plain.get("vocabulary"), Mapping) and type(words) is not dict:
            plain["vocabulary"] = word_list("vocabulary", words)
        return plain

    def _refuse_changed_options(self) -> None:
        """The first documents settled the tokeniser and any given vocabulary."""
        fitted = self._fitted_options
        settled = [
            name for name, then in self._plain_options(fitted).items() if then is not fitted[name]
        ]
        settled += ["tokenizer"] * (self._tokeniser.rule == "function")
        self._fitted_options = {name: fitted[name] for name in fitted if name not in settled}
        super()._refuse_changed_options()

    def save(self, path: str | PathLike[str], *, data: bool = True) -> None:
        super().save(path, data=data)
        if self._tokeniser.rule == "function":
            warn(
                "The model is saved, but a file cannot hold its tokenizer function. To read "
                "strings after loading, call set_params(tokenizer=...).",
                code="tokenizer_not_saved",
            )

    def _document(self, with_data: bool) -> Document:
        document = super()._document(with_data)
        document["options"] = self._plain_options(document["options"])
        document["run"]["fitted_options"] = self._plain_options(self._fitted_options)
        return document

    def _shared_results(self) -> dict[str, Any]:
        return super()._shared_results() | {
            "components": self.components_,
            "document_names": self.document_names_,
            "excerpts": self._excerpts,
            "lengths": self._lengths,
            "options": self._plain_options(self.get_params(deep=False)),
            "word_spread": self._spread,
            "repeats": self._repeats,
            "simulate": self._simulated_counts,
        }

    def _sections(self, with_data: bool) -> Document:
        cut = ("rule", "languages", "segmented", "numbers", "terms")
        return {
            "encoding": {
                "columns": self._columns,
                "columns_named": self._columns_named,
                "tokeniser": {name: getattr(self._tokeniser, name) for name in cut},
            },
            "documents": {
                "names": self.document_names_,
                "lengths": self._lengths,
                "word_frequencies": self._frequencies,
                "word_spread": self._spread,
                "repeats": self._repeats,
                "other_words": self._other_words,
            },
            "data": {"counts": self._counts, "excerpts": self._excerpts} if with_data else None,
            "answer": self._answer() if self._is_summarised else None,
        }

    def _restore(self, document: Document) -> None:
        known = document["documents"]
        self.document_names_, self._lengths = known["names"], known["lengths"]
        self._frequencies, self._spread = known["word_frequencies"], known["word_spread"]
        self._repeats, self._other_words = known["repeats"], known["other_words"]
        super()._restore(document)

    def _restore_sections(self, encoding: Any, data: Any, answer: Any) -> None:
        self._set_columns(encoding["columns"], encoding["columns_named"])
        self._tokeniser = Tokeniser(**encoding["tokeniser"])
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
        if self.classic not in (None, True, False):
            raise bad_option("classic", "True, False or None", self.classic)
        given = None if self.vocabulary is None else word_list("vocabulary", self.vocabulary)
        corpus = collect(X)
        self._tokeniser, notices = self._choose_tokeniser(corpus, given)
        corpus = as_corpus(corpus, self._tokeniser)
        self._set_columns(None, named=False)
        if corpus.documents is None:
            width = max(corpus.counts.shape[1], len(given or ()) * (corpus.kind == "pairs"))
            if corpus.words is None and given is not None and len(given) != width:
                cause = f" has {len(given):,} words, for {width:,} columns."
                raise InputError(Option("vocabulary"), cause, code="wrong_width")
            require_memory(200.0 * width, f"a vocabulary of {width:,} words")
            self._set_columns(corpus.words or given or _numbered(0, width), bool(corpus.words))
        self._counts = sparse.csr_array((0, 0), dtype=np.int32)
        self.document_names_, self._excerpts = [], []
        self._other_words = {"common": {}, "rare_tokens": 0, "rare_words": 0}
        self._set_schema(Schema.of([], COUNT))
        self._add_documents(self._named(corpus), given)
        if given is not None and corpus.words is not None:
            found = set(corpus.words)
            if absent := [word for word in given if word not in found]:
                text = f" has entries that match nothing in the documents: {list_names(absent)}."
                notices += [
                    Message(Option("vocabulary"), text, code="never_matches", option="vocabulary")
                ]
        self._notify(*notices)

    def _choose_tokeniser(
        self, corpus: Corpus, given: list[str] | None
    ) -> tuple[Tokeniser, list[Message]]:
        uses_language = (
            given is None and isinstance(self.stop_words, str) and self.stop_words == "auto"
        )
        tokeniser, notices = choose_tokeniser(corpus, self.tokenizer, self.language, uses_language)
        if corpus.documents is None:
            if self.phrases is not False:
                cause = " needs the words in their order, which counts do not have."
                raise InputError(Option("phrases"), cause, code="bad_option", option="phrases")
            return tokeniser, notices

        # Entries are cut as the text is; for the user's tokens, only at spaces.
        is_text = corpus.kind == "text"
        cut = tokeniser if is_text else replace(tokeniser, rule="whitespace")
        phrases = [] if isinstance(self.phrases, bool) else word_list("phrases", self.phrases)
        phrases += [entry for entry in self._named_words() if " " in entry and is_text]
        if is_text and given is not None:
            cut = with_terms(cut, "vocabulary", given)[0]  # misses are named once they are counted
        elif is_text and not isinstance(self.stop_words, str | None):
            cut, told = with_terms(
                cut, "stop_words", word_list("stop_words", self.stop_words), normalise
            )
            notices += told
        cut, told = with_terms(cut, "phrases", phrases, lambda entry: "_".join(cut.run_of(entry)))
        if self.phrases is True:
            is_stop = stop_test(self.stop_words, self.language, tokeniser, corpus.kind)
            cut = with_collocations(cut, corpus.documents, is_stop)
        return replace(tokeniser, terms=cut.terms), notices + told

    def _read(self, X: Any, may_widen: bool = False) -> Corpus:
        """Later documents, cut as the first were."""
        check_is_fitted(self)
        tokeniser = self._tokeniser
        if tokeniser.function is None and callable(self.tokenizer):
            tokeniser = replace(tokeniser, function=self.tokenizer)
        return self._named(as_corpus(X, tokeniser), may_widen)

    def _named(self, corpus: Corpus, may_widen: bool = False) -> Corpus:
        """The corpus with words for its columns. A bare matrix is laid out like the fitted one."""
        if not len(corpus):
            raise InputError("There are no documents (0 samples).", code="no_rows")
        if corpus.words is not None:
            if corpus.documents is not None and self._has_numbered_words():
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
        if corpus.kind == "pairs" and width < len(columns):
            return replace(corpus, counts=_widened(corpus.counts, len(columns)), words=columns)
        if width == len(columns):
            return replace(corpus, words=columns)
        raise InputError(
            f"X has {width} features, but {type(self).__name__} is expecting {len(columns)} "
            "features as input. Give a data frame to match columns by word.",
            code="wrong_width",
        )

    def _has_numbered_words(self) -> bool:
        return self._columns is not None and self._columns == _numbered(0, len(self._columns))

    def _admit_words(self, corpus: Corpus, given: list[str] | None) -> None:
        """Add to the schema the new words that are kept, and those left out for good."""
        check_whole("max_words", self.max_words, optional=True)
        schema, is_first = self._schema, not self.vocabulary_
        if not is_first and self.vocabulary is not None:
            return
        if given is not None:
            given = list(dict.fromkeys(given))
            counts = corpus.counts_of(given)
            corpus = replace(corpus, counts=counts, words=given, kind="counts", documents=None)
        kept, too_common, notice = select_words(
            corpus,
            is_stop=self._stop_test(corpus),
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

    def _stop_test(self, corpus: Corpus) -> Callable[[str], bool]:
        return stop_test(self.stop_words, self.language, self._tokeniser, corpus.kind)

    def _note_other_words(self, corpus: Corpus) -> None:
        """Count the words that are left out, for `score`."""
        if (before := self._other_words) is None:
            return
        uses = pd.Series(corpus.counts.sum(axis=0), pd.Index(corpus.words, dtype=object))
        uses = uses[~uses.index.isin(self.vocabulary_) & (uses > 0)]
        is_common = (uses >= NAMED_USES) | uses.index.isin(list(before["common"]))
        self._other_words = {
            "common": dict(Counter(before["common"]) + Counter(uses[is_common].to_dict())),
            "rare_tokens": before["rare_tokens"] + int(uses[~is_common].sum()),
            "rare_words": before["rare_words"] + int((~is_common).sum()),
        }

    def _add_documents(self, corpus: Corpus, given: list[str] | None = None) -> None:
        """New words go after the old, and new documents too, so earlier tokens keep their place."""
        self._admit_words(corpus, given)
        self._note_other_words(corpus)
        old, added = self._counts, corpus.counts_of(self.vocabulary_)
        check_size(n_tokens := int(old.sum()) + int(added.sum()))
        require_memory(
            BYTES_PER_TOKEN * n_tokens * self._n_chains(), f"a corpus of {n_tokens:,} words"
        )
        n_old = old.shape[0]
        self._counts = sparse.vstack([_widened(old, added.shape[1]), added], format="csr")
        self._lengths, self._frequencies = self._counts.sum(axis=1), self._counts.sum(axis=0)
        self._spread = np.bincount(self._counts.indices, minlength=added.shape[1])
        self._repeats = repeat_counts(self._counts)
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
        corpus = self._read(X)
        counts = corpus.counts_of(self.vocabulary_)
        strange = (np.diff(counts.indptr) == 0) & (np.diff(corpus.counts.indptr) > 0)
        if strange.any():
            warn(
                f"Documents that share no word with the model: {strange.sum():,} of "
                f"{len(corpus):,}, first document {strange.argmax() + 1}. It can say little.",
                code="no_shared_words",
                row=int(strange.argmax()),
            )
        return counts

    def _count_unknown(self, corpus: Corpus) -> sparse.csr_array:
        """Counts of the words that are neither in `vocabulary_` nor left out on purpose.

        The model cannot tell them apart, so each document's come in its first columns.
        """
        settled = self._schema.names
        limits: dict[str, Any] = {"min_df": 0, "max_df": None, "max_words": None}
        unknown = select_words(
            corpus, is_stop=self._stop_test(corpus), settled=settled, **limits
        ).kept
        counts = corpus.counts_of(unknown if self.vocabulary is None else [])
        distinct = np.diff(counts.indptr)
        cells = counts.data, count_earlier(distinct), counts.indptr
        return sparse.csr_array(cells, (len(corpus), distinct.max()))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = tags.input_tags.allow_nan = True
        return tags


def known_words(model: TopicModel, X: Any) -> NDArray[np.int64]:
    """How many of each document's tokens the model knows."""
    return model._read(X).counts_of(model.vocabulary_).sum(axis=1)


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


def _widened(counts: sparse.csr_array, width: int) -> sparse.csr_array:
    return sparse.csr_array((counts.data, counts.indices, counts.indptr), (counts.shape[0], width))


def _numbered(first: int, end: int) -> list[str]:
    return [str(i) for i in range(first, end)]
