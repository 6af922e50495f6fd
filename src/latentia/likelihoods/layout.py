"""A likelihood bound to a table: where each part's columns, statistics and priors lie."""

from collections.abc import Container, Iterator
from dataclasses import fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from scipy import sparse

from latentia.compute.simd import WIDTH, aligned_zeros
from latentia.data import tables
from latentia.data.no_answer import removed_codes
from latentia.data.schema import Schema
from latentia.data.typed_columns import TypedColumns
from latentia.likelihoods.clusters import Clusters, refresh
from latentia.likelihoods.columns import Columns
from latentia.likelihoods.protocol import (
    SIZE,
    Block,
    Components,
    Floats,
    Hyper,
    Ints,
    Likelihood,
    Part,
    Rows,
    bind,
    to_simd_tables,
)
from latentia.likelihoods.registry import FAMILIES, name_of


def statistics_of(c: Clusters) -> Floats:
    """(slots, statistics), empty slots included."""
    return c.tables[:, : c.n_stats].transpose(0, 2, 1).copy().reshape(-1, c.n_stats)


class Layout:
    def __init__(self, parts: list[Part], schema: Schema) -> None:
        self.parts = [replace(part, schema=schema) for part in parts]
        self.schema = schema

    @classmethod
    def bind(
        cls, likelihood: Likelihood, typed: TypedColumns, schema: Schema | None = None
    ) -> Self:
        """The schema gains the kinds that the likelihood takes its columns for, with levels."""
        table, columns = typed.table, list(range(len(typed)))
        if not isinstance(likelihood, Columns):
            tables.refuse_empty_columns(table, columns)
        parts = bind(likelihood, typed, columns)
        schema = schema or Schema.of(tables.column_names(table), missing_codes=removed_codes(table))
        kinds = {j: kind for p in parts for j, kind in zip(p.columns, p.kinds, strict=True)}
        kinds = {j: kind for j, kind in kinds.items() if kind != schema.kinds[j]}
        for kind in dict.fromkeys(kinds.values()):
            schema = schema.with_kind([j for j in kinds if kinds[j] == kind], kind, table)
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
        parts = [FAMILIES[saved.pop("family")].part(**saved) for saved in map(dict, stored)]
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
            width, extra = part.block_shape
            blocks.append(Block(family, first[part.is_sparse], width, stats, cache, hyper, extra))
            first[part.is_sparse] += part.n_encoded
            stats, cache, hyper = (
                stats + part.n_statistics,
                cache + part.n_cached,
                hyper + len(prior),
            )
        return blocks

    @cached_property
    def _block_table(self) -> Ints:
        return np.array(self.blocks, dtype=np.int64)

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

    @cached_property
    def n_sparse(self) -> int:
        return sum(part.n_encoded for part in self.parts if part.is_sparse)

    @cached_property
    def warps(self) -> bool:
        """Whether the kernels read other values than were encoded."""
        return any(type(part).warped is not Part.warped for part in self.parts)

    @property
    def has_thresholds(self) -> bool:
        return any(part.has_thresholds for part in self.parts)

    @property
    def sums_out_latents(self) -> bool:
        return all(part.sums_out_latents for part in self.parts)

    @property
    def is_wide(self) -> bool:
        return any(part.n_wide for part in self.parts)

    @cached_property
    def is_auxiliary(self) -> tuple[Any, Any]:
        """For each dense column, and for each sparse one."""
        masks: tuple[list[Any], list[Any]] = ([np.zeros(0, bool)], [np.zeros(0, bool)])
        for part in self.parts:
            masks[part.is_sparse].append(mask := np.zeros(part.n_encoded, bool))
            mask[part.auxiliary] = True
        return np.concatenate(masks[0]), np.concatenate(masks[1])

    def frozen(self, draws: Floats) -> Self:
        """With those hyperparameters fixed, by these draws of all, that statistics cannot move."""
        by_part = zip(self.parts, self.hyper_by_part(draws.T), strict=True)
        return type(self)([part.frozen(values.T) for part, values in by_part], self.schema)

    def kept_apart(self) -> Self:
        return type(self)([part.kept_apart() for part in self.parts], self.schema)

    def for_given_count(self) -> Self:
        return type(self)([part.for_given_count() for part in self.parts], self.schema)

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
                gappy |= np.isnan(x.sum(axis=1)) if part.is_sparse else np.isnan(x).any(axis=1)
        dense = [x for part, x in encoded if not part.is_sparse] or [np.zeros((n, 0))]
        counts = [x for part, x in encoded if part.is_sparse] or [sparse.csr_array((n, 0))]
        csr = sparse.hstack(counts, format="csr")
        x = np.ascontiguousarray(dense[0] if len(dense) == 1 else np.hstack(dense))
        return Rows(x, csr.indptr.astype(np.int64), csr.indices.astype(np.int64), csr.data, gappy)

    def _as_csr(self, rows: Rows) -> Any:
        shape = (len(rows.x), self.n_sparse)
        return sparse.csr_array((rows.values, rows.indices, rows.indptr), shape)

    def take(self, rows: Rows, chosen: Any) -> Rows:
        """Some of the rows, by a slice or by their positions."""
        if not self.n_sparse:
            x, gappy = rows.x[chosen], rows.gappy[chosen]
            return rows._replace(x=x, indptr=np.zeros(len(x) + 1, np.int64), gappy=gappy)
        csr = self._as_csr(rows)[chosen]
        indptr, indices = csr.indptr.astype(np.int64), csr.indices.astype(np.int64)
        return Rows(rows.x[chosen], indptr, indices, csr.data, rows.gappy[chosen])

    def split(self, rows: Rows) -> Iterator[tuple[Part, Any]]:
        """Each part, with its encoded columns."""
        csr: Any = self._as_csr(rows) if any(part.is_sparse for part in self.parts) else None
        for part, b in zip(self.parts, self.blocks, strict=True):
            x = csr if part.is_sparse else rows.x
            is_whole = part.n_encoded == x.shape[1]
            yield part, x if is_whole else x[:, b.first : b.first + part.n_encoded]

    def log_base(self, rows: Rows) -> Floats:
        return sum((part.log_base(x) for part, x in self.split(rows)), np.zeros(len(rows.x)))

    def warped(
        self, hyper: Floats, rows: Rows, chosen: Container[int] | None = None
    ) -> tuple[Rows, Floats | float]:
        """The rows as the kernels read them, and log Jacobians: of all parts, or those chosen."""
        if not self.warps:
            return rows, 0.0
        x, log_slope = rows.x.copy(), 0.0
        each = zip(self.parts, self.blocks, self.hyper_by_part(hyper), strict=True)
        for p, (part, b, values) in enumerate(each):
            if not part.is_sparse and (chosen is None or p in chosen):
                columns = slice(b.first, b.first + part.n_encoded)
                x[:, columns], term = part.warped(values, rows.x[:, columns])
                log_slope += term
        return rows._replace(x=x), log_slope

    def log_latent_base(self, hyper: Floats, seen: Rows, rows: Rows) -> float:
        each = zip(self.hyper_by_part(hyper), self.split(seen), self.split(rows), strict=True)
        return sum(part.log_latent_base(values, x, z) for values, (part, x), (_, z) in each)

    def clusters(self, hyper: Floats, stats: Floats | None = None, room: int = 1) -> Clusters:
        """Working memory for clusters with these statistics, and `room` or more empty slots."""
        stats = np.zeros((0, self.n_stats)) if stats is None else stats
        n_groups = max(1, -(-(len(stats) + room) // WIDTH))
        n_rows = self.n_stats + sum(part.n_cached for part in self.parts)
        c = Clusters(
            self._block_table,
            self.n_stats,
            hyper.copy(),
            to_simd_tables(stats, n_groups, n_rows),
            aligned_zeros(max(part.n_scratch for part in self.parts)),
            np.zeros(self.n_stats, dtype=np.int64),
            np.zeros(self.n_stats + 2 * WIDTH),
        )
        refresh(c, 0, n_groups)
        return c

    def hyper_by_part(self, hyper: Floats) -> Iterator[Floats]:
        for b, prior in zip(self.blocks, self.priors, strict=True):
            yield hyper[b.hyper : b.hyper + len(prior)]

    def components(self, hyper: Floats, stats: Floats) -> Iterator[Components]:
        for part, b, values in zip(self.parts, self.blocks, self.hyper_by_part(hyper), strict=True):
            yield Components(
                stats[:, SIZE], stats[:, b.stats : b.stats + part.n_statistics], values
            )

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
        each = zip(self.parts, self.hyper_by_part(hyper), self._suffixes, strict=True)
        return {
            name + suffix: value
            for part, h, suffix in each
            for name, value in part.named(h).items()
        }
