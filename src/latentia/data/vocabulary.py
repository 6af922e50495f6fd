"""Which words a model keeps: stop words and limits of frequency."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from latentia.core.messages import Message, Option
from latentia.core.options import bad_option, check_whole
from latentia.data.corpus import Corpus
from latentia.data.tokens import ENGLISH, normalise


class Selection(NamedTuple):
    kept: list[str]
    too_common: list[str]
    notice: Message | None  # what was left out, if anything was


def word_list(name: str, words: Any) -> list[str]:
    """An option that lists words. A mapping from word to column, as scikit-learn's, is in order."""
    if isinstance(words, str | bytes) or not isinstance(words, Collection):
        raise bad_option(name, "a list of words", words)
    if isinstance(words, dict | set | frozenset):
        words = (
            sorted(words, key=words.__getitem__)
            if isinstance(words, dict)
            else sorted(map(str, words))
        )
    return [str(word) for word in words]


def _stop_list(stop_words: Any, kind: str) -> frozenset[str]:
    if isinstance(stop_words, str):
        if stop_words not in ("auto", "english"):
            raise bad_option("stop_words", "'auto', 'english', None or a list", stop_words)
        return ENGLISH if stop_words == "english" or kind == "text" else frozenset()
    words = [] if stop_words is None else word_list("stop_words", stop_words)
    return frozenset(map(normalise, words))


def _documents(name: str, limit: Any, n_documents: int) -> float:
    """A whole number counts documents, and a float is a share of them."""
    if isinstance(limit, Integral):
        check_whole(name, limit, least=0)
        return int(limit)
    if isinstance(limit, Real) and 0 <= float(limit) <= 1:
        return round(float(limit) * n_documents, 9)
    raise bad_option(name, "a number of documents or a share from 0 to 1", limit)


def _usual_min_df(corpus: Corpus) -> int:
    if corpus.kind != "text" or len(corpus) < 50:
        return 0
    return 2 if len(corpus) < 500 else 3 if len(corpus) < 5000 else 5


def select_words(
    corpus: Corpus,
    *,
    stop_words: Any,
    min_df: float | None,
    max_df: float | None,
    max_words: int | None,
    settled: Collection[str] = (),
) -> Selection:
    """The words to keep, other than those `settled` by earlier documents.

    Only raw text is filtered unasked. A matrix keeps the order of its columns; others are sorted.
    """
    n, width = corpus.counts.shape
    words = list(dict.fromkeys(corpus.words or []))
    counts = corpus.counts if len(words) == width else corpus.counts_of(words)
    spread = np.bincount(counts.indices, minlength=len(words))
    fewest = _usual_min_df(corpus) if min_df is None else _documents("min_df", min_df, n)
    most = n if max_df is None else _documents("max_df", max_df, n)
    stop_list = _stop_list(stop_words, corpus.kind)

    settled = set(settled)
    undecided = np.array([word not in settled for word in words], bool)
    stopped = undecided & np.array([normalise(word) in stop_list for word in words], bool)
    common = undecided & ~stopped & (spread > most)
    allowed = undecided & ~stopped & ~common
    if min_df is None and not settled and not (allowed & (spread >= fewest)).any():
        fewest = 0
    rare = allowed & (spread < fewest)
    kept = np.flatnonzero(allowed & ~rare)
    by_use = kept[np.argsort(-counts.sum(axis=0)[kept], kind="stable")]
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
        chosen if corpus.kind == "counts" else sorted(chosen),
        [words[i] for i in np.flatnonzero(common)],
        Message(lead, *parts, ".", code="words_left_out") if parts else None,
    )
