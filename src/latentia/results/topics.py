"""What the topic models found, and how a topic's words are ranked and judged."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from latentia.results.base import Result


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class TextResult(Result):
    components: NDArray[np.float64]  # (topics, words)
    document_names: list[str]
    excerpts: list[str]  # how each document begins, or ""
    lengths: NDArray[np.int64]  # each document's modelled tokens

    @property
    def vocabulary(self) -> list[str]:
        return self.schema.used_names

    def document_label(self, d: int) -> str:
        """A document's name and how it begins, for people."""
        name, excerpt = self.document_names[d], self.excerpts[d]
        if name == str(d):
            return excerpt or f"document {d}"
        return f"{name}: {excerpt}" if excerpt else name


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class TopicResult(TextResult):
    document_topics: NDArray[np.float64]  # (documents, topics)
    n_chains: int

    def top_words(self, n: int = 10) -> list[list[str]]:
        return [[self.vocabulary[w] for w in top] for top in top_word_ids(self.components, n)]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class TreeResult(TextResult):
    tree: pd.DataFrame
    paths: NDArray[np.int64]  # (documents, depth)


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


def top_word_ids(topics: NDArray[np.floating], n: int) -> NDArray[np.int64]:
    """(topics, n): the likeliest words first."""
    return np.argsort(-topics, axis=1, kind="stable")[:, :n]


def npmi(counts: sparse.csr_array, top: NDArray[np.int64]) -> NDArray[np.float64]:
    """Each topic's mean, over pairs of its `top` words, of log(p_ij / p_i p_j) / -log p_ij.

    Probabilities are shares of documents. Words that never meet score -1, and independent words 0.
    """
    present = sparse.csc_array(counts > 0, dtype=np.float64)
    i, j = np.triu_indices(top.shape[1], 1)
    scores = np.zeros(len(top))
    for k, words in enumerate(top if len(i) else ()):
        p = (present[:, words].T @ present[:, words]).toarray() / counts.shape[0]
        with np.errstate(divide="ignore", invalid="ignore"):
            pairs = np.log(p[i, j] / (p[i, i] * p[j, j])) / -np.log(p[i, j])
        scores[k] = np.select([p[i, j] == 0, p[i, j] == 1], [-1.0, 1.0], pairs).mean()
    return scores
