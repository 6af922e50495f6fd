"""Codes for no answer, other libraries' frames and scikit-learn's contracts, through a fit."""

import numpy as np
import pandas as pd
import pytest
import sklearn

import latentia
from latentia import CRPMixture, StreamingMixture

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

SHORT = {"n_sweeps": 12, "n_chains": 1, "random_state": 0, "verbose": False}


@pytest.fixture
def table(rng):
    values = 50 + rng.normal(size=(90, 3)) + 9 * (np.arange(90) % 2)[:, None]
    return pd.DataFrame(values).add_prefix("x").mask(rng.random((90, 3)) < 0.1)


@pytest.mark.parametrize("likelihood", ["auto", latentia.likelihoods.DiagonalGaussian()])
def test_a_code_for_no_answer_is_a_gap_in_fitted_and_new_rows(table, tmp_path, likelihood):
    plain, coded = (CRPMixture(likelihood=likelihood, **SHORT) for _ in range(2))
    plain.fit(table), coded.fit(table.fillna(-999)).save(tmp_path / "model.npz")
    pd.testing.assert_frame_equal(coded.components_, plain.components_)
    assert "no_answer" in [notice.code for notice in coded.notices_]
    scores = latentia.load(tmp_path / "model.npz").score_samples(table.fillna(-999))
    np.testing.assert_allclose(scores, plain.score_samples(table))
    with pytest.warns(UserWarning, match="-999"):
        described = plain.describe(table.fillna(-999))
    pd.testing.assert_frame_equal(described, plain.describe(table))


def test_a_stream_has_the_same_gaps_wherever_its_batches_end(table):
    options = {"n_particles": 4, "n_initial": 64, "random_state": 0, "verbose": False}
    coded, parts = table.fillna(-999), StreamingMixture(**options)
    whole = StreamingMixture(**options).fit(coded)
    for first in range(0, 90, 15):
        parts.partial_fit(coded[first : first + 15])
    assert whole.components_.min(axis=None) > 45 and parts.log_evidence_ == whole.log_evidence_


def test_arrows_types_give_the_same_fit(table):
    arrow = CRPMixture(**SHORT).fit(table.convert_dtypes(dtype_backend="pyarrow"))
    pd.testing.assert_frame_equal(arrow.components_, CRPMixture(**SHORT).fit(table).components_)


def test_a_clone_keeps_its_requests_for_metadata():
    with sklearn.config_context(enable_metadata_routing=True):
        twin = sklearn.clone(CRPMixture().set_fit_request(sample_weight=True))
        assert twin.get_metadata_routing().fit.requests["sample_weight"] is True
