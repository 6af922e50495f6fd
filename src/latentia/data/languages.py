"""Lists of function words, and which of them suit each document."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache
from importlib.resources import files

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from latentia.core.options import bad_option
from latentia.data.corpus import Corpus
from latentia.data.spellings import spelling_key
from latentia.data.tokens import HIRAGANA_RUN, normalise

_NAMES = """
    en English af Afrikaans ar Arabic bg Bulgarian bn Bengali br Breton ca Catalan cs Czech
    da Danish de German el Greek eo Esperanto es Spanish et Estonian eu Basque fa Persian
    fi Finnish fr French ga Irish gl Galician gu Gujarati ha Hausa he Hebrew hi Hindi hr Croatian
    hu Hungarian hy Armenian id Indonesian it Italian ja Japanese ko Korean ku Kurdish la Latin
    lt Lithuanian lv Latvian mr Marathi ms Malay nl Dutch no Norwegian pl Polish pt Portuguese
    ro Romanian ru Russian sk Slovak sl Slovenian so Somali st Sotho sv Swedish sw Swahili th Thai
    tl Tagalog tr Turkish uk Ukrainian ur Urdu vi Vietnamese yo Yoruba zh Chinese zu Zulu
"""
NAMES = dict(zip(_NAMES.split()[::2], _NAMES.split()[1::2], strict=True))

# scikit-learn's English list holds some subjects in their own right, and lacks these others.
_SUBJECTS = """
    amount bill bottom call cry describe detail empty fill fire front interest mill mine move name
    serious show side sincere system thick thin top
"""
_FILLERS = """
    aren't can't couldn't did didn't does doesn't doing don't hadn't hasn't haven't having he'd
    he'll i'd i'll i'm i've isn't just let said says shall she'd she'll shouldn't theirs they'd
    they'll they're they've wasn't we'd we'll we're we've weren't won't wouldn't you'd you'll
    you're you've
"""
ENGLISH = (ENGLISH_STOP_WORDS - set(_SUBJECTS.split())) | set(_FILLERS.split())

# A list is taken to fit if this many of its words occur, and make up this share of the text.
MIN_STOP_WORDS, MIN_STOP_SHARE = 4, 0.04
# A further language must lead in this share of the documents, and fill this share of their text.
MINORITY_SHARE, MINORITY_STOP_SHARE = 0.01, 0.15
STRAY_SHARE = 0.1  # of a function word's uses: so few, outside its language, are quotations


@cache
def _lists() -> dict[str, str]:
    text = files("latentia.data").joinpath("function_words.txt").read_text("utf-8")
    return dict(re.findall(r"^\[(\w+)\]$([^[]*)", text, re.MULTILINE))


@cache
def stop_list(code: str) -> frozenset[str]:
    """A language's articles, pronouns, prepositions, conjunctions, particles and auxiliaries."""
    return ENGLISH if code == "en" else frozenset(normalise(_lists()[code]).split())


@cache
def _stop_keys(code: str) -> frozenset[str]:
    return frozenset(spelling_key(word, [code]) for word in stop_list(code))


def is_function_word(word: str, code: str) -> bool:
    """Whether a word in lower case is on this language's list, in any spelling."""
    is_grammar = code == "ja" and HIRAGANA_RUN.fullmatch(word) is not None
    return is_grammar or spelling_key(word, [code]) in _stop_keys(code)


def language_codes(language: object) -> tuple[str, ...]:
    """From a code, an English name, a list of them, or None."""
    known = {name.lower(): code for code, name in NAMES.items()} | {code: code for code in NAMES}
    given = language if isinstance(language, list | tuple) else [language] * (language is not None)
    names = [name.lower() if isinstance(name, str) else "" for name in given]
    if not known.keys() >= {*names}:
        raise bad_option("language", f"'auto', None, or among {', '.join(sorted(NAMES))}", language)
    return tuple(known[name] for name in names)


def likely_languages(documents: Sequence[Counter[str]]) -> tuple[str, ...]:
    """The language whose list covers most of the text, and any other that the documents hold.

    Neighbouring languages share many short words. So another counts only by the words that are
    left: if they add half as much again, or if they mark out some documents as its own.
    """
    words = Counter(word for document in documents for word in document.elements())
    keys = {word: spelling_key(word, ()) for word in words}
    listed = {
        code: {w for w in words if w in stop_list(code) or keys[w] in _stop_keys(code)}
        for code in NAMES
    }
    listed["ja"] |= set(filter(HIRAGANA_RUN.fullmatch, words))
    found: list[str] = []
    taken, needed = set[str](), MIN_STOP_SHARE * words.total()
    while True:
        left = {code: hits - taken for code, hits in listed.items()}
        covered = {code: _uses(words, hits) for code, hits in left.items()}
        fitting = (
            code
            for code in sorted(covered, key=covered.__getitem__, reverse=True)[:5]
            if len(left[code]) >= MIN_STOP_WORDS
            and (covered[code] > needed or _has_documents(left[code], taken, documents))
        )
        if (best := next(fitting, None)) is None:
            return tuple(found)
        found.append(best)
        taken, needed = taken | left[best], max(needed, covered[best] / 2)


def _uses(words: Counter[str], listed: Collection[str]) -> int:
    return sum(words[word] for word in words.keys() & listed)


def _has_documents(listed: set[str], taken: set[str], documents: Sequence[Counter[str]]) -> bool:
    """Whether enough documents are full of these words, rather than of those already taken."""
    n_documents = sum(
        len(words.keys() & listed) >= MIN_STOP_WORDS - 1
        and _uses(words, listed) > max(MINORITY_STOP_SHARE * words.total(), _uses(words, taken) / 2)
        for words in documents
    )
    return n_documents >= max(2, MINORITY_SHARE * len(documents))


def as_function_word(word: str) -> str:
    """The name under which a corpus in several languages counts a word's grammatical uses."""
    return f"({word})"


def with_function_words_apart(corpus: Corpus, languages: Sequence[str]) -> Corpus:
    """Counts in which a word is set apart only in the documents of a language that lists it.

    So the German "war" and "die" do not take the English ones with them.
    """
    words, cells = corpus.words or [], corpus.counts.tocoo()
    listed = np.array([[is_function_word(w, code) for code in languages] for w in words], bool)
    listed = listed.reshape(len(words), len(languages))
    # The first language leads by a word, so that one foreign-looking word changes nothing.
    n_listed = (corpus.counts > 0) @ listed.astype(np.int64)
    main = (n_listed + 1.5 * (np.arange(len(languages)) == 0)).argmax(axis=1)
    is_apart = listed[cells.col, main[cells.row]]
    for k in range(len(languages)):  # a document may also have passages in a second language
        is_further = listed[cells.col, k] & ~is_apart
        has_passage = np.bincount(cells.row, is_further, len(corpus)) >= MIN_STOP_WORDS
        is_apart |= is_further & has_passage[cells.row]
    other_uses = np.bincount(cells.col, cells.data * ~is_apart, len(words))
    is_apart |= (other_uses < STRAY_SHARE * corpus.counts.sum(axis=0))[cells.col]
    used, columns = np.unique(cells.col + len(words) * is_apart, return_inverse=True)
    names = [*words, *map(as_function_word, words)]
    counts = sparse.csr_array((cells.data, (cells.row, columns)), (len(corpus), len(used)))
    return replace(corpus, counts=counts, words=[names[j] for j in used])
