"""Hierarchical LDA: a tree of topics, from general at the root to specific at the leaves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import softmax
from sklearn.utils.validation import check_is_fitted

from latentia.core.memory import require_memory
from latentia.core.messages import Message, Option
from latentia.core.options import bad_option, check_whole
from latentia.inference.sampler import Draw, State
from latentia.inference.summaries import spaced_indices
from latentia.models.topics.base import SCORED_CHAINS, TopicModel, check_hyperparameter
from latentia.models.topics.heldout import TopicSet, level_weights, path_log_joints
from latentia.models.topics.tree.predict import (
    CountedTree,
    levels_of,
    mean_topics,
    parents_of,
    topic_set,
)
from latentia.models.topics.tree.sampler import TreeSampler
from latentia.models.topics.tree.start import tokens_of
from latentia.models.topics.tree.state import build_tree
from latentia.models.topics.tree.summary import (
    consensus_paths,
    in_reading_order,
    mean_counts,
    most_central,
    recurs,
    stability,
    typical_documents,
)
from latentia.results.topics import TreeResult, label_words, npmi, top_word_ids
from latentia.store.model_file import Document

MAX_DEPTH, USUAL_DEPTH = 20, 3
SHORT = 30  # tokens: shorter documents cannot tell two levels below the root apart
CLASSIC_ETA = 0.1
ROOT_ETA, FIELD_ETA, LOWER_ETA = 0.2, 0.07, 0.2
SHORT_ROOT_ETA, TWO_LEVEL_ETA = 1.0, 0.35
ETA_LENGTH = 21  # tokens: the first level's eta is at most (mean length / this)^2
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
    depth : int or None
        The number of levels, the root included; from 2 to 20. None is 3, or 2 for short texts.
    gamma : float or None
        How readily the tree branches. None learns it.
    eta : "auto", float, a float for each level, or None
        The topics' Dirichlet parameter: smaller gives more and narrower topics. "auto" sets one
        for each level, by the documents' length. None learns them, which on real text gives a
        leaf to every few documents.
    alpha : float, a float for each level, or None
        The Dirichlet parameter of a document's weights over levels. None learns one for each.
    classic : bool or None
        True gives the classic model, with no allowance for a word's repeats within a document.
        None does so if `alpha` is given and `eta` is not learned.
    language, tokenizer, phrases, stop_words, min_df, max_df, max_words, vocabulary
        Which words are kept, as for `LDA`.
    n_sweeps, burn_in, thin, n_chains, n_jobs, random_state, max_time, verbose, and others
        The run, as for every sampler.

    Attributes
    ----------
    tree_ : DataFrame
        A row for each node of the best tree, depth first: `parent` (-1 for the root), `level`,
        `size` (documents), `share` (of all tokens), `top_words`, `typical_documents` (row
        positions), `coherence` (NPMI), `support` (the share of draws that hold the node),
        `chains` (how many chains hold it in most of their draws) and `stability`.
    stability_ : (nodes,)
        From 0 to 1: how nearly other chains' trees have the node, by the overlap of documents.
    paths_ : (documents, depth)
        Each document's node at each level of that tree.
    components_ : (nodes, words)
        Each node's probabilities of the words of `vocabulary_`.
    posterior_
        The draws, with `paths`. `counts` counts nodes.
    """

    depth: int | None = None
    gamma: float | None = None
    eta: float | Sequence[float] | str | None = "auto"
    alpha: float | Sequence[float] | None = None

    _unit: ClassVar[str] = "first-level topics"
    _most_chains: ClassVar[int] = 16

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
        table = self.tree_[
            ["parent", "level", "size", "support", "chains", "stability", "coherence"]
        ]
        return table.round(2).assign(top_words=self.tree_["top_words"].map(" ".join))

    def result(self) -> TreeResult:
        """All that reports, tables and JSON are made from."""
        return TreeResult(**self._shared_results(), tree=self.tree_, paths=self.paths_)

    def _is_classic(self) -> bool:
        given = self.alpha is not None and self.eta is not None
        return given if self.classic is None else self.classic

    def _parts(self) -> pd.DataFrame:
        """The first level: it holds every document, and no node is surer than its parent."""
        first = self.tree_[self.tree_["level"] == 1]
        return pd.DataFrame({"stability": first["stability"], "weight": first["size"]})

    def _prevalence(self) -> tuple[NDArray[np.float64], list[NDArray[np.float64]], list[int]]:
        nodes = self.tree_.index[self.tree_["level"] == 1].to_numpy()
        return (self.paths_[:, 1:2] == nodes).astype(np.float64), [], nodes.tolist()

    def _choose_depth(self) -> int:
        check_whole("depth", self.depth, least=2, optional=True)
        if (self.depth or 0) > MAX_DEPTH:
            raise bad_option("depth", f"at most {MAX_DEPTH}", self.depth)
        by_level = np.ndim(np.array(self.eta, dtype=object)) or np.ndim(
            np.array(self.alpha, dtype=object)
        )
        depth, length = int(self.depth or USUAL_DEPTH), self._lengths[self._lengths > 0].mean()
        if length >= SHORT or depth == 2 or self._is_classic():
            return depth
        text = f"The documents are short, with {length:.0f} words on average, "
        if self.depth is None and not by_level:
            words = "so the tree has one level below its root. For more, use "
            self._notify(Message(text, words, Option("depth", 3), ".", code="short_documents"))
            return 2
        words = "so the upper levels will say little. "
        self._notify(
            Message(text, words, Option("depth", 2), " suits them.", code="short_documents")
        )
        return depth

    def _choose_eta(self) -> list[float]:
        """A node costs more, the larger its level's eta.

        Fields are made cheaper than what lies below them, or they would be found a level too low.
        The evidence for a node is in pairs of words, so short documents need cheaper nodes.
        """
        if self._is_classic():
            return [CLASSIC_ETA] * self._depth
        length = float(self._lengths[self._lengths > 0].mean())
        affordable = round((length / ETA_LENGTH) ** 2, 3)
        if self._depth == 2:
            return [SHORT_ROOT_ETA if length < SHORT else ROOT_ETA, min(TWO_LEVEL_ETA, affordable)]
        return [ROOT_ETA, min(FIELD_ETA, affordable)] + [LOWER_ETA] * (self._depth - 2)

    def _check_options(self) -> None:
        if not hasattr(self, "_depth"):  # the first documents settle it
            self._depth = self._choose_depth()
            self._usual_eta = self._choose_eta()
        self._fixed_values()
        n_documents, n_words = self._counts.shape
        slots = min(n_documents, 100) + 10 * self._depth  # a first tree's; more are checked later
        require_memory(4.0 * n_words * slots * self._n_chains(), f"a tree over {n_words:,} words")

    def _fixed_values(self) -> dict[str, Any]:
        fixed = {}
        for name in ("gamma", "alpha", "eta"):
            if (value := getattr(self, name)) is None:
                continue
            if name == "eta" and isinstance(value, str) and value == "auto":
                value = self._usual_eta
            by_level = name != "gamma" and isinstance(value, list | tuple | np.ndarray | pd.Series)
            if by_level and np.array(value, dtype=object).shape != (self._depth,):
                raise bad_option(
                    name, f"one number, or one for each of the {self._depth} levels", value
                )
            for number in value if by_level else [value]:
                check_hyperparameter(name, number)
            fixed[name] = np.array(value, dtype=np.float64)
        return fixed

    def _sampler(self) -> TreeSampler:
        return TreeSampler(self._counts, self._depth, self._fixed_values(), self._is_classic())

    def _extend_state(self, sampler: TreeSampler, state: State, rng: Generator) -> State:
        return sampler.extend(state, rng)

    def _summarise(self, draws: list[Draw], rng: Generator) -> None:
        all_paths = [draw.structure["paths"] for draw in draws]
        best = most_central(all_paths)
        values, sampler = draws[best].hyperparameters, self._sampler()
        paths = in_reading_order(all_paths[best] if sampler.classic else consensus_paths(all_paths))
        # Draws hold no levels. Those at which the draw's chain ended are a near start.
        ended: Any = self._run.chains[self.posterior_.chain[best]].state
        tree = build_tree(tokens_of(sampler.fresh_counts(ended)), ended | values | {"paths": paths})
        by_word, by_level = mean_counts(rng, tree, paths)

        self.paths_ = paths
        self.components_ = mean_topics(by_word, paths, values["eta"])
        self._best_alpha, self._best_gamma = values["alpha"], float(values["gamma"])
        self._concentration = float(values.get("repeat_concentration", math.inf))
        weights = by_level + values["alpha"]
        self._level_weights = weights / weights.sum(axis=1, keepdims=True)
        used = by_word * (by_word >= MIN_USES)
        labels = label_words(used, self._spread, self.vocabulary_, N_TOP_WORDS)
        labels[0] = label_words(used[:1], 0 * self._spread, self.vocabulary_, N_TOP_WORDS)[0]
        nodes = {
            "parent": parents_of(paths),
            "level": levels_of(paths),
            "size": np.bincount(paths.ravel()),
            "share": by_word.sum(axis=1) / by_word.sum(),
            "top_words": labels,
            "typical_documents": typical_documents(self._counts, paths, self.components_),
            "coherence": npmi(self._counts, top_word_ids(by_word, N_TOP_WORDS)),
        }
        self.tree_ = pd.DataFrame(nodes | self._support(all_paths)).rename_axis("node")
        states = [chain.state for chain in self._run.chains if chain.state is not None]
        self._chain_trees = [CountedTree.of(sampler.fresh_counts(s), s) for s in states]
        self._set_stability()

    def _set_stability(self) -> None:
        if "stability" not in self.tree_:
            chains = [[draw.structure["paths"] for draw in c] for c in self._draws_by_chain()]
            n_teams = len(chains) if self._is_classic() else 3
            self.tree_["stability"] = stability(self.paths_, chains, n_teams)
        self.stability_ = self.tree_["stability"].to_numpy()

    def _sections(self, with_data: bool) -> Document:
        sections = super()._sections(with_data)
        sections["encoding"] |= {"depth": self._depth, "usual_eta": self._usual_eta}
        return sections

    def _restore_sections(self, encoding: Any, data: Any, answer: Any) -> None:
        self._depth, self._usual_eta = int(encoding["depth"]), encoding["usual_eta"]
        super()._restore_sections(encoding, data, answer)

    def _answer(self) -> Document:
        return {
            "tree": self.tree_,
            "paths": self.paths_,
            "components": self.components_,
            "level_weights": self._level_weights,
            "alpha": self._best_alpha,
            "gamma": self._best_gamma,
            "concentration": self._concentration,
            "chain_trees": [tree._asdict() for tree in self._chain_trees],
        }

    def _restore_answer(self, answer: Document) -> None:
        self.tree_, self.paths_ = answer["tree"], answer["paths"]
        self.components_, self._level_weights = answer["components"], answer["level_weights"]
        self._best_alpha, self._best_gamma = answer["alpha"], answer["gamma"]
        self._chain_trees = [CountedTree(**tree) for tree in answer["chain_trees"]]
        self._concentration = answer["concentration"]
        self._set_stability()

    def _support(self, all_paths: list[NDArray[np.int32]]) -> dict[str, NDArray[Any]]:
        chosen = spaced_indices(len(all_paths), MAX_SUPPORT_DRAWS)
        found = np.array([recurs(self.paths_, all_paths[i]) for i in chosen])
        chain = self.posterior_.chain[chosen]
        held = [found[chain == c].mean(axis=0) >= 0.5 for c in np.unique(chain)]
        return {"support": found.mean(axis=0), "chains": np.sum(held, axis=0)}

    def _best_topic_set(self) -> TopicSet:
        parents, sizes = self.tree_["parent"].to_numpy(), self.tree_["size"].to_numpy()
        topics = topic_set(self.components_, parents, sizes, self._best_alpha, self._best_gamma)
        return topics._replace(concentration=self._concentration)

    def _topic_sets(self) -> list[TopicSet]:
        most = None if self._is_classic() else SCORED_CHAINS
        return [tree.next_document() for tree in self._chain_trees[:most]]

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
