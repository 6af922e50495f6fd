"""From a string to its words, in any script."""

import html
import re
import unicodedata
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import count, pairwise
from math import log

import numpy as np
import regex
from scipy import sparse

from latentia.core.messages import InputError, Option

HAN = "\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U000323af"
_HIRAGANA, _KATAKANA, _HANGUL = "\u3041-\u30a0", "\u30a1-\u30fa\u30fc-\u30ff", "\uac00-\ud7a3"
_UNSPACED = HAN + _HIRAGANA + _KATAKANA
_MARKUP = re.compile(
    r"</?[a-z][a-z0-9]*(?:\s+[\w:-]+\s*=[^<>]*|\s*/?)>|<![^<>]*>"  # tags and comments
    r"|(?:https?://|ftp://|www\.)[!-;=?-~]+|(?<![\w.+-])[\w.+-]+@[\w-]+\.[\w.-]+",  # addresses
    re.ASCII | re.IGNORECASE,
)
_SCRIPTS = re.compile(r"<(script|style)\b[^<>]*>[^<]*(?:<(?!/?\1)[^<]*)*</\1>", re.IGNORECASE)
_NUMBER = re.compile(r"[\d.,]+(?:st|nd|rd|th|s|m|bn|k)?")
HIRAGANA_RUN = re.compile(f"[{_HIRAGANA}]+")  # mostly the grammar of Japanese
_SYLLABLE = re.compile(f"[{HAN}{_HANGUL}]")
_ELISION = re.compile(  # as in French, Italian and Catalan: l'eau is l' and eau
    r"\b([cdjlmnst]|un|(?:jus|lors|puis|quoi|quel|pres)?qu|(?:[ad]a?|de|ne|su|co|que)ll|quest"
    r"|tutt|senz|anch|co[ms]|dov|sant|mezz|nessun)'(?=[aeiouyhà-æè-ïò-öù-üœ])"
)
# The next line goes on with a word, and not with a name as after "Baden-".
_BROKEN_WORD = regex.compile(
    r"(?<=\p{L})[-\u00ad\u2010\u00ac][ \t]*\r?\n[ \t]*(?=\p{Ll})"
    r"|(?<=\p{Lu}{2})[-\u00ad\u2010\u00ac][ \t]*\r?\n[ \t]*(?=\p{Lu}{2})"
)
# Signs such as © and arrows are emoji only if they ask to be drawn as pictures.
_EMOJI = regex.compile(
    r"(?=[^\0-\u25ff])(?=\p{ExtPict}|\p{RI})\X|(?=\p{Emoji_Presentation}|\p{ExtPict}\ufe0f)\X"
)
_EMOJI_STYLE = re.compile("[\ufe0e\ufe0f\U0001f3fb-\U0001f3ff]")  # and skin tones
_DICTIONARY_SCRIPTS = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]+")  # Thai, Lao, ...
_UNSEEN = re.compile("[\u00ad\u200e\u200f\u2060\ufeff]")  # soft hyphens, and marks of direction

MIN_PHRASE_DOCUMENTS, MIN_PHRASE_NPMI = 5, 0.5


def normalise(text: str) -> str:
    """One spelling for characters that differ only in case or in how they are encoded."""
    if text.isascii():
        return text.lower()
    text = unicodedata.normalize("NFKC", text.replace("\u2122", " ")).lower()  # or ™ would be tm
    # NFKC takes apart a vowel of Thai and of Lao, which their dictionaries have as one character.
    text = text.replace("\u0e4d\u0e32", "\u0e33").replace("\u0ecd\u0eb2", "\u0eb3")
    return _UNSEEN.sub("", text.replace("\u2019", "'"))


def _spaced_words(run: re.Match[str]) -> str:
    """Thai, Lao, Burmese and Khmer put no spaces between words, so ICU's dictionaries find them."""
    from icu4py.breakers import WordBreaker

    return f" {' '.join(WordBreaker(run[0], 'th'))} "


