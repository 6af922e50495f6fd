"""latentia compile"""

import warnings
from typing import Annotated, Any

import typer

from latentia.core.messages import InputError, tell

# Each verb's estimators, the costliest verb first.
_ESTIMATORS = {
    "cluster": ["CRPMixture"],
    "features": ["LatentFeatures"],
    "topics": ["HierarchicalLDA", "LDA"],
    "causes": ["HiddenCauses"],
    "similarity": ["AdditiveClustering"],
    "stream": ["StreamingMixture", "StreamingFeatures"],
}


def compile(
    verbs: Annotated[
        list[str] | None, typer.Argument(metavar="[VERB]...", help="Default: all of them.")
    ] = None,
) -> None:
    """Compile the samplers now, on every core, so that first runs start at once.

    For container images and CI. LATENTIA_CACHE_DIR says where they are kept. They serve only
    processors of the same kind.
    """
    import joblib

    from latentia.compute.cache import cache_folder

    if unknown := [verb for verb in verbs or () if verb not in _ESTIMATORS]:
        cause = f"{unknown[0]!r} has no sampler. Choose from {', '.join(_ESTIMATORS)}."
        raise InputError(cause, code="usage")
    names = [
        name for verb in _ESTIMATORS if verb in (verbs or _ESTIMATORS) for name in _ESTIMATORS[verb]
    ]
    # Numba compiles one function at a time in a process.
    processes = joblib.Parallel(
        min(len(names), joblib.cpu_count()), return_as="generator_unordered"
    )
    for name in processes(map(joblib.delayed(_exercise), names)):
        tell(f"Compiled {name}.")
    tell(f"The samplers are in {cache_folder()}.")


def _small_data(name: str) -> Any:
    import numpy as np

    rng = np.random.default_rng(0)
    parts = (rng.random((60, 2)) < 0.4).repeat(4, axis=1)
    if name.endswith("LDA"):
        return rng.poisson(0.2 + 6 * parts)
    if name == "AdditiveClustering":
        return np.corrcoef((parts + rng.normal(0, 0.3, parts.shape)).T)
    noise = 0 if name == "HiddenCauses" else rng.normal(0, 0.2, parts.shape)
    return np.where(rng.random(parts.shape) < 0.03, np.nan, parts + noise)


def _exercise(name: str) -> str:
    """Fit and use a small model, for a kernel is compiled when it is first called."""
    import numpy as np

    import latentia
    from latentia.compute.switch import compile_other_bodies

    run = (
        {"n_particles": 8, "n_initial": 20}
        if "Streaming" in name
        else {"n_sweeps": 60, "n_chains": 2}
    )
    data = _small_data(name)
    with warnings.catch_warnings(action="ignore"):
        model = getattr(latentia, name)(random_state=0, verbose=False, **run).fit(data)
        for method in ("score_samples", "transform", "predict_proba", "novelty", "impute"):
            if hasattr(model, method):
                getattr(model, method)(data[:20])
        model.result()
        if name == "CRPMixture":  # large tables have a chain of their own
            from latentia.models.mixture.sampler import SHARDED_FROM

            rng, large = np.random.default_rng(0), data.repeat(SHARDED_FROM // 50, axis=0)
            model.set_params(n_sweeps=6, n_chains=1).fit(rng.normal(large, 0.1))
            model.set_params(likelihood="dirichlet-multinomial").fit(rng.poisson(2, data.shape))
            compile_other_bodies()
    return name
