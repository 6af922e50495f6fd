"""Which words a model keeps: how its text is cut, its stop words, and limits of frequency."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from latentia.core.messages import Message, Option, list_names
from latentia.core.options import bad_option, check_whole
from latentia.data.corpus import Corpus
from latentia.data.languages import (
    NAMES,
    as_function_word,
    is_function_word,
    language_codes,
    likely_languages,
    with_function_words_apart,
)
from latentia.data.spellings import spelling_key, with_usual_spellings
from latentia.data.tokens import HAN, Tokeniser, collocations, normalise

SAMPLED_DOCUMENTS, SAMPLED_CHARACTERS = 1000, 1000  # by which the text's kind is judged
LONGEST_WORD, SEGMENTED_SHARE = 4, 0.8  # Chinese in such short runs is already cut into words
CODES_SHARE = 0.3  # with so many numbers, they are the words
NOTABLE_SHARE = 0.02
_HAN_RUN = re.compile(f"[{HAN}]+")


class Selection(NamedTuple):
    kept: list[str]
    too_common: list[str]
    notice: Message | None  # what was left out, if anything was


class Census(NamedTuple):
    """All that the choice of a vocabulary needs to know of some documents."""

    words: list[str]  # distinct
    spread: NDArray[np.int64]  # how many documents have each
    uses: NDArray[np.int64]
    n_documents: int
    kind: str  # as in a `Corpus`
    tokeniser: Tokeniser | None  # None for a matrix

    @staticmethod
    def of(corpus: Corpus) -> "Census":
        words = list(dict.fromkeys(corpus.words or []))
        counts = corpus.counts if len(words) == corpus.counts.shape[1] else corpus.counts_of(words)
        spread, uses = np.bincount(counts.indices, minlength=len(words)), counts.sum(axis=0)
        return Census(words, spread, uses, len(corpus), corpus.kind, corpus.tokeniser)

    @staticmethod
    def total(parts: list["Census"]) -> "Census":
        words = list(dict.fromkeys(word for part in parts for word in part.words))
        aligned = [part.of_words(words) for part in parts]
        spread, uses = np.sum([(part.spread, part.uses) for part in aligned], axis=0)
        n_documents = sum(part.n_documents for part in parts)
        return Census(words, spread, uses, n_documents, parts[0].kind, parts[0].tokeniser)

    def of_words(self, words: list[str]) -> "Census":
        """As if the documents were a matrix with these columns."""
        places = pd.Index(self.words, dtype=object).get_indexer(words)
        spread, uses = (np.append(values, 0)[places] for values in (self.spread, self.uses))
        return Census(words, spread, uses, self.n_documents, "counts", None)

    def usual_spellings(self, tokeniser: Tokeniser, known: list[str]) -> list[str]:
        """The known words, and the commonest spelling of each other one."""
        totals = sparse.csr_array(self.uses[None])
        whole = Corpus(totals, self.words, kind=self.kind, tokeniser=tokeniser)
        return [*known, *(with_usual_spellings(whole, known).words or [])]


def word_list(name: str, words: Any) -> list[str]:
    """An option that lists words, or maps them to columns (scikit-learn), or back (gensim)."""
    if isinstance(words, str | bytes) or not isinstance(words, Collection):
        raise bad_option(name, "a list of words", words)
    if isinstance(words, Mapping):
        if all(isinstance(key, Integral) for key in words):
            if sorted(words) != list(range(len(words))):
                raise bad_option(name, "numbered from 0 without gaps", sorted(words)[:10])
            return [str(words[column]) for column in range(len(words))]
        words = sorted(words, key=words.__getitem__)
    return sorted(map(str, words)) if isinstance(words, set | frozenset) else [*map(str, words)]


def choose_tokeniser(
    corpus: Corpus, tokenizer: Any, language: Any, says_language: bool
) -> tuple[Tokeniser, list[Message]]:
    """How to cut these documents, and what the user should know of it."""
    is_auto = isinstance(language, str) and language == "auto"
    tokeniser = Tokeniser(languages=() if is_auto else language_codes(language))
    if callable(tokenizer):
        return replace(tokeniser, rule="function", function=tokenizer), []
    if tokenizer is not None:
        if not isinstance(tokenizer, str) or tokenizer != "whitespace":
            raise bad_option("tokenizer", "None, 'whitespace' or a function", tokenizer)
        return replace(tokeniser, rule="whitespace"), []
    if corpus.kind != "text" or not corpus.documents:
        return tokeniser, []

    every = 1 + len(corpus) // SAMPLED_DOCUMENTS
    texts = [text[:SAMPLED_CHARACTERS] for text in corpus.documents[::every]]
    sample = "\n".join(texts)
    runs = np.array([len(run) for run in _HAN_RUN.findall(sample)])
    segmented = bool(len(runs) and runs[runs <= LONGEST_WORD].sum() >= SEGMENTED_SHARE * runs.sum())
    documents = [*map(replace(tokeniser, segmented=segmented).pieces, texts)]
    pieces = Counter(piece for document in documents for piece in document)
    if is_auto:
        telling = [Counter(w for w in words if len(w) > 1 or w > "\u0400") for words in documents]
        tokeniser = replace(tokeniser, languages=likely_languages(telling))
    numbers = sum(n for w, n in pieces.items() if w[0].isdigit() and not tokeniser.is_word(w))
    tokeniser = replace(
        tokeniser, segmented=segmented, numbers=numbers > CODES_SHARE * pieces.total()
    )

    notices = [_language_notice(tokeniser.languages)] if is_auto and says_language else []
    advice = [
        "To cut words otherwise, use ",
        Option("tokenizer", "whitespace"),
        " on text cut beforehand.",
    ]
    stops = stop_test("auto", "auto", tokeniser, "text")
    lost = Counter(
        {w: n for w, n in pieces.items() if not (tokeniser.is_word(w) or stops(w) or w in "ai")}
    )
    if lost.total() > NOTABLE_SHARE * pieces.total():
        examples = ", ".join(word for word, _ in lost.most_common(4))
        text = f"Numbers and single letters, such as {examples}, are not taken as words. "
        notices.append(Message(text, *advice, code="short_words"))
    if not segmented and runs.sum() > NOTABLE_SHARE * len(sample):
        text = "Chinese without spaces is read as single characters and pairs of them. "
        notices.append(Message(text, *advice, code="unspaced"))
    return tokeniser, notices


def _language_notice(codes: tuple[str, ...]) -> Message:
    names = " and ".join(NAMES[code] for code in codes)
    found = f"The text looks {names}, whose stop words are left out. "
    if not codes:
        found = "The language is unclear, so English stop words are left out. "
    return Message(
        found,
        "To choose, use ",
        Option("language", (*codes, "en")[0]),
        " or the like.",
        code="language",
        languages=list(codes),
    )


def with_terms(
    tokeniser: Tokeniser, option: str, entries: list[str], name: Callable[[str], str] = str
) -> tuple[Tokeniser, list[Message]]:
    """So that each entry is one token, with this `name`, however it is written in the text."""
    terms, runs = dict(tokeniser.terms), {entry: tokeniser.run_of(entry) for entry in entries}
    plain = {run for entry, run in runs.items() if run == (name(entry),)}
    for entry, run in runs.items():
        if run and not (run in plain and tokeniser.is_word(run[0])):
            terms.setdefault(run, run[0] if run in plain else name(entry))
    hopeless = [repr(entry) for entry, run in runs.items() if not run]
    text = f" has entries that can never match, as they hold no word: {list_names(hopeless)}."
    notices = [Message(Option(option), text, code="never_matches", option=option)]
    return replace(tokeniser, terms=terms), notices if hopeless else []


def with_collocations(
    tokeniser: Tokeniser, documents: list[Any], is_stop: Callable[[str], bool]
) -> Tokeniser:
    def may_join(piece: str) -> bool:
        is_part = not tokeniser.segmented and _HAN_RUN.fullmatch(piece)
        return tokeniser.is_word(piece) and not is_stop(piece) and not is_part

    cut = [tokeniser.pieces(d) if isinstance(d, str) else d for d in documents]
    found = {pair: "_".join(pair) for pair in collocations(cut, may_join)}
    return replace(tokeniser, terms=found | tokeniser.terms)


def stop_test(
    stop_words: Any, language: Any, tokeniser: Tokeniser, kind: str, *, as_counted: bool = False
) -> Callable[[str], bool]:
    """Whether a word is a stop word. Unasked, only those of text that Latentia cuts are.

    `as_counted` tests the words of `counted_words`, where several languages' lists have already
    been applied document by document.
    """
    if not isinstance(stop_words, str):
        entries = [] if stop_words is None else word_list("stop_words", stop_words)
        languages = tokeniser.languages
        listed = {spelling_key(normalise(entry), languages) for entry in entries}
        return lambda word: bool(listed) and spelling_key(normalise(word), languages) in listed
    if stop_words not in ("auto", "english"):
        raise bad_option("stop_words", "'auto', 'english', None or a list", stop_words)
    if as_counted and _has_several_lists(stop_words, tokeniser, kind):
        return lambda word: word == as_function_word(word[1:-1])
    codes = tokeniser.languages
    if stop_words == "english":
        codes = ("en",)
    elif isinstance(language, str) and language == "auto":
        codes = (codes or ("en",)) if _is_ours(tokeniser, kind) else ()
    is_unspaced = kind == "text" and not tokeniser.segmented and tokeniser.rule == "words"

    def is_stop(word: str) -> bool:
        if is_unspaced and len(word) == 1 and _HAN_RUN.match(word):
            return False  # it may be a part of another word
        return any(is_function_word(normalise(word), code) for code in codes)

    return is_stop


def _has_several_lists(stop_words: object, tokeniser: Tokeniser, kind: str) -> bool:
    is_auto = isinstance(stop_words, str) and stop_words == "auto"
    return is_auto and kind == "text" and tokeniser.rule == "words" and len(tokeniser.languages) > 1


def counted_words(corpus: Corpus, stop_words: object, known: list[str]) -> Corpus:
    """Text's counts as a model takes them: one spelling for each word, preferably a known one."""
    corpus, tokeniser = with_usual_spellings(corpus, known), corpus.tokeniser
    if tokeniser is None or not _has_several_lists(stop_words, tokeniser, corpus.kind):
        return corpus
    return with_function_words_apart(corpus, tokeniser.languages)


