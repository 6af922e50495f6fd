"""`CRPMixture`, and the layout that it shares with `StreamingMixture`."""

from typing import Any

import numpy as np
from scipy import sparse

from latentia.store.format1 import common
from latentia.store.format1.records import Record

_KINDS = {
    "bernoulli": "yes/no",
    "categorical": "category",
    "multinomial": "count",
    "poisson": "count",
}


def layout(old: Record) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The schema and the parts. Why a column was left out was not recorded."""
    schema, parts = common.schema(old["names"]), []
    schema["left_out"] = dict.fromkeys(range(len(old["names"])), "omitted")
    for part in old["parts"]:
        family, own = part.name.removesuffix(" part"), dict(part)
        levels = [own.pop("categories")] if "categories" in own else own.pop("spellings", [])
        schema["levels"].update(zip(own["columns"], levels, strict=False))
        for j in own["columns"]:
            schema["kinds"][j] = _KINDS.get(family, "number")
            del schema["left_out"][j]
        parts.append({"family": family} | own)
    return schema, parts


def _answer(old: Record) -> dict[str, Any]:
    each = old["_snapshots"]
    snapshots = {
        "n_clusters": np.array([len(s["to_answer"]) for s in each]),
        "statistics": sparse.vstack([s["stats"] for s in each], format="csr"),
        "learned": np.array([s["learned"] for s in each]),
        "weights": np.concatenate([s["weights"] for s in each]),
        "to_answer": np.concatenate([s["to_answer"] for s in each]),
    }
    answer = {"labels": old["labels_"], "uncertainty": old["uncertainty_"], **old["_profile"]}
    sizes = np.bincount(old["labels_"])
    return answer | {
        "snapshots": snapshots,
        "outliers": np.zeros(0, np.int64),
        "sizes": sizes,
        "shares": sizes / sizes.sum(),
        "certainty": 1 - np.bincount(old["labels_"], old["uncertainty_"]) / sizes,
        **dict.fromkeys(("expected_shares", "stability", "kind_counts")),
    }


def crp_mixture(old: Record) -> dict[str, Any]:
    schema, parts = layout(old["_layout"])
    return common.sampled(old, "likelihood alpha discount n_components split_merge") | {
        "schema": schema,
        "encoding": {"likelihood": old["likelihood_"], "parts": parts, "frequencies": None},
        "data": {
            "row_names": old["_row_names"],
            "rows": old["_rows"] and dict(old["_rows"]),
            "cases": None,
        },
        "answer": _answer(old) if common.is_summarised(old) else None,
    }
