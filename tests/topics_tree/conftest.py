import warnings

import pytest
from sklearn.exceptions import ConvergenceWarning

from latentia import HierarchicalLDA
from latentia.datasets import make_topic_tree


@pytest.fixture(autouse=True)
def _short_runs_need_not_agree():
    warnings.simplefilter("ignore", ConvergenceWarning)


@pytest.fixture(scope="session")
def planted():
    return make_topic_tree(400, random_state=0)


@pytest.fixture(scope="session")
def fitted(planted):
    """On the first 300 documents. Tests must not change it."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = HierarchicalLDA(n_sweeps=90, n_chains=2, random_state=0, verbose=False)
        return model.fit(planted[0][:300])
