"""Hidden causes and additive clustering."""

from typing import Any

import numpy as np

from latentia.core.messages import Message
from latentia.store.format1.common import is_summarised, sampled, schema
from latentia.store.format1.records import Record

_RENEWED_NOTICES = {"The noise is sigma": "sigma", "Nothing was found": "nothing_found"}


def _labels(names: list[str]) -> list[Any]:
    """Positions were kept as text."""
    numbers = list(range(len(names)))
    return numbers if names == list(map(str, numbers)) else names


def _cause_answer(old: Record, n_draws: int) -> dict[str, Any]:
    graph, links = old["_graph"], old["components_"]
    strength, leak, prevalence = map(
        graph["hyperparameters"].get, ("strength", "leak", "prevalence")
    )
    network = {
        "strengths": strength * graph["shared"],
        "prevalences": np.full(len(graph["groups"]), prevalence),
        "leaks": np.full(len(graph["own"]), leak),
        "own_off": (1 - prevalence) ** graph["own"],
        "own_spared": (1 - prevalence * strength) ** graph["own"],
        "groups": graph["groups"],
    }
    return {
        "links": links,
        "strengths": strength * (links > 0),
        "leaks": 1 - (1 - leak) * network["own_spared"],
        "existence": old["_existence"],
        "activations": old["activations_"],
        "networks": [network],
        "averaged_draws": np.linspace(0, n_draws - 1, min(n_draws, 32)).round().astype(np.int64),
    }


def hidden_causes(old: Record) -> dict[str, Any]:
    """All links shared one strength, all signs one leak and all causes one prevalence."""
    names = old["_sign_names"] if "feature_names_in_" in old else _labels(old["_sign_names"])
    document = sampled(old, "alpha strength leak prevalence prior")
    for state in filter(None, (chain["state"] for chain in document["chains"])):
        k, n = state["members"].shape
        shapes = {"strengths": (k, n), "prevalences": k, "leaks": n, "spreads": 4}
        state |= {name: np.zeros(shape) for name, shape in shapes.items()}
    n_draws = sum(len(draws["count"]) for draws in document["last_positions"] or document["draws"])
    return document | {
        "schema": schema(names, "yes/no", levels={j: [0, 1] for j in range(len(names))}),
        "encoding": {"individual": [], "marked": {"by_gaps": [], "by_dashes": []}},
        "data": {"values": old["_values"], "case_names": old["_case_names"]},
        "answer": _cause_answer(old, n_draws) if is_summarised(old) else None,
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
