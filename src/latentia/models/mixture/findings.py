"""What follows from a mixture's clusters: groups, profiles, further columns and misfit."""

from collections.abc import Hashable
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from latentia.core.messages import InputError, Option, warn
from latentia.core.options import check_whole
from latentia.inference.effects import effects_on_parts
from latentia.inference.hierarchy import cut_linkage, ward_linkage
from latentia.inference.misfit import compare_pairs
from latentia.inference.sampler import Draw
from latentia.inference.summaries import spaced, spaced_indices
from latentia.inference.three_step import describe_parts
from latentia.likelihoods.protocol import Floats, Ints, Rows
from latentia.models.exploring import Explorable
from latentia.models.findings import Memberships
from latentia.models.mixture.answer.intervals import profiles_with_intervals
from latentia.models.mixture.answer.placing import Compact, sampled_labels
from latentia.models.mixture.answer.predictions import MixturePredictions
from latentia.models.mixture.answer.predictive import memberships
from latentia.models.mixture.answer.profiles import Profile, cells, pooled, profile_of
from latentia.models.mixture.answer.scored_rows import ScoredRows
from latentia.models.mixture.answer.segments import Grouping, NormalScale, divided, places_in
from latentia.models.mixture.answer.summary import MixtureAnswer, expected_shares, summarised_draws
from latentia.models.mixture.binding import BoundTable
from latentia.models.mixture.cases import Cases
from latentia.models.mixture.chain.snapshot import Snapshot
from latentia.models.sampled import SampledModel

DESCRIBED_DRAWS = 32
MAX_COMPARED_ROWS, N_SIMULATED = 5000, 20_000  # for misfit
MAX_CELLS = 2_000_000  # of either


class Groups(NamedTuple):
    """The fitted rows in `k` groups, or in fewer if they cannot be cut further."""

    k: int
    grouping: Grouping
    labels: Ints
    profile: Profile
    shares: Floats

    def fields(self) -> dict[str, Any]:
        """For a model file."""
        scale = self.grouping.scale and self.grouping.scale._asdict()
        return self._asdict() | {"grouping": self.grouping._asdict() | {"scale": scale}}

    @classmethod
    def from_fields(cls, saved: dict[str, Any]) -> Self:
        scale = (scale := saved["grouping"]["scale"]) and NormalScale(**scale)
        grouping = Grouping(**saved["grouping"] | {"scale": scale})
        return cls(saved["k"], grouping, saved["labels"], saved["profile"], saved["shares"])


