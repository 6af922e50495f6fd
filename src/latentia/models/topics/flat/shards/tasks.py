"""What is done to one shard of the documents. Its position is a label for each token."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from latentia.compute.compiled import kernel
from latentia.inference.sampler import State
from latentia.models.topics.flat import model
from latentia.models.topics.flat.hyperparameters import draw_usage, log_assignments
from latentia.models.topics.flat.model import Options, SourceWeights
from latentia.models.topics.flat.sampler import SPARE_SLOTS, FlatSampler, seed_documents
from latentia.models.topics.flat.shards.blocked import (
    COPIED,
    GENERAL,
    DrawnTopics,
    gibbs_given_topics,
)
from latentia.models.topics.flat.sources import Sources, gibbs_sources
from latentia.models.topics.flat.state import (
    Tokens,
    TopicTables,
    seeded_words,
    tables_of_counts,
    word_counts,
)
from latentia.models.topics.repeats import TOPICAL, Text, log_choices

Labels = NDArray[np.int32]
Floats = NDArray[np.float64]

WINDOW_TOKENS = 50_000
PLACING_SWEEPS = 3


class Documents(NamedTuple):
    """A shard."""

    text: Text
    by_word: NDArray[np.int32]  # (tokens,): their places, sorted by word
    word_starts: NDArray[np.int32]  # (words + 1,): where each word begins among those

    @classmethod
    def of(cls, counts: sparse.csr_array) -> Self:
        text = Text.of(counts)
        ends = np.cumsum(np.bincount(text.words, minlength=counts.shape[1]))
        by_word = np.argsort(text.words, kind="stable").astype(np.int32)
        return cls(text, by_word, np.append(0, ends).astype(np.int32))


@kernel
def _topical(
    labels: Labels, starts: NDArray[np.int64]
) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
    """The topical tokens' topics, and where each document starts among them."""
    z, before, n = np.empty(len(labels), np.uint32), np.zeros(len(starts), np.int64), 0
    for d in range(len(starts) - 1):
        for label in labels[starts[d] : starts[d + 1]]:
            z[n] = label
            n += label >= 0
        before[d + 1] = n
    return z[:n], before


def count_words(shard: Documents, labels: Labels, *, slots: int) -> sparse.csr_array:
    """(words, slots + 1): n_wk, and in the last column, the background's counts."""
    cells = np.ones(len(labels), np.int32), labels[shard.by_word] - COPIED, shard.word_starts
    columns = np.append(slots, np.arange(slots)).astype(np.int32)
    moves = np.ones(slots + 1, np.int32), columns, np.append(0, np.arange(slots + 2, dtype="i4"))
    # The product adds up a word's tokens without sorting them, and leaves out the copies.
    tokens = sparse.csr_array(cells, (len(shard.word_starts) - 1, slots + 2))
    return tokens @ sparse.csr_array(moves, (slots + 2, slots + 1))


def sample(
    counts: sparse.csr_array, *, share: float, seeds: Mapping[int, int], seed: int
) -> sparse.csr_array:
    filled = np.flatnonzero(np.diff(counts.indptr))
    chosen = np.random.default_rng(seed).permutation(filled)[: int(np.ceil(share * len(filled)))]
    return counts[np.union1d(chosen, seed_documents(counts, seeds))]


def pilot(
    *samples: sparse.csr_array, options: Options, seeds: Mapping[int, int], seed: int
) -> tuple[State, sparse.csr_array]:
    """The hyperparameters and `count_words` of a collapsed chain on a sample, once warmed up."""
    sampler = FlatSampler(counts := sparse.vstack(samples, format="csr"), options, seeds)
    state = sampler.warmed_up(np.random.default_rng(seed))
    found = count_words(Documents.of(counts), labels_of(state), slots=len(state["alpha"]))
    return {name: state[name] for name in state.keys() - {"z", "sources"}}, found


def labels_of(state: State) -> Labels:
    if "sources" not in state:
        return state["z"].astype(np.int32)
    labels = -state["sources"].astype(np.int32)
    labels[state["sources"] == TOPICAL] = state["z"]
    return labels


def packed(labels: Labels) -> NDArray[np.unsignedinteger]:
    """In the smallest type that holds them, since they travel."""
    return (labels - COPIED).astype(np.min_scalar_type(labels.max(initial=0) - COPIED))


def unpacked(*, labels: NDArray[np.unsignedinteger]) -> Labels:
    return labels.astype(np.int32) + COPIED


def place(shard: Documents, topics: DrawnTopics, *, seeds: Mapping[int, int], seed: int) -> Labels:
    """First labels. A token that has yet to be placed counts as a copy."""
    rng, tied = np.random.default_rng(seed), seeded_words(len(topics.phi), seeds)[shard.text.words]
    may_copy = (shard.text.earlier > 0) & (topics.per_copy > 0)
    labels = np.where((tied < 0) | may_copy, COPIED, tied).astype(np.int32)
    for _ in range(PLACING_SWEEPS):
        gibbs_given_topics(rng, topics, shard.text, labels, -1, 1)
    return labels


