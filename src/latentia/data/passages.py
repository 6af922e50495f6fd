"""Long documents cut into passages, and figures about passages added back up for each document."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from latentia.core.messages import InputError, Option
from latentia.data.corpus import Corpus, collect
from latentia.data.tokens import HAN

LONG_DOCUMENT, USUAL_PASSAGE = 1000, 100  # words

# Chinese and Japanese have no spaces, and about two characters to a word.
_UNSPACED = HAN + "\u3041-\u30ff"
_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|[^\s{_UNSPACED}]+")
_STOP = r"[.!?\u3002\uff01\uff1f\u0964\u061f][\"')\u201d\u2019\u00bb\u300d]*"
# Where to cut, the best first: at a paragraph's end, at a sentence's, and at a line's.
_BREAKS = [
    re.compile(rf"\n\s*\n|{_STOP}[ \t]*\n"),
    re.compile(rf"{_STOP}(?=[\s{_UNSPACED}])"),
    re.compile(r"\n"),
]


def _count_words(document: str | Sequence[str]) -> int:
    if not isinstance(document, str):
        return len(document)
    return len(document.split() if document.isascii() else _WORD.findall(document))


def long_words_ahead(corpus: Corpus) -> int:
    """How many more words the long documents hold than the others."""
    lengths = np.array([_count_words(document) for document in corpus.documents or []])
    return int(2 * lengths[lengths > LONG_DOCUMENT].sum() - lengths.sum())


def is_mostly_long(corpus: Corpus) -> bool:
    """Whether long documents hold most of the text. Counts have no order, and never are."""
    return long_words_ahead(corpus) > 0


def _cut_text(text: str, n_passages: int) -> list[str]:
    """Each cut goes to the best break within half a passage of where even cuts would fall."""
    starts = np.array([word.start() for word in _WORD.finditer(text)])
    length = len(starts) / n_passages
    cuts = (length * np.arange(1, n_passages)).astype(np.int64)
    even = cuts.copy()
    for pattern in reversed(_BREAKS):
        breaks = np.searchsorted(starts, [found.end() for found in pattern.finditer(text)])
        breaks = breaks[(breaks > 0) & (breaks < len(starts))]
        if len(breaks):
            nearest = breaks[np.searchsorted((breaks[1:] + breaks[:-1]) / 2, even)]
            cuts = np.where(abs(nearest - even) < length / 2, nearest, cuts)
    return [text[a:b] for a, b in pairwise([0, *starts[np.unique(cuts)], len(text)])]


def _cut(document: str | Sequence[str], length: int) -> Sequence[str | Sequence[str]]:
    n_passages = round(_count_words(document) / length)
    if n_passages < 2:
        return [document]
    if isinstance(document, str):
        return _cut_text(document, n_passages)
    ends = np.linspace(0, len(document), n_passages + 1).astype(np.int64)
    return [document[a:b] for a, b in pairwise(ends)]


def cut_into_passages(corpus: Corpus, length: int | None) -> Corpus:
    """A row for each passage of about `length` words. With None, or counts, nothing is cut."""
    if length is None or corpus.documents is None or corpus.owners is not None:
        return corpus
    passages = [_cut(document, length) for document in corpus.documents]
    if corpus.embeddings is not None and max(map(len, passages)) > 1:
        raise InputError(
            *("The documents are cut into passages, and ", Option("embeddings"), " has a row for "),
            *("each whole one. Use ", Option("embedder"), ", or cut and embed them yourself."),
            code="bad_option",
            option="passages",
        )
    return replace(
        collect([passage for cut in passages for passage in cut]),
        names=corpus.names,
        left_out=corpus.left_out,
        embeddings=corpus.embeddings,
        owners=np.repeat(np.arange(len(passages)), [len(cut) for cut in passages]),
    )


@dataclass(frozen=True)
class Passages:
    """Which document each row of a corpus belongs to. An uncut document is its one passage."""

    owners: NDArray[np.int64]  # (rows,): from 0 up, without gaps
    lengths: NDArray[np.int64]  # (rows,): modelled tokens

    @classmethod
    def of(cls, owners: NDArray[np.int64] | None, lengths: NDArray[np.int64]) -> Self:
        return cls(np.arange(len(lengths)) if owners is None else owners, lengths)

    @property
    def n_documents(self) -> int:
        return int(self.owners[-1]) + 1

    @property
    def are_documents(self) -> bool:
        return self.n_documents == len(self.owners)

    @property
    def unit(self) -> str:
        """What a row is called."""
        return "document" if self.are_documents else "passage"

    @property
    def numbers(self) -> NDArray[np.int64]:
        """Each passage's place in its document, from 1."""
        return np.arange(len(self.owners)) - np.searchsorted(self.owners, self.owners) + 1

    def _by_document(self, weights: NDArray[np.number]) -> sparse.csr_array:
        return sparse.csr_array((weights, (self.owners, np.arange(len(weights)))))

    def _shares(self) -> NDArray[np.float64]:
        """Each passage's share of its document's tokens. Without any, the shares are equal."""
        weights = np.where(self.total(self.lengths)[self.owners] > 0, self.lengths, 1)
        return weights / self.total(weights)[self.owners]

    def total(self, values: NDArray[np.number]) -> NDArray:
        """From (rows, ...) values, each document's sum."""
        return self._by_document(np.ones_like(self.owners)) @ values

    def mean(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """From (rows, ...) values, each document's mean over its tokens."""
        return values if self.are_documents else self._by_document(self._shares()) @ values

    def main_paths(self, paths: NDArray[np.int64]) -> NDArray[np.int64]:
        """From (rows, depth) paths, each document's: from the root, the node with most of it."""
        if self.are_documents:
            return paths
        is_on_path, shares = np.ones(len(paths), dtype=bool), self._shares()
        for nodes in paths.T:
            # A passage with no known word has no share, but must still outweigh those off the path.
            held = sparse.csr_array((is_on_path * (shares + 1e-12), (self.owners, nodes)))
            is_on_path &= nodes == np.ravel(held.argmax(axis=1))[self.owners]
        return paths[is_on_path][np.unique(self.owners[is_on_path], return_index=True)[1]]
