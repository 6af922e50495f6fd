"""The kept draws of a fit, as users see them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from latentia.inference.sampler import Draw


class Posterior:
    """The kept draws of a sampler, or the weighted particles of a filter.

    Every fitted estimator has one as `posterior_`. Labels mean nothing between draws, so ask about
    pairs of rows or sets of members. Asking for a structure that the model does not have raises
    `AttributeError`.

    Attributes
    ----------
    chain : ndarray of int of shape (n_draws,)
        The chain of each draw. The draws come chain after chain. A filter has only zeros.
    draw_weights : ndarray of shape (n_draws,)
        The weight of each draw. They sum to 1, and are equal except in a filter.
    counts : ndarray of int of shape (n_draws,)
        The number of clusters, topics, nodes or features in each draw. It includes tiny ones that
        soon vanish, so it is often above the number in the best answer.
    count_probabilities : dict from int to float
        The posterior probability of each of those numbers.
    log_joint : ndarray of shape (n_draws,)
        The log joint probability of the data and each draw. A filter has only NaN.
    hyperparameters : dict from str to ndarray
        The values of each hyperparameter, with the draws along the first axis.
    assignments : ndarray of int of shape (n_draws, n_rows)
        For a mixture, each row's cluster in each draw. With frequency weights a row is repeated as
        often as it counts, and a row of weight 0 is absent.
    paths : ndarray of int of shape (n_draws, n_passages, depth)
        For a tree of topics, each passage's node at each level in each draw. A document that is not
        cut is one passage.
    features : list of ndarray of bool
        For a model of features or causes, a matrix for each draw that says which row has which
        feature. The rows are signs for `HiddenCauses`, and items for `AdditiveClustering`.
    """

    def __init__(
        self,
        draws: Sequence[Draw],
        chain: NDArray[np.int64],
        draw_weights: NDArray[np.float64] | None = None,
    ) -> None:
        self._draws = draws
        self.chain = chain
        equal = np.full(len(draws), 1 / len(draws))
        self.draw_weights = equal if draw_weights is None else draw_weights
        self.counts = np.array([draw.size for draw in draws], dtype=np.int64)
        self.log_joint = np.array([draw.log_joint for draw in draws], dtype=np.float64)

    def __len__(self) -> int:
        return len(self._draws)

    def __repr__(self) -> str:
        return f"Posterior({len(self)} draws, counts {self.counts.min()} to {self.counts.max()})"

    def _structures(self, name: str) -> list[NDArray[Any]]:
        if name not in self._draws[0].structure:
            raise AttributeError(f"This model's draws have no {name}.")
        return [draw.structure[name] for draw in self._draws]

    @cached_property
    def hyperparameters(self) -> dict[str, NDArray[np.float64]]:
        """Each hyperparameter's values, draws first."""
        names = self._draws[0].hyperparameters
        return {name: np.array([d.hyperparameters[name] for d in self._draws]) for name in names}

    @cached_property
    def assignments(self) -> NDArray[np.int32]:
        """(draws, rows): each row's cluster. Labels mean nothing between draws."""
        return np.array(self._structures("assignments"), dtype=np.int32)

    @cached_property
    def paths(self) -> NDArray[np.int32]:
        """(draws, documents, depth): each document's node at each level."""
        return np.array(self._structures("paths"), dtype=np.int32)

    @cached_property
    def features(self) -> list[NDArray[np.bool_]]:
        """For each draw, a matrix of which row has which feature."""
        return self._structures("features")

    @property
    def count_probabilities(self) -> dict[int, float]:
        """The posterior over the number of clusters, topics, nodes or features."""
        mass = np.bincount(self.counts, self.draw_weights)
        return {int(count): float(mass[count]) for count in np.flatnonzero(mass)}
