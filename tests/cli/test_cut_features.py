"""Features, causes and similarities, cut in the start, the warm-up, the sweeps and the summary."""

import itertools
import json

import numpy as np
import pytest
from model_files.make import MODELS, fitted

import latentia
from latentia.inference.halting import Halt
from latentia.report.answer import answer_for
from latentia.report.exports import result_json

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize("name", ["LatentFeatures", "HiddenCauses", "AdditiveClustering"])
def test_a_cut_at_any_stage_gives_an_answer_and_a_run_to_finish(name, tmp_path, monkeypatch):
    def cut_at(stage):
        asked = itertools.count()
        with monkeypatch.context() as patch:
            patch.setattr(Halt, "reason", lambda _: "max_time" if next(asked) >= stage else None)
            return fitted(name, n_jobs=1), next(asked)

    whole, n_stages = cut_at(np.inf)
    for stage in (0, 2, n_stages // 3, 2 * n_stages // 3, n_stages - 4, n_stages - 1):
        model = cut_at(stage)[0]
        result = json.loads(result_json(answer_for(model.result())))
        assert result["count"] == model.features_.shape[1]
        model.save(tmp_path / "cut.npz")
        finished = latentia.load(tmp_path / "cut.npz").resume()
        assert finished.diagnostics_["n_sweeps"] == MODELS[name][1]["n_sweeps"]
        assert finished.features_.shape == whole.features_.shape
