"""The base of the estimators that run particle filters."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from threading import RLock
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import ThreadpoolController

from latentia.compute.compiled import announcing_compilation
from latentia.core.messages import InputError, Message, Option, tell
from latentia.core.options import as_generator, bad_option, check_whole
from latentia.data import no_answer, tables
from latentia.data.schema import LABELS
from latentia.data.tables import Table
from latentia.inference.backlog import Backlog, Batch, cut, join, length
from latentia.inference.halting import uninterrupted
from latentia.inference.particle_filter import Plan
from latentia.inference.particles import effective_size
from latentia.inference.posterior import Posterior
from latentia.inference.sampler import Draw
from latentia.models.predictions import TablePredictions
from latentia.store.model_file import Document

DEFAULT_SWEEPS = 10
MAX_PARTICLES = 10**7
SINGLY = 8  # so few rows tell so little that the filter starts again after each
CELLS_AT_ONCE = 2**18  # rows times particles, between chances to interrupt
_LOCKS: WeakKeyDictionary[Any, RLock] = WeakKeyDictionary()  # apart, as models are copied


class ParticlePosterior(Posterior):
    """Each particle's past is traced only when it is asked for."""

    def __init__(
        self, state: Any, hyperparameters: dict[str, Any], name: str, decode: Callable[..., Any]
    ) -> None:
        draws = [Draw(np.nan, count, hyperparameters, {}) for count in state.counts.tolist()]
        super().__init__(draws, np.zeros(len(draws), np.int64), state.weights)
        self._name, self._decode, self._past = name, decode, state.ancestry.snapshot()

    def _structures(self, name: str) -> list[NDArray[Any]]:
        if name != self._name:
            return super()._structures(name)
        return [*map(self._decode, self._past.paths(np.arange(len(self)))[0], self.counts)]


def from_view(name: str) -> Any:
    """A read-only attribute of the model, which its view works out when it is wanted."""
    return property(lambda model: model._viewed(name))


@cache
def _threads() -> ThreadpoolController:
    """Finding the libraries takes longer than a row does."""
    return ThreadpoolController()


class _Stream(TablePredictions):
    """What fitting sets, declared apart so that it is not taken for options."""

    source_position_: dict[str, Any] | None
    _filter: Any
    _view: Any  # what the filter's state implies; it is dropped at the next row
    _first_rows: Table | None  # None once they have set what they set
    _withheld: dict[int, str]  # the first rows' columns that a model file left out, and why
    _fitted_options: dict[str, Any]
    _history: Backlog
    _rng: Generator