def anchored(labels: Labels, *, anchor: int, stride: int) -> Labels:
    return np.unique(labels[anchor::stride])


def blocked(
    shard: Documents, labels: Labels, topics: DrawnTopics, *, anchor: int, stride: int, seed: int
) -> Labels:
    labels = labels.copy()
    gibbs_given_topics(np.random.default_rng(seed), topics, shard.text, labels, anchor, stride)
    return labels


class Window(NamedTuple):
    """What the collapsed step changed. It may have added slots."""

    change: sparse.csr_array  # (words, slots + 1)
    alpha: Floats
    priors: Floats


def reseat_window(
    shard: Documents,
    labels: Labels,
    *,
    counts: sparse.csr_array,
    alpha: Floats,
    priors: Floats,
    weights: SourceWeights,
    grows: bool,
    seeds: Mapping[int, int],
    seed: int,
) -> tuple[Labels, Window]:
    """Collapsed Gibbs over a stretch of documents, which is where topics are born and die."""
    rng, starts = np.random.default_rng(seed), shard.text.starts
    n_windows = -(-len(labels) // WINDOW_TOKENS)
    limits = (rng.integers(n_windows) + np.arange(2)) * len(labels) // n_windows
    first, last = np.searchsorted(starts, limits)
    window, starts = slice(starts[first], starts[last]), starts[first : last + 1] - starts[first]
    text = Text(shard.text.words[window], starts, shard.text.earlier[window])
    before, background = counts[:, :-1], counts[:, [-1]].toarray().ravel().astype(np.int64)
    most = before.sum(axis=1) + np.bincount(text.words, minlength=len(background))
    longest = int(np.diff(starts).max(initial=0))
    tokens = Tokens(text.words, starts, most, seeded_words(len(most), seeds), longest)

    old, words, done = labels[window], before, 0
    new, places = old, np.zeros(len(old), np.uint16)
    while done < len(old):
        is_full = bool(np.all(alpha + words.sum(axis=0)))  # a free slot has neither
        alpha = np.pad(alpha, (0, SPARE_SLOTS * (grows and is_full)))
        s = tables_of_counts(tokens, words, alpha, priors)
        source, topic = np.maximum(-new, 0).astype(np.uint8), np.where(new < 0, len(alpha), new)
        u = Sources(source, topic.astype(np.uint32), places, background, *weights)
        done = gibbs_sources(rng, s, text, u, done)
        new = np.where(source == TOPICAL, u.topic.view(np.int32), -source.astype(np.int32))
        words, alpha, priors = word_counts(s), s.alpha, s.priors
    labels = labels.copy()
    labels[window] = new
    change = _cells(text.words, new, len(most), len(alpha))
    return labels, Window(change - _cells(text.words, old, len(most), len(alpha)), alpha, priors)


def _cells(words: NDArray[np.uint32], labels: Labels, n_words: int, slots: int) -> sparse.csr_array:
    fresh, columns = labels != COPIED, np.where(labels == GENERAL, slots, labels)
    cells = np.ones(fresh.sum(), np.int32), (words[fresh].astype(np.int32), columns[fresh])
    return sparse.csr_array(cells, (n_words, slots + 1))


def _by_document(shard: Documents, labels: Labels, alpha: Floats, priors: Floats) -> TopicTables:
    """Tables for the steps that go by the documents' topics alone, and so have no word's row."""
    z, starts = _topical(labels, shard.text.starts)
    longest, nothing = int(np.diff(starts).max()), np.zeros(1, np.int64)
    tokens = Tokens(z, starts, nothing, seeded_words(1, {}), longest)
    tables = tables_of_counts(tokens, sparse.csr_array((1, len(alpha))), alpha, priors)
    return tables._replace(z=z)


def usage(shard: Documents, labels: Labels, *, alpha: Floats, priors: Floats, seed: int) -> Floats:
    """The tables that serve each topic, and last, the exposure. Both add up across shards."""
    s = _by_document(shard, labels, alpha, priors)
    exposure = draw_usage(np.random.default_rng(seed), s, True)
    return np.append(s.weights[: len(alpha)], exposure)


def log_terms(shard: Documents, labels: Labels, *, alpha: Floats, priors: Floats) -> Floats:
    """log p(the topical tokens' topics), and the log of the ways in which the copies can choose."""
    choices = log_choices(shard.text, labels == COPIED)
    return np.array([log_assignments(_by_document(shard, labels, alpha, priors)), choices])


def overlaps(shard: Documents, labels: Labels, *, slots: int) -> NDArray[np.float32]:
    starts = shard.text.starts
    probed = (labels[starts[d] : starts[d + 1]] for d in model.probed_documents(starts))
    return model.overlaps([z[z >= 0] for z in probed], slots)


def count_documents(shard: Documents, labels: Labels, *, slots: int) -> sparse.csr_array:
    counts = model.document_counts(*_topical(labels, shard.text.starts), slots)
    return counts @ sparse.eye_array(slots, format="csr", dtype=np.float32)  # repeats add up
