"""Documents as Pólya urns: a word that has come once is likely to come again.

Token i of a document, counted from 0, copies one of the earlier tokens with probability
i / (c + i), and is otherwise drawn afresh. So a word's j-th repeat is a copy with weight j, and
fresh with weight c p(word). Given which tokens are fresh, those follow the classic model, and all
its moves apply to them unchanged.
"""

import math
from typing import NamedTuple, Self, TypeVar

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse

from latentia.compute.compiled import implements, kernel
from latentia.compute.integers import uint64
from latentia.compute.slice import log_density, slice_step
from latentia.data.corpus import token_arrays

TOPICAL, BACKGROUND, COPY = range(3)  # a token's source
LARGE_CORPUS = 1_000_000  # tokens: from here on, chains are fewer and take fewer sweeps
USUAL_CONCENTRATION, CONCENTRATION_SPREAD = 300.0, 2.0  # log c ~ N(log 300, 2^2)

Label = TypeVar("Label", bound=np.integer)  # a token's topic or level


def count_earlier(repeats: NDArray[np.integer]) -> NDArray[np.int64]:
    """0 .. n - 1 for each n in turn."""
    return np.arange(repeats.sum()) - np.repeat(np.cumsum(repeats) - repeats, repeats)


class Text(NamedTuple):
    """Every token of the corpus, fresh or not. A word's repeats are neighbours."""

    words: NDArray[np.uint32]  # (tokens,)
    starts: NDArray[np.int64]  # (documents + 1,)
    earlier: NDArray[np.uint32]  # (tokens,): how often the word has come in the document before

    @classmethod
    def of(cls, counts: sparse.csr_array) -> Self:
        words, starts = token_arrays(counts)
        return cls(words.astype(np.uint32), starts, count_earlier(counts.data).astype(np.uint32))

    def topical(
        self, sources: NDArray[np.uint8], labels: NDArray[Label]
    ) -> tuple[NDArray[np.uint32], NDArray[np.int64], NDArray[Label]]:
        """Of the tokens that topics gave rise to: the words, documents' starts and `labels`."""
        n = np.count_nonzero(sources == TOPICAL)
        words, kept = np.empty(n + 1, np.uint32), np.empty(n + 1, labels.dtype)
        starts = np.zeros_like(self.starts)
        _keep_topical(self, sources, labels, words, starts, kept)
        return words[:n], starts, kept[:n]

    def first_sources(self, rng: Generator, concentration: float) -> NDArray[np.uint8]:
        """A start: the copies are drawn as if fresh words had their frequencies in the corpus."""
        fresh = concentration * np.bincount(self.words)[self.words] / len(self.words)
        is_copy = rng.random(len(fresh)) * (fresh + self.earlier) < self.earlier
        return np.where(is_copy, COPY, TOPICAL).astype(np.uint8)


@kernel(allocates=False)
def _keep_topical(
    text: Text,
    sources: NDArray[np.uint8],
    labels: NDArray[Label],
    words: NDArray[np.uint32],
    starts: NDArray[np.int64],
    kept: NDArray[Label],
) -> None:
    """Every token is written, and the next overwrites it if need be, which spares a branch."""
    n = uint64(0)
    for d in range(1, len(starts)):
        for i in range(uint64(text.starts[d - 1]), uint64(text.starts[d])):
            words[n], kept[n] = text.words[i], labels[i]
            n += uint64(sources[i] == TOPICAL)
        starts[d] = n


def for_all_tokens(
    sources: NDArray[np.uint8], labels: NDArray[Label], other: int
) -> NDArray[Label]:
    """From the topical tokens' labels, one for every token: the rest get `other`."""
    spread = np.empty(len(sources), labels.dtype)
    _spread_topical(sources, np.append(labels, labels.dtype.type(other)), spread)
    return spread


@kernel(allocates=False)
def _spread_topical(
    sources: NDArray[np.uint8], labels: NDArray[Label], spread: NDArray[Label]
) -> None:
    """The last of `labels` is that of the other tokens."""
    n, last = uint64(0), uint64(len(labels) - 1)
    for i in range(uint64(len(sources))):
        is_topical = uint64(sources[i] == TOPICAL)
        spread[i] = labels[last - is_topical * (last - n)]
        n += is_topical


class FreshTokens(NamedTuple):
    """All that the sources say about c."""

    n: int
    lengths: NDArray[np.int64]  # the documents' distinct lengths
    documents: NDArray[np.int64]  # how many have each

    @classmethod
    def of(cls, text: Text, sources: NDArray[np.uint8]) -> Self:
        return cls.of_lengths(np.diff(text.starts), int(np.count_nonzero(sources != COPY)))

    @classmethod
    def of_lengths(cls, lengths: NDArray[np.int64], n: int) -> Self:
        documents = np.bincount(lengths)
        return cls(n, distinct := np.flatnonzero(documents), documents[distinct])


@implements(log_density, FreshTokens)
@kernel(allocates=False)
def log_concentration_posterior(fresh: FreshTokens, log_c: float) -> float:
    """p(log c) c^fresh prod_d Gamma(c) / Gamma(c + n_d)."""
    c = math.exp(log_c)
    total = -0.5 * ((log_c - math.log(USUAL_CONCENTRATION)) / CONCENTRATION_SPREAD) ** 2
    for i in range(len(fresh.lengths)):
        total += fresh.documents[i] * (math.lgamma(c) - math.lgamma(c + fresh.lengths[i]))
    return total + fresh.n * log_c


@kernel(allocates=False)
def slice_urn(rng: Generator, fresh: FreshTokens, c: float) -> float:
    return math.exp(slice_step(rng, fresh, math.log(c), 1.0))


def draw_concentration(rng: Generator, text: Text, sources: NDArray[np.uint8], c: float) -> float:
    return slice_urn(rng, FreshTokens.of(text, sources), c)


def log_choices(text: Text, is_copy: NDArray[np.bool_]) -> float:
    """The log of the number of ways in which the copies can choose what they copy."""
    copies = np.bincount(text.earlier * is_copy)[1:]
    return float((copies * np.log(1 + np.arange(len(copies)))).sum())


def log_copies(text: Text, sources: NDArray[np.uint8], c: float) -> float:
    """log p(log c, which tokens are copies, and their words)."""
    fresh = FreshTokens.of(text, sources)
    return log_concentration_posterior(fresh, math.log(c)) + log_choices(text, sources == COPY)
