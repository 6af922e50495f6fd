"""Under NUMBA_DISABLE_JIT=1 the mixture runs as plain Python, so that a debugger can follow it."""

import os
import subprocess
import sys

SCRIPT = """
import numpy as np, pandas as pd, latentia

rng, truth = np.random.default_rng(0), np.arange(24) % 2
table = pd.DataFrame(9.0 * truth[:, None] + rng.normal(size=(24, 2)), columns=["x", "y"])
table["colour"] = np.array(["red", "blue"])[truth]
table.loc[3, "x"] = np.nan
model = latentia.CRPMixture(n_sweeps=6, n_chains=1, random_state=0, verbose=False).fit(table)
assert (model.predict(table) == truth).all(), model.labels_
"""


def test_a_mixture_finds_its_clusters_without_the_compiler():
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    run = subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True)
    assert run.returncode == 0, run.stderr.decode()
