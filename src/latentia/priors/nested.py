"""The nested Chinese restaurant process: a prior on trees of fixed depth and unbounded width."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, log_expit

from latentia.core.messages import InputError
from latentia.core.options import as_generator, check_positive, check_whole
from latentia.priors.partitions import CRP


def visitors_by_node(nodes: NDArray[Any]) -> list[NDArray[np.int64]]:
    """The rows that share each label, in order of label."""
    order = np.argsort(nodes, kind="stable")
    return np.split(order, np.flatnonzero(nodes[order][1:] != nodes[order][:-1]) + 1)


def number_nodes(paths: NDArray[np.integer]) -> NDArray[np.int64]:
    """Paths with their nodes numbered 0, 1, ... level by level. Labels may repeat among cousins."""
    numbered = np.zeros(paths.shape, dtype=np.int64)
    for level in range(1, paths.shape[1]):
        above, labels = numbered[:, level - 1], paths[:, level]
        nodes = np.unique(above * (int(labels.max()) + 1) + labels, return_inverse=True)[1]
        numbered[:, level] = above.max() + 1 + nodes
    return numbered


@dataclass(frozen=True)
class NestedCRP:
    """The nested Chinese restaurant process, a prior on trees of fixed depth and any width.

    Every object starts at the root. At each node, a `CRP(gamma)` among that node's visitors picks
    the child.

    Parameters
    ----------
    gamma : float
        The concentration at each node, which is above 0. A larger value gives more branches.
    depth : int
        The number of levels, the root included.
    """

    gamma: float
    depth: int

    def __post_init__(self) -> None:
        check_positive("gamma", self.gamma)
        check_whole("depth", self.depth)

    def sample(self, n: int, random_state: Any = None) -> NDArray[np.int64]:
        """Draw the paths of n objects.

        Parameters
        ----------
        n : int
            The number of objects.
        random_state : int, Generator or RandomState, optional
            The seed. By default each call differs.

        Returns
        -------
        ndarray of int of shape (n, depth)
            Each object's node at each level. Nodes are numbered level by level, from 0 for the
            root.
        """
        check_whole("n", n, least=0)
        rng, paths = as_generator(random_state), np.zeros((n, self.depth), dtype=np.int64)
        for level in range(1, self.depth if n else 0):
            n_nodes = paths[:, level - 1].max() + 1
            for visitors in visitors_by_node(paths[:, level - 1]):
                children = CRP(self.gamma).sample(len(visitors), rng)
                paths[visitors, level] = n_nodes + children
                n_nodes += children.max() + 1
        return paths

    def log_prob(self, structure: ArrayLike) -> float:
        """Compute the log probability of a tree.

        Parameters
        ----------
        structure : array-like of shape (n_objects, depth)
            Each object's node at each level. All must have the same root. A node's name need only
            differ from those of its siblings.

        Returns
        -------
        float
            The log probability of the tree that the paths make, whatever its nodes' names.
        """
        names = np.asarray(structure)
        if names.ndim != 2 or names.shape[1] != self.depth:
            raise InputError(
                f"Paths must have shape (N, {self.depth}), not {names.shape}.", code="bad_structure"
            )
        if names.dtype.kind == "f" and np.isnan(names).any():
            raise InputError(
                f"The path of object {np.isnan(names).any(axis=1).argmax()} has gaps.",
                code="bad_structure",
            )
        if not len(names):
            return 0.0
        if (names[:, 0] != names[0, 0]).any():
            raise InputError(
                "Every path must start at the root, but the first column varies.",
                code="bad_structure",
            )
        paths = number_nodes(np.unique(names, return_inverse=True)[1].reshape(names.shape))
        return float(
            sum(
                CRP(self.gamma).log_prob(paths[visitors, level])
                for level in range(1, self.depth)
                for visitors in visitors_by_node(paths[:, level - 1])
            )
        )

    def expected_count(self, n: int) -> float:
        """Compute the mean number of nodes that n objects visit.

        Parameters
        ----------
        n : int
            The number of objects.

        Returns
        -------
        float
            The expected number of nodes, the root included, to about 7 digits.

        Notes
        -----
        Level l has `E[(1 - (1 - W)^n) / W]` nodes, where W, the weight of one object's node, is a
        product of l draws from Beta(1, gamma). The factors are integrated out one at a time.
        """
        from scipy.interpolate import CubicSpline  # slow to import

        check_whole("n", n, least=0)
        if n < 2:
            return float(n * self.depth)
        logit, step = np.linspace(-np.log(float(n)) - 30, 30, 600, retstep=True)  # of a quantile
        log_factor = np.log(-np.expm1(log_expit(-logit) / self.gamma))
        mass = expit(logit) * expit(-logit) * step
        log_w = np.linspace(-np.log(float(n)) - 25, 0, 2000)
        with np.errstate(divide="ignore"):
            nodes = -np.expm1(n * np.log1p(-np.exp(log_w))) / np.exp(log_w)
        total = 1.0
        for _ in range(self.depth - 1):
            shifted = np.maximum(log_w[:, None] + log_factor, log_w[0])
            nodes = CubicSpline(log_w, nodes)(shifted) @ mass
            total += nodes[-1]
        return float(total)
