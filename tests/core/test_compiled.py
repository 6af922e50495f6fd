import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from scipy.special import gammaln

import latentia
from latentia.core import compiled, lanes
from latentia.core.compiled import kernel
from latentia.core.lanes import load, store


def test_only_the_first_run_compiles(tmp_path):
    script = (
        "from latentia.core.compiled import announcing_compilation as announcing\n"
        "from latentia.core.variates import log_sum_exp; import numpy\n"
        "with announcing(True): log_sum_exp(numpy.zeros(2), 2)"
    )
    environment = os.environ | {"LATENTIA_CACHE_DIR": str(tmp_path)}
    first, second = (
        subprocess.run(
            [sys.executable, "-c", script], env=environment, capture_output=True, check=True
        )
        for _ in range(2)
    )
    assert b"Compiling" in first.stderr
    assert second.stderr == b""


def test_an_edit_to_an_imported_file_changes_the_cache(monkeypatch):
    package, usual = Path(latentia.__file__).resolve().parent, Path.read_bytes

    def digest_after_editing(name):
        compiled.source_digest.cache_clear()
        monkeypatch.setattr(Path, "read_bytes", lambda path: usual(path) + b"#" * path.match(name))
        return compiled.source_digest(package / "mixture" / "gibbs.py")

    digests = [
        digest_after_editing(name) for name in ("none", "cli/main.py", "likelihoods/poisson.py")
    ]
    compiled.source_digest.cache_clear()
    assert digests[0] == digests[1] != digests[2]


@kernel(allocates=False)
def lane_functions(x, logs, exps, log_gammas):
    for row in range(len(x)):
        store(logs, row, lanes.log(load(x, row)))
        store(exps, row, lanes.exp(load(logs, row)))
        store(log_gammas, row, lanes.log_gamma(load(x, row)))


def test_lane_functions_have_full_precision():
    x = np.geomspace(1e-30, 1e30, 80_000).reshape(-1, lanes.WIDTH)
    logs, exps, log_gammas = np.zeros((3, *x.shape))
    lane_functions(x, logs, exps, log_gammas)
    np.testing.assert_allclose(logs, np.log(x), rtol=1e-15)
    np.testing.assert_allclose(exps, np.exp(logs), rtol=1e-14)
    np.testing.assert_allclose(log_gammas, gammaln(x), rtol=1e-14, atol=1e-12)
