"""`CRPMixture`: clusters, without choosing how many."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from sklearn.base import ClusterMixin
from sklearn.utils.validation import check_is_fitted

from latentia.core.messages import InputError, list_names
from latentia.core.options import check_fraction, check_positive, check_whole
from latentia.data import tables
from latentia.inference.sampler import Draw, Sampler
from latentia.inference.segments import SegmentRunner, on_threads
from latentia.likelihoods import auto
from latentia.likelihoods.layout import Layout
from latentia.likelihoods.protocol import Floats
from latentia.models.mixture import profiles
from latentia.models.mixture.consensus import contingency, evenly, least_loss_partition
from latentia.models.mixture.distributed import DaskShards, Partitions, is_distributed
from latentia.models.mixture.predictions import MixturePredictions
from latentia.models.mixture.predictive import Snapshot
from latentia.models.mixture.restaurant import MixtureModel, count_statistics
from latentia.models.mixture.sampler import MixtureSampler
from latentia.models.sampled import SampledModel

SUMMARY_WORK = 4e6  # rows times draws


@dataclass(kw_only=True, repr=False, eq=False)
class CRPMixture(MixturePredictions, ClusterMixin, SampledModel):
    """A Chinese restaurant process mixture.

    Parameters
    ----------
    likelihood : "auto", a name such as "poisson", or an object from `latentia.likelihoods`
        "auto" and the names leave out identifiers, dates and constant columns, and say so.
    alpha : float or None
        The concentration. None learns it, under Gamma(1, 1).
    discount : float
        From 0 to below 1. Above 0, the prior is the Pitman-Yor process.
    n_components : int or None
        If given, a finite mixture with weights from Dirichlet(alpha/n_components).
    split_merge : bool
        False leaves Gibbs sampling alone, which is as exact but mixes worse.
    n_sweeps, burn_in, thin, n_chains, n_jobs, random_state, max_time, verbose, checkpoint, ...
        The options of every sampler. Left alone, chains run until they agree or a budget ends.

    Attributes
    ----------
    labels_ : the partition of least expected variation of information; 0 is the largest cluster.
    uncertainty_ : for each row, the share of draws that put it with another cluster.
    components_ : a data frame of each cluster's means, or its shares of categories and counts.
    likelihood_ : the likelihood that was used.
    posterior_, converged_, diagnostics_, notices_ : as for every sampler.
    """

    likelihood: Any = "auto"
    alpha: float | None = None
    discount: float = 0
    n_components: int | None = None
    split_merge: bool = True

    def _prepare(self, X: Any) -> None:
        check_positive("alpha", self.alpha, optional=True)
        check_fraction("discount", self.discount, zero=True)
        check_whole("n_components", self.n_components, optional=True)
        if self.discount and self.n_components:
            raise InputError("A finite mixture has no discount: give discount or n_components.")
        self._rows: Any = None
        self._shards: DaskShards | None = None
        if is_distributed(X):
            source = Partitions(X, self.scheduler)
            self.likelihood_, notices, self._layout = source.bind(self.likelihood)
            self._shards = DaskShards(self._model(), source)
            self._row_names = pd.RangeIndex(sum(source.sizes))
        else:
            table = tables.as_table(X)
            self.likelihood_, notices = auto.choose(self.likelihood, table)
            self._layout = Layout.bind(self.likelihood_, table)
            self._rows = self._layout.encode(table)
            self._row_names = tables.row_names(table)
        names, used = self._layout.names, set(self._layout.used_columns)
        self._note_columns(pd.DataFrame(columns=names))
        if not notices and (unused := [name for j, name in enumerate(names) if j not in used]):
            notices = [f"Left out as the likelihood omits them: {list_names(unused)}."]
        for notice in notices:
            self._notify(notice)

    def _model(self) -> MixtureModel:
        return MixtureModel(
            self._layout, self.alpha, self.discount, self.n_components, bool(self.split_merge)
        )

    def _sampler(self) -> MixtureSampler:
        if self._shards is not None:
            shards = self._shards
            return MixtureSampler(self._model(), sum(shards.sizes), shards.row_cost, shards=shards)
        if self._rows is None:
            raise InputError("The rows stayed on the Dask workers, so this model cannot resume.")
        # Chains take the cores first; with cores to spare, their shards share one pool.
        spare = self._n_threads() > self.n_chains
        return MixtureSampler.in_memory(
            self._model(), self._rows, self._n_threads() if spare else 1
        )

    def _segment_runner(self, sampler: Sampler) -> AbstractContextManager[SegmentRunner]:
        """With the rows on workers, the chains are steered from here."""
        if self._shards is not None:
            return on_threads(sampler, self.n_chains)
        return super()._segment_runner(sampler)

    def _profile_sums(self) -> Floats:
        if self._shards is not None:
            return self._shards.profile_sums(self.labels_)
        return profiles.profile_sums(self._layout, self._rows, self.labels_, self.labels_.max() + 1)

    def _statistics(self, draw: Draw) -> Floats:
        if "statistics" in draw.structure:
            return draw.structure["statistics"]
        labels = draw.structure["assignments"].astype(np.int32)
        return count_statistics(self._layout, self._rows, labels, draw.size)

    def _summarise(self, draws: list[Draw], rng: Generator) -> None:
        self.labels_ = least_loss_partition([draw.structure["assignments"] for draw in draws])
        n_draws, model = max(16, SUMMARY_WORK / len(self.labels_)), self._model()

        def to_answer(draw: Draw) -> Any:
            """Each of a draw's clusters is the cluster of `labels_` that has most of its rows."""
            return contingency(draw.structure["assignments"], self.labels_).argmax(axis=1)

        voters = evenly(draws, min(n_draws, 400))
        elsewhere = (to_answer(d)[d.structure["assignments"]] != self.labels_ for d in voters)
        self.uncertainty_ = sum(elsewhere, np.zeros(len(self.labels_))) / len(voters)
        kept = evenly(draws, min(n_draws, 128))
        self._snapshots = [
            Snapshot.of(
                self._statistics(draw),
                draw.structure["learned"],
                model.seating(draw.hyperparameters["alpha"]),
                to_answer(draw),
                weight=1 / len(kept),
            )
            for draw in kept
        ]
        self._profile = profiles.describe(self._layout, self._profile_sums())
        self.components_ = self._profile["means"]
        self._sampling_rng = rng

    def summary(self) -> pd.DataFrame:
        """A line for each cluster: its rows, their share, their mean certainty, and its marks."""
        check_is_fitted(self)
        sizes = np.bincount(self.labels_)
        columns = {
            "rows": sizes,
            "share": sizes / sizes.sum(),
            "certainty": 1 - np.bincount(self.labels_, self.uncertainty_) / sizes,
            "marked by": profiles.marks(self._layout, self._profile),
        }
        return pd.DataFrame(columns, index=self.components_.index)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {"_shards": None} if "_shards" in state else state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
