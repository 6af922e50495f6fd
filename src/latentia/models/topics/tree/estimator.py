"""Hierarchical LDA: a tree of topics, from general at the root to specific at the leaves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.utils.validation import check_is_fitted

from latentia.core.memory import require_memory
from latentia.core.messages import Message, Option
from latentia.core.options import bad_option, check_whole
from latentia.data.embeddings import GivenEmbeddings, with_embeddings
from latentia.inference.hierarchy import cut_linkage
from latentia.inference.sampler import Draw, State
from latentia.inference.summaries import spaced_indices
from latentia.models.shared_entries import with_shared_entries
from latentia.models.topics.base import SCORED_CHAINS, check_hyperparameter
from latentia.models.topics.embedded import EmbeddedTopicModel
from latentia.models.topics.heldout import TopicSet, level_weights, path_log_joints
from latentia.models.topics.tree.predict import (
    CountedTree,
    NodeMeans,
    Placement,
    levels_of,
    mean_topics,
    parents_of,
    topic_set,
)
from latentia.models.topics.tree.sampler import TreeSampler
from latentia.models.topics.tree.start import tokens_of
from latentia.models.topics.tree.state import Embeddings, build_tree
from latentia.models.topics.tree.summary import (
    branch_linkage,
    consensus_paths,
    in_reading_order,
    mean_counts,
    most_central,
    recurs,
    stability,
    typical_documents,
    typicality,
)
from latentia.results.topics import (
    TreeResult,
    branch_shares,
    branch_words,
    label_words,
    npmi,
    top_word_ids,
)
from latentia.store.model_file import Document

MAX_DEPTH, USUAL_DEPTH = 20, 3
SHORT = 30  # tokens: shorter documents cannot tell two levels below the root apart
CLASSIC_ETA = 0.1
ROOT_ETA, FIELD_ETA, LOWER_ETA = 0.2, 0.07, 0.2
SHORT_ROOT_ETA, TWO_LEVEL_ETA = 1.0, 0.35
ETA_LENGTH = 21  # tokens: the first level's eta is at most (mean length / this)^2
EMBEDDED_ETA_FACTOR = 4  # or this many times as much, with embeddings
N_TOP_WORDS = 10
MIN_USES = 0.5  # a node's top words are those it gave rise to, on average, at least this often
MAX_SUPPORT_DRAWS = 400


@with_shared_entries
@dataclass(kw_only=True, repr=False, eq=False)
class HierarchicalLDA(EmbeddedTopicModel):
    """Find a tree of topics, from general at the root to specific at the leaves.

    This is the model of Blei, Griffiths and Jordan (2010), in which the tree may have any width.
    Each document follows one path from the root to a leaf, and draws its words from the topics on
    that path. If there are embeddings, from `fit(X, embeddings=...)` or an `embedder`, the path
    also gives rise to those.

    Parameters
    ----------
    depth : int, optional
        The number of levels, the root included, from 2 to 20. The default is 3, or 2 for short
        texts.
    gamma : float, optional
        How readily the tree branches. It is learned by default.
    eta : "auto", float, array-like of shape (depth,) or None, default="auto"
        The topics' Dirichlet parameter, for all levels or for each. A smaller value gives more and
        narrower topics. "auto" sets one for each level by the documents' length. None learns them,
        which on real text gives a leaf to every few documents.
    alpha : float or array-like of shape (depth,), optional
        The Dirichlet parameter of a document's weights over the levels. By default one is learned
        for each level.
    classic : bool, optional
        Whether to fit the classic model, which makes no allowance for a word's repeats within a
        document. By default it is fitted if `alpha` is given and `eta` is not learned.
    embedder : "auto", str, path-like or callable, optional
        What computes the embeddings that are not given. A model's name or folder is loaded by
        sentence-transformers, and "auto" picks a model for the language. A function takes a list of
        strings, and returns an array of shape (n_strings, width). By default none are computed.
    $topic_options

    Attributes
    ----------
    tree_ : DataFrame
        The best tree, with a line for each node, depth first. Where documents are cut, sizes and
        positions are those of `passages_`. The columns are these.

        - `parent` is the number of the node's parent, or -1 for the root.
        - `level` is its depth below the root.
        - `size` is the number of documents whose path passes through it.
        - `share` is its share of all tokens.
        - `top_words` lists its most telling words.
        - `typical_documents` lists the positions of its most typical documents.
        - `coherence` is the NPMI of its likeliest words.
        - `support` is the share of the draws that hold the node.
        - `chains` is the number of chains that hold it in most of their draws.
        - `stability` is as in `stability_`.
    components_ : ndarray of shape (n_nodes, n_words)
        Each node's probabilities of the words of `vocabulary_`.
    paths_ : ndarray of int of shape (n_documents, depth)
        Each document's node at each level of the best tree.
    passage_paths_ : ndarray of int of shape (n_passages, depth)
        The same for each line of `passages_`.
    stability_ : ndarray of shape (n_nodes,)
        From 0 to 1, how nearly the other chains' trees have each node, by the overlap of its
        documents.
    hierarchy_ : ndarray of shape (n_first_level_nodes - 1, 4)
        A SciPy linkage matrix over the nodes of the first level, in their order.
    encoder_ : str or None
        The name or folder of the model that computes the embeddings.
    $topic_attributes

    Examples
    --------
    The run is kept short here. For real work, leave out `n_sweeps` and `n_chains`.

    >>> from latentia import HierarchicalLDA
    >>> from latentia.datasets import make_topic_tree
    >>> counts, paths, topics = make_topic_tree(60, branches=(3,), length=50, random_state=0)
    >>> model = HierarchicalLDA(depth=2, n_sweeps=40, n_chains=2, random_state=0, verbose=False)
    >>> model = model.fit(counts)
    >>> model.tree_["parent"].tolist()  # the root and its three children
    [-1, 0, 0, 0]
    >>> model.predict(counts[:5]).shape  # a path for each document
    (5, 2)
    """

    depth: int | None = None
    gamma: float | None = None
    eta: float | Sequence[float] | str | None = "auto"
    alpha: float | Sequence[float] | None = None

    _unit: ClassVar[str] = "first-level topics"
    _most_chains: ClassVar[int] = 16

    def predict(
        self, X: object, return_novelty: bool = False, *, embeddings: GivenEmbeddings | None = None
    ) -> NDArray[np.int64] | tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Find each document's likeliest path in the best tree.

        Parameters
        ----------
        X : list of str, list of lists of str, or counts of shape (n_documents, n_words)
            The documents, in any form that `fit` takes.
        return_novelty : bool, default=False
            Whether also to return `novelty(X)`.
        embeddings : array-like of shape (n_documents, width), path-like or str, optional
            The documents' embeddings, a file of them, or the name of their column in X. They must
            come from the same encoder as the fitted ones. By default, any `embedder` computes them.

        Returns
        -------
        paths : ndarray of int of shape (n_documents, depth)
            Each document's node at each level, numbered as in `tree_`.
        novelty : ndarray of shape (n_documents,)
            Each document's probability of opening a new branch. It is returned only if
            `return_novelty` is True.
        """
        placed = self._place(X, embeddings)
        paths = placed.passages.main_paths(placed.paths)
        return (paths, placed.passages.mean(placed.novelty)) if return_novelty else paths

    def novelty(
        self, X: object, *, embeddings: GivenEmbeddings | None = None
    ) -> NDArray[np.float64]:
        """Compute each document's probability of opening a new branch, at any level.

        Parameters
        ----------
        X : list of str, list of lists of str, or counts of shape (n_documents, n_words)
            The documents, in any form that `fit` takes.
        embeddings : array-like of shape (n_documents, width), path-like or str, optional
            The documents' embeddings, a file of them, or the name of their column in X. They must
            come from the same encoder as the fitted ones. By default, any `embedder` computes them.

        Returns
        -------
        ndarray of shape (n_documents,)
            Probabilities. A document that is cut into passages gets their mean.
        """
        placed = self._place(X, embeddings)
        return placed.passages.mean(placed.novelty)

    def predict_proba(
        self, X: object, *, embeddings: GivenEmbeddings | None = None
    ) -> NDArray[np.float64]:
        """Compute the probability that each document's path passes through each node.

        Parameters
        ----------
        X : list of str, list of lists of str, or counts of shape (n_documents, n_words)
            The documents, in any form that `fit` takes.
        embeddings : array-like of shape (n_documents, width), path-like or str, optional
            The documents' embeddings, a file of them, or the name of their column in X. They must
            come from the same encoder as the fitted ones. By default, any `embedder` computes them.

        Returns
        -------
        ndarray of shape (n_documents, n_nodes)
            A column for each line of `tree_`. The nodes of one level sum to at most 1, and the rest
            is the probability of a new node at that level.
        """
        placed = self._place(X, embeddings)
        through = placed.chances
        for node, parent in self.tree_["parent"].iloc[:0:-1].items():
            through[:, parent] += through[:, node]
        return np.minimum(placed.passages.mean(through), 1.0)

    def transform(
        self, X: object, *, embeddings: GivenEmbeddings | None = None
    ) -> NDArray[np.float64]:
        """Estimate each document's weights over the nodes of its likeliest path.

        Parameters
        ----------
        X : list of str, list of lists of str, or counts of shape (n_documents, n_words)
            The documents, in any form that `fit` takes.
        embeddings : array-like of shape (n_documents, width), path-like or str, optional
            The documents' embeddings, a file of them, or the name of their column in X. They must
            come from the same encoder as the fitted ones. By default, any `embedder` computes them.

        Returns
        -------
        ndarray of shape (n_documents, n_nodes)
            Weights that sum to 1 in each row, and are 0 off the path. A document that is cut into
            passages gets their mean.
        """
        placed = self._place(X, embeddings)
        weights = level_weights(placed.counts, self._best_topic_set(), placed.paths[:, -1])
        return placed.passages.mean(self._by_node(placed.paths, weights))

    @property
    def hierarchy_(self) -> NDArray[np.float64]:
        """A SciPy linkage matrix over the nodes of the first level, in their order."""
        check_is_fitted(self)
        is_branch = (self.tree_["level"] == 1).to_numpy()
        rarity = np.log((len(self._lengths) + 1) / (self._spread + 0.5))
        means = None if self._node_means is None else self._node_means.means[is_branch]
        sizes = self.tree_["size"].to_numpy()[is_branch]
        return branch_linkage(branch_words(self.tree_, self.components_), rarity, means, sizes)

    def cut(self, k: int) -> NDArray[np.int64]:
        """Join the first level's nodes into groups, by cutting `hierarchy_`.

        Parameters
        ----------
        k : int
            The number of groups. With fewer nodes than that, each is a group.

        Returns
        -------
        ndarray of int of shape (n_fitted_documents,)
            Each fitted document's group. The largest node is in group 0.
        """
        check_whole("k", k)
        of_branch = cut_linkage(self.hierarchy_, k)
        of_passage = of_branch[np.unique(self.passage_paths_[:, 1], return_inverse=True)[1]]
        return self._passages.main_paths(of_passage[:, None])[:, 0]

    def summary(self) -> pd.DataFrame:
        """Summarise the best tree in a table.

        Returns
        -------
        DataFrame
            A line for each node, depth first. It has the `parent`, `level`, `size`, `support`,
            `chains`, `stability` and `coherence` of `tree_`, rounded, and the `top_words` as one
            string.
        """
        check_is_fitted(self)
        table = self.tree_[
            ["parent", "level", "size", "support", "chains", "stability", "coherence"]
        ]
        return table.round(2).assign(top_words=self.tree_["top_words"].map(" ".join))

    def result(self) -> TreeResult:
        return TreeResult(
            **self._shared_results(),
            hierarchy=lambda: self.hierarchy_,
            cut=self.cut,
            tree=self.tree_,
            paths=self.passage_paths_,
            typicality=lambda: typicality(
                self._counts, self.passage_paths_[:, 1], self.components_, self._points
            ),
            has_embeddings=self._projection is not None,
            encoder=self.encoder_,
        )

    def _is_classic(self) -> bool:
        given = self.alpha is not None and self.eta is not None
        return given if self.classic is None else self.classic

    def _parts(self) -> pd.DataFrame:
        """The first level: it holds every document, and no node is surer than its parent."""
        first = self.tree_[self.tree_["level"] == 1]
        return pd.DataFrame({"stability": first["stability"], "weight": first["size"]})

    def _prevalence(self) -> tuple[NDArray[np.float64], list[NDArray[np.float64]], list[int]]:
        shares = branch_shares(self.passage_paths_, self._passages)
        return shares.to_numpy(), [], shares.columns.tolist()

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
        text = f"The {self._passages.unit}s are short, with {length:.0f} words on average, "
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
        The evidence for a node is in pairs of words, so short documents need cheaper nodes,
        though less so if their embeddings are evidence too.
        """
        if self._is_classic():
            return [CLASSIC_ETA] * self._depth
        length = float(self._lengths[self._lengths > 0].mean())
        factor = 1 if self._projection is None else EMBEDDED_ETA_FACTOR
        affordable = round(factor * (length / ETA_LENGTH) ** 2, 3)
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
        points, fixed = self._points, self._fixed_values()
        embeddings = None if points is None else Embeddings.of(points, self._embedding_power)
        return TreeSampler(self._counts, self._depth, fixed, self._is_classic(), embeddings)

    def _extend_state(self, sampler: TreeSampler, state: State, rng: Generator) -> State:
        return sampler.extend(state, rng)

    def _summarise(self, draws: list[Draw], rng: Generator) -> None:
        all_paths = [draw.structure["paths"] for draw in draws]
        best = most_central(all_paths)
        values, sampler = draws[best].hyperparameters, self._sampler()
        paths = in_reading_order(all_paths[best] if sampler.classic else consensus_paths(all_paths))
        # Draws hold no levels. Those at which the draw's chain ended are a near start.
        ended: Any = self._run.chains[self.posterior_.chain[best]].state
        tokens = tokens_of(sampler.fresh_counts(ended), sampler.embeddings)
        tree = build_tree(tokens, ended | values | {"paths": paths})
        by_word, by_level = mean_counts(rng, tree, paths)

        self.passage_paths_, self.paths_ = paths, self._passages.main_paths(paths)
        self._node_means = None if sampler.embeddings is None else NodeMeans.of(tree, paths)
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
            "typical_documents": typical_documents(
                self._counts, paths, self.components_, self._points
            ),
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
            self.tree_["stability"] = stability(self.passage_paths_, chains, n_teams)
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
            "paths": self.passage_paths_,
            "node_means": self._node_means and self._node_means._asdict(),
            "components": self.components_,
            "level_weights": self._level_weights,
            "alpha": self._best_alpha,
            "gamma": self._best_gamma,
            "concentration": self._concentration,
            "chain_trees": [tree._asdict() for tree in self._chain_trees],
        }

    def _restore_answer(self, answer: Document) -> None:
        self.tree_, self.passage_paths_ = answer["tree"], answer["paths"]
        self.paths_ = self._passages.main_paths(self.passage_paths_)
        self._node_means = NodeMeans(**answer["node_means"]) if answer.get("node_means") else None
        self.components_, self._level_weights = answer["components"], answer["level_weights"]
        self._best_alpha, self._best_gamma = answer["alpha"], answer["gamma"]
        self._chain_trees = [CountedTree(**tree) for tree in answer["chain_trees"]]
        self._concentration = answer["concentration"]
        self._set_stability()

    def _support(self, all_paths: list[NDArray[np.int32]]) -> dict[str, NDArray[Any]]:
        chosen = spaced_indices(len(all_paths), MAX_SUPPORT_DRAWS)
        found = np.array([recurs(self.passage_paths_, all_paths[i]) for i in chosen])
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

    def _place(self, X: object, embeddings: GivenEmbeddings | None) -> Placement:
        check_is_fitted(self)
        corpus = self._read(with_embeddings(X, embeddings))
        known = is_embedded = None
        if (points := self._points_of(corpus)) is not None and self._node_means is not None:
            known = self._embedding_power * self._node_means.log_densities(points)
            is_embedded = ~np.isnan(points[:, 0])
        (counts, passages), topics = self._encode(corpus, is_embedded), self._best_topic_set()
        joints = path_log_joints(counts, topics, log_besides=known)
        is_leaf = self.tree_["level"].to_numpy() == len(topics.alpha) - 1
        leaves, chances = np.where(is_leaf, joints, -np.inf).argmax(axis=1), softmax(joints, axis=1)
        novelty = np.minimum(chances @ ~is_leaf, 1.0)
        return Placement(counts, passages, chances, topics.paths[leaves], novelty)

    def _by_node(self, paths: NDArray[np.int64], weights: NDArray[Any]) -> NDArray[np.float64]:
        shape = (len(paths), len(self.components_))
        require_memory(8.0 * shape[0] * shape[1], f"a table of {shape[0]:,} documents by nodes")
        table = np.zeros(shape)
        np.put_along_axis(table, paths, weights, axis=1)
        return table

    def _passage_topics(self) -> NDArray[np.float64]:
        return self._by_node(self.passage_paths_, self._level_weights)
