"""Hierarchical LDA: a tree of topics, from general at the root to specific at the leaves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import softmax
from sklearn.utils.validation import check_is_fitted

from latentia.core.memory import require_memory
from latentia.core.options import bad_option, check_whole
from latentia.inference.sampler import Draw, State
from latentia.inference.summaries import spaced_indices
from latentia.models.topics.base import TopicModel, check_hyperparameter
from latentia.models.topics.heldout import TopicSet, level_weights, path_log_joints
from latentia.models.topics.tree.predict import (
    CountedTree,
    levels_of,
    mean_topics,
    parents_of,
    topic_set,
)
from latentia.models.topics.tree.sampler import TreeSampler
from latentia.models.topics.tree.start import extended_state
from latentia.models.topics.tree.state import build_tree
from latentia.models.topics.tree.summary import (
    in_reading_order,
    mean_counts,
    most_central,
    recurs,
    typical_documents,
)
from latentia.results.topics import TreeResult, npmi, top_word_ids
from latentia.store.model_file import Document

MAX_DEPTH = 20
N_TOP_WORDS = 10
MIN_USES = 0.5  # a node's top words are those it gave rise to, on average, at least this often
MAX_SUPPORT_DRAWS = 400


@dataclass(kw_only=True, repr=False, eq=False)
class HierarchicalLDA(TopicModel):
    """A tree of topics of any width (Blei, Griffiths and Jordan 2010).

    Each document follows one path from the root to a leaf, and draws its words from the topics on
    that path. Documents are strings, lists of tokens, or rows of a matrix of counts.

    Parameters
    ----------
    depth : int
        The number of levels, the root included; from 2 to 20.
    gamma : float or None
        How readily the tree branches. None learns it.
    eta : float, a float for each level, or None
        The topics' Dirichlet parameter: smaller gives more and narrower topics. None learns one
        for each level, which on real text gives a leaf to every few documents.
    alpha : float, a float for each level, or None
        The Dirichlet parameter of a document's weights over levels. None learns one for each.
    stop_words, min_df, max_df, max_words, vocabulary
        Which words are kept, as for `LDA`.
    n_sweeps, burn_in, thin, n_chains, n_jobs, random_state, max_time, verbose, and others
        The run, as for every sampler.

    Attributes
    ----------
    tree_ : DataFrame
        A row for each node of the best tree, depth first: `parent` (-1 for the root), `level`,
        `size` (documents), `share` (of all tokens), `top_words`, `typical_documents` (row
        positions), `coherence` (NPMI), `support` (the share of draws that hold the node) and
        `chains` (how many chains hold it in most of their draws).
    paths_ : (documents, depth)
        Each document's node at each level of that tree.
    components_ : (nodes, words)
        Each node's probabilities of the words of `vocabulary_`.
    posterior_
        The draws, with `paths`. `counts` counts nodes.
    """

    depth: int = 3
    gamma: float | None = None
    eta: float | Sequence[float] | None = 0.1
    alpha: float | Sequence[float] | None = None

    def predict(self, X: Any, return_novelty: bool = False) -> Any:
        """(documents, depth): the likeliest path of the best tree, and if asked, `novelty(X)`."""
        paths, novelty = self._place(self._encode(X))
        return (paths, novelty) if return_novelty else paths

    def novelty(self, X: Any) -> NDArray[np.float64]:
        """Each document's probability of opening a new branch, at any level."""
        return self._place(self._encode(X))[1]

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """(documents, nodes): the probability that a document's path passes through each node.

        What a level lacks of 1 is the probability of a new node there.
        """
        through = softmax(path_log_joints(self._encode(X), self._best_topic_set()), axis=1)
        for node, parent in self.tree_["parent"].iloc[:0:-1].items():
            through[:, parent] += through[:, node]
        return np.minimum(through, 1.0)

    def transform(self, X: Any) -> NDArray[np.float64]:
        """(documents, nodes): each document's weights over the nodes of its likeliest path."""
        counts = self._encode(X)
        paths = self._place(counts)[0]
        return self._by_node(paths, level_weights(counts, self._best_topic_set(), paths[:, -1]))

    def summary(self) -> pd.DataFrame:
        """The nodes of the best tree, depth first."""
        check_is_fitted(self)
        table = self.tree_[["parent", "level", "size", "support", "chains", "coherence"]]
        return table.round(2).assign(top_words=self.tree_["top_words"].map(" ".join))

    def result(self) -> TreeResult:
        """All that reports, tables and JSON are made from."""
        return TreeResult(**self._shared_results(), tree=self.tree_, paths=self.paths_)

    def _check_options(self) -> None:
        check_whole("depth", self.depth, least=2)
        if self.depth > MAX_DEPTH:
            raise bad_option("depth", f"at most {MAX_DEPTH}", self.depth)
        self._fixed_values()
        n_documents, n_words = self._counts.shape
        slots = min(n_documents, 100) + 10 * self.depth  # a first tree's; more are checked later
        require_memory(4.0 * n_words * slots * self.n_chains, f"a tree over {n_words:,} words")

    def _fixed_values(self) -> dict[str, Any]:
        fixed = {}
        for name in ("gamma", "alpha", "eta"):
            if (value := getattr(self, name)) is None:
                continue
            by_level = name != "gamma" and isinstance(value, list | tuple | np.ndarray | pd.Series)
            if by_level and np.array(value, dtype=object).shape != (self.depth,):
                raise bad_option(
                    name, f"one number, or one for each of the {self.depth} levels", value
                )
            for number in value if by_level else [value]:
                check_hyperparameter(name, number)
            fixed[name] = np.array(value, dtype=np.float64)
        return fixed

    def _sampler(self) -> TreeSampler:
        return TreeSampler(self._counts, int(self.depth), self._fixed_values())

    def _extend_state(self, sampler: TreeSampler, state: State, rng: Generator) -> State:
        return extended_state(rng, sampler.counts, state, learn_gamma=self.gamma is None)

    def _summarise(self, draws: list[Draw], rng: Generator) -> None:
        all_paths = [draw.structure["paths"] for draw in draws]
        best = most_central(all_paths)
        values, paths = draws[best].hyperparameters, in_reading_order(all_paths[best])
        # Draws hold no levels. Those at which the draw's chain ended are a near start.
        ended: Any = self._run.chains[self.posterior_.chain[best]].state
        tree = build_tree(self._sampler().tokens, ended | values | {"paths": paths})
        by_word, by_level = mean_counts(rng, tree, paths)

        self.paths_ = paths
        self.components_ = mean_topics(by_word, paths, values["eta"])
        self._best_alpha, self._best_gamma = values["alpha"], float(values["gamma"])
        weights = by_level + values["alpha"]
        self._level_weights = weights / weights.sum(axis=1, keepdims=True)
        top = top_word_ids(by_word, N_TOP_WORDS)
        used = np.take_along_axis(by_word, top, axis=1) >= MIN_USES
        nodes = {
            "parent": parents_of(paths),
            "level": levels_of(paths),
            "size": np.bincount(paths.ravel()),
            "share": by_word.sum(axis=1) / by_word.sum(),
            "top_words": [
                [self.vocabulary_[w] for w in words[keep]]
                for words, keep in zip(top, used, strict=True)
            ],
            "typical_documents": typical_documents(self._counts, paths, self.components_),
            "coherence": npmi(self._counts, top),
        }
        self.tree_ = pd.DataFrame(nodes | self._support(all_paths)).rename_axis("node")
        states = [chain.state for chain in self._run.chains if chain.state is not None]
        self._chain_trees = [CountedTree.of(self._counts, state) for state in states]

    def _answer(self) -> Document:
        return {
            "tree": self.tree_,
            "paths": self.paths_,
            "components": self.components_,
            "level_weights": self._level_weights,
            "alpha": self._best_alpha,
            "gamma": self._best_gamma,
            "chain_trees": [tree._asdict() for tree in self._chain_trees],
        }

    def _restore_answer(self, answer: Document) -> None:
        self.tree_, self.paths_ = answer["tree"], answer["paths"]
        self.components_, self._level_weights = answer["components"], answer["level_weights"]
        self._best_alpha, self._best_gamma = answer["alpha"], answer["gamma"]
        self._chain_trees = [CountedTree(**tree) for tree in answer["chain_trees"]]

    def _support(self, all_paths: list[NDArray[np.int32]]) -> dict[str, NDArray[Any]]:
        chosen = spaced_indices(len(all_paths), MAX_SUPPORT_DRAWS)
        found = np.array([recurs(self.paths_, all_paths[i]) for i in chosen])
        chain = self.posterior_.chain[chosen]
        held = [found[chain == c].mean(axis=0) >= 0.5 for c in np.unique(chain)]
        return {"support": found.mean(axis=0), "chains": np.sum(held, axis=0)}

    def _best_topic_set(self) -> TopicSet:
        parents, sizes = self.tree_["parent"].to_numpy(), self.tree_["size"].to_numpy()
        return topic_set(self.components_, parents, sizes, self._best_alpha, self._best_gamma)

    def _topic_sets(self) -> list[TopicSet]:
        return [tree.next_document() for tree in self._chain_trees]

    def _place(self, counts: sparse.csr_array) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Each document's likeliest existing path, and its probability of a new one."""
        topics = self._best_topic_set()
        joints = path_log_joints(counts, topics)
        is_leaf = self.tree_["level"].to_numpy() == len(topics.alpha) - 1
        leaves = np.where(is_leaf, joints, -np.inf).argmax(axis=1)
        return topics.paths[leaves], np.minimum(softmax(joints, axis=1) @ ~is_leaf, 1.0)

    def _by_node(self, paths: NDArray[np.int64], weights: NDArray[Any]) -> NDArray[np.float64]:
        shape = (len(paths), len(self.components_))
        require_memory(8.0 * shape[0] * shape[1], f"a table of {shape[0]:,} documents by nodes")
        table = np.zeros(shape)
        np.put_along_axis(table, paths, weights, axis=1)
        return table

    def _document_topics(self) -> NDArray[np.float64]:
        return self._by_node(self.paths_, self._level_weights)
