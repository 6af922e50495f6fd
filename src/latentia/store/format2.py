"""Documents of format 2, converted to the present format. Only the mixtures differ.

Their shared covariance S had no factors. It is kept as it was, so predictions do not change, and
gains the factors and noise that add up to it, from which a chain can go on.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from latentia.data.column_kinds import NUMBER, ORDINAL
from latentia.data.schema import Schema
from latentia.likelihoods.latent.factors import MIN_NOISE, most_factors
from latentia.likelihoods.latent.joint import JointPart
from latentia.likelihoods.latent.low_rank import MAX_MEASURED, LowRankPart
from latentia.likelihoods.layout import Layout
from latentia.likelihoods.protocol import Floats

Document = dict[str, Any]


def _factors_of(shared: Floats) -> Floats:
    """The count of factors, the noise and the loadings, as `factors.Factors` lays them out."""
    d, most = len(shared), most_factors(len(shared))
    sd = np.sqrt(1 / np.diag(np.linalg.inv(shared)))
    variances, directions = np.linalg.eigh(shared / np.outer(sd, sd))
    signals = (variances - variances[0])[::-1][:most]
    loadings = (sd[:, None] * directions[:, ::-1][:, :most] * np.sqrt(signals)).T
    loadings[is_idle := signals < 1e-6] = 0.0
    noise = (np.diag(shared) - (loadings**2).sum(axis=0)).clip(2 * MIN_NOISE)
    return np.concatenate([[most - is_idle.sum()], noise, loadings.reshape(most * d)])


def _with_factors(layout: Layout, old: Floats) -> Floats:
    """The learned hyperparameters. Those of format 2 are all but the factors."""
    hyper, is_new = layout.start.copy(), np.zeros(len(layout.start), bool)
    joint = {}
    for part, block in zip(layout.parts, layout.blocks, strict=True):
        if isinstance(part := part.scores if isinstance(part, LowRankPart) else part, JointPart):
            joint[block.hyper] = part
            is_new[block.hyper :][part.factor_state] = True
    hyper[layout.learned[~is_new[layout.learned]]] = old
    for first, part in joint.items():
        hyper[first:][part.factor_state] = _factors_of(part.shared_covariance(hyper[first:]))
    return hyper[layout.learned]


def _convert_parts(parts: list[Document], n_rows: int) -> None:
    for part in parts:
        if "in_words" in part:
            part["column_kinds"] = [ORDINAL if words else NUMBER for words in part.pop("in_words")]
        if part["family"] in ("latent", "low-rank"):
            part["may_be_close"] = False
        if part["family"] == "low-rank":
            part["n_measured"] = min(n_rows, MAX_MEASURED)


def _convert_draws(draws: Document, layout: Layout, convert: Callable[[Floats], Floats]) -> None:
    if not (n_draws := len(draws["count"])):
        return
    learned = np.array(
        [*map(convert, draws["structure"]["learned"]["values"].reshape(n_draws, -1))]
    )
    shapes = np.full((n_draws, 1), learned.shape[1])
    draws["structure"]["learned"] = {"shapes": shapes, "values": learned.ravel()}
    named = [layout.named(layout.with_learned(values)) for values in learned]
    for name in (name for name in named[0] if name.startswith("dimensions")):
        counts = np.array([values[name] for values in named])
        draws["hyperparameters"][name] = {"shapes": shapes[:, :0], "values": counts}


def _convert_mixture(document: Document, layout: Layout) -> None:
    def convert(old: Floats) -> Floats:
        return _with_factors(layout, old)

    for state in filter(None, (chain["state"] for chain in document["chains"])):
        state["learned"] = convert(state["learned"])
    for draws in [*document["draws"], *(document["last_positions"] or [])]:
        _convert_draws(draws, layout, convert)
    if (answer := document["answer"]) is not None:
        answer["snapshots"]["learned"] = np.array([*map(convert, answer["snapshots"]["learned"])])


def _n_rows(document: Document) -> int:
    if "filter" in document:
        return int(document["filter"]["n_rows"])
    if document["answer"] is not None:
        return len(document["answer"]["labels"])
    return len(document["data"]["row_names"]) if document["data"] else MAX_MEASURED


def convert(model: str, document: Document) -> Document:
    """The document is changed in place."""
    if model not in ("CRPMixture", "StreamingMixture"):
        return document
    parts = document["encoding"]["parts"]
    _convert_parts(parts, _n_rows(document))
    if model == "CRPMixture":
        document["data"] = document["data"] and document["data"] | {"originals": None}
        document["answer"] = document["answer"] and document["answer"] | {
            "centres": None,
            "groups": None,
            "mean_scores": None,
        }
    if not any(part["family"] in ("latent", "low-rank") for part in parts):
        return document
    layout = Layout.from_document(parts, Schema(**document["schema"]))
    if model == "CRPMixture":
        _convert_mixture(document, layout)
    else:
        alpha, *learned = document["filter"]["hyperparameters"]
        converted = _with_factors(layout, np.array(learned))
        document["filter"]["hyperparameters"] = np.append(alpha, converted)
    return document