@dataclass(kw_only=True, repr=False, eq=False)
class StreamedModel(_Stream):
    """Owns the stream. A model fills in the methods that raise.

    What is left to the data is set from the first rows: whenever their number doubles, or a row
    does not fit what was assumed, the filter starts again on them. So no result depends on later
    rows, or on where a batch ends.
    """

    n_particles: int = 100
    rejuvenation: int | None = None
    window: int | None = None
    greedy: bool = False
    n_initial: int = 128
    random_state: Any = None
    verbose: bool = True

    def _check_options(self) -> None:
        raise NotImplementedError

    def _first_table(self, X: Any) -> Table:
        """The first batch as a table. It may set a schema, for `_choose_encoding` to refine."""
        raise NotImplementedError

    def _choose_encoding(self, table: Table) -> tuple[Document, list[Message]]:
        """Set the schema from the first rows. Returns the rest of their encoding, and notices."""
        raise NotImplementedError

    def _encoding(self) -> Document:
        """The present encoding, as named, plain values."""
        raise NotImplementedError

    def _new_filter(self, plan: Plan, rng: Generator, encoding: Document) -> Any:
        """A filter for `_fitted_options`, to be started or restored."""
        raise NotImplementedError

    def _is_specified(self) -> bool:
        """Whether the options leave nothing to the first rows."""
        raise NotImplementedError

    def _refresh(self) -> None:
        """Set `_view`, after the filter has changed."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None) -> Self:
        """Forget any earlier rows, and learn from these in order.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_rows, n_columns)
            The rows, which may have gaps. `StreamingFeatures` also takes images.
        y : ignored
            It is there for scikit-learn's pipelines.

        Returns
        -------
        self
            The fitted model.
        """
        fresh = type(self)(**self.get_params(deep=False))
        fresh._take(X)
        fresh._tell_notices()
        with self._lock:
            self.__dict__.pop("feature_names_in_", None)
            self.__dict__.update(vars(fresh))
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Learn from more rows, in order.

        If one row is refused, none is taken. Calls from several threads take turns.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_rows, n_columns)
            The rows, as for `fit`. They must have the columns of any earlier rows.
        y : ignored
            It is there for scikit-learn's pipelines.

        Returns
        -------
        self
            The fitted model.
        """
        self._take(X)
        return self

    def update(self, X: Any) -> pd.DataFrame:
        """Learn from more rows, as `partial_fit` does, and say what each was when it arrived.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_rows, n_columns)
            The rows, as for `fit`. They must have the columns of any earlier rows.

        Returns
        -------
        DataFrame
            A line for each of these rows, with the columns of `history_`.
        """
        reports: list[Batch] = []
        self._take(X, reports)
        return _as_frame(join(reports))

    @property
    def _lock(self) -> RLock:
        return _LOCKS.setdefault(self, RLock())

    def _take(self, X: Any, reports: list[Batch] | None = None) -> None:
        """After Ctrl-C, the model has taken the rows that `n_rows_seen_` counts."""
        with self._lock, announcing_compilation(self.verbose), _threads().limit(limits=1):
            index, report, rest = self._admit(X)
            done, step = 0, max(1, CELLS_AT_ONCE // self._filter.plan.n_particles)
            parts = [cut(rest, i, i + step) for i in range(0, length(rest), step)]
            for part in [None] * bool(report) + parts:
                with uninterrupted():
                    report = report if part is None else self._filter.take(part)
                    n, last = length(report), self._filter.n_rows
                    names = index[done : (done := done + n)]
                    is_named = not isinstance(names, pd.RangeIndex)
                    report["row"] = (
                        names.to_numpy(object) if is_named else np.arange(last - n, last)
                    )
                    self._history.append(report)
                    self._refresh()
                if reports is not None:
                    reports.append(report)
            if self._first_rows is None:
                self._tell_notices()

    def _admit(self, X: Any) -> tuple[pd.Index, Batch, Batch]:
        """Check every row. Returns their names, a report on any that were among the first rows
        and so have been taken, and the rest, encoded."""
        is_first, before = not self.__sklearn_is_fitted__(), dict(vars(self))
        try:
            if is_first:
                self._begin()
                table = self._first_table(X)
            else:
                self._refuse_to_go_on()
                table = self._schema.align(self._as_table(X), type(self).__name__)
            report: Batch = {}
            if is_first or self._first_rows is not None:
                self._filter, self._rng = copy.deepcopy((self._filter, self._rng))
                report = self._take_first_rows(table)
            done, n = length(report), table.shape[0]
            rest = self._encode_later(_rows(table, done, n)) if done < n else {}
            return tables.row_names(table), report, rest
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise

    def _encode_later(self, table: Table) -> Batch:
        return self._filter.encode(self._schema.with_gaps(table))

    def _lasting_options(self) -> dict[str, Any]:
        """Those that must last as long as the stream. A likelihood is known by its class."""
        return {
            name: value if value is None or np.isscalar(value) else type(value).__name__
            for name, value in self.get_params(deep=False).items()
            if name not in ("random_state", "verbose")
        }

    def _refuse_to_go_on(self) -> None:
        if not self._has_data:
            cause = "This model was saved without its data, so it cannot go on. Call fit."
            raise InputError(cause, code="no_data")
        for name, value in self._lasting_options().items():
            if value != self._fitted_options[name]:
                cause = " has changed in mid-stream. Call fit to start again."
                raise InputError(Option(name), cause, code="changed_option", option=name)

    def _begin(self) -> None:
        check_whole("n_particles", self.n_particles)
        check_whole("rejuvenation", self.rejuvenation, least=0, optional=True)
        check_whole("window", self.window, least=2, optional=True)
        check_whole("n_initial", self.n_initial)
        if self.n_particles > MAX_PARTICLES:
            raise bad_option("n_particles", f"at most {MAX_PARTICLES:,}", self.n_particles)
        if not isinstance(self.greedy, bool | np.bool_):
            raise bad_option("greedy", "True or False", self.greedy)
        self._check_options()
        self._rng = np.random.default_rng(as_generator(self.random_state).integers(2**63, size=2))
        self._sampling_rng = np.random.default_rng(self._rng.integers(2**63, size=2))
        self._filter = self._first_rows = self.source_position_ = None
        self._fitted_options, self._has_data, self._withheld = self._lasting_options(), True, {}
        self._history, self.notices_, self._n_told = Backlog(self._plan().window), [], 0

    def _plan(self) -> Plan:
        o = self._fitted_options
        usual = 0 if o["greedy"] else DEFAULT_SWEEPS
        return Plan(
            1 if o["greedy"] else int(o["n_particles"]),
            bool(o["greedy"]),
            usual if o["rejuvenation"] is None else int(o["rejuvenation"]),
            None if o["window"] is None else int(o["window"]),
        )

    def _take_first_rows(self, table: Table) -> Batch:
        reports, done, n, most = [], 0, table.shape[0], table.shape[0]
        while done < n and (self._filter is None or self._first_rows is not None):
            seen = 0 if self._filter is None else self._filter.n_rows
            due = seen + 1 if seen < SINGLY else 2 ** seen.bit_length()
            size = min(min(due, self.n_initial) - 1 - seen, n - done, most)
            try:
                batch = self._encode_later(_rows(table, done, done + size)) if size > 0 else None
            except InputError:
                if size > 1:
                    most = 1
                    continue
                batch = None
            part = _rows(table, done, done := done + (1 if batch is None else size))
            self._first_rows = _stack(self._first_rows, part) if seen else part.copy()
            reports.append(self._start_again() if batch is None else self._filter.take(batch))
        return join(reports)

    def _start_again(self) -> Batch:
        """Filter the first rows afresh, and report on the last."""
        assert self._first_rows is not None
        earlier, table, n = self._filter, self._first_rows, self._first_rows.shape[0]
        if not sparse.issparse(table):
            table = _with_stand_ins(table.infer_objects(), self._withheld)
            is_image = hasattr(self, "_schema") and self._schema.image_shape
            table = table if is_image else no_answer.with_gaps(table)
        encoding, self.notices_ = self._choose_encoding(table)
        self._filter = self._new_filter(self._plan(), self._rng, encoding)
        self._filter.start(table)
        batch = self._filter.encode(table)
        if earlier is not None:
            self._filter.take(cut(batch, 0, n - 1), may_learn=False)
            self._filter.succeed(earlier)
        if n >= self.n_initial or self._is_specified():
            self._first_rows = None
        return self._filter.take(cut(batch, n - 1, n), may_learn=False)

    def _tell_notices(self) -> None:
        """They are held back while the choices that they tell of may change."""
        for notice in self.notices_[self._n_told :] if self.verbose else ():
            tell(notice)
        self._n_told = len(self.notices_)

    def _viewed(self, name: str) -> Any:
        with self._lock:
            check_is_fitted(self)
            return getattr(self._view, name)

    @property
    def history_(self) -> pd.DataFrame:
        """What was said of each kept row when it arrived."""
        check_is_fitted(self)
        return _as_frame(self._history.rows())

    posterior_ = from_view("posterior")

    @property
    def log_evidence_(self) -> float:
        """The log probability of all rows so far."""
        return self._viewed("state").log_evidence

    @property
    def n_rows_seen_(self) -> int:
        """The number of rows taken so far."""
        return self._viewed("state").n_rows

    @property
    def effective_size_(self) -> float:
        """The effective number of particles, given their weights."""
        return effective_size(self._viewed("state").weights)

    def _shared_results(self) -> dict[str, Any]:
        return super()._shared_results() | {
            "history": self.history_,
            "n_rows": self.n_rows_seen_,
            "names": self._viewed("names"),
            "log_evidence": self.log_evidence_,
            "effective_size": self.effective_size_,
            "n_particles": self._filter.plan.n_particles,
            "is_rejuvenated": self._filter.plan.n_sweeps > 0,
        }

    def save(self, path: Any, *, data: bool = True) -> None:
        with self._lock:
            super().save(path, data=data)

    def _document(self, with_data: bool) -> Document:
        with_data = with_data and self._has_data
        data = {"rows": self._filter.backlog.rows(), "first_rows": self._first_rows}
        labels = {j: why for j, why in self._schema.left_out.items() if why in LABELS}
        if self._first_rows is not None and (withheld := labels | self._withheld):
            data |= {
                "first_rows": _with_stand_ins(self._first_rows, withheld),
                "withheld": withheld,
            }
        return {
            **super()._document(with_data),
            **self._filter.sections(with_data),
            "stream": {
                "fitted_options": self._fitted_options,
                "n_notices_told": self._n_told,
                "source_position": self.source_position_ if with_data else None,
            },
            "encoding": self._encoding(),
            "data": data if with_data else None,
            "history": self._history.rows(),
        }

    def _restore(self, document: Document) -> None:
        super()._restore(document)
        stream, data = document["stream"], document["data"]
        self._fitted_options, self._n_told = stream["fitted_options"], stream["n_notices_told"]
        self.source_position_, self._has_data = stream["source_position"], data is not None
        self._first_rows, self._rng = data and data["first_rows"], document["filter"]["generator"]
        self._withheld = (data or {}).get("withheld", {})
        self._filter = self._new_filter(self._plan(), self._rng, document["encoding"])
        self._filter.restore(document, data and data["rows"])
        self._history = Backlog(self._plan().window, [document["history"]])
        self._refresh()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_view")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_view"}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        self.__dict__.update(saved)
        if "_filter" in saved:
            self._refresh()


