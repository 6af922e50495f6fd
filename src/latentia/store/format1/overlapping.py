"""Hidden causes and additive clustering."""

from typing import Any

from latentia.core.messages import Message
from latentia.store.format1.common import is_summarised, sampled, schema
from latentia.store.format1.records import Record

_RENEWED_NOTICES = {"The noise is sigma": "sigma", "Nothing was found": "nothing_found"}


def _labels(names: list[str]) -> list[Any]:
    """Positions were kept as text."""
    numbers = list(range(len(names)))
    return numbers if names == list(map(str, numbers)) else names


def hidden_causes(old: Record) -> dict[str, Any]:
    names = old["_sign_names"] if "feature_names_in_" in old else _labels(old["_sign_names"])
    answer = None
    if is_summarised(old):
        answer = old["_graph"] | {
            "links": old["components_"],
            "existence": old["_existence"],
            "activations": old["activations_"],
        }
    return sampled(old, "alpha strength leak prevalence prior") | {
        "schema": schema(names, "yes/no", levels={j: [0, 1] for j in range(len(names))}),
        "encoding": {},
        "data": {"values": old["_values"], "case_names": old["_case_names"]},
        "answer": answer,
    }


def additive_clustering(old: Record) -> dict[str, Any]:
    notices = [
        Message(text, code=next((c for s, c in _RENEWED_NOTICES.items() if s in text), "notice"))
        for text in old["notices_"]
    ]
    answer = None
    if is_summarised(old):
        public = ("weights", "constant", "fitted", "r2", "best_r2", "held_out_r2")
        answer = old["_table"] | {name: old[f"{name}_"] for name in public}
        answer["held_out"] = old["_held_out"]
        answer["found"] = all(notice.code != "nothing_found" for notice in notices)
    return sampled(old, "alpha sigma weight_shape weight_scale constant dissimilar") | {
        "notices": notices,
        "schema": schema(_labels(old["item_names_"])),
        "encoding": {"sigma": old.get("sigma_"), "sigma_source": old["_sigma_source"]},
        "data": {"similarities": old["similarities_"]},
        "answer": answer,
    }
