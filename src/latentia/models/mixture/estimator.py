"""`CRPMixture`: clusters, without choosing how many."""

from collections.abc import Hashable
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClusterMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from latentia.core.messages import InputError, Message, Option
from latentia.core.options import check_choice, check_fraction, check_positive, check_whole
from latentia.data.no_answer import with_gaps
from latentia.data.tables import as_table, row_names
from latentia.inference.effects import effects_on_parts
from latentia.inference.hierarchy import cut_linkage, ward_linkage
from latentia.inference.sampler import Draw, Sampler
from latentia.inference.segments import SegmentRunner, on_threads
from latentia.inference.summaries import spaced
from latentia.inference.three_step import describe_parts
from latentia.inference.verdict import Verdict, with_doubt_about_count
from latentia.likelihoods.protocol import Floats, Ints, Rows
from latentia.models.findings import Memberships
from latentia.models.mixture.answer.consensus import least_loss_partition
from latentia.models.mixture.answer.dimensions import Centres, continuum_of, scores_of
from latentia.models.mixture.answer.predictions import MixturePredictions
from latentia.models.mixture.answer.predictive import memberships
from latentia.models.mixture.answer.profiles import cells, marks, pooled, quantities
from latentia.models.mixture.answer.reported import stability
from latentia.models.mixture.answer.scored_rows import ScoredRows
from latentia.models.mixture.answer.summary import MixtureAnswer, summarise
from latentia.models.mixture.binding import BoundTable
from latentia.models.mixture.cases import WEIGHT_TYPES, Cases
from latentia.models.mixture.chain.snapshot import Snapshot, join_snapshots, separate_snapshots
from latentia.models.mixture.nested_options import LikelihoodOptions
from latentia.models.mixture.sampler import MixtureSampler
from latentia.models.mixture.shards.on_dask import is_distributed
from latentia.models.sampled import SampledModel
from latentia.results.clusters import ClusterResult, FittedRows
from latentia.store.model_file import Document

PRIOR_OPTIONS = ("alpha", "discount", "n_components", "split_merge")
DESCRIBED_DRAWS = 32


class _Weighted(NamedTuple):
    X: Any
    sample_weight: Any


def _of_empty_rows(table: Any, used: list[int]) -> list[Message]:
    if not hasattr(table, "isna"):
        return []
    suspects = table[table.iloc[:, used[0]].isna().to_numpy()]
    n = int(suspects.isna().to_numpy()[:, used].all(axis=1).sum())
    text = f"Rows with no value in any used column: {n:,}. They are put in the largest cluster."
    return [Message(text, code="empty_rows", rows=n)] if n else []


