"""The methods paragraph is true of its run."""

import re

import pytest
from model_files.make import FOLDER, MODELS, mixed

import latentia


@pytest.mark.parametrize("name", MODELS)
def test_every_model_states_its_run_and_lists_what_it_cites(name):
    model = latentia.load(FOLDER / f"{name}.npz")
    paragraph, _, *references = model.methods().split("\n")
    assert f"Latentia {latentia.__version__}" in paragraph and "(seed 0)" in paragraph
    years = re.findall(r"\([^()]*[a-zé.] (\d{4})\)", paragraph)
    assert years and sorted(years) == sorted(re.search(r"\d{4}", work)[0] for work in references)
    if name.startswith("Streaming"):
        assert "up to 8 particles" in paragraph and "n_initial = 20" in paragraph
        return
    assert "2 chains of 40 sweeps" in paragraph and "~ " in paragraph
    discarded = int(re.search(r"discarded the first (\d+)", paragraph)[1])
    assert f"kept {2 * (40 - discarded)} draws" in paragraph
    assert f"was {max(model.diagnostics_['r_hat'].values()):.2f}" in paragraph
    assert ("did not meet" in paragraph) != model.converged_


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_what_the_user_fixed_is_not_said_to_be_learned(rng):
    options = {"alpha": 0.5, "n_components": 3, "split_merge": False, "burn_in": 4}
    model = latentia.CRPMixture(**options, n_sweeps=14, n_chains=1, verbose=False)
    text = model.fit(mixed(rng, 40)).keep_groups(5).methods()
    assert "finite mixture of at most 3" in text and "alpha fixed at 0.5" in text
    assert "We set alpha = 0.5, n_components = 3 and split_merge = False," in text
    assert "discarded the first 4 " in text and "divided by k-means into 5 groups" in text
    assert not re.search("alpha ~|Dahl|seed", text)
