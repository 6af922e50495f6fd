"""Documents that stay on Dask workers, where they are cut into words and counted.

Each partition is a shard. The client gets a small sample, by which it tells the language, and then
only totals: each word's uses, and each document's name and length.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from latentia.core.messages import InputError
from latentia.data.corpus import Corpus, as_corpus, collect
from latentia.data.passages import cut_into_passages, long_words_ahead
from latentia.data.tokens import Tokeniser
from latentia.data.vocabulary import SAMPLED_CHARACTERS, SAMPLED_DOCUMENTS, Census, counted_words
from latentia.inference.pools import Shards, WorkerPool
from latentia.results.topics import repeat_counts


class Rows(NamedTuple):
    """What the client keeps of a shard's documents, or of their passages."""

    lengths: NDArray[np.int64]
    owners: NDArray[np.int64] | None
    names: list[str] | None
    repeats: NDArray[np.int64]


def _collect(partition: Any, *, number: int) -> Corpus:
    try:
        return collect(partition)
    except InputError as error:
        raise error.in_file(f"Partition {number}") from None


def _kind_and_size(corpus: Corpus) -> tuple[str, int]:
    return corpus.kind, len(corpus)


def _sample(corpus: Corpus, *, first: int, every: int) -> list[Any]:
    return [document[:SAMPLED_CHARACTERS] for document in (corpus.documents or [])[first::every]]


def _encode(corpus: Corpus, *, vocabulary: list[str]) -> sparse.csr_array:
    return corpus.counts_of(vocabulary)


def _rows(corpus: Corpus, counts: sparse.csr_array) -> Rows:
    return Rows(counts.sum(axis=1), corpus.owners, corpus.names, repeat_counts(counts))


@dataclass(frozen=True)
class WorkerCorpus:
    """Shards, each of which is a `Corpus` of strings or of lists of tokens."""

    shards: Shards
    sizes: list[int]  # documents

    @staticmethod
    def of(X: Any, scheduler: Any) -> "WorkerCorpus | None":
        """None unless there is a scheduler, and X is a Dask series or bag of documents."""
        if scheduler is None or not hasattr(X, "__dask_graph__") or getattr(X, "ndim", 1) != 1:
            return None
        pool = WorkerPool(scheduler)
        partitions = pool.client.compute(list(X.to_delayed()))
        pieces = [pool.submit(_collect, held, number=p) for p, held in enumerate(partitions)]
        found = zip(pieces, Shards(pool, pieces).ask(_kind_and_size), strict=True)
        filled = [(piece, kind, size) for piece, (kind, size) in found if size]
        if {kind for _, kind, _ in filled} not in ({"text"}, {"tokens"}):
            return None
        pieces, _, sizes = map(list, zip(*filled, strict=True))
        return WorkerCorpus(Shards(pool, pieces), sizes)

    def is_mostly_long(self) -> bool:
        return bool(sum(self.shards.ask(long_words_ahead)) > 0)

    def cut(self, length: int | None) -> "WorkerCorpus":
        shards = self.shards.map(cut_into_passages, length=length)
        return WorkerCorpus(shards, shards.ask(len))

    def sample(self) -> Corpus:
        every, pool = 1 + sum(self.sizes) // SAMPLED_DOCUMENTS, self.shards.pool
        firsts = (self.sizes - np.cumsum(self.sizes)) % every
        samples = pool.gather(
            pool.submit(_sample, piece, first=int(first), every=every)
            for piece, first in zip(self.shards.pieces, firsts, strict=True)
        )
        return collect([document for sample in samples for document in sample])

    def counted(
        self, tokeniser: Tokeniser, stop_words: object, known: list[str]
    ) -> tuple["WorkerCorpus", Census]:
        """The words are counted twice: the first count settles their usual spellings."""
        raw = self.shards.map(as_corpus, tokeniser=tokeniser)
        usual = Census.total(raw.ask(Census.of)).usual_spellings(tokeniser, known)
        shards = raw.map(counted_words, stop_words=stop_words, known=usual)
        return replace(self, shards=shards), Census.total(shards.ask(Census.of))

    def encoded(self, vocabulary: list[str]) -> tuple[Shards, list[Rows]]:
        counts, pool = self.shards.map(_encode, vocabulary=vocabulary), self.shards.pool
        pairs = zip(self.shards.pieces, counts.pieces, strict=True)
        return counts, pool.gather([pool.submit(_rows, *pair) for pair in pairs])
