"""`StreamingMixture`: clusters, learned one row at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import ClusterMixin

from latentia.core.messages import InputError
from latentia.core.options import check_positive
from latentia.data import tables
from latentia.inference.backlog import Batch
from latentia.inference.particle_filter import Plan
from latentia.likelihoods.protocol import Likelihood
from latentia.models.mixture import profiles
from latentia.models.mixture.predictions import MixturePredictions
from latentia.models.mixture.streaming.encoding import bind
from latentia.models.mixture.streaming.filter import MixtureFilter
from latentia.models.mixture.streaming.view import MixtureView
from latentia.models.streamed import StreamedModel

_CHOSEN_KINDS = ("Bernoulli takes", "a count must")  # in errors that another choice would cure


@dataclass(kw_only=True, repr=False, eq=False)
class StreamingMixture(MixturePredictions, ClusterMixin, StreamedModel):
    """A particle filter for the model of `CRPMixture`.

    A cluster's name is a number that it gets when a row is first said to be in it, and then keeps.
    Clusters that merge or empty leave gaps among the names.

    Parameters
    ----------
    likelihood : "auto", a name such as "poisson", or an object from `latentia.likelihoods`
    alpha : the concentration, or None to learn it.
    n_particles : the most particles that are kept.
    rejuvenation : sweeps of the batch sampler each time the rows have grown by a quarter.
        0 turns it off. None is 10, or 0 if `greedy`.
    window : if given, only this many latest rows are kept. Earlier ones still count, but can no
        longer change cluster.
    greedy : whether to keep one particle that takes the likeliest cluster (Anderson 1991).
    n_initial : the first rows, from which the likelihood, the units and the hyperparameters left
        as None are set. Each rejuvenation then revises the hyperparameters.
    random_state, verbose : the seed, and whether choices are told on standard error.

    Attributes
    ----------
    history_ : a data frame of what was said of each kept row when it arrived: its `cluster` and
        the `probability` of that, its `novelty` (the probability that it opens a cluster), its
        `surprise` (minus its log predictive density), and the mean `count` of clusters after it.
    labels_ : each kept row's cluster now, in the heaviest particle.
    names_ : that particle's clusters, in the order of the columns of `predict_proba`.
    components_ : a data frame of their predictive means, or shares of categories and counts.
    log_evidence_ : log p(all rows so far). Its exponential is unbiased if nothing is learned.
    posterior_ : the weighted particles.
    effective_size_, n_rows_seen_, likelihood_, notices_
    """

    likelihood: Any = "auto"
    alpha: float | None = None

    def _check_options(self) -> None:
        check_positive("alpha", self.alpha, optional=True)
        if not 1e-30 <= (self.alpha or 1.0) <= 1e30:
            raise InputError(f"alpha must lie from 1e-30 to 1e30, not {self.alpha!r}.")

    def _read(self, X: Any, is_first: bool) -> tuple[Any, pd.Index]:
        if is_first:
            self._note_columns(table := tables.as_table(X))
            return table, tables.row_names(table)
        table, first = self._aligned(X), self._first_rows
        index = tables.row_names(table)
        if first is not None and sparse.issparse(first) != sparse.issparse(table):
            values = tables.numbers(table)
            table = sparse.csr_array(values) if sparse.issparse(first) else pd.DataFrame(values)
        return table, index

    def _stack(self, earlier: Any, later: Any) -> Any:
        if sparse.issparse(earlier):
            return sparse.vstack([earlier, later], format="csr")
        stacked = pd.concat([earlier, later.set_axis(earlier.columns, axis=1)])
        kinds = zip(earlier.columns, earlier.dtypes, later.dtypes, strict=True)
        declared = [name for name, *both in kinds if "category" in map(str, both)]
        return stacked.astype(dict.fromkeys(declared, "category")) if declared else stacked

    def _start(self, table: Any, plan: Plan) -> tuple[MixtureFilter, list[str]]:
        sample = table if sparse.issparse(table) else table.infer_objects()
        self.likelihood_, layout, notices = bind(self.likelihood, sample)
        return MixtureFilter(plan, self._rng, layout, self.alpha, sample), notices

    def _encode_later(self, table: Any) -> Batch:
        try:
            return super()._encode_later(table)
        except InputError as error:
            if self.likelihood != "auto" or not any(kind in str(error) for kind in _CHOSEN_KINDS):
                raise
            raise InputError(
                f"{error} The column's type was chosen from the first {self.n_initial:,} rows: "
                "give `likelihood`, or a larger `n_initial`."
            ) from None

    def _is_specified(self) -> bool:
        return isinstance(self.likelihood, Likelihood) and not self._filter.learns

    def _make_view(self) -> MixtureView:
        return MixtureView(self._filter)

    def _describe(self, names: Any) -> dict[str, Any]:
        return {"cluster": names[:, 0].astype(np.int64), "probability": names[:, 1]}

    @property
    def _layout(self) -> Any:  # type: ignore[override]
        return self._filter.layout

    @property
    def _snapshots(self) -> Any:  # type: ignore[override]
        return self._now.snapshots

    @property
    def labels_(self) -> NDArray[np.int64]:
        return self._now.labels

    @property
    def names_(self) -> NDArray[np.int64]:
        return self._now.names

    @property
    def components_(self) -> pd.DataFrame:  # type: ignore[override]
        return self._now.profile["means"]

    def predict(self, X: Any) -> NDArray[np.int64]:
        """The name of each row's likeliest cluster. The rows are not learned from."""
        return self.names_[super().predict(X)]

    def summary(self) -> pd.DataFrame:
        """A line for each cluster, largest first: its rows, their share, and its marks."""
        sizes = self._now.sizes
        columns = {
            "rows": sizes,
            "share": sizes / sizes.sum(),
            "marked by": profiles.marks(self._layout, self._now.profile),
        }
        frame = pd.DataFrame(columns, index=self.components_.index)
        return frame.sort_values("rows", ascending=False, kind="stable")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
