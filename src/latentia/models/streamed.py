"""The base of the estimators that run particle filters."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import ThreadpoolController

from latentia.compute.compiled import announcing_compilation
from latentia.core.messages import InputError, tell
from latentia.core.options import as_generator, check_whole
from latentia.inference.backlog import Backlog, Batch, cut, join, length
from latentia.inference.interrupts import uninterrupted
from latentia.inference.particle_filter import Plan
from latentia.inference.particles import COUNT, NOVELTY, SURPRISE, Floats, effective_size
from latentia.inference.posterior import Posterior
from latentia.inference.sampler import Draw
from latentia.models.base import Model

DEFAULT_SWEEPS = 10
MAX_PARTICLES = 10**7
SINGLY = 8  # so few rows tell so little that the filter starts again after each
CELLS_AT_ONCE = 2**18  # rows times particles, between chances to interrupt


class ParticlePosterior(Posterior):
    """Each particle's past is spelled out only when it is asked for."""

    def __init__(
        self,
        weights: Floats,
        counts: NDArray[np.int64],
        hyperparameters: dict[str, Any],
        name: str,
        spell: Callable[[], Any],
    ) -> None:
        draws = [Draw(np.nan, count, hyperparameters, {}) for count in counts.tolist()]
        super().__init__(draws, np.zeros(len(draws), np.int64), weights)
        self._name, self._spell = name, spell

    def _structures(self, name: str) -> list[NDArray[Any]]:
        return self._spell() if name == self._name else super()._structures(name)


class View:
    """What a filter's state implies, worked out when it is wanted and dropped at the next row."""

    def __init__(self, state: Any) -> None:
        self.state = state

    @cached_property
    def posterior(self) -> Posterior:
        raise NotImplementedError


@cache
def _threads() -> ThreadpoolController:
    """Finding the libraries takes longer than a row does."""
    return ThreadpoolController()


