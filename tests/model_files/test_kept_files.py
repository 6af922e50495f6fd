"""Files written by earlier releases must open, answer as they did, and go on."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from model_files.make import CASES, FOLDER, MODELS, fitted, new_rows, predicted, stored

import latentia
from latentia.inference import runner
from latentia.models.base import Model
from latentia.models.sampled import SampledModel
from latentia.report.answer import answer_for
from latentia.report.exports import result_json
from latentia.store import model_file

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

ALL_KEPT = sorted(Path(__file__).parent.glob("format*/*.npz"))
KEPT = [path for path in ALL_KEPT if not path.stem.endswith("checkpoint")]
DOCS = Path(__file__).parents[2] / "docs"


def over(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parent.name}/{p.stem}")


def test_every_estimator_likelihood_and_verb_has_a_file_in_the_present_format():
    public = {name: getattr(latentia, name) for name in latentia.__all__}
    estimators = {n for n, v in public.items() if isinstance(v, type) and issubclass(v, Model)}
    assert estimators == set(MODELS)
    assert set(CASES) == {path.stem for path in FOLDER.glob("*.npz")}
    assert FOLDER.name == f"format{model_file.FORMAT_VERSION}"


def test_every_file_opens_in_a_fresh_process():
    script = "import sys, latentia; [print(type(latentia.load(p)).__name__) for p in sys.argv[1:]]"
    paths = ALL_KEPT[::-1]  # a verb's file comes first, with nothing imported for it
    printed = subprocess.check_output([sys.executable, "-c", script, *paths], text=True)
    assert printed.split() == [path.stem.split("-")[0] for path in paths]


@over(sorted(FOLDER.glob("*.npz")))
def test_the_manual_names_every_field(path):
    manual = "".join(page.read_text(encoding="utf-8") for page in DOCS.rglob("*.md"))
    for section, fields in model_file.read(path)[1].items():
        is_own = section in ("encoding", "data", "answer") and isinstance(fields, dict)
        for name in [f"{section}.{field}" for field in fields] if is_own else [section]:
            assert f"`{name}" in manual


@over([path for path in ALL_KEPT if path not in KEPT])
def test_a_kept_checkpoint_finishes_its_run(path, tmp_path):
    model = latentia.load(shutil.copy(path, tmp_path))
    assert not hasattr(model, "labels_")
    assert model.resume().diagnostics_["n_sweeps"] == 40


@over([path for path in KEPT if path.stem in MODELS])
def test_without_its_data_it_predicts_and_reports_alike(path, tmp_path):
    model = latentia.load(path)
    model.save(tmp_path / "light.npz", data=False)
    light = latentia.load(tmp_path / "light.npz")
    assert model_file.read(tmp_path / "light.npz")[1]["data"] is None
    np.testing.assert_allclose(predicted(light, path.stem), predicted(model, path.stem))
    assert answer_for(light.result()).headline() == answer_for(model.result()).headline()
    assert json.loads(result_json(answer_for(light.result())))["count"] >= 1
    with pytest.raises(latentia.InputError, match="without its data"):
        light.partial_fit(new_rows(path.stem)) if "Streaming" in path.stem else light.resume(1)


@over([path for path in KEPT if path.with_suffix(".json").exists()])
def test_it_answers_and_predicts_as_it_did(path):
    model, then = latentia.load(path), json.loads(path.with_suffix(".json").read_text())
    # A filter's weights are exponentials, whose last digit depends on the processor.
    weights = pytest.approx(then["stored"]["draw_weights"], rel=1e-14)
    assert stored(model) == then["stored"] | {"draw_weights": weights}
    assert len(model.summary()) > 0
    # Some predictions are sampled, and NumPy does not promise its streams for ever.
    np.testing.assert_allclose(predicted(model, path.stem), then["predicted"], atol=0.05)


@over(KEPT)
def test_it_goes_on_and_a_copy_goes_on_alike(path, tmp_path):
    model = latentia.load(path)
    before = stored(model)
    model.save(tmp_path / "copy.npz")
    twins = [model, latentia.load(tmp_path / "copy.npz")]
    for twin in twins:
        twin.partial_fit(new_rows(path.stem)) if "Streaming" in path.stem else twin.resume(10)
    assert stored(twins[0]) == stored(twins[1]) != before


@pytest.mark.parametrize("name", [name for name in MODELS if "Streaming" not in name])
def test_a_checkpoint_in_the_burn_in_finishes_as_the_unbroken_run(name, tmp_path, monkeypatch):
    write = SampledModel._write_checkpoint

    def save_the_first(model):
        if not model.checkpoint.exists():
            write(model)

    monkeypatch.setattr(runner, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(getattr(latentia, name), "_write_checkpoint", save_the_first)
    whole = fitted(name, checkpoint=tmp_path / "cut.npz")
    cut = latentia.load(tmp_path / "cut.npz")
    assert cut._run.sweeps < cut._run.schedule.burn_in
    assert stored(cut.resume()) == stored(whole)
    assert np.array_equal(cut.posterior_.log_joint, whole.posterior_.log_joint)
