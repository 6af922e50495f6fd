"""What the topic models found, and how a topic's words are ranked and judged."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from latentia.data.passages import Passages
from latentia.data.tokens import HAN
from latentia.results.base import Result

DISTINCTIVENESS = 0.4  # 1 - lambda, in the relevance of Sievert and Shirley (2014)
PART = 0.3  # the relevance of a character, as a share of what a word's would be
MOST_REPEATS = 10
_CHARACTER = re.compile(f"[{HAN}]")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class TextResult(Result):
    """A row is what was fitted: a document, or a passage of one."""

    components: NDArray[np.float64]  # (topics, words)
    document_names: list[str]
    excerpts: list[str]  # how each row begins, or ""
    passages: Passages
    word_spread: NDArray[np.int64]  # how many rows have each word
    repeats: NDArray[np.int64]  # see `repeat_counts`
    simulate: Callable[[], sparse.csr_array]  # counts of documents drawn from the model
    hierarchy: Callable[[], NDArray[np.float64]]  # over the topics, or a tree's first level
    cut: Callable[[int], NDArray[np.int64]]  # each document's group, among so many
    # If a verb was asked to cut the hierarchy: each of its topics' group, and each document's
    groups: tuple[NDArray[np.int64], NDArray[np.int64]] | None = None

    @property
    def lengths(self) -> NDArray[np.int64]:
        """Each row's modelled tokens."""
        return self.passages.lengths

    @cached_property
    def row_names(self) -> list[str]:
        if self.passages.are_documents:
            return self.document_names
        places = zip(self.passages.owners, self.passages.numbers, strict=True)
        return [f"{self.document_names[d]}, passage {number}" for d, number in places]

    @property
    def vocabulary(self) -> list[str]:
        return self.schema.used_names

    def document_label(self, d: int) -> str:
        """A row's name and how it begins, for people."""
        name, excerpt = self.row_names[d], self.excerpts[d]
        if name == str(d):
            return excerpt or f"document {d}"
        return f"{name}: {excerpt}" if excerpt else name


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class TopicResult(TextResult):
    passage_topics: NDArray[np.float64]  # (rows, topics)
    labels: list[list[str]]  # each topic's frequent and distinctive words
    background: NDArray[np.float64] | None  # (words,): sums to its share of the fresh tokens
    n_chains: int

    @property
    def document_topics(self) -> NDArray[np.float64]:
        return self.passages.mean(self.passage_topics)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class TreeResult(TextResult):
    tree: pd.DataFrame
    paths: NDArray[np.int64]  # (rows, depth)
    typicality: Callable[[], NDArray[np.float64]]  # of each row in its first-level node; needs data
    has_embeddings: bool
    encoder: str | None  # the name of the model that computed them


def weights_table(weights: NDArray[np.float64], lengths: NDArray[np.int64]) -> pd.DataFrame:
    """A line for each document: its main topic, its known words, and its weights."""
    table = pd.DataFrame(weights.round(5)).add_prefix("topic_")
    table.insert(0, "topic", pd.Series(weights.argmax(axis=1), dtype="Int64").where(lengths > 0))
    table.insert(1, "known_words", lengths)
    return table


def paths_table(paths: NDArray[np.int64], tree: pd.DataFrame) -> pd.DataFrame:
    """A line for each document: its nodes below the root, and its leaf's words."""
    table = pd.DataFrame(paths[:, 1:]).rename(columns=lambda i: f"level_{i + 1}")
    words = tree["top_words"].map(lambda words: " ".join(words[:5])).to_numpy()
    return table.assign(leaf_words=words[paths[:, -1]])


def branch_shares(paths: NDArray[np.int64], passages: Passages) -> pd.DataFrame:
    """Each document's share of words in each node of the first level, which name the columns."""
    nodes = np.unique(paths[:, 1])
    return pd.DataFrame(passages.mean((paths[:, 1:2] == nodes).astype(np.float64)), columns=nodes)


def branch_words(tree: pd.DataFrame, components: NDArray[np.float64]) -> NDArray[np.float64]:
    """(first-level nodes, words): the shares of all tokens that each gave, with those below it."""
    # A topic's least likely word is one that it never gave, and has only the prior's weight.
    used = components - components.min(axis=1, keepdims=True)
    used *= tree[["share"]].to_numpy() / np.maximum(used.sum(axis=1, keepdims=True), 1e-12)
    return np.add.reduceat(used, np.flatnonzero(tree["level"] == 1))  # nodes are depth first


def top_word_ids(topics: NDArray[np.floating], n: int) -> NDArray[np.int64]:
    """(topics, n): the likeliest words first."""
    top = np.empty((len(topics), n := min(n, topics.shape[1])), np.int64)
    for ids, row in zip(top, -topics, strict=True):
        likely = np.flatnonzero(row <= np.partition(row, n - 1)[n - 1])
        ids[:] = likely[np.argsort(row[likely], kind="stable")[:n]]
    return top


def label_words(
    topics: NDArray[np.floating], spread: NDArray[np.int64], vocabulary: list[str], n: int
) -> list[list[str]]:
    """Up to n words of each topic, by log P(word | topic) - 0.4 log(documents with the word).

    `topics` may be counts. Words that a topic lacks are left out. A Chinese character that is part
    of longer words ranks lower, and is left out beside one of them.
    """
    parts = set(_CHARACTER.findall("".join(word for word in vocabulary if len(word) > 1)))
    is_part = np.array([word in parts for word in vocabulary])
    relevance = topics * (np.where(is_part, PART, 1.0) / np.maximum(spread, 1) ** DISTINCTIVENESS)
    labels = []
    for scores, top in zip(relevance, top_word_ids(relevance, 4 * n), strict=True):
        words = [vocabulary[w] for w in top if scores[w] > 0]
        within = "".join(word for word in words if len(word) > 1)
        labels.append([w for w in words if not (_CHARACTER.fullmatch(w) and w in within)][:n])
    return labels


def repeat_counts(counts: sparse.csr_array) -> NDArray[np.int64]:
    """How often a document has a word once, twice, and so on; in the last place, also more."""
    return np.bincount(np.minimum(counts.data, MOST_REPEATS), minlength=MOST_REPEATS + 1)[1:]


def meetings(counts: sparse.csr_array, top: NDArray[np.int64]) -> NDArray[np.int64]:
    """(topics, n, n): how many documents have both of two of a topic's `top` words."""
    words, places = np.unique(top, return_inverse=True)
    present = sparse.csc_array(counts[:, words] > 0, dtype=np.int64)
    columns = (present[:, each] for each in places.reshape(top.shape))
    return np.array([(each.T @ each).toarray() for each in columns])


def npmi(counts: sparse.csr_array, top: NDArray[np.int64]) -> NDArray[np.float64]:
    """Each topic's mean, over pairs of its `top` words, of log(p_ij / p_i p_j) / -log p_ij.

    Probabilities are shares of documents. Words that never meet score -1, and independent words 0.
    """
    return npmi_of_shares(meetings(counts, top) / counts.shape[0])


def npmi_of_shares(shares: NDArray[np.float64]) -> NDArray[np.float64]:
    """`npmi`, from `meetings` as shares of all the documents."""
    i, j = np.triu_indices(shares.shape[1], 1)
    both = shares[:, i, j]
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = np.log(both / (shares[:, i, i] * shares[:, j, j])) / -np.log(both)
    return np.select([both == 0, both == 1], [-1.0, 1.0], scores).sum(axis=1) / max(1, len(i))
