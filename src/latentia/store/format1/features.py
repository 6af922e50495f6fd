"""`LatentFeatures`, and the records that it shares with `StreamingFeatures`."""

from typing import Any

import numpy as np

from latentia.store.format1.common import is_summarised, sampled, schema
from latentia.store.format1.records import Record

_OPTIONS = "alpha beta sigma_x sigma_a offset values n_levels standardise"


def linear_schema(old: Record) -> dict[str, Any]:
    names = old.get("feature_names_in_", range(old["n_features_in_"]))
    return schema(names, image_shape=old["image_shape_"])


def _explanation(old: Record) -> dict[str, Any]:
    return {"covariance" if name == "doubt" else name: value for name, value in old.items()}


def latent_features(old: Record) -> dict[str, Any]:
    answer = None
    if is_summarised(old):
        answer = {name: old[f"{name}_"] for name in ("values", "existence", "membership")}
        answer["stability"] = answer["fit_check"] = None
        answer["best"] = _explanation(old["_best"])
        answer["averaged"] = [*map(_explanation, old["_averaged"])]
    return sampled(old, _OPTIONS) | {
        "schema": linear_schema(old),
        "encoding": dict(
            old["_units"],
            is_8_bit=bool(old["_X"].dtype == np.uint8),
            has_scales=False,
            has_column_noise=False,
        ),
        "data": {"cells": old["_X"], "row_names": old["row_names_"]},
        "answer": answer,
    }
