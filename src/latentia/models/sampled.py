"""The base of the estimators that run Markov chains."""

import copy
import os
import warnings
from collections.abc import Set
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, fields
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import joblib
import numpy as np
import pandas as pd
from numpy.random import Generator
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from latentia.compute.compiled import announcing_compilation
from latentia.core.atomic import going_on_without
from latentia.core.messages import InputError, Message, Option
from latentia.core.options import as_generator, bad_option, check_positive, check_whole
from latentia.core.progress import busy
from latentia.inference.dask_chains import on_cluster
from latentia.inference.diagnostics import diagnose
from latentia.inference.halting import Halt, halting, noting_ctrl_c
from latentia.inference.posterior import Posterior
from latentia.inference.run import ChainRecord, Run, Schedule
from latentia.inference.runner import advance, final_draws
from latentia.inference.sampler import Budget, Draw, Sampler, State
from latentia.inference.segments import SegmentRunner, on_threads
from latentia.inference.verdict import Verdict, describe_agreement, judge
from latentia.models.base import Model
from latentia.store import model_file
from latentia.store.draws import join_draws, separate_draws
from latentia.store.model_file import Document


@dataclass(kw_only=True, repr=False, eq=False)
class SampledModel(Model):
    """Owns the run. A model fills in the methods that raise."""

    n_sweeps: int | None = None
    burn_in: int | None = None
    thin: int | None = None
    n_chains: int = 4
    n_jobs: int | None = None
    random_state: Any = None
    max_time: float | None = None
    verbose: bool = True
    checkpoint: str | PathLike[str] | None = None
    scheduler: Any = None
    max_r_hat: float | None = None
    min_ess: float | None = None

    _unit: ClassVar[str] = "parts"  # what `stability_` has one value for, in the plural

    def _prepare(self, X: Any) -> None:
        """Check the options and the data, set the schema, and keep the data on `self`."""
        raise NotImplementedError

    def _sampler(self) -> Sampler:
        """The sampler for the kept data. It is built again after loading, and is not saved."""
        raise NotImplementedError

    def _summarise(self, draws: list[Draw], rng: Generator) -> None:
        """Set the best answer, and what predictions need, from the draws of all chains."""
        raise NotImplementedError

    def _sections(self, with_data: bool) -> Document:
        """The model's own sections of its file, as dicts of named, plain values.

        `encoding` has what new rows need besides the schema, `data` the fitted rows (None without
        `with_data`), and `answer` what `_summarise` set (None before it has run).
        """
        raise NotImplementedError

    def _restore_sections(self, encoding: Any, data: Any, answer: Any) -> None:
        """Undo `_sections`, and rebuild what follows from them. Schema and draws are in place."""
        raise NotImplementedError

    def _parts(self) -> pd.DataFrame:
        """The reported parts, by the labels that users see, with `stability` and `weight`.

        The verdict overlooks unstable parts of little weight, such as clusters of a few rows.
        """
        return pd.DataFrame({"stability": getattr(self, "stability_", []), "weight": 1.0})

    def fit(self, X: Any, y: Any = None) -> Self:
        """Sample the posterior given the data, and summarise it as one best answer.

        Any earlier fit is forgotten. Ctrl-C stops the run and keeps the draws so far.

        Parameters
        ----------
        X : DataFrame, array-like, sparse matrix or documents
            The data, in one of the forms that the estimator's description lists.
        y : ignored
            It is there for scikit-learn's pipelines.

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
        self._check_run_options()
        earlier, options = dict(vars(self)), self.get_params(deep=False)
        for name in earlier:
            if name not in options and not name.startswith(("_sklearn", "_parent", "_metadata")):
                delattr(self, name)
        self.notices_, self._has_data = [], True
        try:
            with announcing_compilation(self.verbose), busy("Checking the data", self.verbose):
                self._prepare(X)
        except BaseException:  # refused data leave an earlier fit whole
            self.__dict__.clear()
            self.__dict__.update(earlier)
            raise
        own = options.keys() - {field.name for field in fields(SampledModel)} | {
            "burn_in",
            "thin",
            "n_chains",
        }
        self._fitted_options = {name: copy.deepcopy(options[name]) for name in sorted(own)}
        return self._run_from(as_generator(self.random_state))

    def resume(self, n_sweeps: int | None = None) -> Self:
        """Run the chains on from where they stopped, and summarise them again.

        The model must still hold its data, and the options that define it must be unchanged. The
        parts may be numbered afresh, so any names from `name_parts` are dropped.

        Parameters
        ----------
        n_sweeps : int, optional
            The number of further sweeps of each chain. By default, a run that was cut short is
            finished, and a finished run is left as it is.

        Returns
        -------
        self
            The fitted model.
        """
        if not hasattr(self, "_run"):
            raise NotFittedError(f"This {type(self).__name__} has no run to resume. Call fit.")
        check_whole("n_sweeps", n_sweeps, optional=True)
        self._check_run_options()
        self._refuse_changed_options()
        self._require_data()
        sampler = self._sampler()
        if n_sweeps is not None:
            self._run.extend(n_sweeps)
        elif self._run.stopped_by not in (None, "max_time", "interrupt") and self._is_summarised:
            return self
        if (most := self._run.schedule.max_draws) is not None:
            self._run.schedule.max_draws = max(most, self._budget(sampler).draws)
        return self._sample(sampler)

    def to_arviz(self) -> Any:
        """Export the draws to ArviZ, which must be installed.

        If the chains differ in length, each gives its latest draws, as many as the shortest has.

        Returns
        -------
        arviz.InferenceData, or xarray.DataTree from ArviZ 1.0
            Its posterior has the `count`, the `log_joint` and each hyperparameter, by chain and
            draw.
        """
        check_is_fitted(self)
        from latentia.report.arviz_export import to_arviz

        return to_arviz(self.posterior_)

    def _require_data(self) -> None:
        if not self._has_data:
            cause = "This model was saved without its data, so it cannot go on. Call fit."
            raise InputError(cause, code="no_data")

    def _check_run_options(self) -> None:
        check_whole("n_sweeps", self.n_sweeps, optional=True)
        check_whole("burn_in", self.burn_in, least=0, optional=True)
        if self.n_sweeps and self.burn_in and self.burn_in >= self.n_sweeps:
            raise InputError(
                *(Option("burn_in"), f" ({self.burn_in}) must be less than "),
                *(Option("n_sweeps"), f" ({self.n_sweeps}), which includes it."),
                code="bad_option",
                option="burn_in",
            )
        if self.checkpoint is not None and not os.access(Path(self.checkpoint).parent, os.W_OK):
            raise bad_option("checkpoint", "in a writable folder", str(self.checkpoint))
        check_whole("thin", self.thin, optional=True)
        check_whole("n_chains", self._n_chains())
        for name in ("max_time", "max_r_hat", "min_ess"):
            check_positive(name, getattr(self, name), optional=True)
        if self.max_r_hat is not None and self.max_r_hat <= 1:
            raise bad_option("max_r_hat", "above 1", self.max_r_hat)
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or self.n_jobs == 0):
            raise bad_option("n_jobs", "a whole number other than 0", self.n_jobs)
        if not isinstance(self.random_state, Generator | np.random.RandomState):
            check_whole("random_state", self.random_state, least=0, optional=True)

    def _refuse_changed_options(self) -> None:
        """The chains' states belong to the model that was fitted."""
        for name, then in self._fitted_options.items():
            if not _is_same(now := getattr(self, name), then):
                cause = f" was {then!r} and is now {now!r}. Undo that, or fit."
                raise InputError(Option(name), cause, code="changed_option", option=name)

    def _budget(self, sampler: Sampler) -> Budget:
        return sampler.budget().with_limits(self.max_r_hat, self.min_ess)

    def _n_chains(self) -> int:
        return self.n_chains

    def _n_threads(self) -> int:
        """None and -1 mean every core; -2, all but one."""
        n_jobs = self.n_jobs or -1
        return n_jobs if n_jobs > 0 else max(1, joblib.cpu_count() + 1 + n_jobs)

    def _run_from(self, rng: Generator, states: list[State] | None = None) -> Self:
        """Begin a new run on the kept data, from fresh starts or from one state for each chain."""
        sampler = self._sampler()
        n_chains = len(states) if states else self._n_chains()
        plan = Schedule.plan(
            self._budget(sampler), self.n_sweeps, self.burn_in, self.thin, n_chains
        )
        seeds = np.random.SeedSequence(rng.integers(2**63, size=2).tolist()).spawn(n_chains)
        chains = [
            ChainRecord(np.random.default_rng(seed), states[i] if states else None)
            for i, seed in enumerate(seeds)
        ]
        for chain in chains:
            chain.thin = self.thin or 1
        self._run = Run(plan, chains, summary_seed=int(rng.integers(2**63)))
        self._sampling_rng = np.random.default_rng([self._run.summary_seed, 1])
        return self._sample(sampler)

    def _segment_runner(self, sampler: Sampler) -> AbstractContextManager[SegmentRunner]:
        if self.scheduler is None:
            return on_threads(sampler, self._n_threads())
        return on_cluster(sampler, self.scheduler)

    def _write_checkpoint(self) -> None:
        assert self.checkpoint is not None
        with going_on_without(self.checkpoint):
            model_file.write(self.checkpoint, self._public_name(), self._document(with_data=True))

    def _sample(self, sampler: Sampler) -> Self:
        run, budget, halt = self._run, self._budget(sampler), Halt(self.max_time)
        self._is_summarised = False
        self._forget_part_names()
        with announcing_compilation(self.verbose), noting_ctrl_c(halt.interrupt):
            with self._segment_runner(sampler) as run_segments:
                checkpoint = None if self.checkpoint is None else self._write_checkpoint
                advance(
                    sampler,
                    run,
                    run_segments,
                    budget=budget,
                    halt=halt,
                    verbose=self.verbose,
                    checkpoint=checkpoint,
                )
            chains = final_draws(sampler, run)
            self._last_positions: Any = None if any(run.kept()) else chains
            self.posterior_ = _posterior(chains)
            self.diagnostics_ = diagnose(sampler, chains, budget) | {
                "n_chains": len(run.chains),
                "n_sweeps": max(chain.sweeps for chain in run.chains),
                "thin": run.chains[0].thin,
                "stopped_by": run.stopped_by,
            }
            self.converged_ = bool(self.diagnostics_["converged"])
            with threadpool_limits(1), halting(halt), busy("Summarising", self.verbose):
                self._summarise(self._draws(), np.random.default_rng(run.summary_seed))
        self._is_summarised = True
        if halt.interrupt.is_set() and run.stopped_by != "interrupt":
            raise KeyboardInterrupt  # it came after the sampling, and the model is whole
        self._warn_of_doubts()
        return self

    def _warn_of_doubts(self) -> None:
        thin = self._run.chains[0].thin
        if self.thin is not None and thin > self.thin:
            text = f"To fit in memory, one sweep in {thin} was kept, not one in {self.thin}."
            self._notify(Message(text, code="thinned"))
        if (verdict := self._verdict()).in_doubt:
            warnings.warn(verdict.message, ConvergenceWarning, stacklevel=5)
        elif not self.converged_ and (self.max_r_hat or self.min_ess):
            missed = Message(describe_agreement(self.diagnostics_), code="limits_missed")
            warnings.warn(missed, ConvergenceWarning, stacklevel=5)

    def _draws(self) -> list[Draw]:
        return [draw for chain in self._last_positions or self._run.kept() for draw in chain]

    def _draws_by_chain(self) -> list[list[Draw]]:
        """The draws of each chain that has any, or the two halves of a lone one."""
        chains = [chain for chain in self._last_positions or self._run.kept() if chain]
        half = len(chains[0]) // 2
        return chains if chains[1:] or not half else [chains[0][:half], chains[0][half:]]

    def _verdict(self) -> Verdict:
        return judge(self.diagnostics_, self._parts(), self._unit, bool(self._last_positions))

    def _shared_results(self) -> dict[str, Any]:
        shared = super()._shared_results()
        firsts = [chain.kept_at[0] for chain in self._run.chains if chain.kept_at]
        return shared | {
            "diagnostics": self.diagnostics_,
            "verdict": self._verdict(),
            "first_kept_sweep": min(firsts, default=None),
        }

    def _document(self, with_data: bool) -> Document:
        run, with_data = self._run, with_data and self._has_data
        last = self._last_positions if self._is_summarised else None
        document = super()._document(with_data) | self._sections(with_data)
        if not isinstance(self.scheduler, str):  # a connection does not travel
            document["options"]["scheduler"] = None
        return document | {
            "run": {
                "schedule": asdict(run.schedule),
                "summary_seed": run.summary_seed,
                "stopped_by": run.stopped_by,
                "fitted_options": self._fitted_options,
            },
            "chains": [
                {
                    "generator": chain.rng,
                    "state": chain.state if with_data else None,  # it may hold cells
                    "sweeps": chain.sweeps,
                    "thin": chain.thin,
                    "kept_at": np.array(chain.kept_at, dtype=np.int64),
                }
                for chain in run.chains
            ],
            "draws": [join_draws(chain.draws) for chain in run.chains],
            "last_positions": last and [*map(join_draws, last)],
            "diagnostics": self.diagnostics_ if self._is_summarised else None,
        }

    def _restore(self, document: Document) -> None:
        super()._restore(document)
        run, last = document["run"], document["last_positions"]
        chains = [
            ChainRecord(
                c["generator"], c["state"], c["sweeps"], c["thin"], c["kept_at"].tolist(), draws
            )
            for c, draws in zip(
                document["chains"], map(separate_draws, document["draws"]), strict=True
            )
        ]
        self._run = Run(Schedule(**run["schedule"]), chains, run["summary_seed"], run["stopped_by"])
        self._fitted_options = run["fitted_options"]
        self._last_positions = last and [*map(separate_draws, last)]
        self._has_data = document["data"] is not None
        self._is_summarised = document["answer"] is not None
        if self._is_summarised:
            self.posterior_ = _posterior(self._last_positions or self._run.kept())
            self.diagnostics_ = document["diagnostics"]
            self.converged_ = bool(self.diagnostics_["converged"])
        self._restore_sections(document["encoding"], document["data"], document["answer"])

    def __sklearn_is_fitted__(self) -> bool:
        return getattr(self, "_is_summarised", False)

    def __sklearn_clone__(self) -> Self:
        """A Dask client cannot be copied, so clones share it."""
        detached = object.__new__(type(self))
        detached.__dict__ = self.__dict__ | {"scheduler": None}
        twin = BaseEstimator.__sklearn_clone__(detached)
        twin.scheduler = self.scheduler
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """The posterior is a view of the run, and a connection to a cluster does not travel."""
        saved = {name: value for name, value in vars(self).items() if name != "posterior_"}
        return saved if isinstance(self.scheduler, str) else saved | {"scheduler": None}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        self.__dict__.update(saved)
        if self.__sklearn_is_fitted__():
            self.posterior_ = _posterior(self._last_positions or self._run.kept())


def _is_same(now: Any, then: Any) -> bool:
    return now == then if isinstance(now, Set) else repr(now) == repr(then)


def _posterior(chains: list[list[Draw]]) -> Posterior:
    chain = np.repeat(np.arange(len(chains)), [len(draws) for draws in chains])
    return Posterior([draw for draws in chains for draw in draws], chain)
