"""The smallest model on the chain runner: a normal mean, by slice sampling."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from latentia.compute.compiled import implements, kernel
from latentia.compute.slice import log_density, slice_step
from latentia.data.schema import Schema
from latentia.inference.sampler import Budget, Draw
from latentia.models.sampled import SampledModel
from latentia.results.base import Result


@dataclass(frozen=True, kw_only=True)
class ToyResult(Result):
    n_rows: int


class ToyTarget(NamedTuple):
    x: np.ndarray


@implements(log_density, ToyTarget)
@kernel(allocates=False)
def log_likelihood(target, mean):
    total = 0.0
    for x in target.x:
        total -= (x - mean) ** 2 / 2
    return total


@dataclass
class ToyChain:
    target: ToyTarget
    rng: np.random.Generator
    mean: float

    def sweep(self, warm_up):
        self.mean = slice_step(self.rng, self.target, self.mean, 1.0)

    def draw(self):
        below = (self.target.x < self.mean).astype(np.int8)
        log_joint = log_likelihood(self.target, self.mean)
        return Draw(log_joint, int(below.sum()), {"mean": self.mean}, {"assignments": below})

    def state(self):
        return {"mean": self.mean}


@dataclass
class ToySampler:
    x: np.ndarray
    apart: float

    def budget(self):
        return Budget(warm_up=20, min_sweeps=60, max_sweeps=600)

    def start(self, rng, index):
        return {"mean": self.apart * index}

    def open(self, state, rng):
        shift = self.apart * round(state["mean"] / self.apart) if self.apart else 0.0
        return ToyChain(ToyTarget(self.x + shift), rng, state["mean"])

    def probes(self, draws):
        return np.array([[draw.hyperparameters["mean"] > 50] for draw in draws], dtype=float)


@dataclass(kw_only=True, repr=False, eq=False)
class Toy(SampledModel):
    apart: float = 0.0  # the distance between modes that the chains cannot cross
    verbose: bool = False

    def _prepare(self, X):
        self._x = np.array(X, dtype=float)
        self._set_schema(Schema.of([0]))

    def _sampler(self):
        return ToySampler(self._x, self.apart)

    def _summarise(self, draws, rng):
        self.mean_ = float(np.mean([draw.hyperparameters["mean"] for draw in draws]))

    @property
    def stability_(self):
        means = [chain[-1].hyperparameters["mean"] for chain in self._draws_by_chain()]
        return np.array([np.mean(np.abs(np.subtract(means, means[0])) < 20)])

    def summary(self):
        return pd.DataFrame({"mean": [self.mean_]})

    def result(self):
        return ToyResult(**self._shared_results(), n_rows=len(self._x))

    def _sections(self, with_data):
        return {
            "encoding": {},
            "data": {"x": self._x} if with_data else None,
            "answer": {"mean": self.mean_} if self._is_summarised else None,
        }

    def _restore_sections(self, encoding, data, answer):
        self._x = data and data["x"]
        if answer:
            self.mean_ = answer["mean"]
