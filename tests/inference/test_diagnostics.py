import numpy as np

from latentia.inference.diagnostics import diagnose, r_hat_and_ess
from latentia.inference.sampler import Budget, Draw


class NoProbes:
    def probes(self, draws):
        return np.zeros((len(draws), 0))


def test_stated_limits_hold_for_each_value_of_a_hyperparameter(rng):
    values = rng.normal(size=(4, 300, 60))
    values[..., 0] = values[:, ::10, 0].repeat(10, axis=1)  # this one moves a tenth as often
    chains = [[Draw(rng.normal(), 1, {"scale": v}, {}) for v in chain] for chain in values]
    found = diagnose(NoProbes(), chains, Budget(0, 0, 0).with_limits(None, 400))
    assert found["ess"]["scale"] == r_hat_and_ess(values[..., 0])[1] < 400
    assert not found["converged"]
