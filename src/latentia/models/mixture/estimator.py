"""`CRPMixture`: clusters, without choosing how many."""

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
from latentia.inference.sampler import Draw, Sampler
from latentia.inference.segments import SegmentRunner, on_threads
from latentia.inference.verdict import Verdict, with_doubt_about_count
from latentia.likelihoods.protocol import Floats, Rows
from latentia.models.mixture.answer.consensus import least_loss_partition
from latentia.models.mixture.answer.dimensions import Centres, continuum_of, scores_of
from latentia.models.mixture.answer.measures import Measures
from latentia.models.mixture.answer.profiles import Profile, cells, marks, quantities
from latentia.models.mixture.answer.reported import stability
from latentia.models.mixture.answer.summary import MixtureAnswer, summarise
from latentia.models.mixture.binding import BoundTable
from latentia.models.mixture.cases import WEIGHT_TYPES, Cases
from latentia.models.mixture.chain.snapshot import Snapshot, join_snapshots, separate_snapshots
from latentia.models.mixture.comparison import MixtureComparison
from latentia.models.mixture.findings import Groups
from latentia.models.mixture.nested_options import LikelihoodOptions
from latentia.models.mixture.sampler import MixtureSampler
from latentia.models.mixture.shards.on_dask import is_distributed
from latentia.models.shared_entries import with_shared_entries
from latentia.results.clusters import ClusterResult, FittedRows, Parts
from latentia.store.model_file import Document

PRIOR_OPTIONS = ("alpha", "discount", "n_components", "split_merge")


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


