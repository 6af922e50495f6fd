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
from latentia.models.shared_entries import with_shared_entries
from latentia.models.streamed import StreamedModel, from_view
from latentia.results.streams import StreamingMixtureResult
from latentia.store.model_file import Document


@with_shared_entries
@dataclass(kw_only=True, repr=False, eq=False)
class StreamingMixture(MixturePredictions, ClusterMixin, StreamedModel):
    """Find clusters one row at a time, with a particle filter for the model of `CRPMixture`.

    A cluster's name is a number that it gets when a row is first said to be in it, and then keeps.
    Clusters that merge or empty leave gaps among the names.

    Parameters
    ----------
    $likelihood
    alpha : float, optional
        The concentration. A larger value favours more clusters. It is learned by default.
    $filter_options

    Attributes
    ----------
    history_ : DataFrame of shape (n_kept_rows, 5)
        What was said of each row when it arrived: its `cluster` and the `probability` of that, its
        `novelty` (the probability that it opens a cluster), its `surprise` (minus its log
        predictive density), and the mean `count` of clusters after it.
    labels_ : ndarray of int of shape (n_kept_rows,)
        The name of each row's cluster now, in the heaviest particle.
    names_ : ndarray of int of shape (n_clusters,)
        The names of that particle's clusters, in the order of the columns of `predict_proba`.
    components_ : DataFrame
        A line for each of those clusters, with its predictive means, or its shares of categories
        and counts.
    relevance_ : Series of shape (n_used_columns,)
        The probability that each column tells the clusters apart.
    likelihood_ : an object from latentia.likelihoods
        The likelihood that is used.
    $filter_attributes

    Examples
    --------
    >>> from latentia import StreamingMixture
    >>> from latentia.datasets import make_stream
    >>> table, truth = make_stream(60, 2, random_state=0)
    >>> model = StreamingMixture(likelihood="gaussian", random_state=0, verbose=False)
    >>> model = model.partial_fit(table[:40])
    >>> said = model.update(table[40:])  # a line for each new row
    >>> most_surprising = said.nlargest(3, "surprise")
    >>> len(said), model.n_rows_seen_
    (20, 60)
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
        """Each cluster's predictive means, or its shares of categories and counts."""
        return self._viewed("profile")["means"]

    def predict(self, X: Any) -> NDArray[np.int64]:
        """Find each row's likeliest cluster, without learning from the rows.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_rows, n_columns)
            Rows with the fitted columns, in any form that `fit` takes. They may have gaps.

        Returns
        -------
        ndarray of int of shape (n_rows,)
            The name of each row's cluster, which is one of `names_`.
        """
        return self.names_[super().predict(X)]

    def novelty(self, X: Any) -> NDArray[np.float64]:
        """Compute each row's probability of being no ordinary member of a known cluster.

        It is the probability of opening a cluster if heavy tails are not allowed to explain the
        row. The rows are not learned from.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_rows, n_columns)
            Rows with the fitted columns, in any form that `fit` takes. They may have gaps.

        Returns
        -------
        ndarray of shape (n_rows,)
            Probabilities, which are near 1 for rows that no known cluster explains.
        """
        table, layout = self._aligned(X), self._filter.layout
        rows = layout.without_tails(layout.encode(table))
        return predictive.memberships(layout, self._snapshots, rows, len(self.components_))[:, -1]

    def summary(self) -> pd.DataFrame:
        """Summarise the present clusters in a table.

        Returns
        -------
        DataFrame
            A line for each cluster, by name and largest first. It has the number of its `rows`,
            their `share`, and the columns that it is `marked by`.
        """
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
