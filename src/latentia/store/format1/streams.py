"""`StreamingMixture` and `StreamingFeatures`."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from latentia.store.format1.common import common
from latentia.store.format1.features import linear_schema
from latentia.store.format1.mixture import layout
from latentia.store.format1.records import Record

_LASTING_OPTIONS = "n_particles rejuvenation window greedy n_initial"


def _joined(backlog: Record) -> list[Any]:
    """The latest rows of each of its arrays."""
    whole = (
        sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.concatenate(parts)
        for parts in zip(*backlog["batches"], strict=True)
    )
    return [
        array[max(0, array.shape[0] - (backlog["window"] or array.shape[0])) :] for array in whole
    ]


def _streamed(old: Record, own_options: str, first_rows: Any) -> dict[str, Any]:
    f, lasting = old["_filter"], f"{_LASTING_OPTIONS} {own_options}"
    figures, said, row = _joined(old["_history"])
    if sparse.issparse(said):
        history = {"features": said}
    else:
        history = {"cluster": said[:, 0].astype(np.int64), "probability": said[:, 1]}
    history |= {"novelty": figures[:, 1], "surprise": figures[:, 0], "count": figures[:, 2]}
    return common(old, f"{lasting} random_state verbose") | {
        "stream": {
            "fitted_options": dict(
                zip(sorted(lasting.split()), old["_first_options"], strict=True)
            ),
            "n_notices_told": old["_n_told"],
            "source_position": dict(old["_taken"]) if "_taken" in old else None,
        },
        "filter": {
            "generator": f["rng"],
            "hyperparameters": f["hyper"],
            "next_rejuvenation": f["due"],
            **{name: f[name] for name in ("n_rows", "n_names", "log_evidence")},
        },
        "ancestry": {"segments": f["ancestry"]["segments"], "steps": f["ancestry"]["notes"]},
        "data": {
            "rows": dict(zip(("x", "gappy", "counts"), _joined(f["backlog"]), strict=False)),
            "first_rows": first_rows,
        },
        "history": history | {"row": row},
    }


def streaming_mixture(old: Record) -> dict[str, Any]:
    schema, parts = layout(old["_filter"]["layout"])
    return _streamed(old, "likelihood alpha", old["_first_rows"]) | {
        "schema": schema,
        "encoding": {"likelihood": old["likelihood_"], "parts": parts},
        "particles": old["_filter"]["pool"],
    }


def streaming_features(old: Record) -> dict[str, Any]:
    schema, first, particles = linear_schema(old), old["_first_rows"], old["_filter"]["diners"]
    first = None if first is None else pd.DataFrame(first, columns=schema["names"])
    particles["flipped"] = particles.pop("turned")
    return _streamed(old, "alpha beta sigma_x sigma_a offset standardise", first) | {
        "schema": schema,
        "encoding": dict(old["_filter"]["units"]),
        "particles": particles,
    }
