"""A table bound to a likelihood, wherever its rows are: in memory, on Dask workers, or gone."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from latentia.core.messages import InputError, Message
from latentia.data import tables
from latentia.data.schema import Schema
from latentia.inference.sampler import Draw
from latentia.likelihoods.layout import Layout
from latentia.likelihoods.protocol import Ints, Likelihood, Rows
from latentia.models.mixture.chain.restaurant import MixtureModel, count_statistics
from latentia.models.mixture.chain.snapshot import Snapshot
from latentia.models.mixture.choice import auto
from latentia.models.mixture.choice.pilot import with_fixed_powers
from latentia.models.mixture.sampler import SHARDED_FROM, MixtureSampler
from latentia.models.mixture.shards.local import LocalShards, Shards
from latentia.models.mixture.shards.on_dask import DaskShards, Partitions, is_distributed


def _model(layout: Layout, prior: dict[str, Any]) -> MixtureModel:
    return MixtureModel(layout.for_given_count() if prior.get("n_components") else layout, **prior)


@dataclass(frozen=True)
class BoundTable:
    likelihood: Likelihood
    model: MixtureModel
    row_names: pd.Index | None = None
    rows: Rows | None = None
    shards: DaskShards | None = None
    originals: Ints | None = None  # for each row, the first of which it is a copy

    @classmethod
    def bind(
        cls, X: Any, likelihood: Any, scheduler: Any, prior: dict[str, Any]
    ) -> tuple[Self, list[Message]]:
        """`prior` has the fields of `MixtureModel` but the layout. Also returns the notices."""
        if is_distributed(X):
            source = Partitions(X, scheduler)
            chosen, layout, notices, _ = source.bind(likelihood)
            model, names = _model(layout, prior), pd.RangeIndex(sum(source.sizes))
            return cls(chosen, model, names, shards=DaskShards(model, source)), notices
        table = tables.as_table(X)
        chosen, layout, notices, originals = auto.bind(
            likelihood, table, n_components=prior.get("n_components")
        )
        distinct = table if originals is None else table.iloc[np.unique(originals)]
        if distinct.shape[0] >= SHARDED_FROM:
            layout = with_fixed_powers(layout, distinct)
        model, names = _model(layout, prior), tables.row_names(table)
        return cls(chosen, model, names, model.layout.encode(table), originals=originals), notices

    def distinct_rows(self) -> Rows:
        """The rows in memory, without their copies."""
        assert self.rows is not None
        if self.originals is None:
            return self.rows
        return self.model.layout.take(self.rows, np.unique(self.originals))

    def sampler(self, n_threads: int) -> MixtureSampler:
        """`n_threads` is for the shards of all chains."""
        if (shards := self.shards) is not None:
            return MixtureSampler(self.model, sum(shards.sizes), shards.row_cost, shards=shards)
        if self.rows is None:
            cause = "The rows stayed on the Dask workers, so this model cannot resume."
            raise InputError(cause, code="no_data")
        places = (
            None if self.originals is None else np.unique(self.originals, return_inverse=True)[1]
        )
        sampler = MixtureSampler.in_memory(self.model, self.distinct_rows(), n_threads)
        return replace(sampler, places=places)

    def snapshot(self, draw: Draw, weight: float) -> Snapshot:
        if (stats := draw.structure.get("statistics")) is None:
            labels = draw.structure["assignments"].astype(np.int32)
            labels = labels if self.originals is None else labels[np.unique(self.originals)]
            stats = count_statistics(self.model.layout, self.distinct_rows(), labels, draw.size)
        return Snapshot.of_draw(self.model, draw, stats, weight)

    def as_shards(self, rows: Rows | None = None) -> Shards:
        """The sampler's rows, or others that are given. Rows in memory are one shard."""
        rows = rows or self.rows
        shards = self.shards if rows is None else LocalShards(self.model, rows, 1)
        assert shards is not None
        return shards

    def offline(self) -> Self:
        """Without the connection to any workers."""
        return replace(self, shards=None)

    def sections(self, with_data: bool) -> dict[str, Any]:
        """The `encoding` and `data` of a model file."""
        rows = None if self.rows is None else self.rows._asdict()
        data = {"row_names": self.row_names, "rows": rows, "originals": self.originals}
        return {
            "encoding": {"likelihood": self.likelihood, "parts": self.model.layout.to_document()},
            "data": data if with_data else None,
        }

    @classmethod
    def restore(cls, schema: Schema, encoding: Any, data: Any, prior: dict[str, Any]) -> Self:
        model = MixtureModel(Layout.from_document(encoding["parts"], schema), **prior)
        if data is None:
            return cls(encoding["likelihood"], model)
        rows = data["rows"] and Rows(**data["rows"])
        return cls(
            encoding["likelihood"], model, data["row_names"], rows, originals=data["originals"]
        )
