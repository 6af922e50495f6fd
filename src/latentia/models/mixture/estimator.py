"""`CRPMixture`: clusters, without choosing how many."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from sklearn.base import ClusterMixin
from sklearn.utils.validation import check_is_fitted

from latentia.core.messages import InputError, Option
from latentia.core.options import check_fraction, check_positive, check_whole
from latentia.inference.sampler import Draw, Sampler
from latentia.inference.segments import SegmentRunner, on_threads
from latentia.inference.summaries import contingency, spaced
from latentia.models.mixture import profiles
from latentia.models.mixture.binding import BoundTable
from latentia.models.mixture.consensus import least_loss_partition
from latentia.models.mixture.predictions import MixturePredictions
from latentia.models.mixture.predictive import join_snapshots, separate_snapshots
from latentia.models.mixture.sampler import MixtureSampler
from latentia.models.sampled import SampledModel
from latentia.results.clusters import ClusterResult
from latentia.store.model_file import Document

PRIOR_OPTIONS = ("alpha", "discount", "n_components", "split_merge")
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
            either = [Option("discount"), " or ", Option("n_components"), "."]
            cause = "A finite mixture has no discount: give "
            raise InputError(cause, *either, code="bad_option", option="discount")
        prior = {name: getattr(self, name) for name in PRIOR_OPTIONS}
        table, notices = BoundTable.bind(X, self.likelihood, self.scheduler, prior)
        self._set_table(table)
        self._set_schema(self._layout.schema)
        self._notify(*notices)

    def _set_table(self, table: BoundTable) -> None:
        self._table, self._layout, self.likelihood_ = table, table.model.layout, table.likelihood

    def _sampler(self) -> MixtureSampler:
        """Chains take the cores first; with cores to spare, their shards share one pool."""
        return self._table.sampler(self._n_threads() if self._n_threads() > self.n_chains else 1)

    def _segment_runner(self, sampler: Sampler) -> AbstractContextManager[SegmentRunner]:
        """With the rows on workers, the chains are steered from here."""
        if self._table.shards is not None:
            return on_threads(sampler, self.n_chains)
        return super()._segment_runner(sampler)

    def _summarise(self, draws: list[Draw], rng: Generator) -> None:
        self.labels_ = least_loss_partition([draw.structure["assignments"] for draw in draws])
        n_draws = max(16, SUMMARY_WORK / len(self.labels_))

        def to_answer(draw: Draw) -> Any:
            """Each of a draw's clusters is the cluster of `labels_` that has most of its rows."""
            return contingency(draw.structure["assignments"], self.labels_).argmax(axis=1)

        voters = spaced(draws, min(n_draws, 400))
        elsewhere = (to_answer(d)[d.structure["assignments"]] != self.labels_ for d in voters)
        self.uncertainty_ = sum(elsewhere, np.zeros(len(self.labels_))) / len(voters)
        kept = spaced(draws, min(n_draws, 128))
        self._snapshots = [self._table.snapshot(d, to_answer(d), 1 / len(kept)) for d in kept]
        self._profile = profiles.describe(self._layout, self._table.profile_sums(self.labels_))
        self.components_ = self._profile["means"]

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

    def result(self) -> ClusterResult:
        """All that reports, tables and JSON are made from."""
        shared, names = self._shared_results(), self._table.row_names
        return ClusterResult(
            **shared,
            likelihood=self.likelihood_,
            labels=self.labels_,
            uncertainty=self.uncertainty_,
            row_names=pd.RangeIndex(len(self.labels_)) if names is None else names,
            components=self.components_,
            contrasts=self._profile["contrasts"],
            partitions=[draw.structure["assignments"] for draw in self._draws()],
        )

    def _sections(self, with_data: bool) -> Document:
        answer = None
        if self._is_summarised:
            answer = {"labels": self.labels_, "uncertainty": self.uncertainty_, **self._profile}
            answer["snapshots"] = join_snapshots(self._snapshots)
        return self._table.sections(with_data) | {"answer": answer}

    def _restore_sections(self, encoding: Any, data: Any, answer: Any) -> None:
        prior = {name: self._fitted_options[name] for name in PRIOR_OPTIONS}
        self._set_table(BoundTable.restore(self._schema, encoding, data, prior))
        if answer is not None:
            self.labels_, self.uncertainty_ = answer["labels"], answer["uncertainty"]
            self._profile = {name: answer[name] for name in ("means", "contrasts", "overall")}
            self.components_ = answer["means"]
            self._snapshots = separate_snapshots(answer["snapshots"])

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {"_table": self._table.offline()} if "_table" in state else state
