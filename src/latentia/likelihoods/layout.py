"""A likelihood bound to a table: where each part's columns, statistics and priors lie."""

from collections.abc import Iterator
from dataclasses import fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from scipy import sparse

from latentia.compute.simd import WIDTH, aligned_zeros
from latentia.data import tables
from latentia.data.schema import Schema
from latentia.likelihoods.clusters import Clusters, refresh
from latentia.likelihoods.columns import Columns
from latentia.likelihoods.protocol import (
    SIZE,
    Block,
    Components,
    Floats,
    Hyper,
    Likelihood,
    Part,
    Rows,
)
from latentia.likelihoods.registry import FAMILIES, name_of


def to_simd_tables(matrix: Floats, n_groups: int, n_rows: int) -> Floats:
    """(clusters, statistics) as tables of eight clusters, padded with zeros."""
    padded = np.zeros((n_groups * WIDTH, n_rows))
    padded[: len(matrix), : matrix.shape[1]] = matrix
    lanes = aligned_zeros(n_groups, n_rows)
    lanes[:] = padded.reshape(n_groups, WIDTH, n_rows).transpose(0, 2, 1)
    return lanes


def statistics_of(c: Clusters) -> Floats:
    """(slots, statistics), empty slots included."""
    return c.tables[:, : c.n_stats].transpose(0, 2, 1).copy().reshape(-1, c.n_stats)