def _is_ours(tokeniser: Tokeniser | None, kind: str) -> bool:
    return kind == "text" and tokeniser is not None and tokeniser.rule in ("words", "basic")


def _documents(name: str, limit: Any, n_documents: int) -> float:
    """A whole number counts documents, and a float is a share of them."""
    if isinstance(limit, Integral):
        check_whole(name, limit, least=0)
        return int(limit)
    if isinstance(limit, Real) and 0 <= float(limit) <= 1:
        return round(float(limit) * n_documents, 9)
    raise bad_option(name, "a number of documents or a share from 0 to 1", limit)


def _usual_min_df(census: Census) -> int:
    if not _is_ours(census.tokeniser, census.kind) or (n := census.n_documents) < 50:
        return 0
    return 2 if n < 500 else 3 if n < 5000 else 5


def select_words(
    census: Census,
    *,
    is_stop: Callable[[str], bool],
    min_df: float | None,
    max_df: float | None,
    max_words: int | None,
    settled: Collection[str] = (),
) -> Selection:
    """The words to keep, other than those `settled` by earlier documents.

    Only raw text is filtered unasked. A matrix keeps the order of its columns; others are sorted.
    """
    n, words, spread = census.n_documents, census.words, census.spread
    fewest = _usual_min_df(census) if min_df is None else _documents("min_df", min_df, n)
    most = n if max_df is None else _documents("max_df", max_df, n)

    settled = set(settled)
    undecided = np.array([word not in settled for word in words], bool)
    stopped = undecided & np.array([is_stop(word) for word in words], bool)
    common = undecided & ~stopped & (spread > most)
    allowed = undecided & ~stopped & ~common
    if min_df is None and not settled and not (allowed & (spread >= fewest)).any():
        fewest = 0
    rare = allowed & (spread < fewest)
    kept = np.flatnonzero(allowed & ~rare)
    by_use = kept[np.argsort(-census.uses[kept], kind="stable")]
    chosen = [words[i] for i in np.sort(by_use[:max_words])]

    reasons = {
        "stop_words": (stopped.sum(), "on the stop list"),
        "min_df": (rare.sum(), f"in fewer than {np.ceil(fewest):.0f} documents"),
        "max_df": (common.sum(), f"in more than {np.floor(most):.0f} documents"),
        "max_words": (len(kept) - len(chosen), "past the limit"),
    }
    parts: list[Any] = []
    for option, (number, why) in reasons.items():
        if number:
            parts += [", " * bool(parts), f"{number:,} {why} (", Option(option), ")"]
    lead = f"Kept {len(chosen):,} of {undecided.sum():,} words. Left out: "
    return Selection(
        chosen if census.tokeniser is None else sorted(chosen),
        [words[i] for i in np.flatnonzero(common)],
        Message(lead, *parts, ".", code="words_left_out") if parts else None,
    )
