"""Files written by earlier releases must open, answer as they did, and go on."""

import json
from pathlib import Path

import numpy as np
import pytest
from model_files.make import FOLDER, MODELS, fitted, new_rows, predicted, stored

import latentia
from latentia.inference import runner
from latentia.models.base import Model
from latentia.store.model_file import save

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

KEPT = sorted(Path(__file__).parent.glob("format*/*.npz"))
each_file = pytest.mark.parametrize("path", KEPT, ids=lambda p: f"{p.parent.name}/{p.stem}")


def test_every_estimator_has_a_file_in_the_present_format():
    public = {name: getattr(latentia, name) for name in latentia.__all__}
    estimators = {n for n, v in public.items() if isinstance(v, type) and issubclass(v, Model)}
    assert estimators == set(MODELS) == {path.stem for path in FOLDER.glob("*.npz")}


@each_file
def test_it_answers_and_predicts_as_it_did(path):
    model, then = latentia.load(path), json.loads(path.with_suffix(".json").read_text())
    assert type(model).__name__ == path.stem
    assert stored(model) == then["stored"]
    assert len(model.summary()) > 0
    # Some predictions are sampled, and NumPy does not promise its streams for ever.
    np.testing.assert_allclose(predicted(model, path.stem), then["predicted"], atol=0.05)


@each_file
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
    def save_the_first(model):
        if not model.checkpoint.exists():
            save(model, model.checkpoint)

    monkeypatch.setattr(runner, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(getattr(latentia, name), "_write_checkpoint", save_the_first)
    whole = fitted(name, checkpoint=tmp_path / "cut.npz")
    cut = latentia.load(tmp_path / "cut.npz")
    assert cut._run.sweeps < cut._run.schedule.burn_in
    assert stored(cut.resume()) == stored(whole)
    assert np.array_equal(cut.posterior_.log_joint, whole.posterior_.log_joint)