class Layout:
    def __init__(self, parts: list[Part], schema: Schema) -> None:
        self.parts = [replace(part, schema=schema) for part in parts]
        self.schema = schema

    @classmethod
    def bind(
        cls, likelihood: Likelihood, table: tables.Table, schema: Schema | None = None
    ) -> Self:
        """The schema gains the kinds that the likelihood takes its columns for, with levels."""
        columns = list(range(table.shape[1]))
        if not isinstance(likelihood, Columns):
            tables.refuse_empty_columns(table, columns)
        parts = likelihood._bind(table, columns)
        schema = schema or Schema.of(tables.column_names(table))
        for kind in dict.fromkeys(part.kind for part in parts):
            alike = [j for part in parts if part.kind == kind for j in part.columns]
            schema = schema.with_kind(alike, kind, table)
        omitted = set(columns).difference(*(part.columns for part in parts))
        layout = cls(parts, schema.without(sorted(omitted), "omitted"))
        _ = layout.priors  # checks the hyperparameters
        return layout

    def to_document(self) -> list[dict[str, Any]]:
        """For a model file: each part's family, likelihood, columns and measurements."""
        return [
            {"family": name_of(part)}
            | {f.name: getattr(part, f.name) for f in fields(part) if f.name != "schema"}
            for part in self.parts
        ]

    @classmethod
    def from_document(cls, stored: list[dict[str, Any]], schema: Schema) -> Self:
        parts = [FAMILIES[own.pop("family")].part(**own) for own in map(dict, stored)]
        return cls(parts, schema)

    def __getstate__(self) -> dict[str, Any]:
        return {"parts": self.parts, "schema": self.schema}

    @cached_property
    def priors(self) -> list[list[Hyper]]:
        return [part.hyperparameters() for part in self.parts]

    @cached_property
    def n_stats(self) -> int:
        return 1 + sum(part.n_statistics for part in self.parts)

    @cached_property
    def blocks(self) -> list[Block]:
        blocks, first, stats, cache, hyper = [], [0, 0], SIZE + 1, self.n_stats, 0
        for part, prior in zip(self.parts, self.priors, strict=True):
            family = list(FAMILIES).index(name_of(part))
            blocks.append(Block(family, first[part.is_sparse], part.width, stats, cache, hyper))
            first[part.is_sparse] += len(part.columns)
            stats, cache, hyper = (
                stats + part.n_statistics,
                cache + part.n_cached,
                hyper + len(prior),
            )
        return blocks

    @cached_property
    def start(self) -> Floats:
        """The hyperparameter vector, with learned entries at their starting values."""
        return np.array([h.value for prior in self.priors for h in prior], dtype=np.float64)

    @cached_property
    def learned(self) -> Any:
        return np.flatnonzero([h.prior is not None for prior in self.priors for h in prior])

    @cached_property
    def rounding(self) -> Floats:
        """For each dense column, the width of the interval that a value stands for."""
        return np.concatenate([[], *(part.rounding for part in self.parts if not part.is_sparse)])

    def with_learned(self, values: Floats) -> Floats:
        hyper = self.start.copy()
        hyper[self.learned] = values
        return hyper

    def encode(self, table: tables.Table) -> Rows:
        n = table.shape[0]
        encoded = [(part, part.encode(table)) for part in self.parts]
        gappy = np.zeros(n, dtype=np.bool_)
        for part, x in encoded:
            if part.fills_gaps:
                gappy |= np.isnan(x.sum(axis=1))
        dense = [x for part, x in encoded if not part.is_sparse] or [np.zeros((n, 0))]
        counts = [x for part, x in encoded if part.is_sparse] or [sparse.csr_array((n, 0))]
        csr = sparse.hstack(counts, format="csr")
        x = np.ascontiguousarray(dense[0] if len(dense) == 1 else np.hstack(dense))
        return Rows(x, csr.indptr.astype(np.int64), csr.indices.astype(np.int64), csr.data, gappy)

    def _as_csr(self, rows: Rows) -> Any:
        width = sum(part.width for part in self.parts if part.is_sparse)
        return sparse.csr_array((rows.values, rows.indices, rows.indptr), (len(rows.x), width))

    def take(self, rows: Rows, chosen: Any) -> Rows:
        """Some of the rows, by a slice or by their positions."""
        csr = self._as_csr(rows)[chosen]
        indptr, indices = csr.indptr.astype(np.int64), csr.indices.astype(np.int64)
        return Rows(rows.x[chosen], indptr, indices, csr.data, rows.gappy[chosen])

    def split(self, rows: Rows) -> Iterator[tuple[Part, Any]]:
        """Each part, with its encoded columns."""
        csr: Any = self._as_csr(rows) if any(part.is_sparse for part in self.parts) else None
        for part, b in zip(self.parts, self.blocks, strict=True):
            yield (
                part,
                (csr if part.is_sparse else rows.x)[:, b.first : b.first + len(part.columns)],
            )

    def log_base(self, rows: Rows) -> Floats:
        return sum((part.log_base(x) for part, x in self.split(rows)), np.zeros(len(rows.x)))

    def clusters(self, hyper: Floats, stats: Floats | None = None, room: int = 1) -> Clusters:
        """Working memory for clusters with these statistics, and `room` or more empty slots."""
        stats = np.zeros((0, self.n_stats)) if stats is None else stats
        n_groups = max(1, -(-(len(stats) + room) // WIDTH))
        n_rows = self.n_stats + sum(part.n_cached for part in self.parts)
        c = Clusters(
            np.array(self.blocks, dtype=np.int64),
            self.n_stats,
            hyper.copy(),
            to_simd_tables(stats, n_groups, n_rows),
            aligned_zeros(max(part.n_scratch for part in self.parts)),
            np.zeros(self.n_stats, dtype=np.int64),
            np.zeros(self.n_stats + 2 * WIDTH),
        )
        refresh(c, 0, n_groups)
        return c

    def _own_hyper(self, hyper: Floats) -> Iterator[Floats]:
        for b, prior in zip(self.blocks, self.priors, strict=True):
            yield hyper[b.hyper : b.hyper + len(prior)]

    def components(self, hyper: Floats, stats: Floats) -> Iterator[Components]:
        for part, b, own in zip(self.parts, self.blocks, self._own_hyper(hyper), strict=True):
            yield Components(stats[:, SIZE], stats[:, b.stats : b.stats + part.n_statistics], own)

    def draw_natural(self, rng: Generator, hyper: Floats, stats: Floats) -> Floats:
        """Each cluster's parameters, as eta with log p(row) = eta . statistics(row) + base."""
        pairs = zip(self.parts, self.components(hyper, stats), strict=True)
        etas, constants = zip(*(part.draw_natural(rng, c) for part, c in pairs), strict=True)
        return np.column_stack([sum(constants), *etas])

    @cached_property
    def _suffixes(self) -> list[str]:
        names = self.schema.names
        ends = [dict.fromkeys(str(names[p.columns[j]]) for j in (0, -1)) for p in self.parts]
        firsts = [f"[{':'.join(end)}]" for end in ends]
        return firsts if len(firsts) > 1 else [""]

    def named(self, hyper: Floats) -> dict[str, Any]:
        """Hyperparameters by name. In a mixed table, its columns follow each: "a[first:last]"."""
        each = zip(self.parts, self._own_hyper(hyper), self._suffixes, strict=True)
        return {
            name + suffix: value
            for part, h, suffix in each
            for name, value in part.named(h).items()
        }
