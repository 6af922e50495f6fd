"""`StreamingMixture`: clusters, learned one row at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from sklearn.base import ClusterMixin

from latentia.core.messages import InputError, Message, Option
from latentia.core.options import bad_option, check_positive
from latentia.data.column_kinds import COUNT, YES_NO
from latentia.data.tables import Table, as_table
from latentia.inference.backlog import Batch
from latentia.inference.particle_filter import Plan
from latentia.likelihoods.protocol import Likelihood
from latentia.models.mixture.answer import predictive, profiles
from latentia.models.mixture.answer.predictions import MixturePredictions
from latentia.models.mixture.choice import auto
from latentia.models.mixture.choice.pilot import with_fixed_powers
from latentia.models.mixture.streaming.encoding import StreamLayout
from latentia.models.mixture.streaming.filter import MixtureFilter
from latentia.models.mixture.streaming.view import MixtureView
from latentia.models.streamed import StreamedModel, from_view
from latentia.results.streams import StreamingMixtureResult
from latentia.store.model_file import Document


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
    source_position_ : None, or where `latentia stream` stands in its source. It is saved.
    effective_size_, n_rows_seen_, likelihood_, notices_
    """

    likelihood: Any = "auto"
    alpha: float | None = None

    def _check_options(self) -> None:
        check_positive("alpha", self.alpha, optional=True)
        if not 1e-30 <= (self.alpha or 1.0) <= 1e30:
            raise bad_option("alpha", "from 1e-30 to 1e30", self.alpha)

    def _first_table(self, X: Any) -> Table:
        return as_table(X)

    def _choose_encoding(self, table: Table) -> tuple[Document, list[Message]]:
        likelihood, layout, notices, _ = auto.bind(self.likelihood, table, is_stream=True)
        layout = with_fixed_powers(layout, table)
        self._set_schema(layout.schema)
        return {"likelihood": likelihood, "parts": layout.to_document()}, notices

    def _encoding(self) -> Document:
        return {"likelihood": self.likelihood_, "parts": self._layout.to_document()}

    def _new_filter(self, plan: Plan, rng: Generator, encoding: Document) -> MixtureFilter:
        self.likelihood_ = encoding["likelihood"]
        layout = StreamLayout.from_document(encoding["parts"], self._schema)
        return MixtureFilter(plan, rng, layout, self._fitted_options["alpha"])

    def _encode_later(self, table: Table) -> Batch:
        try:
            return super()._encode_later(table)
        except InputError as error:
            if self.likelihood != "auto" or error.code != "bad_value":
                raise
            column = self._schema.names.index(error.fields["column"])
            if self._schema.kinds[column] not in (YES_NO, COUNT):
                raise
            advice = [
                f" The column's type was chosen from the first {self.n_initial:,} rows: give ",
                *(Option("likelihood"), ", or a larger ", Option("n_initial"), "."),
            ]
            fields = error.fields | {
                "cause": Message(error.fields["cause"], *advice, code=error.code)
            }
            raise InputError(error.message, *advice, code=error.code, **fields) from None

    def _is_specified(self) -> bool:
        return isinstance(self.likelihood, Likelihood) and not self._filter.learns

    def _refresh(self) -> None:
        self._view, self._layout = MixtureView(self._filter), self._filter.layout
        self._schema = self._layout.schema  # it may have gained categories

    _snapshots, labels_, names_ = map(from_view, ("snapshots", "labels", "names"))

    @property
    def components_(self) -> pd.DataFrame:  # type: ignore[override]
        return self._viewed("profile")["means"]

    def predict(self, X: Any) -> NDArray[np.int64]:
        """The name of each row's likeliest cluster. The rows are not learned from."""
        return self.names_[super().predict(X)]

    def novelty(self, X: Any) -> NDArray[np.float64]:
        """Each row's probability of being no ordinary member of a known cluster, shape (rows,).

        It is that of opening a cluster, if heavy tails are not allowed to explain the row.
        """
        table, layout = self._aligned(X), self._filter.layout
        rows = layout.without_tails(layout.encode(table))
        return predictive.memberships(layout, self._snapshots, rows, len(self.components_))[:, -1]

    def summary(self) -> pd.DataFrame:
        """A line for each cluster, largest first: its rows, their share, and its marks."""
        sizes = self._viewed("sizes")
        columns = {
            "rows": sizes,
            "share": sizes / sizes.sum(),
            "marked by": profiles.marks(self._layout, self._view.profile),
        }
        frame = pd.DataFrame(columns, index=self.components_.index)
        return frame.sort_values("rows", ascending=False, kind="stable")

    def result(self) -> StreamingMixtureResult:
        with self._lock:
            return StreamingMixtureResult(
                **self._shared_results(),
                likelihood=self.likelihood_,
                labels=self.labels_,
                components=self.components_,
                contrasts=self._view.profile["contrasts"],
            )
