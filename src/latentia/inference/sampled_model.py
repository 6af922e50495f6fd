"""The base of the estimators that run Markov chains."""

import copy
import os
import warnings
from collections.abc import Set
from contextlib import AbstractContextManager
from dataclasses import dataclass, fields
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, Self

import joblib
import numpy as np
from numpy.random import Generator
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from latentia.core.compiled import announcing_compilation
from latentia.core.errors import InputError
from latentia.core.options import as_generator, check_positive, check_whole
from latentia.inference.diagnostics import describe_agreement, diagnose
from latentia.inference.legs import LegRunner, on_threads
from latentia.inference.model import Model, load_service
from latentia.inference.posterior import Posterior
from latentia.inference.run import ChainRecord, Run, Schedule
from latentia.inference.runner import advance, final_draws
from latentia.inference.sampler import Draw, Sampler, State


@dataclass(kw_only=True, repr=False, eq=False)
class SampledModel(Model):
    """Owns the run. A model fills in `_prepare`, `_sampler` and `_summarise`."""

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

    def _prepare(self, X: Any) -> None:
        """Check the options and the data, and keep the data on `self` as plain values."""
        raise NotImplementedError

    def _sampler(self) -> Sampler:
        """The sampler for the kept data. It is built again after loading, and is not saved."""
        raise NotImplementedError

    def _summarise(self, draws: list[Draw], rng: Generator) -> None:
        """Set the best answer, and what predictions need, from the draws of all chains."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None) -> Self:
        """Sample the posterior given X. `y` is ignored."""
        self._check_run_options()
        earlier, options = dict(vars(self)), self.get_params(deep=False)
        for name in earlier:
            if name not in options and not name.startswith(("_sklearn", "_parent", "_metadata")):
                delattr(self, name)
        self.notices_ = []
        try:
            with announcing_compilation(self.verbose):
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
        """Run each chain `n_sweeps` further, or with None, finish a run that was cut short."""
        if not hasattr(self, "_run"):
            raise NotFittedError(f"This {type(self).__name__} has no run to resume. Call fit.")
        check_whole("n_sweeps", n_sweeps, optional=True)
        self._check_run_options()
        self._refuse_changed_options()
        sampler = self._sampler()
        if n_sweeps is not None:
            self._run.extend(n_sweeps)
        elif self._run.stopped_by not in (None, "max_time", "interrupt") and self._is_summarised:
            return self
        return self._sample(sampler)

    def to_arviz(self) -> Any:
        """The count, the log joint and the hyperparameters of each draw, for ArviZ."""
        check_is_fitted(self)
        return load_service("report.arviz_export").to_arviz(self.posterior_)

    def _check_run_options(self) -> None:
        check_whole("n_sweeps", self.n_sweeps, optional=True)
        check_whole("burn_in", self.burn_in, least=0, optional=True)
        if self.n_sweeps and self.burn_in and self.burn_in >= self.n_sweeps:
            raise InputError(
                f"burn_in ({self.burn_in}) must be less than n_sweeps ({self.n_sweeps}), "
                "which includes it."
            )
        if self.checkpoint is not None and not os.access(Path(self.checkpoint).parent, os.W_OK):
            raise InputError(f"checkpoint {str(self.checkpoint)!r} is not in a writable folder.")
        check_whole("thin", self.thin, optional=True)
        check_whole("n_chains", self.n_chains)
        check_positive("max_time", self.max_time, optional=True)
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or self.n_jobs == 0):
            raise InputError(f"n_jobs must be a whole number other than 0, not {self.n_jobs!r}.")
        if not isinstance(self.random_state, Generator | np.random.RandomState):
            check_whole("random_state", self.random_state, least=0, optional=True)

    def _refuse_changed_options(self) -> None:
        """The chains' states belong to the model that was fitted."""
        for name, then in self._fitted_options.items():
            if repr(now := getattr(self, name)) != repr(then) and not isinstance(now, Set):
                raise InputError(f"{name} was {then!r} and is now {now!r}. Undo that, or fit.")

    def _n_threads(self) -> int:
        """None and -1 mean every core; -2, all but one."""
        n_jobs = self.n_jobs or -1
        return n_jobs if n_jobs > 0 else max(1, joblib.cpu_count() + 1 + n_jobs)

    def _run_from(self, rng: Generator, states: list[State] | None = None) -> Self:
        """Begin a new run on the kept data, from fresh starts or from one state for each chain."""
        sampler = self._sampler()
        n_chains = len(states) if states else self.n_chains
        plan = Schedule.plan(sampler.budget(), self.n_sweeps, self.burn_in, self.thin, n_chains)
        seeds = np.random.SeedSequence(rng.integers(2**63, size=2).tolist()).spawn(n_chains)
        chains = [
            ChainRecord(np.random.default_rng(seed), states[i] if states else None)
            for i, seed in enumerate(seeds)
        ]
        for chain in chains:
            chain.thin = self.thin or 1
        self._run = Run(plan, chains, summary_seed=int(rng.integers(2**63)))
        return self._sample(sampler)

    def _leg_runner(self, sampler: Sampler) -> AbstractContextManager[LegRunner]:
        if self.scheduler is None:
            return on_threads(sampler, self._n_threads())
        return load_service("inference.cluster").on_cluster(sampler, self.scheduler)

    def _write_checkpoint(self) -> None:
        load_service("io.model_file").save(self, self.checkpoint)

    def _sample(self, sampler: Sampler) -> Self:
        run = self._run
        self._is_summarised = False
        with announcing_compilation(self.verbose):
            with self._leg_runner(sampler) as run_legs:
                checkpoint = None if self.checkpoint is None else self._write_checkpoint
                advance(
                    sampler,
                    run,
                    run_legs,
                    max_time=self.max_time,
                    verbose=self.verbose,
                    checkpoint=checkpoint,
                )
            chains = final_draws(sampler, run)
            self._last_positions = None if any(run.kept()) else _as_records(run, chains)
            self.posterior_ = _posterior(chains)
            self.diagnostics_ = diagnose(sampler, chains, sampler.budget()) | {
                "n_chains": len(run.chains),
                "n_sweeps": max(chain.sweeps for chain in run.chains),
                "thin": run.chains[0].thin,
                "stopped_by": run.stopped_by,
            }
            self.converged_ = bool(self.diagnostics_["converged"])
            with threadpool_limits(1):
                self._summarise(self._draws(), np.random.default_rng(run.summary_seed))
        self._is_summarised = True
        self._warn_of_doubts()
        return self

    def _warn_of_doubts(self) -> None:
        thin = self._run.chains[0].thin
        if self.thin is not None and thin > self.thin:
            self._notify(f"To fit in memory, one sweep in {thin} was kept, not one in {self.thin}.")
        if not self.converged_:
            doubt = describe_agreement(self.diagnostics_)
            if self._last_positions:
                doubt += " Burn-in had not ended, so the answer is each chain's last position."
            advice = "Trust what recurs across seeds, or run longer with resume(n_sweeps)."
            warnings.warn(f"{doubt} {advice}", ConvergenceWarning, stacklevel=5)

    def _draws(self) -> list[Draw]:
        return list(self.posterior_._draws)

    def __sklearn_is_fitted__(self) -> bool:
        return getattr(self, "_is_summarised", False)

    def __sklearn_clone__(self) -> Self:
        """A Dask client cannot be copied, so clones share it."""
        options = self.get_params(deep=False)
        scheduler = options.pop("scheduler")
        twin = type(self)(scheduler=scheduler, **clone(options, safe=False))
        if hasattr(self, "_sklearn_output_config"):
            twin.__dict__["_sklearn_output_config"] = dict(self._sklearn_output_config)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """The posterior is a view of the run, and a connection to a cluster does not travel."""
        saved = {name: value for name, value in vars(self).items() if name != "posterior_"}
        return saved if isinstance(self.scheduler, str) else saved | {"scheduler": None}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        self.__dict__.update(saved)
        if self.__sklearn_is_fitted__():
            chains = self._last_positions or self._run.chains
            self.posterior_ = _posterior([chain.draws for chain in chains])


def _as_records(run: Run, chains: list[list[Draw]]) -> list[ChainRecord]:
    return [ChainRecord(c.rng, draws=draws) for c, draws in zip(run.chains, chains, strict=True)]


def _posterior(chains: list[list[Draw]]) -> Posterior:
    chain = np.repeat(np.arange(len(chains)), [len(draws) for draws in chains])
    return Posterior([draw for draws in chains for draw in draws], chain)
