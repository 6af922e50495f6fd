"""The sections that all models, or all samplers, have."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from latentia.core.messages import Message
from latentia.store.format1.records import Record

_RUN_OPTIONS = (
    "n_sweeps burn_in thin n_chains n_jobs random_state max_time verbose checkpoint scheduler"
)


def schema(names: Iterable[Any], kind: str = "number", **rest: Any) -> dict[str, Any]:
    names = list(names)
    plain: dict[str, Any] = {"levels": {}, "left_out": {}, "image_shape": None}
    return {"names": names, "kinds": [kind] * len(names), **plain, **rest}


def common(old: Record, options: str, sampling_seed: int = 0) -> dict[str, Any]:
    """`options` names them all, between spaces. Notices had no codes."""
    return {
        "options": {name: old[name] for name in options.split()},
        "notices": [Message(notice, code="notice") for notice in old["notices_"]],
        "sampling_generator": old.get("_sampling_rng") or np.random.default_rng(sampling_seed),
    }


def is_summarised(old: Record) -> bool:
    return bool(old["_is_summarised"])


def sampled(old: Record, own_options: str) -> dict[str, Any]:
    """All of a sampler's sections but `schema`, `encoding`, `data` and `answer`."""
    run = old["_run"]
    last = old.get("_last_positions") if is_summarised(old) else None
    return common(old, f"{own_options} {_RUN_OPTIONS}", run["summary_seed"]) | {
        "run": {
            "schedule": dict(run["schedule"]),
            "summary_seed": run["summary_seed"],
            "stopped_by": run["stopped_by"],
            "fitted_options": old["_fitted_options"],
        },
        "chains": [
            {
                "generator": chain["rng"],
                **{name: chain[name] for name in ("state", "sweeps", "thin", "kept_at")},
            }
            for chain in run["chains"]
        ],
        "draws": [_draws(chain["draws"]) for chain in run["chains"]],
        "last_positions": last and [_draws(chain["draws"]) for chain in last],
        "diagnostics": old["diagnostics_"] if is_summarised(old) else None,
    }


def _draws(old: dict[str, Any]) -> dict[str, Any]:
    kept = {name: old[name] for name in ("log_joint", "hyperparameters", "structure")}
    return kept | {"count": old["size"]}
