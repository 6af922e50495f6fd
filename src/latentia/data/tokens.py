"""From a string to its words, in any script."""

import re
import unicodedata
from functools import cache

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

# scikit-learn's list holds some words that are subjects in their own right, and lacks these others.
_SUBJECTS = "amount bill cry detail empty fill fire front interest mill name system thick thin top"
_FILLERS = """
    aren't can't couldn't did didn't does doesn't doing don't hadn't hasn't haven't having he'd
    he'll i'd i'll i'm i've isn't just let said says shall she'd she'll shouldn't theirs they'd
    they'll they're they've wasn't we'd we'll we're we've weren't won't wouldn't you'd you'll
    you're you've
"""
ENGLISH = (ENGLISH_STOP_WORDS - set(_SUBJECTS.split())) | set(_FILLERS.split())

_UNSPACED = "\u3041-\u30fa\u30fc-\u30ff\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U000323af"  # kana, Han
_SAME_WORD = str.maketrans({"\u2019": "'", "\u00ad": None})  # curly apostrophe, soft hyphen


@cache
def _word_pattern() -> re.Pattern[str]:
    # `\w` leaves out combining marks, which are the vowels of Hindi and many other scripts.
    marks = "".join(chr(c) for c in range(0x300, 0x10000) if unicodedata.category(chr(c))[0] == "M")
    letter = rf"[^\W\d_{_UNSPACED}]"
    rest = rf"(?:[^\W_{_UNSPACED}]|[{marks}]|['\u200c\u200d](?={letter}))+"
    return re.compile(rf"({letter}{rest})|([{_UNSPACED}]+)")


def normalise(text: str) -> str:
    """One spelling for characters that differ only in case or in how they are encoded."""
    return unicodedata.normalize("NFKC", text).translate(_SAME_WORD).lower()


def tokenise(text: str) -> list[str]:
    """Lower-case words that start with a letter and have at least two characters.

    Chinese and Japanese, which have no spaces, give overlapping pairs of characters.
    """
    tokens = []
    for word, run in _word_pattern().findall(normalise(text)):
        if run:
            tokens += [run[i : i + 2] for i in range(max(1, len(run) - 1))]
        elif len(word := word.removesuffix("'s")) > 1:
            tokens.append(word)
    return tokens