@dataclass(kw_only=True, repr=False, eq=False)
class CRPMixture(
    MixturePredictions, ClusterMixin, TransformerMixin, SampledModel, LikelihoodOptions
):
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
    weight_type : "auto", "frequency" or "survey"
        What `sample_weight` is. A frequency of n is n copies of the row. Survey weights weigh the
        shares, profiles and `describe`, but not the fit. "auto" takes whole numbers as frequencies.
    n_sweeps, burn_in, thin, n_chains, n_jobs, random_state, max_time, verbose, checkpoint, ...
        The options of every sampler. Left alone, chains run until they agree or a budget ends.

    Attributes
    ----------
    labels_ : (rows,). Each row's likeliest cluster, as `predict` gives it; 0 is the largest.
    uncertainty_ : (rows,). The probability that the row belongs elsewhere.
    outliers_ : the positions of the rows that are of no kind. Their label is the nearest cluster.
    stability_ : (clusters,). From 0 to 1, how well each chain alone reproduces the cluster.
    hierarchy_ : (clusters - 1, 4). A SciPy linkage matrix over the clusters: see `cut`.
    components_ : a data frame of each cluster's means, or its shares of categories and counts.
    loadings_ : a data frame of the used columns by the dimensions along which rows vary within
        their clusters. It may have no dimension. See `transform`.
    relevance_ : for each used column, the probability that it tells clusters apart.
    likelihood_ : the likelihood that was used.
    posterior_, converged_, diagnostics_, notices_ : as for every sampler.
    """

    likelihood: Any = "auto"
    alpha: float | None = None
    discount: float = 0
    n_components: int | None = None
    split_merge: bool = True
    weight_type: str = "auto"

    _unit: ClassVar[str] = "clusters"

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Sample the posterior given X. `y` is ignored.

        `sample_weight` has a number from 0 up for each row: see `weight_type`.
        """
        return super().fit(_Weighted(X, sample_weight))

    def _prepare(self, X: Any) -> None:
        check_choice("weight_type", self.weight_type, WEIGHT_TYPES)
        check_positive("alpha", self.alpha, optional=True)
        check_fraction("discount", self.discount, zero=True)
        check_whole("n_components", self.n_components, optional=True)
        if self.discount and self.n_components:
            either = [Option("discount"), " or ", Option("n_components"), "."]
            cause = "A finite mixture has no discount: give "
            raise InputError(cause, *either, code="bad_option", option="discount")
        prior = {name: getattr(self, name) for name in PRIOR_OPTIONS}
        (X, sample_weight), cases, notices = X, Cases(), []
        given = None if is_distributed(X) else with_gaps(as_table(X))
        if sample_weight is not None:
            if given is None:
                cause = " cannot be used with rows that stay on Dask workers."
                raise InputError(Option("sample_weight"), cause, code="bad_weights")
            cases, notice = Cases.weighted(sample_weight, self.weight_type, given.shape[0])
            notices.append(notice)
        X = X if given is None else cases.repeat_table(given, isinstance(self.likelihood, str))
        table, choices = BoundTable.bind(X, self.likelihood, self.scheduler, prior)
        self._set_table(table)
        self._set_schema(schema := self._layout.schema)
        if given is not None:
            cases = replace(
                cases,
                names=None if X is given else row_names(given),
                rows=None if X is given else self._layout.encode(given),
            )
            notices += _of_empty_rows(given, schema.used)
        self._cases = cases
        self._notify(*choices, *notices)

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
        chains = self._draws_by_chain()
        self._set_answer(*summarise(self._table, self._cases, chains, self._n_threads()))

    def _set_answer(
        self, answer: MixtureAnswer, snapshots: list[Snapshot], profile: dict[str, Any]
    ) -> None:
        self._answer, self._snapshots, self._profile = answer, snapshots, profile
        self.labels_, self.uncertainty_ = answer.labels, answer.uncertainty
        self.outliers_, self.components_ = answer.outliers, profile["means"]
        self._continuum = continuum_of(self._layout, snapshots)
        self.loadings_ = self._continuum.loadings

    @property
    def stability_(self) -> Floats:
        check_is_fitted(self)
        if (found := self._answer.stability) is None:
            chains = [[d.structure["assignments"] for d in c] for c in self._draws_by_chain()]
            found = stability(self.labels_, [*map(least_loss_partition, chains)])
            self._answer = replace(self._answer, stability=found)
        return found

    def _parts(self) -> pd.DataFrame:
        return pd.DataFrame({"stability": self.stability_, "weight": self._answer.sizes})

    def _count_probabilities(self) -> dict[int, float]:
        """Of the number of kinds."""
        if (counts := self._answer.kind_counts) is None:
            return self.posterior_.count_probabilities
        return pd.Series(counts).value_counts(normalize=True).sort_index().to_dict()

    def _verdict(self) -> Verdict:
        verdict, count = super()._verdict(), len(self.components_)
        if self._fitted_options["n_components"] == count:
            return verdict
        return with_doubt_about_count(verdict, count, self._count_probabilities(), self._unit)

    @property
    def hierarchy_(self) -> Floats:
        check_is_fitted(self)
        return ward_linkage(self._profile["contrasts"].to_numpy(), self._answer.shares)

    def _groups(self, k: int) -> Ints:
        check_whole("k", k)
        return cut_linkage(self.hierarchy_, k, self._answer.shares)

    def cut(self, k: int) -> Ints:
        """Each fitted row's group among k from `hierarchy_`, shape (rows,). 0 is the largest.

        If there are fewer than k clusters, they are the groups.
        """
        return self._groups(k)[self.labels_]

    def _group_summary(self, k: int) -> tuple[Ints, pd.DataFrame]:
        groups, answer = self._groups(k), self._answer
        columns = {
            "clusters": [np.flatnonzero(groups == g).tolist() for g in range(groups.max() + 1)],
            "rows": np.bincount(groups, answer.sizes).astype(np.int64),
            "share": np.bincount(groups, answer.shares),
            "marked by": marks(self._layout, pooled(self._profile, groups, answer.shares)),
        }
        return groups, pd.DataFrame(columns).rename_axis("group")

    def predict_proba(self, X: Any) -> Floats:
        """(rows, clusters): the probability of each cluster of `labels_`, given that it is one."""
        table = self._aligned(X)
        return self._probabilities(self._layout.encode(table), self._snapshots)

    def _probabilities(self, rows: Rows, snapshots: list[Snapshot]) -> Floats:
        k = len(self.components_)
        if self._answer.kind_counts is not None:
            return ScoredRows(self._layout, rows, snapshots).probabilities(k)
        known = memberships(self._layout, snapshots, rows, k)[:, :-1] + 1e-300
        return known / known.sum(axis=1, keepdims=True)

    def transform(self, X: Any) -> Floats:
        """Rows' scores on the dimensions of `loadings_`.

        Parameters
        ----------
        X : data frame or array, shape (rows, columns)

        Returns
        -------
        array, shape (rows, dimensions)
            How far each row lies from the middle of its cluster, in standard deviations.
        """
        table = self._aligned(X)
        rows = self._layout.encode(table)
        if not self.loadings_.shape[1]:
            return np.zeros((len(rows.x), 0))
        if (centres := self._answer.centres) is None:
            cause = "This model's file is from before dimensions were reported. Renew it with "
            raise InputError(cause, Option("resume", True, call="resume(1)"), ".", code="no_data")
        probabilities = self._probabilities(rows, self._snapshots)
        return scores_of(self._layout, self._continuum, centres, rows, probabilities)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """The names of the columns of `transform`: "dimension0", "dimension1", and so on."""
        check_is_fitted(self)
        return np.array([f"dimension{q}" for q in self.loadings_], dtype=object)

    def _row_names(self) -> pd.Index:
        names = self._table.row_names if self._cases.names is None else self._cases.names
        return pd.RangeIndex(len(self.labels_)) if names is None else names

    def describe(self, table: Any, *, groups: int | None = None) -> pd.DataFrame:
        """How columns that did not define the clusters differ between them.

        Parameters
        ----------
        table : a line for each fitted row, matched by name if both have names.
        groups : if given, the parts are the groups of `cut(groups)`.

        Returns
        -------
        A data frame with a line for each `part`, `column` and `value`: the `estimate` of a mean or
        a share, corrected for uncertain membership, and its 95% interval from `lower` to `upper`.
        """
        return describe_parts(table, **self._fitted_parts(groups))

    def effects(
        self,
        table: pd.DataFrame | ArrayLike,
        source: Hashable | ArrayLike | None = None,
        *,
        groups: int | None = None,
    ) -> pd.DataFrame:
        """How each cluster's share changes with each column, the other columns held fixed.

        Parameters
        ----------
        table : data frame or array, shape (fitted rows, columns)
            Columns that did not define the clusters.
        source : column name or array of shape (fitted rows,), optional
            Where each row comes from. Rows of one source do not count as independent.
        groups : int, optional
            If given, the parts are the groups of `cut(groups)`.

        Returns
        -------
        pandas.DataFrame
            A line for each `part` and `term`: the `estimate` of the change in the share for a unit
            of the term, and its 95% interval from `lower` to `upper`.
        """
        return effects_on_parts(table, source, **self._fitted_parts(groups))

    def _fitted_parts(self, groups: int | None = None) -> Memberships:
        check_is_fitted(self)
        if (rows := self._cases.rows or self._table.rows) is None:
            cause = "This model does not hold its rows, so it cannot describe them."
            raise InputError(cause, code="no_data")
        parts = np.arange(len(self.components_)) if groups is None else self._groups(groups)
        pooling = np.eye(parts.max() + 1)[parts]
        draws = ([snapshot] for snapshot in spaced(self._snapshots, DESCRIBED_DRAWS))
        return Memberships(
            row_names=self._row_names(),
            memberships=self._probabilities(rows, self._snapshots) @ pooling,
            draws=(self._probabilities(rows, draw) @ pooling for draw in draws),
            frequencies=self._cases.counts(len(rows.x)),
            weights=self._cases.survey_weights,
        )

    def summary(self) -> pd.DataFrame:
        """A line for each cluster.

        It has its `rows` and their `share`; the `expected share`, in which a doubtful row counts
        in part; its rows' mean `certainty`; its `stability`; and what it is `marked by`.
        """
        check_is_fitted(self)
        answer = self._answer
        columns = {
            "rows": answer.sizes,
            "share": answer.shares,
            "certainty": answer.certainty,
            "marked by": marks(self._layout, self._profile),
            "stability": self.stability_,
            "expected share": answer.expected_shares,
        }
        known = {name: values for name, values in columns.items() if values is not None}
        return pd.DataFrame(known, index=self.components_.index)

    def result(self) -> ClusterResult:
        """All that reports, tables and JSON are made from."""
        shared, cases, layout = self._shared_results(), self._cases, self._layout
        fitted = None
        if (rows := cases.rows or self._table.rows) is not None:
            fitted = FittedRows(
                probabilities=lambda: self._probabilities(rows, self._snapshots),
                cells=lambda chosen: cells(layout, layout.take(rows, chosen)),
                quantities=lambda chosen: quantities(layout, layout.take(rows, chosen)),
                simulate=lambda n: pd.DataFrame(self.sample(n, random_state=0)),
            )
        return ClusterResult(
            **shared,
            likelihood=self.likelihood_,
            labels=self.labels_,
            uncertainty=self.uncertainty_,
            outliers=self.outliers_,
            row_names=self._row_names(),
            frequencies=cases.counts(len(self.labels_)),
            weights=cases.weights(len(self.labels_)),
            relevance=lambda: self.relevance_,
            components=self.components_,
            contrasts=self._profile["contrasts"],
            quantity_columns=np.concatenate([part.profile_columns() for part in layout.parts]),
            count_probabilities=self._count_probabilities(),
            loadings=self.loadings_ if any(p.has_shared_factors for p in layout.parts) else None,
            dimension_probabilities=self._continuum.count_probabilities,
            partitions=[draw.structure["assignments"] for draw in self._draws()],
            hierarchy=lambda: self.hierarchy_,
            groups=self._group_summary,
            rows=fitted,
        )

    def _sections(self, with_data: bool) -> Document:
        answer, sections = None, self._table.sections(with_data)
        if self._is_summarised:
            answer = asdict(self._answer) | self._profile
            answer["centres"] = (centres := self._answer.centres) and centres._asdict()
            answer["snapshots"] = join_snapshots(self._snapshots)
        sections["encoding"]["frequencies"] = self._cases.frequencies
        if with_data:
            sections["data"]["cases"] = self._cases.fields()
        return sections | {"answer": answer}

    def _restore_sections(self, encoding: Any, data: Any, answer: Any) -> None:
        prior = {name: self._fitted_options[name] for name in PRIOR_OPTIONS}
        self._set_table(BoundTable.restore(self._schema, encoding, data, prior))
        self._cases = Cases.from_fields(encoding["frequencies"], data and data["cases"])
        if answer is not None:
            answer = answer | {"centres": answer["centres"] and Centres(**answer["centres"])}
            self._set_answer(
                MixtureAnswer(
                    **{field.name: answer[field.name] for field in fields(MixtureAnswer)}
                ),
                separate_snapshots(answer["snapshots"]),
                {name: answer[name] for name in ("means", "contrasts", "overall")},
            )

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {"_table": self._table.offline()} if "_table" in state else state