def _as_frame(report: Batch) -> pd.DataFrame:
    """A sparse array's rows are sets of names."""
    columns = {name: values for name, values in report.items() if name != "row"}
    for name, values in columns.items():
        if sparse.issparse(values):
            listed = np.split(values.indices, values.indptr[1:-1])
            columns[name] = [tuple(sorted(row.tolist())) for row in listed]
    return pd.DataFrame(columns, pd.Index(report["row"].tolist(), name="row", tupleize_cols=False))


def _with_stand_ins(table: Table, reasons: dict[int, str]) -> Table:
    """With made-up identifiers and dates in these columns, which are left out like real ones."""
    table = table.copy(deep=False) if reasons else table
    for j, reason in reasons.items():
        names = [f"row {i}" for i in range(len(table))]
        table.isetitem(j, names if reason == "identifier" else ["2000-01-01"] * len(table))
    return table


def _rows(table: Table, first: int, last: int) -> Table:
    if (first, last) == (0, table.shape[0]):
        return table
    return table[first:last] if sparse.issparse(table) else table.iloc[first:last]


def _stack(earlier: Table, later: Table) -> Table:
    """In the form of the earlier rows. A column that either declares categorical stays so."""
    if sparse.issparse(earlier):
        later = later if sparse.issparse(later) else sparse.csr_array(tables.numbers(later))
        return sparse.vstack([earlier, later], format="csr")
    if sparse.issparse(later):
        later = pd.DataFrame(tables.numbers(later))
    stacked = pd.concat([earlier, later.set_axis(earlier.columns, axis=1)])
    kinds = zip(earlier.columns, earlier.dtypes, later.dtypes, strict=True)
    declared = [name for name, *both in kinds if "category" in (both[0].name, both[1].name)]
    return stacked.astype(dict.fromkeys(declared, "category")) if declared else stacked
