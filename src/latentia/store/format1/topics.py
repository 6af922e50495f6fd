"""The topic models."""

from typing import Any

import numpy as np
from scipy import sparse

from latentia.data.corpus import token_arrays
from latentia.results.topics import npmi, repeat_counts, top_word_ids
from latentia.store.format1.common import is_summarised, sampled, schema
from latentia.store.format1.records import Record


def _text_model(old: Record, options: str) -> dict[str, Any]:
    counts, words = old["_counts"], old["vocabulary_"] + old["_too_common"]
    left_out = dict.fromkeys(range(counts.shape[1], len(words)), "common")
    document = sampled(old, f"{options} stop_words min_df max_df max_words vocabulary")
    document["options"]["classic"] = document["run"]["fitted_options"]["classic"] = True
    return document | {
        "schema": schema(words, "count", left_out=left_out),
        "encoding": {
            "columns": old["_columns"],
            "columns_named": "feature_names_in_" in old,
            "tokeniser": {"rule": "basic"},
        },
        "documents": {
            "names": old["document_names_"],
            "lengths": counts.sum(axis=1),
            "word_frequencies": counts.sum(axis=0),
            "word_spread": np.bincount(counts.indices, minlength=counts.shape[1]),
            "repeats": repeat_counts(counts),
            "other_words": None,
        },
        "data": {"counts": counts, "excerpts": old["_excerpts"]},
        "answer": None,
    }


def lda(old: Record) -> dict[str, Any]:
    document = _text_model(old, "n_topics alpha eta gamma")
    if is_summarised(old):
        document["answer"] = dict.fromkeys(("likeness", "stability", "support")) | {
            "topics": dict(old["_chain_topics"][0]),
            "chain_documents": [],
            "chain_topics": [dict(topics) for topics in old["_chain_topics"]],
            "document_topics": old["document_topics_"],
            "coherence": npmi(old["_counts"], top_word_ids(old["components_"], 10)),
        }
    return document


def hierarchical_lda(old: Record) -> dict[str, Any]:
    document = _text_model(old, "depth alpha eta gamma")
    document["encoding"]["depth"] = old["_fitted_options"]["depth"]
    document["encoding"]["usual_eta"] = None  # it was always given
    if is_summarised(old):
        states = [chain["state"] for chain in document["chains"] if chain["state"] is not None]
        document["answer"] = {
            "tree": old["tree_"],
            "paths": old["paths_"],
            "components": old["components_"],
            "level_weights": old["_level_weights"],
            "alpha": old["_best_alpha"],
            "gamma": old["_best_gamma"],
            "concentration": np.inf,
            "chain_trees": [_counted_tree(old["_counts"], state) for state in states],
        }
    return document


def _counted_tree(counts: sparse.csr_array, state: dict[str, Any]) -> dict[str, Any]:
    (words, starts), paths = token_arrays(counts), state["paths"]
    nodes = paths[np.repeat(np.arange(len(paths)), np.diff(starts)), state["levels"]]
    shape = (paths.max() + 1, counts.shape[1])
    by_node = sparse.csr_array((np.ones_like(words), (nodes, words)), shape)
    return {"counts": by_node} | {name: state[name] for name in ("paths", "alpha", "eta", "gamma")}