class MixtureFindings(MixturePredictions, SampledModel, Explorable):
    """For the estimator that sets these fields."""

    _table: BoundTable
    _cases: Cases
    _answer: MixtureAnswer
    _profile: Profile
    _known_groups: dict[int, Groups]
    _kept_groups: int | None = None

    def _row_names(self) -> pd.Index:
        names = self._table.row_names if self._cases.names is None else self._cases.names
        return pd.RangeIndex(len(self._answer.labels)) if names is None else names

    def _fitted_rows(self) -> Rows:
        check_is_fitted(self)
        if (rows := self._cases.rows or self._table.rows) is None:
            cause = "This model does not hold its rows, so it cannot describe them."
            raise InputError(cause, code="no_data")
        return rows

    def _draws_of_snapshots(self) -> list[Draw] | None:
        """None if a file's snapshots are of other draws."""
        draws = summarised_draws(self._table.model, self._draws_by_chain())
        sizes = [len(snapshot.to_answer) for snapshot in self._snapshots]
        are_paired = self._answer.kind_counts is not None and sizes == [d.size for d in draws]
        return draws if are_paired else None

    def _sampled_labels(self) -> Compact | None:
        """(draws, the sampler's rows), if the snapshots' draws are known."""
        if (draws := self._draws_of_snapshots()) is None:
            return None
        labels = self._cases.repeat(self._answer.labels)
        return sampled_labels(draws, self._snapshots, labels, len(self._answer.sizes))

    def _sampled_outliers(self) -> Ints:
        is_outlier = np.isin(np.arange(len(self._answer.labels)), self._answer.outliers)
        return np.flatnonzero(self._cases.repeat(is_outlier))

    @property
    def hierarchy_(self) -> Floats:
        """A SciPy linkage matrix over the clusters, of shape (n_clusters - 1, 4)."""
        check_is_fitted(self)
        if (places := self._answer.mean_scores) is None:
            places = self._profile["contrasts"].to_numpy()
        return ward_linkage(places, self._answer.shares)

    def _joined(self, k: int) -> Groups:
        answer = self._answer
        groups = cut_linkage(self.hierarchy_, k, answer.shares)
        shares = answer.shares if answer.expected_shares is None else answer.expected_shares
        profile = pooled(self._profile, groups, shares)
        totals = np.bincount(groups, answer.shares).astype(np.float64)
        return Groups(k, Grouping.of_clusters(groups), groups[answer.labels], profile, totals)

    def _divided(self, k: int) -> Groups:
        labels, cases, layout = self._answer.labels, self._cases, self._layout
        shards, weights = self._table.as_shards(cases.rows), cases.weights(len(labels))
        grouping = divided(layout, shards, self._snapshots, labels, weights, k)
        places = places_in(shards, grouping, self._snapshots)
        sampled = self._sampled_labels()
        sampled = _regrouped(
            cases.repeat(places), cases.repeat(labels)[None] if sampled is None else sampled
        )
        sampled[:, self._sampled_outliers()] = n_groups = grouping.n_groups
        profile = profile_of(
            layout, self._table.as_shards(), sampled, n_groups, cases.sampled_weights
        )
        groups = _regrouped(places, labels).astype(np.int64)
        return Groups(k, grouping, groups, profile, np.bincount(groups, weights) / weights.sum())

    def _has_rows_to_divide(self) -> bool:
        return self._table.rows is not None or self._table.shards is not None

    def _new_groups(self, k: int) -> Groups:
        divides = self._has_rows_to_divide() and k > len(self._answer.sizes)
        return self._divided(k) if divides else self._joined(k)

    def _groups(self, k: int) -> Groups:
        check_is_fitted(self)
        check_whole("k", k)
        if k not in self._known_groups:
            self._known_groups[k] = found = self._new_groups(k)
            if (n_groups := found.grouping.n_groups) < k:
                has_rows = self._has_rows_to_divide()
                cause = "too few rows differ" if has_rows else "this model does not hold its rows"
                warn(f"There are {n_groups:,} groups, and not {k:,}: {cause}.", code="fewer_groups")
        return self._known_groups[k]

    def _can_cut(self, k: int) -> bool:
        """Whether there are k groups. No one asked for them, so there is no warning."""
        found = self._known_groups.get(k) or self._new_groups(k)
        if can := found.grouping.n_groups == k:
            self._known_groups[k] = found
        return can

    def cut(self, k: int) -> Ints:
        """Divide the fitted rows into a given number of groups.

        If there are more clusters than groups, they are joined by `hierarchy_`. If there are fewer,
        they are cut into segments along the directions in which their rows vary most. There is a
        warning if that many groups cannot be made.

        Parameters
        ----------
        k : int
            The number of groups.

        Returns
        -------
        ndarray of int of shape (n_fitted_rows,)
            Each row's group. Group 0 is the largest.
        """
        return self._groups(k).labels.copy()

    def keep_groups(self, k: int | None) -> Self:
        """Make reports, figures and `latentia predict` speak of the groups of `cut(k)`.

        A saved model remembers them, even without its data.

        Parameters
        ----------
        k : int or None
            The number of groups. None goes back to the clusters.

        Returns
        -------
        self
            The model.
        """
        if (k := None if k is None else self._groups(k).k) != self._kept_groups:
            self._forget_part_names()
        self._kept_groups = k
        return self

    def _nameable_parts(self) -> pd.Index:
        if self._kept_groups is None:
            return super()._nameable_parts()
        return pd.RangeIndex(len(self._groups(self._kept_groups).shares), name="group")

    def _probabilities(self, rows: Rows, snapshots: list[Snapshot]) -> Floats:
        k = len(self.components_)
        if self._answer.kind_counts is not None:
            return ScoredRows(self._layout, rows, snapshots).probabilities(k)
        known = memberships(self._layout, snapshots, rows, k)[:, :-1] + 1e-300
        return known / known.sum(axis=1, keepdims=True)

    def _grouping(self, groups: int | None) -> Grouping:
        if groups is None:
            return Grouping.of_clusters(np.arange(len(self.components_)))
        check_whole("groups", groups)
        return self._groups(groups).grouping

    def _placed(self, rows: Rows, groups: int | None) -> tuple[Ints, Floats]:
        """Each row's part, given its likeliest cluster, and the parts' probabilities."""
        grouping, of_clusters = self._grouping(groups), self._probabilities(rows, self._snapshots)
        places = grouping.places(self._layout, rows, of_clusters)
        labels = _regrouped(places, of_clusters.argmax(axis=1)).astype(np.int64)
        return labels, grouping.pooled(places, of_clusters)

    def predict_proba(self, X: Any, *, groups: int | None = None) -> Floats:
        """Compute each row's probability of each cluster, given that it is in one of them.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_rows, n_columns)
            Rows with the fitted columns, in any form that `fit` takes. They may have gaps.
        groups : int, optional
            If it is given, the groups of `cut(groups)` take the place of the clusters.

        Returns
        -------
        ndarray of shape (n_rows, n_clusters)
            A column for each cluster, or group, in order of number. Each row sums to 1.
        """
        table = self._aligned(X)
        return self._placed(self._layout.encode(table), groups)[1]

    def predict(self, X: Any, *, groups: int | None = None) -> Ints:
        """Find each row's likeliest cluster.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_rows, n_columns)
            Rows with the fitted columns, in any form that `fit` takes. They may have gaps.
        groups : int, optional
            If it is given, the groups of `cut(groups)` take the place of the clusters.

        Returns
        -------
        ndarray of int of shape (n_rows,)
            Each row's cluster, numbered as in `labels_`, or its group.
        """
        table = self._aligned(X)
        return self._placed(self._layout.encode(table), groups)[0]

    def profiles(self, groups: int | None = None) -> pd.DataFrame:
        """Estimate each cluster's size, means and shares in the fitted columns, with intervals.

        A doubtful row counts in each cluster as often as the draws put it there. The model must
        still hold its data.

        Parameters
        ----------
        groups : int, optional
            If it is given, the groups of `cut(groups)` take the place of the clusters.

        Returns
        -------
        DataFrame
            A line for each `part`, `column` and `value`, with the `estimate` and its 95% interval
            from `lower` to `upper`. A number or a rating has its mean, a yes/no column its share of
            yes, and each category its share. The column "(rows)" has the part's share of the rows.
        """
        given, cases = self._fitted_rows(), self._cases
        if (sampled := self._sampled_labels()) is None:
            cause = "This model's file is from before profiles had intervals. Renew it with "
            raise InputError(cause, Option("resume", True, call="resume(1)"), ".", code="no_data")
        grouping = self._grouping(groups)
        if groups is not None:
            of_clusters = self._probabilities(given, self._snapshots)
            places = grouping.places(self._layout, given, of_clusters)
            sampled = _regrouped(cases.repeat(places), sampled)
        shares = expected_shares(sampled, grouping.n_groups, cases.sampled_weights)
        rows, outliers = self._table.rows or given, self._sampled_outliers()
        return profiles_with_intervals(
            self._layout, rows, sampled, outliers, shares, cases.sampled_weights
        )

    def misfit(self) -> pd.DataFrame:
        """Find the pairs of columns that the model fits worst, by simulating rows from it.

        The model must still hold its data.

        Returns
        -------
        DataFrame
            A line for each pair of columns or categories, `first` and `second`, with the worst at
            the top. It has their correlation of ranks in the `data` and in the `model`, and the
            `residual`, which is the difference in standard errors.
        """
        rows, layout = self._fitted_rows(), self._layout
        origins = self._cases.repeat(np.arange(len(rows.x)))
        most = max(20, MAX_CELLS // self.components_.shape[1])
        chosen = origins[spaced_indices(len(origins), min(MAX_COMPARED_ROWS, most))]
        real = cells(layout, layout.take(rows, chosen))
        simulated = pd.DataFrame(self.sample(min(N_SIMULATED, most), random_state=0))
        return compare_pairs(real, simulated.set_axis(real.columns, axis=1))

    def describe(self, table: Any, *, groups: int | None = None) -> pd.DataFrame:
        """Estimate how columns that did not define the clusters differ between them.

        Parameters
        ----------
        table : DataFrame or array-like of shape (n_fitted_rows, n_other_columns)
            Columns that were not fitted, with a row for each fitted row. Rows are matched by name
            if both tables have names, and otherwise by position.
        groups : int, optional
            If it is given, the groups of `cut(groups)` take the place of the clusters.

        Returns
        -------
        DataFrame
            A line for each `part`, `column` and `value`, with the `estimate` of a mean or a share,
            corrected for uncertain membership, and its 95% interval from `lower` to `upper`.
        """
        return describe_parts(table, **self._fitted_parts(groups))

    def effects(
        self,
        table: pd.DataFrame | ArrayLike,
        source: Hashable | ArrayLike | None = None,
        *,
        groups: int | None = None,
    ) -> pd.DataFrame:
        """Estimate how each cluster's share changes with each column, the others held fixed.

        Rows with a gap in `table` are left out, with a warning.

        Parameters
        ----------
        table : DataFrame or array-like of shape (n_fitted_rows, n_other_columns)
            Columns that were not fitted, with a row for each fitted row. Rows are matched by name
            if both tables have names, and otherwise by position.
        source : column name or array-like of shape (n_fitted_rows,), optional
            Where each row comes from, such as a speech or a school. Rows of one source do not count
            as independent.
        groups : int, optional
            If it is given, the groups of `cut(groups)` take the place of the clusters.

        Returns
        -------
        DataFrame
            A line for each `part` and `term`, with the `estimate` of the change in the part's share
            for a unit of the term, and its 95% interval from `lower` to `upper`. The term of a
            number or a yes/no column is its name. That of a category is "column=value", and is
            compared with the column's first category. That of a date is a trend, such as "column
            (per year)".
        """
        return effects_on_parts(table, source, **self._fitted_parts(groups))

    def _fitted_parts(self, groups: int | None = None) -> Memberships:
        rows, grouping = self._fitted_rows(), self._grouping(groups)
        of_clusters = self._probabilities(rows, self._snapshots)
        places = grouping.places(self._layout, rows, of_clusters)

        def given(snapshot: Snapshot) -> Floats:
            return grouping.pooled(places, self._probabilities(rows, [snapshot]))

        return Memberships(
            row_names=self._row_names(),
            memberships=grouping.pooled(places, of_clusters),
            draws=map(given, spaced(self._snapshots, DESCRIBED_DRAWS)),
            frequencies=self._cases.counts(len(rows.x)),
            weights=self._cases.survey_weights,
        )


def _regrouped(places: Compact, labels: Compact) -> Compact:
    """Groups in the place of clusters. The rows are along the last axis of `labels`."""
    return places[np.arange(len(places)), labels]