@with_shared_entries
@dataclass(kw_only=True, repr=False, eq=False)
class CRPMixture(MixtureComparison, ClusterMixin, TransformerMixin, LikelihoodOptions):
    """Find clusters of rows, and how many there are, with a Chinese restaurant process mixture.

    The data are a table whose columns may hold measurements, counts, ratings, categories and yes/no
    answers, with gaps. Each row belongs to one cluster.

    Parameters
    ----------
    $likelihood
    alpha : float, optional
        The concentration. A larger value favours more clusters. By default it is learned, under a
        Gamma(1, 1) prior.
    discount : float, default=0
        At least 0 and below 1. Above 0, the prior is the Pitman-Yor process, which expects many
        small clusters.
    n_components : int, optional
        If it is given, the model is a finite mixture of at most this many clusters, with weights
        from Dirichlet(alpha/n_components). It cannot be combined with `discount`. For an exact
        number of groups, see `cut`.
    split_merge : bool, default=True
        Whether to propose splits and merges of whole clusters. Without them the sampler is still
        exact, but mixes more slowly.
    weight_type : "auto", "frequency" or "survey", default="auto"
        What the `sample_weight` of `fit` means. A frequency of n stands for n copies of the row.
        Survey weights weigh the shares, the profiles and `describe`, but not the fit. "auto" takes
        whole numbers as frequencies.
    $run_options

    Attributes
    ----------
    labels_ : ndarray of int of shape (n_rows,)
        Each row's likeliest cluster, as `predict` gives it. Cluster 0 is the largest.
    uncertainty_ : ndarray of shape (n_rows,)
        The probability that each row belongs elsewhere.
    outliers_ : ndarray of int of shape (n_outliers,)
        The positions of the rows that belong to no reported cluster. Their label is that of the
        nearest cluster.
    stability_ : ndarray of shape (n_clusters,)
        From 0 to 1, how well each chain alone reproduces the cluster.
    hierarchy_ : ndarray of shape (n_clusters - 1, 4)
        A SciPy linkage matrix over the clusters, which `cut` uses.
    components_ : DataFrame
        A line for each cluster, with its means, or its shares of categories and counts. A rating
        has its mean, unless you chose a likelihood of categories. A doubtful row counts in part.
        `profiles` gives their intervals.
    count_probabilities_ : dict of int to float
        The probability of each number of clusters, counted as they are reported: without tiny
        ones, and with the pieces of one kind joined.
    loadings_ : DataFrame of shape (n_used_columns, n_dimensions)
        How the columns load on the dimensions along which rows vary within their clusters. There
        may be no dimension. `transform` gives the rows' scores on them.
    relevance_ : Series of shape (n_used_columns,)
        The probability that each column tells the clusters apart.
    likelihood_ : an object from latentia.likelihoods
        The likelihood that was used.
    $run_attributes

    Examples
    --------
    The run is kept short here. For real work, leave out `n_sweeps` and `n_chains`.

    >>> from latentia import CRPMixture
    >>> from latentia.datasets import make_clusters
    >>> table, truth = make_clusters(150, 3, separation=8, random_state=0)
    >>> model = CRPMixture(n_sweeps=30, n_chains=2, random_state=0, verbose=False).fit(table)
    >>> len(model.summary())  # a line for each cluster that was found
    3
    >>> model.predict_proba(table[:5]).shape
    (5, 3)
    >>> sorted(set(model.cut(2).tolist()))  # the same rows in two groups
    [0, 1]
    """

    likelihood: Any = "auto"
    alpha: float | None = None
    discount: float = 0
    n_components: int | None = None
    split_merge: bool = True
    weight_type: str = "auto"

    _unit: ClassVar[str] = "clusters"

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Sample the posterior over clusterings of the rows, and summarise it as one best answer.

        Any earlier fit is forgotten. Ctrl-C stops the run and keeps the draws so far.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_rows, n_columns)
            The table, which may have gaps. The rows of a Dask array or data frame, or of a path to
            Parquet files, stay on Dask workers.
        y : ignored
            It is there for scikit-learn's pipelines.
        sample_weight : array-like of shape (n_rows,), optional
            A weight of 0 or more for each row. `weight_type` says what the weights mean.

        Returns
        -------
        self
            The fitted model.

        Raises
        ------
        InputError
            If the data or an option cannot be used. An earlier fit is then left whole.

        Warns
        -----
        ConvergenceWarning
            If the chains do not find the same answer, or the run is too short to tell.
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
        self, answer: MixtureAnswer, snapshots: list[Snapshot], profile: Profile
    ) -> None:
        self._answer, self._snapshots, self._profile = answer, snapshots, profile
        self.labels_, self.uncertainty_ = answer.labels, answer.uncertainty
        self.outliers_, self.components_ = answer.outliers, self._components(profile)
        self._known_groups = {}
        self._continuum = continuum_of(self._layout, snapshots)
        self.loadings_ = self._continuum.loadings

    def _components(self, profile: Profile) -> pd.DataFrame:
        """With "auto" a rating has its mean, or the data would decide which columns there are."""
        means = profile["means"]
        if self._fitted_options["likelihood"] != "auto":
            return means
        measures = Measures(self._layout)
        names = [measure.name for measure in measures.each]
        return pd.DataFrame(measures.of(means.to_numpy()), means.index, names)

    @property
    def stability_(self) -> Floats:
        """From 0 to 1, how well each chain alone reproduces each cluster."""
        check_is_fitted(self)
        if (found := self._answer.stability) is None:
            chains = [[d.structure["assignments"] for d in c] for c in self._draws_by_chain()]
            found = stability(self.labels_, [*map(least_loss_partition, chains)])
            self._answer = replace(self._answer, stability=found)
        return found

    def _parts(self) -> pd.DataFrame:
        return pd.DataFrame({"stability": self.stability_, "weight": self._answer.sizes})

    @property
    def count_probabilities_(self) -> dict[int, float]:
        """The probability of each number of clusters, counted as they are reported."""
        if (counts := self._answer.kind_counts) is None:
            return self.posterior_.count_probabilities
        return pd.Series(counts).value_counts(normalize=True).sort_index().to_dict()

    def _verdict(self) -> Verdict:
        verdict, count = super()._verdict(), len(self.components_)
        if self._fitted_options["n_components"] == count:
            return verdict
        return with_doubt_about_count(verdict, count, self.count_probabilities_)

    def transform(self, X: Any) -> Floats:
        """Score rows on the continuous dimensions of `loadings_`.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_rows, n_columns)
            Rows with the fitted columns, in any form that `fit` takes. They may have gaps.

        Returns
        -------
        ndarray of shape (n_rows, n_dimensions)
            How far each row lies from the middle of its cluster, in standard deviations. It has no
            column if the model found no dimension.
        """
        table = self._aligned(X)
        return self._scores(self._layout.encode(table))

    def _scores(self, rows: Rows) -> Floats:
        if not self.loadings_.shape[1]:
            return np.zeros((len(rows.x), 0))
        if (centres := self._answer.centres) is None:
            cause = "This model's file is from before dimensions were reported. Renew it with "
            raise InputError(cause, Option("resume", True, call="resume(1)"), ".", code="no_data")
        probabilities = self._probabilities(rows, self._snapshots)
        return scores_of(self._layout, self._continuum, centres, rows, probabilities)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """Name the columns of `transform`.

        Parameters
        ----------
        input_features : ignored
            It is there for scikit-learn's pipelines.

        Returns
        -------
        ndarray of str of shape (n_dimensions,)
            The names "dimension0", "dimension1", and so on.
        """
        check_is_fitted(self)
        return np.array([f"dimension{q}" for q in self.loadings_], dtype=object)

    def summary(self) -> pd.DataFrame:
        """Summarise the clusters in a table.

        Returns
        -------
        DataFrame
            A line for each cluster, largest first. It has the number of its `rows` and their
            `share`, its rows' mean `certainty`, the columns that it is `marked by`, its
            `stability`, and its `expected share`, in which a doubtful row counts in part.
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
        shared, cases, layout = self._shared_results(), self._cases, self._layout
        measures, fitted = Measures(layout), None
        if (rows := cases.rows or self._table.rows) is not None:
            fitted = FittedRows(
                cells=lambda chosen: cells(layout, layout.take(rows, chosen)),
                measures=lambda chosen: measures.of(quantities(layout, layout.take(rows, chosen))),
                simulate=lambda n: pd.DataFrame(self.sample(n, random_state=0)),
                misfit=self.misfit,
                scores=lambda: self._scores(rows),
            )

        def groups(k: int) -> Parts:
            return self._shown_parts(measures, self._group_summary(k), k)

        return ClusterResult(
            **shared,
            likelihood=self.likelihood_,
            clusters=self._shown_parts(measures, shared["summary"], None),
            groups=None if self._kept_groups is None else groups(self._kept_groups),
            cut=lambda k: groups(k) if self._can_cut(k) else None,
            uncertainty=self.uncertainty_,
            outliers=self.outliers_,
            row_names=self._row_names(),
            frequencies=cases.counts(len(self.labels_)),
            weights=cases.weights(len(self.labels_)),
            relevance=lambda: self.relevance_,
            measure_columns=np.array([measure.position for measure in measures.each]),
            count_probabilities=self.count_probabilities_,
            loadings=self.loadings_ if any(p.has_shared_factors for p in layout.parts) else None,
            has_scores=bool(self.loadings_.shape[1]) and self._answer.centres is not None,
            dimension_probabilities=self._continuum.count_probabilities,
            partitions=[draw.structure["assignments"] for draw in self._draws()],
            hierarchy=lambda: self.hierarchy_,
            rows=fitted,
        )

    def _group_summary(self, k: int) -> pd.DataFrame:
        _, grouping, labels, profile, shares = self._groups(k)
        columns = {
            "clusters": [
                grouping.clusters[grouping.groups == g].tolist() for g in range(len(shares))
            ],
            "rows": np.bincount(labels, self._cases.counts(len(labels))).astype(np.int64),
            "share": shares,
            "marked by": marks(self._layout, profile),
        }
        return pd.DataFrame(columns).rename_axis("group")

    def _shown_parts(self, measures: Measures, summary: pd.DataFrame, k: int | None) -> Parts:
        """The clusters, or k groups."""
        labels, profile = (self.labels_, self._profile) if k is None else self._groups(k)[2:4]
        names = pd.Index([measure.name for measure in measures.each], tupleize_cols=False)
        return Parts(
            labels=labels,
            summary=summary,
            components=self._components(profile).set_axis(summary.index),
            contrasts=pd.DataFrame(measures.contrasts(**profile), summary.index, names),
            probabilities=lambda: self._placed(self._fitted_rows(), k)[1],
            profiles=lambda: None if self._draws_of_snapshots() is None else self.profiles(k),
        )

    def _sections(self, with_data: bool) -> Document:
        answer, sections = None, self._table.sections(with_data)
        if self._is_summarised:
            answer = asdict(self._answer) | self._profile
            answer["centres"] = (centres := self._answer.centres) and centres._asdict()
            answer["groups"] = (k := self._kept_groups) and self._groups(k).fields()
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
                {name: answer[name] for name in ("means", "contrasts", "overall")},  # type: ignore[arg-type]
            )
            if answer["groups"] is not None:
                groups = Groups.from_fields(answer["groups"])
                self._known_groups[groups.k], self._kept_groups = groups, groups.k

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {"_table": self._table.offline()} if "_table" in state else state