class _Stream(Model):
    """What fitting sets, declared apart so that it is not taken for options."""

    _filter: Any
    _first_rows: Any  # None once they have set what they set
    _first_options: list[Any]
    _history: Backlog
    _rng: np.random.Generator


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

    def _read(self, X: Any, is_first: bool) -> tuple[Any, pd.Index]:
        """X as a table with the first batch's columns, and its rows' names."""
        raise NotImplementedError

    def _stack(self, earlier: Any, later: Any) -> Any:
        raise NotImplementedError

    def _start(self, table: Any, plan: Plan) -> tuple[Any, list[str]]:
        """A filter that suits these rows and has seen none, and notices of the choices made."""
        raise NotImplementedError

    def _is_specified(self) -> bool:
        """Whether the options leave nothing to the first rows."""
        raise NotImplementedError

    def _make_view(self) -> View:
        raise NotImplementedError

    def _describe(self, names: Any) -> dict[str, Any]:
        """The model's own columns of `history_`, from the second array of the filter's report."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None) -> Self:
        """Forget any earlier rows, and take these in order. `y` is ignored."""
        fresh = type(self)(**self.get_params(deep=False))
        fresh._take(X)
        fresh._tell_notices()
        for name in ("feature_names_in_", "likelihood_"):
            self.__dict__.pop(name, None)
        self.__dict__.update(vars(fresh))
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Take more rows, in order. If one is refused, none is taken. `y` is ignored."""
        self._take(X)
        return self

    def update(self, X: Any) -> pd.DataFrame:
        """`partial_fit`, returning these rows' lines of `history_`."""
        reports: list[Batch] = []
        self._take(X, reports)
        return self._as_frame(join(reports))

    def _plan(self) -> Plan:
        check_whole("n_particles", self.n_particles)
        check_whole("rejuvenation", self.rejuvenation, least=0, optional=True)
        check_whole("window", self.window, least=2, optional=True)
        check_whole("n_initial", self.n_initial)
        if self.n_particles > MAX_PARTICLES:
            raise InputError(f"n_particles may be {MAX_PARTICLES:,}, not {self.n_particles:,}.")
        if not isinstance(self.greedy, bool | np.bool_):
            raise InputError(f"greedy must be True or False, not {self.greedy!r}.")
        usual = 0 if self.greedy else DEFAULT_SWEEPS
        return Plan(
            1 if self.greedy else int(self.n_particles),
            bool(self.greedy),
            usual if self.rejuvenation is None else int(self.rejuvenation),
            None if self.window is None else int(self.window),
        )

    def _take(self, X: Any, reports: list[Batch] | None = None) -> None:
        """After Ctrl-C, the model has taken the rows that `n_rows_seen_` counts."""
        with announcing_compilation(self.verbose), _threads().limit(limits=1):
            index, report, rest = self._admit(X)
            done, step = 0, max(1, CELLS_AT_ONCE // self._filter.plan.n_particles)
            parts = [cut(rest, i, i + step) for i in range(0, length(rest), step)] if rest else []
            for part in [None] * bool(report) + parts:
                with uninterrupted():
                    report = report if part is None else self._filter.take(part)
                    n, last = length(report), self._filter.n_rows
                    names = index[done : (done := done + n)]
                    is_named = not isinstance(names, pd.RangeIndex)
                    report = [
                        *report,
                        names.to_numpy(object) if is_named else np.arange(last - n, last),
                    ]
                    self._history.append(report)
                    self._view = self._make_view()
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
            elif self._options() != self._first_options:
                raise InputError("The options have changed in mid-stream. Call fit to start again.")
            table, index = self._read(X, is_first)
            report: Batch = []
            if is_first or self._first_rows is not None:
                self._filter, self._rng = copy.deepcopy((self._filter, self._rng))
                report = self._take_first_rows(table)
            done, n = length(report) if report else 0, table.shape[0]
            return index, report, self._encode_later(_rows(table, done, n)) if done < n else []
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise

    def _encode_later(self, table: Any) -> Batch:
        return self._filter.encode(table)

    def _options(self) -> list[Any]:
        """Those that must last as long as the stream. A likelihood is known by its class."""
        options = self.get_params(deep=False)
        lasting = (options[name] for name in options if name not in ("random_state", "verbose"))
        return [v if v is None or np.isscalar(v) else type(v).__name__ for v in lasting]

    def _begin(self) -> None:
        plan = self._plan()
        self._check_options()
        self._rng = np.random.default_rng(as_generator(self.random_state).integers(2**63, size=2))
        self._sampling_rng = np.random.default_rng(self._rng.integers(2**63, size=2))
        self._filter = None
        self._first_rows = None
        self._first_options, self._history = self._options(), Backlog(plan.window)
        self.notices_, self._n_told = [], 0

    def _take_first_rows(self, table: Any) -> Batch:
        reports, done, n, most = [], 0, table.shape[0], table.shape[0]
        while done < n and (self._filter is None or self._first_rows is not None):
            seen = 0 if self._filter is None else self._filter.n_rows
            due = seen + 1 if seen < SINGLY else 2 ** seen.bit_length()
            size = min(min(due, self.n_initial) - 1 - seen, n - done, most)
            try:
                batch = self._filter.encode(_rows(table, done, done + size)) if size > 0 else None
            except InputError:
                if size > 1:
                    most = 1
                    continue
                batch = None
            part = _rows(table, done, done := done + (1 if batch is None else size))
            self._first_rows = self._stack(self._first_rows, part) if seen else copy.deepcopy(part)
            reports.append(self._start_again() if batch is None else self._filter.take(batch))
        return join(reports)

    def _start_again(self) -> Batch:
        """Filter the first rows afresh, and report on the last."""
        earlier, table, n = self._filter, self._first_rows, self._first_rows.shape[0]
        self._filter, self.notices_ = self._start(table, self._plan())
        batch = self._filter.encode(table)
        if earlier is not None:
            self._filter.take(cut(batch, 0, n - 1), may_learn=False)
            self._filter.inherit_names(earlier)
        if n >= self.n_initial or self._is_specified():
            self._first_rows = None
        return self._filter.take(cut(batch, n - 1, length(batch)), may_learn=False)

    def _tell_notices(self) -> None:
        """They are held back while the choices that they tell of may change."""
        for notice in self.notices_[self._n_told :] if self.verbose else ():
            tell(notice)
        self._n_told = len(self.notices_)

    def _as_frame(self, report: Batch) -> pd.DataFrame:
        figures, names, index = report
        columns = self._describe(names) | {
            "novelty": figures[:, NOVELTY],
            "surprise": figures[:, SURPRISE],
            "count": figures[:, COUNT],
        }
        return pd.DataFrame(
            columns, index=pd.Index(index.tolist(), name="row", tupleize_cols=False)
        )

    @property
    def _now(self) -> Any:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._view

    @property
    def history_(self) -> pd.DataFrame:
        check_is_fitted(self)
        return self._as_frame(self._history.rows())

    @property
    def posterior_(self) -> Posterior:
        return self._now.posterior

    @property
    def log_evidence_(self) -> float:
        return self._now.state.log_evidence

    @property
    def n_rows_seen_(self) -> int:
        return self._now.state.n_rows

    @property
    def effective_size_(self) -> float:
        return effective_size(self._now.state.weights)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_view")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_view"}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        self.__dict__.update(saved)
        if "_filter" in saved:
            self._view = self._make_view()


def _rows(table: Any, first: int, last: int) -> Any:
    if (first, last) == (0, table.shape[0]):
        return table
    return table.iloc[first:last] if isinstance(table, pd.DataFrame) else table[first:last]
