"""One word for the several ways in which a language spells it."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from latentia.data.corpus import Corpus

_GREEK = {letter: unicodedata.normalize("NFD", letter)[0] for letter in "άέήίόύώϊϋΐΰ"}
_ARABIC = dict.fromkeys("أإآٱ", "ا") | dict.fromkeys("ىیې", "ي") | {"ک": "ك", "ة": "ه", "ۀ": "ه"}
_LETTERS = _GREEK | _ARABIC | {"ё": "е", "ş": "ș", "ţ": "ț", "œ": "oe", "\u02bc": "'", "ँ": "ं"}
# Marks that writers may or may not add: Arabic's vowels and stretched letters, Hebrew's points,
# Cyrillic's stress, Devanagari's dot, and the joiners of Persian and Indian scripts.
_OPTIONAL_MARKS = [*range(0x64B, 0x660), 0x640, 0x670, *range(0x591, 0x5C8), 0x301, 0x93C]
_SAME = str.maketrans(_LETTERS) | dict.fromkeys([*_OPTIONAL_MARKS, 0x200C, 0x200D])
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})
_BRITISH = re.compile(r"(?<=[a-z]{3}[iy])s(?=e[sdr]?$|ing$|ation)|(?<=[a-z]{3}o)u(?=r)")


def spelling_key(word: str, languages: Collection[str]) -> str:
    """The same for all spellings of a word, such as "straße" and "strasse"."""
    key = word if word.isascii() else word.translate(_SAME).casefold()
    if "de" in languages:
        key = key.translate(_UMLAUTS)
    if "en" in languages:
        key = _BRITISH.sub(lambda letter: "z" * (letter[0] == "s"), key)
    return key


def with_usual_spellings(corpus: Corpus, known: Sequence[str]) -> Corpus:
    """Text's counts, with each word's spellings added up under a known one, or else the commonest.

    Words that are both known stay apart. So do the user's own tokens.
    """
    tokeniser = corpus.tokeniser
    if corpus.kind != "text" or tokeniser is None or tokeniser.rule != "words" or not corpus.words:
        return corpus
    by_use = np.argsort(-corpus.counts.sum(axis=0), kind="stable")
    keys = {word: spelling_key(word, tokeniser.languages) for word in (*known, *corpus.words)}
    usual: dict[str, str] = {}
    for word in (*known, *(corpus.words[j] for j in by_use)):
        usual.setdefault(keys[word], word)
    settled = set(known)
    words = [word if word in settled else usual[keys[word]] for word in corpus.words]
    if words == corpus.words:
        return corpus
    distinct = list(dict.fromkeys(words))
    return replace(corpus, counts=replace(corpus, words=words).counts_of(distinct), words=distinct)
