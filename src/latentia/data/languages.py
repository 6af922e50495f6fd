"""Stop lists, and which of them suits a corpus."""

from collections import Counter
from functools import cache
from typing import Any

import stopwordsiso
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from latentia.core.options import bad_option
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

# Stopwords ISO's English list has words such as "computer" and "research", so scikit-learn's is
# used. That too holds some subjects in their own right, and lacks these others.
_SUBJECTS = "amount bill cry detail empty fill fire front interest mill name system thick thin top"
_FILLERS = """
    aren't can't couldn't did didn't does doesn't doing don't hadn't hasn't haven't having he'd
    he'll i'd i'll i'm i've isn't just let said says shall she'd she'll shouldn't theirs they'd
    they'll they're they've wasn't we'd we'll we're we've weren't won't wouldn't you'd you'll
    you're you've
"""
ENGLISH = (ENGLISH_STOP_WORDS - set(_SUBJECTS.split())) | set(_FILLERS.split())

# A list is taken to fit if this many of its words occur, and make up this share of the text.
MIN_STOP_WORDS, MIN_STOP_SHARE = 4, 0.04


@cache
def stop_list(code: str) -> frozenset[str]:
    return ENGLISH if code == "en" else frozenset(map(normalise, stopwordsiso.stopwords(code)))


def language_codes(language: Any) -> tuple[str, ...]:
    """From a code, an English name, a list of them, or None."""
    known = {name.lower(): code for code, name in NAMES.items()} | {code: code for code in NAMES}
    given = language if isinstance(language, list | tuple) else [language] * (language is not None)
    if not all(isinstance(name, str) and name.lower() in known for name in given):
        raise bad_option("language", f"'auto', None, or among {', '.join(sorted(NAMES))}", language)
    return tuple(known[name.lower()] for name in given)


def likely_languages(words: Counter[str]) -> tuple[str, ...]:
    """The language whose stop list covers most of the text, and any other that covers much more.

    A second language must add half as much again, since neighbours share many short words.
    """
    found: list[str] = []
    left, needed = set(words), MIN_STOP_SHARE * words.total()
    while True:
        hits = {code: left & stop_list(code) for code in NAMES}
        hits["ja"] |= set(filter(HIRAGANA_RUN.fullmatch, left))
        covered = {
            code: sum(words[word] for word in hit) * (len(hit) >= MIN_STOP_WORDS)
            for code, hit in hits.items()
        }
        best = max(covered, key=covered.__getitem__)
        if covered[best] <= needed:
            return tuple(found)
        found.append(best)
        left, needed = left - hits[best], max(needed, covered[best] / 2)
