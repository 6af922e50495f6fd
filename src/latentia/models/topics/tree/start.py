"""Where a chain begins. Random trees get stuck, so rough trees, made by clustering, compete."""

import math
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist
from sklearn.cluster import kmeans_plusplus
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches
from sklearn.utils.extmath import randomized_svd

from latentia.data.corpus import token_arrays
from latentia.inference.halting import out_of_time
from latentia.inference.sampler import State
from latentia.models.topics.tree.diffusion import draw_variances
from latentia.models.topics.tree.hyperparameters import draw_gamma
from latentia.models.topics.tree.joint import log_evidence
from latentia.models.topics.tree.regraft import admit_documents
from latentia.models.topics.tree.state import (
    Embeddings,
    Tokens,
    TreeState,
    build_tree,
    state_of,
    with_more_room,
)
from latentia.models.topics.tree.sweep import draw_all_levels, sweep

DIMENSIONS = 40
WORDS_BESIDE_EMBEDDINGS = 0.5  # the length of a document's point from words; its embedding's is 1
RESTARTS, ROUNDS = 3, 12  # of k-means
SAMPLED_POINTS, POINTS_A_CENTRE = 4000, 100  # its centres need no more than the larger of these
MOST_RESTARTED = 40  # clusters
MOST_LEAVES = 3000  # of a dendrogram, whose cost is quadratic
SMALLEST_BRANCH = 6  # documents, on average
WIDTH_RATIO = 1.45
LEAF_WIDTH = 8  # more than most nodes need: merging leaves is easy
LEAVES = 1.5  # times the root of the number of documents
LEAN_LEAVES = np.array([1.0, 0.8, 0.5])  # of each level's alpha
SEARCHED_LEVELS = 3
TRIAL_SWEEPS, FEWEST_TRIAL_SWEEPS, TRIAL_VISITS = 10, 3, 150_000
# With more tokens, trees are ranked alike before sweeps and after, so only the winner gets any.
SWEPT_TOKENS, WINNER_SWEEPS = 200_000, 2
PATIENCE = 2  # narrower trees that lose in a row


