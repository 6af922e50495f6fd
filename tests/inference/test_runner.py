import os
import pickle
import signal
import threading

import numpy as np
import pytest
from inference.toy import Toy, ToyChain, ToySampler
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from latentia import InputError
from latentia.inference import run
from latentia.inference.diagnostics import r_hat_and_ess
from latentia.inference.halting import out_of_time
from latentia.inference.sampler import Budget

X = [-1.0, 0.0, 0.3, 1.5]
quiet = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def means(model):
    return model.posterior_.hyperparameters["mean"]


@quiet
def test_a_run_stops_once_its_budget_cannot_be_enough(monkeypatch):
    budget = Budget(warm_up=20, min_sweeps=60, max_sweeps=600, max_sweeps_needed=1200)
    monkeypatch.setattr(ToySampler, "budget", lambda _: budget)
    stuck = Toy(apart=100.0, random_state=0).fit(X).diagnostics_
    assert stuck["stopped_by"] == "budget" and stuck["n_sweeps"] < 150
    assert Toy(random_state=0).fit(X).converged_


def test_slice_sampling_finds_the_posterior():
    draws = means(Toy(n_sweeps=3000, thin=1, random_state=0).fit(X))
    assert draws.mean() == pytest.approx(0.2, abs=4 * 0.5 / len(draws) ** 0.5)
    assert draws.std() == pytest.approx(0.5, rel=0.04)


@quiet
def test_the_draws_kept():
    posterior = Toy(n_sweeps=50, burn_in=20, thin=4, n_chains=3, random_state=0).fit(X).posterior_
    assert posterior.chain.tolist() == [0] * 8 + [1] * 8 + [2] * 8
    assert posterior.draw_weights.sum() == pytest.approx(1)
    assert sum(posterior.count_probabilities.values()) == pytest.approx(1)
    assert not hasattr(posterior, "paths")


def test_a_seed_gives_the_same_draws_on_any_threads():
    one, many = (Toy(random_state=3, n_jobs=n_jobs).fit(X) for n_jobs in (1, 4))
    np.testing.assert_array_equal(means(one), means(many))
    assert one.diagnostics_["stopped_by"] == "agreement"
    assert one.diagnostics_["n_sweeps"] < 600


def test_chains_in_different_modes_do_not_agree_though_their_traces_do():
    with pytest.warns(ConvergenceWarning, match="found different answers"):
        model = Toy(apart=100.0, random_state=0).fit(X)
    assert not model.converged_ and model.diagnostics_["n_sweeps"] == 600
    assert model.diagnostics_["r_hat"]["mean"] > 2
    assert model.diagnostics_["r_hat"]["log_joint"] < 1.05


def test_r_hat_and_ess(rng):
    independent = rng.normal(size=(4, 1000))
    assert r_hat_and_ess(independent) == pytest.approx((1, 4000), rel=0.1)
    assert r_hat_and_ess(independent + np.arange(4)[:, None])[0] > 1.3
    assert r_hat_and_ess(np.ones((4, 20))) == (1, 80)
    assert r_hat_and_ess(np.arange(4)[:, None] + np.zeros(20))[0] == np.inf


@quiet
def test_resume_goes_on_as_one_run_would():
    options = {"burn_in": 10, "thin": 1, "random_state": 0}
    stopped = pickle.loads(pickle.dumps(Toy(n_sweeps=40, **options).fit(X)))
    np.testing.assert_array_equal(
        means(stopped.resume(35)), means(Toy(n_sweeps=75, **options).fit(X))
    )
    with pytest.raises(NotFittedError):
        Toy().resume(5)


@quiet
def test_ctrl_c_keeps_the_draws_so_far(monkeypatch):
    usual, calls = ToyChain.sweep, []

    def sweep(self, warm_up):
        calls.append(None)
        if len(calls) == 400:
            signal.raise_signal(signal.SIGINT)
        usual(self, warm_up)

    monkeypatch.setattr(ToyChain, "sweep", sweep)
    model = Toy(n_sweeps=10**6, random_state=0).fit(X)
    assert model.diagnostics_["stopped_by"] == "interrupt"
    assert len(model.posterior_) > 200
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_run_out_of_time_answers_and_can_be_finished():
    with pytest.warns(ConvergenceWarning, match="burn-in had not ended"):
        model = Toy(max_time=1e-9, random_state=0).fit(X)
    assert model.diagnostics_["stopped_by"] == "max_time"
    assert len(pickle.loads(pickle.dumps(model)).posterior_) == 1
    assert model.set_params(max_time=None).resume().converged_


@quiet
def test_draws_are_thinned_to_the_memory_budget(monkeypatch):
    monkeypatch.setattr(run, "DRAW_MEMORY", 2000)
    model = Toy(n_sweeps=1000, burn_in=0, thin=1, random_state=0).fit(X)
    assert 1000 <= sum(draw.nbytes for draw in model._draws()) <= 2000
    assert "To fit in memory" in model.notices_[0]
    assert len(set(np.diff(model._run.chains[0].kept_at))) == 1


@pytest.mark.parametrize(
    "option",
    [
        {"n_sweeps": 0},
        {"thin": 1.5},
        {"n_chains": 0},
        {"checkpoint": "no/such/folder/run.npz"},
        {"n_jobs": 0},
        {"max_time": -1},
        {"max_r_hat": 1.0},
        {"min_ess": 0},
        {"random_state": "x"},
    ],
)
def test_bad_options(option):
    with pytest.raises(InputError, match=next(iter(option))):
        Toy(**option).fit(X)


def test_stricter_limits_can_be_asked_for_and_reached():
    diagnostics = Toy(max_r_hat=1.01, min_ess=1500, random_state=0).fit(X).diagnostics_
    assert diagnostics["converged"] and diagnostics["stopped_by"] == "agreement"
    assert max(diagnostics["r_hat"].values()) <= 1.01 and min(diagnostics["ess"].values()) >= 1500
    with pytest.warns(ConvergenceWarning, match="do not fully agree"):
        Toy(min_ess=400, n_sweeps=60, random_state=0).fit(X)


@quiet
def test_the_time_limit_reaches_a_start(monkeypatch):
    def search_for_ever(self, rng, index):
        while not out_of_time():
            pass
        return {"mean": 0.0}

    monkeypatch.setattr(ToySampler, "start", search_for_ever)
    assert Toy(max_time=0.05).fit(X).diagnostics_["stopped_by"] == "max_time"
    assert not out_of_time()


def test_a_second_ctrl_c_does_not_wait_for_the_sweep(monkeypatch):
    let_go, ended = threading.Event(), threading.Event()

    def sweep(self, warm_up):
        for _ in range(2):
            os.kill(os.getpid(), signal.SIGINT)
            while signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
                let_go.wait(0.01)
        let_go.wait(60)
        ended.set()

    monkeypatch.setattr(ToyChain, "sweep", sweep)
    with pytest.raises(KeyboardInterrupt):
        Toy(n_chains=1).fit(X)
    assert not ended.is_set()
    let_go.set()


def test_resume_refuses_another_model():
    with pytest.raises(InputError, match="apart was 0.0 and is now 5"):
        Toy(random_state=0).fit(X).set_params(apart=5).resume(5)


def test_refused_data_leave_the_earlier_fit():
    model = Toy(random_state=0).fit(X)
    before = model.mean_
    with pytest.raises(ValueError, match="oops"):
        model.fit(["oops"])
    assert model.mean_ == before
