"""The draws, for ArviZ."""

import warnings
from typing import Any

import numpy as np

from latentia.inference.posterior import Posterior


def to_arviz(posterior: Posterior) -> Any:
    """Chains that were cut at different lengths keep their latest draws, as many each."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            import arviz
    except ImportError:
        raise ImportError("to_arviz needs ArviZ: pip install arviz") from None

    chains = [np.flatnonzero(posterior.chain == chain) for chain in np.unique(posterior.chain)]
    length = min(map(len, chains))
    rows = np.stack([chain[-length:] for chain in chains])
    values = {"count": posterior.counts, "log_joint": posterior.log_joint}
    draws = {name: each[rows] for name, each in (values | posterior.hyperparameters).items()}
    groups = {"posterior": draws, "sample_stats": {"lp": draws["log_joint"]}}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "More chains")
        before_version_1 = arviz.__version__.startswith("0.")
        return arviz.from_dict(**groups) if before_version_1 else arviz.from_dict(groups)