class Search(NamedTuple):
    """Which numbers of branches compete, and the sweeps that each tree gets."""

    widths: tuple[int, ...] = (2, 3, 4, 5, 6, 8, 10)
    sweeps: int = TRIAL_SWEEPS
    equal_leaves: bool = False  # whether all trees have as many, or all parents do
    leans: bool = False  # whether a wide tree of depth 3 is judged with `LEAN_LEAVES`

    @classmethod
    def brief(cls, rng: Generator, depth: int, visits_a_sweep: int) -> Self:
        """For one of many chains, each of which tries other widths.

        Leaves are easily merged, so a first level of leaves begins wider. A few sweeps do not
        merge them all, so a tree of fewer fields must not win by having fewer leaves.
        """
        steps = np.arange(2, 8) if depth == 2 else np.arange(7)
        widths = (2 * WIDTH_RATIO ** (steps + rng.random())).astype(int)
        sweeps = np.clip(TRIAL_VISITS // visits_a_sweep, FEWEST_TRIAL_SWEEPS, TRIAL_SWEEPS)
        return cls(tuple(widths.tolist()), int(sweeps), equal_leaves=depth == 3)


def word_points(counts: sparse.csr_array, rng: Generator) -> NDArray[np.float64]:
    """Documents as unit vectors, by latent semantic analysis of tf-idf weights."""
    spread = np.bincount(counts.indices, minlength=counts.shape[1])
    rarity = np.log((counts.shape[0] + 1) / (spread + 0.5)) * (spread > 1)
    weights = np.sqrt(counts.data) * rarity[counts.indices]
    weights = weights.astype(np.float32)  # which halves the time
    rows = normalize(sparse.csr_array((weights, counts.indices, counts.indptr), counts.shape))
    rank = min(DIMENSIONS, *counts.shape)
    left, values, _ = randomized_svd(rows, rank, n_iter=3, random_state=rng.integers(2**31))
    return normalize(left * values).astype(np.float64)


def _closeness(points: NDArray[np.float64], centres: NDArray[np.float64]) -> NDArray[np.float64]:
    """(points, centres): minus half the squared distance, but for a constant of each point."""
    return points @ centres.T - (centres**2).sum(axis=1) / 2


def _k_means(
    points: NDArray[np.float64], k: int, restarts: int, rng: Generator
) -> NDArray[np.int64]:
    """scikit-learn's own would start threads inside a chain's thread."""
    n_sampled, tries = max(SAMPLED_POINTS, POINTS_A_CENTRE * k), []
    sample = points if len(points) <= n_sampled else rng.choice(points, n_sampled, replace=False)
    for _ in range(restarts):
        centres = kmeans_plusplus(sample, k, random_state=rng.integers(2**31))[0]
        for _ in range(ROUNDS - 1):
            labels = _closeness(sample, centres).argmax(axis=1)
            cells = np.ones(len(sample)), labels, np.arange(len(sample) + 1)
            members = sparse.csc_array(cells, (k, len(sample)))
            centres = members @ sample / np.maximum(np.bincount(labels, minlength=k), 1)[:, None]
        tries.append(centres)
    centres = max(tries, key=lambda centres: _closeness(sample, centres).max(axis=1).sum())
    blocks = gen_batches(len(points), n_sampled)
    return np.concatenate([_closeness(points[rows], centres).argmax(axis=1) for rows in blocks])


def top_down_paths(
    points: NDArray[np.float64], widths: list[int], rng: Generator
) -> NDArray[np.int64]:
    """Each node at level l gets up to widths[l] children."""
    paths = np.zeros((len(points), len(widths) + 1), dtype=np.int64)
    groups = [np.arange(len(points))]
    for level, width in enumerate(widths, start=1):
        is_fine = 1 < level == len(widths) or width > MOST_RESTARTED  # sweeps mend small nodes
        below, restarts = [], 1 if is_fine else RESTARTS
        for members in groups:
            if (k := min(width, len(members) // SMALLEST_BRANCH)) > 1 and not out_of_time():
                paths[members, level] = _k_means(points[members], k, restarts, rng)
            labels = paths[members, level]
            below += [members[labels == label] for label in np.unique(labels)]
        groups = below
    return paths


def bottom_up_paths(
    points: NDArray[np.float64], paths: NDArray[np.integer]
) -> list[NDArray[np.int64]]:
    """The same leaves under other ancestors: their dendrogram, cut at its widest gaps."""
    depth, leaves = paths.shape[1], np.unique(paths[:, -1], return_inverse=True)[1]
    centres = np.zeros((leaves.max() + 1, points.shape[1]))
    if depth < 3 or not 3 <= len(centres) <= MOST_LEAVES:
        return []
    np.add.at(centres, leaves, points)
    merges = linkage(pdist(normalize(centres), "sqeuclidean"), "average")
    gaps = np.diff(merges[:, 2])
    heights = np.sort(merges[np.argsort(-gaps)[: depth - 1], 2])[::-1]  # one more than is needed
    cuts = [fcluster(merges, height, "distance")[leaves] for height in heights]
    return [
        np.column_stack([0 * leaves, *above, leaves]) for above in combinations(cuts, depth - 2)
    ]


def tokens_of(counts: sparse.csr_array, embeddings: Embeddings | None = None) -> Tokens:
    words, starts = token_arrays(counts)
    return Tokens(starts, words.astype(np.uint32), counts.shape[1], embeddings)


def _with_new_levels(
    rng: Generator, tokens: Tokens, paths: NDArray[np.integer], values: State, sweeps: int
) -> TreeState:
    levels = rng.integers(paths.shape[1], size=len(tokens.words), dtype=np.uint8)
    tree = build_tree(tokens, values | {"paths": paths, "levels": levels})
    for _ in range(1 if out_of_time() else sweeps):
        draw_all_levels(rng, tree)
    if tokens.embeddings is not None:
        draw_variances(rng, tree)
    return tree


def _with_later_documents(rng: Generator, tokens: Tokens, position: State) -> TreeState:
    """From a position that places only the first documents. The others are added one by one."""
    placed, n_documents = len(position["paths"]), len(tokens.starts) - 1
    padded = {
        "paths": np.pad(position["paths"], ((0, n_documents - placed), (0, 0)), mode="edge"),
        "levels": np.pad(position["levels"], (0, len(tokens.words) - len(position["levels"]))),
    }
    tree = build_tree(tokens, position | padded)
    while (placed := admit_documents(rng, tree, placed)) < n_documents:
        tree.paths[placed:] = tree.paths[0]
        tree = with_more_room(tree)
    return tree


def _is_wide(paths: NDArray[np.integer]) -> bool:
    """Whether a tree of depth 3 has more fields than a field has leaves."""
    fields = paths[:, 1].astype(np.int64)
    return len(np.unique(fields)) ** 2 > len(np.unique(fields * (paths.max() + 1) + paths[:, 2]))


class _Contest:
    """Keeps the best of the trees entered. Alpha is held, so that none wins by emptying a level."""

    def __init__(
        self,
        rng: Generator,
        counts: sparse.csr_array,
        embeddings: Embeddings | None,
        values: State,
        learn_gamma: bool,
        sweeps: int,
    ) -> None:
        self.rng, self.values, self.learn_gamma, self.sweeps = rng, values, learn_gamma, sweeps
        self.tokens, self.points = tokens_of(counts, embeddings), word_points(counts, rng)
        if embeddings is not None:
            meanings = normalize(embeddings.messages[:, :-1])
            self.points = np.hstack([WORDS_BESIDE_EMBEDDINGS * self.points, meanings])
        self.best, self.best_score, self.leans = values, -np.inf, False
        self.to_qualify: float | None = None

    def enter(self, tree: TreeState) -> bool:
        """Whether the tree, after a few sweeps, takes the lead."""
        for _ in range(self.sweeps):
            if out_of_time():
                break
            tree = sweep(self.rng, tree)
            if self.learn_gamma:
                draw_gamma(self.rng, tree)
            if self.tokens.embeddings is not None:
                draw_variances(self.rng, tree)
        score = log_evidence(self.rng, tree)
        if leads := score > self.best_score:
            self.best, self.best_score = state_of(tree), score
        return leads

    def enter_paths(self, paths: NDArray[np.integer]) -> bool:
        """The leaves of a wide tree have less to explain.

        Made to hold as many words as fields do, they would lose such a tree the contest.
        """
        sweeps, values = max(self.sweeps, FEWEST_TRIAL_SWEEPS), self.values
        if self.leans and _is_wide(paths):
            values = values | {"alpha": values["alpha"] * LEAN_LEAVES}
        tree = _with_new_levels(self.rng, self.tokens, paths, values, sweeps)
        is_hopeless = self.to_qualify is not None and log_evidence(self.rng, tree) < self.to_qualify
        return not is_hopeless and self.enter(tree)

    def replay(self, sweeps: int) -> None:
        """Give the leader this many sweeps, and likewise every later tree that begins as well."""
        self.sweeps, self.to_qualify, self.best_score = sweeps, self.best_score, -np.inf
        self.enter(build_tree(self.tokens, self.best))

    def enter_top_down(self, search: Search) -> None:
        """Choose each inner level's width in turn. While the widest leads, a wider is tried.

        Trees that get no sweeps are large ones, whose scores are steady. Those are tried from the
        widest down, until narrowing has stopped paying.
        """
        depth, widest = len(self.values["alpha"]), max(1, len(self.points) // SMALLEST_BRANCH)
        widths, n_inner = [LEAF_WIDTH] * (depth - 1), max(1, depth - 2)
        for level in range(min(n_inner, SEARCHED_LEVELS)):
            waiting, misses = sorted({min(width, widest) for width in search.widths}), 0
            most = waiting[-1]
            while waiting and (self.sweeps or misses < PATIENCE):
                width = waiting.pop(0 if self.sweeps else -1)
                tried = widths[:level] + [width] * (n_inner - level) + widths[n_inner:]
                if search.equal_leaves:
                    tried[-1] = max(2, round(LEAVES * len(self.points) ** 0.5 / width))
                if self.enter_paths(top_down_paths(self.points, tried, self.rng)):
                    widths, misses = tried, 0
                    if width == most < widest:
                        waiting.append(most := min(math.ceil(WIDTH_RATIO * width), widest))
                else:
                    misses += width <= widths[level]
                if out_of_time():
                    return

    def enter_bottom_up(self, paths: NDArray[np.integer]) -> None:
        """Sweeps soon find the leaves, but seldom mend a wrong grouping of them."""
        for regrouped in bottom_up_paths(self.points, paths):
            if out_of_time():
                return
            self.enter_paths(regrouped)


def first_state(
    rng: Generator,
    counts: sparse.csr_array,
    embeddings: Embeddings | None,
    values: State,
    learn_gamma: bool,
    search: Search,
) -> State:
    """`values` has the alpha, eta and gamma to begin with.

    All documents judge the trees, for a sample would choose the few branches that suit a sample.
    """
    contest = _Contest(rng, counts, embeddings, values, learn_gamma, search.sweeps)
    contest.leans = search.leans
    if is_large := len(contest.tokens.words) > SWEPT_TOKENS:
        contest.sweeps = 0
        contest.enter_top_down(search)
        contest.replay(WINNER_SWEEPS)
    else:
        contest.enter_top_down(search)
    contest.enter_bottom_up(contest.best["paths"])
    paths, is_lean = contest.best["paths"], contest.best["alpha"][-1] < values["alpha"][-1]
    if is_large or is_lean:
        # Such leaves are slow to merge. If they mean nothing, their parents are the true leaves.
        contest.leans = False
        contest.enter_bottom_up(np.column_stack([paths[:, :-1], paths[:, -2]]))
    return contest.best


def extended_state(
    rng: Generator,
    counts: sparse.csr_array,
    embeddings: Embeddings | None,
    position: State,
    learn_gamma: bool,
) -> State:
    """Where a chain goes on from, when `counts` has gained documents and words at its ends."""
    contest = _Contest(rng, counts, embeddings, position, learn_gamma, TRIAL_SWEEPS)
    contest.enter(_with_later_documents(rng, contest.tokens, position))
    contest.enter_bottom_up(contest.best["paths"])
    return contest.best