@cache
def _word_pattern(basic: bool) -> re.Pattern[str]:
    """The first group is a word, and the second a run of characters that may hold several."""
    # `\w` leaves out combining marks, which are the vowels of Hindi and many other scripts.
    marks = "".join(chr(c) for c in range(0x300, 0x10000) if unicodedata.category(chr(c))[0] == "M")
    letter, either = rf"[^\W\d_{_UNSPACED}]", rf"[^\W_{_UNSPACED}]"
    inside = rf"{either}|[{marks}]|['\u200c\u200d](?={letter})"
    if basic:
        return re.compile(rf"({letter}(?:{inside})+)|([{_UNSPACED}]+)")
    codes = r"(?<=\d)[.,](?=\d)|(?<=[a-z])-(?=\d{1,2}\b)"  # e78.5, covid-19
    word = rf"{either}(?:{inside}|{codes})*(?:(?<=[a-z])(?:\+\+|#)(?!\w))?"
    return re.compile(rf"({word}|[{_KATAKANA}]+|[{_HIRAGANA}]+)|([{HAN}]+)")


@dataclass(frozen=True)
class Tokeniser:
    """How a model cuts text. It is settled by the first documents, and then kept."""

    # "words"; "whitespace"; "function", the user's; or "basic", which knows no markup, codes or
    # short words, and gives only pairs of Chinese and Japanese characters
    rule: str = "words"
    languages: tuple[str, ...] = ()
    segmented: bool = False  # whether a run of Chinese characters is one word
    numbers: bool = False  # whether numbers are words, as in lists of codes
    terms: dict[tuple[str, ...], str] = field(default_factory=dict)  # pieces that make one token
    function: Callable[[str], Iterable[str]] | None = None

    def __call__(self, document: str | Sequence[str]) -> list[str]:
        """The tokens of a text, or of a list of tokens, in which only `terms` are joined."""
        is_text = isinstance(document, str)
        pieces = self.pieces(document) if isinstance(document, str) else list(document)
        is_word = self.is_word if is_text and self.rule == "words" else None
        if not self.terms:
            return pieces if is_word is None else [*filter(is_word, pieces)]
        tokens, i = [], 0
        while i < len(pieces):
            runs = (tuple(pieces[i : i + n]) for n in self._term_lengths.get(pieces[i], ()))
            if run := next((run for run in runs if run in self.terms), ()):
                tokens.append(self.terms[run])
            elif is_word is None or is_word(pieces[i]):
                tokens.append(pieces[i])
            i += len(run) or 1
        return tokens

    @cached_property
    def _term_lengths(self) -> dict[str, list[int]]:
        """For each piece that begins a term, those terms' lengths, longest first."""
        lengths: dict[str, set[int]] = {}
        for run in self.terms:
            lengths.setdefault(run[0], set()).add(len(run))
        return {first: sorted(found, reverse=True) for first, found in lengths.items()}

    def is_word(self, piece: str) -> bool:
        """Single letters are not, and numbers only in lists of codes."""
        if piece[0].isdigit() and _NUMBER.fullmatch(piece):
            return self.numbers
        return len(piece) > 1 or bool(_SYLLABLE.match(piece) or _EMOJI.match(piece))

    def pieces(self, text: str) -> list[str]:
        """Everything that could be a token, in order."""
        if self.rule == "whitespace":
            return text.split()
        if self.rule == "function":
            return self._by_function(text)
        if self.rule == "basic":
            return _basic_words(text)
        return [piece for chunk in self._chunks(text) for piece in self._pieces_of(chunk)]

    def count(self, documents: Sequence[str | Sequence[str]]) -> tuple[sparse.csr_array, list[str]]:
        """(documents, tokens) counts, and the tokens in the order in which they first come."""
        if self.rule != "words" or self.terms or not all(isinstance(d, str) for d in documents):
            return _tally(map(self, documents))
        # What lies between two spaces recurs, so each such chunk is cut only once.
        by_chunk, chunks = _tally(self._chunks(str(text)) for text in documents)
        by_token, tokens = _tally(filter(self.is_word, self._pieces_of(c)) for c in chunks)
        return by_chunk @ by_token, tokens

    def _chunks(self, text: str) -> list[str]:
        """What lies between spaces, once the text is cleaned and normalised."""
        text = html.unescape(_SCRIPTS.sub(" ", text))
        if any(sign in text for sign in ("<", "@", "://")) or "www." in text.lower():
            text = _MARKUP.sub(" ", text)
        if "\n" in text:
            text = _BROKEN_WORD.sub("", text)
        if "tr" in self.languages:  # its capital I has no dot, and endings follow an apostrophe
            text = re.sub(r"(?<=\w)['\u2019]\w+", "", text.replace("I", "\u0131"))
        text = normalise(text.replace("\u0130", "i"))
        if "'" in text:
            text = _ELISION.sub(r"\1 ", text)
        if not text.isascii():
            text = _DICTIONARY_SCRIPTS.sub(_spaced_words, _EMOJI.sub(r" \g<0> ", text))
        return text.split()

    def _pieces_of(self, chunk: str) -> list[str]:
        if chunk.isascii() and chunk.isalpha():  # most are, and the pattern is slow
            return [chunk]
        if _EMOJI.match(chunk):
            return [*filter(None, [_EMOJI_STYLE.sub("", chunk)])]
        pieces = []
        for word, run in _word_pattern(basic=False).findall(chunk):
            if word or self.segmented:
                pieces.append(run or word.removesuffix("'s"))
            else:  # each character, and each pair of neighbours
                pieces += [run[i // 2 : (i + 3) // 2] for i in range(2 * len(run) - 1)]
        return pieces

    def run_of(self, entry: str) -> tuple[str, ...]:
        """The pieces that a listed word or phrase has in a text. None, if it can never occur."""
        pieces = self.pieces(entry)
        return (normalise(entry),) if normalise(entry) in pieces else tuple(pieces)

    def _by_function(self, text: str) -> list[str]:
        if self.function is None:
            raise InputError(
                "This model cuts text with a function, which its file could not hold. Give it "
                "lists of tokens, or the same function: ",
                Option("tokenizer", call="set_params(tokenizer=...)"),
                ".",
                code="no_tokenizer",
            )
        found = self.function(text)
        tokens = list(found) if isinstance(found, Iterable) and not isinstance(found, str) else None
        if tokens is None or not all(isinstance(token, str) for token in tokens):
            cause = f" must return a list of strings, but gave {(tokens or found)!r:.80}."
            raise InputError(Option("tokenizer"), cause, code="bad_option", option="tokenizer")
        return tokens


def _tally(rows: Iterable[Iterable[str]]) -> tuple[sparse.csr_array, list[str]]:
    """How often each row has each string, and the strings. No row is kept longer than it takes."""
    column: defaultdict[str, int] = defaultdict(count().__next__)
    columns, ends = array("i"), array("q", [0])
    for row in rows:
        columns.extend(map(column.__getitem__, row))
        ends.append(len(columns))
    cells = np.ones(len(columns), np.int32), np.array(columns, np.int32), np.array(ends)
    return sparse.csr_array(cells, (len(ends) - 1, len(column))), [*map(str, column)]


def _basic_words(text: str) -> list[str]:
    tokens = []
    for word, run in _word_pattern(basic=True).findall(normalise(text)):
        if run:
            tokens += [run[i : i + 2] for i in range(max(1, len(run) - 1))]
        elif len(word := word.removesuffix("'s")) > 1:
            tokens.append(word)
    return tokens


def collocations(
    documents: list[list[str]], may_join: Callable[[str], bool]
) -> list[tuple[str, str]]:
    """Neighbours that meet in several documents, and far more often than by chance.

    The measure is Bouma's (2009) normalised pointwise mutual information.
    """
    singles = Counter(piece for pieces in documents for piece in pieces)
    pairs = Counter(pair for pieces in documents for pair in pairwise(pieces))
    spread = Counter(pair for pieces in documents for pair in set(pairwise(pieces)))
    n, found = singles.total(), []
    for (a, b), together in pairs.items():
        if spread[a, b] >= MIN_PHRASE_DOCUMENTS and a != b and may_join(a) and may_join(b):
            association = log(n * together / (singles[a] * singles[b]))
            if association >= MIN_PHRASE_NPMI * log(n / together):
                found.append((a, b))
    return found
