"""How a topic model takes documents: which words it keeps, and how it reads later ones."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from os import PathLike
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from latentia.core.memory import require_memory
from latentia.core.messages import InputError, Message, Option, list_names, warn
from latentia.core.options import bad_option, check_whole
from latentia.data.column_kinds import COUNT
from latentia.data.corpus import Corpus, as_corpus, check_size, collect
from latentia.data.passages import USUAL_PASSAGE, Passages, cut_into_passages, is_mostly_long
from latentia.data.schema import Schema
from latentia.data.tokens import Tokeniser, normalise
from latentia.data.vocabulary import (
    Census,
    choose_tokeniser,
    counted_words,
    select_words,
    stop_test,
    with_collocations,
    with_terms,
    word_list,
)
from latentia.inference.pools import Shards
from latentia.models.exploring import Explorable
from latentia.models.sampled import SampledModel
from latentia.models.topics.on_workers import WorkerCorpus
from latentia.models.topics.repeats import count_earlier
from latentia.results.topics import repeat_counts
from latentia.store.model_file import Document

NAMED_USES = 5  # a left-out word that is rarer than this is not remembered by name
BYTES_PER_TOKEN = 24  # in one chain


@dataclass(kw_only=True, repr=False, eq=False)
class TextModel(SampledModel, Explorable):
    """Keeps the documents as `_counts`. Its columns are `vocabulary_`, the schema's used names."""

    language: str | Sequence[str] | None = "auto"
    tokenizer: Callable[[str], Iterable[str]] | str | None = None
    phrases: bool | Collection[str] = False
    stop_words: str | Collection[str] | None = "auto"
    min_df: float | None = None
    max_df: float | None = None
    max_words: int | None = None
    vocabulary: Collection[str] | None = None
    passages: int | Literal["auto"] | None = "auto"

    @property
    def passages_(self) -> pd.DataFrame:
        """A line for each passage: its `document`, its `passage` there, and how it `begins`."""
        check_is_fitted(self)
        names = np.array(self.document_names_, dtype=object)[self._passages.owners]
        columns = {"document": names, "passage": self._passages.numbers, "begins": self._excerpts}
        return pd.DataFrame(columns)

    def _is_classic(self) -> bool:
        raise NotImplementedError

    def _named_words(self) -> list[str]:
        """Words or phrases that the model's own options name."""
        return []

    def _check_options(self) -> None:
        """Check the model's own options, and that `_counts` can be fitted with them."""
        raise NotImplementedError

    def _answer(self) -> Document:
        """What `_summarise` set, for the model file."""
        raise NotImplementedError

    def _restore_answer(self, answer: Document) -> None:
        raise NotImplementedError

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

    def _sections(self, with_data: bool) -> Document:
        cut = ("rule", "languages", "segmented", "numbers", "terms")
        return {
            "encoding": {
                "columns": self._columns,
                "columns_named": self._columns_named,
                "passage_length": self._passage_length,
                "tokeniser": {name: getattr(self._tokeniser, name) for name in cut},
            },
            "documents": {
                "names": self.document_names_,
                "lengths": self._lengths,
                "owners": None if self._passages.are_documents else self._passages.owners,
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
        self._passages = Passages.of(known.get("owners"), self._lengths)
        super()._restore(document)

    def _restore_sections(self, encoding: Any, data: Any, answer: Any) -> None:
        self._set_columns(encoding["columns"], encoding["columns_named"])
        self._tokeniser = Tokeniser(**encoding["tokeniser"])
        self._passage_length = encoding.get("passage_length")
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
        given, corpus = self._given_words(), collect(X)
        self._settle_passages(
            lambda: corpus.embeddings is None and is_mostly_long(corpus),
            has_order=corpus.documents is not None,
        )
        corpus = cut_into_passages(corpus, self._passage_length)
        self._tell_of_passages(len(corpus))
        self._tokeniser, notices = self._choose_tokeniser(corpus, given)
        corpus = self._counted(corpus, self._tokeniser, [*(given or ()), *self._named_words()])
        self._set_columns(None, named=False)
        if corpus.documents is None:
            width = max(corpus.counts.shape[1], len(given or ()) * (corpus.kind == "pairs"))
            if corpus.words is None and given is not None and len(given) != width:
                cause = f" has {len(given):,} words, for {width:,} columns."
                raise InputError(Option("vocabulary"), cause, code="wrong_width")
            require_memory(200.0 * width, f"a vocabulary of {width:,} words")
            self._set_columns(corpus.words or given or numbered(0, width), bool(corpus.words))
        self._begin_corpus()
        self._add_documents(self._named(corpus), given)
        self._check_options()
        self._notify(*notices, *_of_absent_entries(given, corpus.words))

    def _prepare_on_workers(self, corpus: WorkerCorpus) -> tuple[Shards, list[NDArray[np.int64]]]:
        """As `_prepare`, but it returns the shards' counts and lengths, and keeps no `_counts`."""
        for option in ["phrases"] * (self.phrases is True) + ["checkpoint"] * bool(self.checkpoint):
            cause = " cannot be used with documents that stay on Dask workers."
            raise InputError(Option(option), cause, code="bad_option", option=option)
        given = self._given_words()
        self._settle_passages(corpus.is_mostly_long, has_order=True)
        corpus = corpus.cut(self._passage_length)
        self._tell_of_passages(sum(corpus.sizes))
        self._tokeniser, notices = self._choose_tokeniser(corpus.sample(), given)
        known = [*(given or ()), *self._named_words()]
        corpus, census = corpus.counted(self._tokeniser, self.stop_words, known)
        self._set_columns(None, named=False)
        self._begin_corpus()
        self._admit_words(census, given, {})
        self._note_other_words(census)
        counts, shards = corpus.encoded(self.vocabulary_)
        kept = census.of_words(self.vocabulary_)
        check_size(kept.uses.sum())
        self._frequencies, self._spread = kept.uses, kept.spread
        self._repeats = np.sum([rows.repeats for rows in shards], axis=0)
        for rows in shards:
            self._add_rows(Passages.of(rows.owners, rows.lengths), rows.names, None)
        self._tell_of_empty(self._passages, "the prior")
        self._check_options()
        self._notify(*notices, *_of_absent_entries(given, census.words))
        return counts, [rows.lengths for rows in shards]

    def _given_words(self) -> list[str] | None:
        return None if self.vocabulary is None else word_list("vocabulary", self.vocabulary)

    def _begin_corpus(self) -> None:
        self._counts = sparse.csr_array((0, 0), dtype=np.int32)
        self.document_names_, self._excerpts = [], []
        self._passages = Passages.of(None, np.zeros(0, np.int64))
        self._other_words = {"common": {}, "rare_tokens": 0, "rare_words": 0}
        self._set_schema(Schema.of([], COUNT))

    def _settle_passages(self, needs_cutting: Callable[[], bool], has_order: bool) -> None:
        """Settle the length of passages, which later documents are cut to as well."""
        length = self.passages
        if length == "auto":
            length = USUAL_PASSAGE if not self._is_classic() and needs_cutting() else None
        elif length is not None:
            if isinstance(length, bool) or not isinstance(length, Integral) or length < 0:
                raise bad_option("passages", "'auto', a number of words, or 0 for none", length)
            if length and not has_order:
                cause = " needs the words in their order, which counts do not have."
                raise InputError(Option("passages"), cause, code="bad_option", option="passages")
        self._passage_length = int(length) if length else None

    def _tell_of_passages(self, n_passages: int) -> None:
        if self.passages == "auto" and (length := self._passage_length):
            text = (
                f"The documents are long, so they are cut into {n_passages:,} passages of about "
                f"{length} words, which are added back up for each. To keep them whole, use "
            )
            self._notify(Message(text, Option("passages", 0), ".", code="passages"))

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
        corpus = cut_into_passages(collect(X), self._passage_length)
        return self._named(self._counted(corpus, tokeniser, self.vocabulary_), may_widen)

    def _counted(self, documents: object, tokeniser: Tokeniser, known: list[str]) -> Corpus:
        return counted_words(as_corpus(documents, tokeniser), self.stop_words, known)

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
            self._set_columns(columns := numbered(0, width), self._columns_named)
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
        return self._columns is not None and self._columns == numbered(0, len(self._columns))

    def _admit_words(
        self, census: Census, given: list[str] | None, left_out: dict[str, str]
    ) -> None:
        """Add to the schema the new words that are kept, and those left out for good."""
        check_whole("max_words", self.max_words, optional=True)
        schema, is_first = self._schema, not self.vocabulary_
        if not is_first and self.vocabulary is not None:
            return
        if given is not None:
            census = census.of_words(list(dict.fromkeys(given)))
        kept, too_common, notice = select_words(
            census,
            is_stop=self._stop_test(census.kind),
            min_df=self.min_df,
            max_df=self.max_df,
            max_words=self.max_words and max(0, self.max_words - len(self.vocabulary_)),
            settled=schema.names,
        )
        if is_first and not census.of_words(kept).uses.any():
            reasons = [" ", notice] if notice else []
            raise InputError("The documents hold no words to model.", *reasons, code="no_words")
        told = Schema.of(list(left_out), left_out=dict(enumerate(left_out.values()))).notices()
        self._notify(*told, *[notice] if notice and is_first else [])
        names = schema.names + kept + too_common
        schema = Schema.of(names, COUNT, left_out=schema.left_out)
        self._set_schema(schema.without(range(len(names) - len(too_common), len(names)), "common"))

    def _stop_test(self, kind: str) -> Callable[[str], bool]:
        options = self.stop_words, self.language
        return stop_test(*options, self._tokeniser, kind, as_counted=True)

    def _note_other_words(self, census: Census) -> None:
        """Count the words that are left out, for `score`."""
        if (before := self._other_words) is None:
            return
        uses = pd.Series(census.uses, pd.Index(census.words, dtype=object))
        uses = uses[~uses.index.isin(self.vocabulary_) & (uses > 0)]
        is_common = (uses >= NAMED_USES) | uses.index.isin(list(before["common"]))
        self._other_words = {
            "common": dict(Counter(before["common"]) + Counter(uses[is_common].to_dict())),
            "rare_tokens": before["rare_tokens"] + int(uses[~is_common].sum()),
            "rare_words": before["rare_words"] + int((~is_common).sum()),
        }

    def _add_documents(self, corpus: Corpus, given: list[str] | None = None) -> None:
        """New words go after the old, and new documents too, so earlier tokens keep their place."""
        self._admit_words(census := Census.of(corpus), given, corpus.left_out)
        self._note_other_words(census)
        old, added = self._counts, corpus.counts_of(self.vocabulary_)
        check_size(n_tokens := int(old.sum()) + int(added.sum()))
        require_memory(
            BYTES_PER_TOKEN * n_tokens * self._n_chains(), f"a corpus of {n_tokens:,} words"
        )
        self._counts = sparse.vstack([_widened(old, added.shape[1]), added], format="csr")
        self._frequencies = self._counts.sum(axis=0)
        self._spread = np.bincount(self._counts.indices, minlength=added.shape[1])
        self._repeats = repeat_counts(self._counts)
        new = Passages.of(corpus.owners, added.sum(axis=1))
        self._add_rows(new, corpus.names, corpus.excerpts)
        self._tell_of_empty(new, "the prior" if corpus.embeddings is None else "their embeddings")

    def _add_rows(self, new: Passages, names: list[str] | None, excerpts: list[str] | None) -> None:
        n_old, old = len(self.document_names_), self._passages
        self._lengths = np.concatenate([old.lengths, new.lengths])
        self._passages = Passages(np.concatenate([old.owners, n_old + new.owners]), self._lengths)
        names = names or numbered(n_old, n_old + new.n_documents)
        self.document_names_ = self.document_names_ + names
        self._excerpts = self._excerpts + (excerpts or [""] * len(new.lengths))

    def _tell_of_empty(self, new: Passages, source: str) -> None:
        if n_empty := int((new.total(new.lengths) == 0).sum()):
            text = (
                f"Documents with no words to model: {n_empty:,} of {new.n_documents:,}. "
                f"What is reported for them comes from {source} alone."
            )
            self._notify(Message(text, code="empty_documents", count=n_empty))

    def _encode(
        self, X: object, is_embedded: NDArray[np.bool_] | None = None
    ) -> tuple[sparse.csr_array, Passages]:
        """Unseen documents' passages as counts of `vocabulary_`. Other words are left out.

        A passage that `is_embedded` can be placed without any word.
        """
        corpus = self._read(X)
        counts = corpus.counts_of(self.vocabulary_)
        passages = Passages.of(corpus.owners, counts.sum(axis=1))
        known, written = passages.total(passages.lengths), passages.total(corpus.counts.sum(axis=1))
        strange = (known == 0) & (written > 0)
        if is_embedded is not None:
            strange &= passages.total(is_embedded.astype(np.int64)) == 0
        if strange.any():
            warn(
                f"Documents that share no word with the model: {strange.sum():,} of "
                f"{len(strange):,}, first document {strange.argmax() + 1}. It can say little.",
                code="no_shared_words",
                row=int(strange.argmax()),
            )
        return counts, passages

    def _count_unknown(self, corpus: Corpus) -> sparse.csr_array:
        """Counts of the words that are neither in `vocabulary_` nor left out on purpose.

        The model cannot tell them apart, so each document's come in its first columns.
        """
        settled = self._schema.names
        limits: dict[str, Any] = {"min_df": 0, "max_df": None, "max_words": None}
        unknown = select_words(
            Census.of(corpus), is_stop=self._stop_test(corpus.kind), settled=settled, **limits
        ).kept
        counts = corpus.counts_of(unknown if self.vocabulary is None else [])
        distinct = np.diff(counts.indptr)
        cells = counts.data, count_earlier(distinct), counts.indptr
        return sparse.csr_array(cells, (len(corpus), distinct.max()))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = tags.input_tags.allow_nan = True
        return tags


def known_words(model: TextModel, X: Any) -> NDArray[np.int64]:
    """How many of each document's tokens the model knows."""
    corpus = model._read(X)
    lengths = corpus.counts_of(model.vocabulary_).sum(axis=1)
    return Passages.of(corpus.owners, lengths).total(lengths)


def _of_absent_entries(given: list[str] | None, words: list[str] | None) -> list[Message]:
    found = set(words or ())
    if words is None or not (absent := [word for word in given or () if word not in found]):
        return []
    text = f" has entries that match nothing in the documents: {list_names(absent)}."
    return [Message(Option("vocabulary"), text, code="never_matches", option="vocabulary")]


def _widened(counts: sparse.csr_array, width: int) -> sparse.csr_array:
    return sparse.csr_array((counts.data, counts.indices, counts.indptr), (counts.shape[0], width))


def numbered(first: int, end: int) -> list[str]:
    return [str(i) for i in range(first, end)]
