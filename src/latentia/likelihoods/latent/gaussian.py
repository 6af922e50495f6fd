"""Measurements, amounts, ratings and yes/no answers, as monotone views of a latent Gaussian."""

from dataclasses import dataclass

from latentia.compute.simd import WIDTH
from latentia.core.memory import require_memory
from latentia.core.options import check_whole
from latentia.data.typed_columns import TypedColumns
from latentia.likelihoods.latent.column_shapes import ordered_columns
from latentia.likelihoods.latent.joint import JointPart
from latentia.likelihoods.latent.lone import LonePart
from latentia.likelihoods.latent.low_rank import LowRankPart
from latentia.likelihoods.protocol import Likelihood, Part


@dataclass(frozen=True, repr=False, eq=False)
class LatentGaussian(Likelihood):
    """A factor mixture: clusters that share a learned number of continuous dimensions.

    Columns may be skewed, bounded, counted, rated or yes/no, and may have gaps and exact zeros.
    Clusters may differ in their spread, and rows may have heavy tails. Everything is learned from
    the data, so this likelihood has no parameters.
    """

    def _bind(self, typed: TypedColumns, columns: list[int]) -> list[Part]:
        joint, lone = ordered_columns(typed, columns)
        size = 1200.0 * WIDTH * len(joint) ** 2
        require_memory(size, f"a full covariance of {len(joint):,} columns")
        parts: list[Part] = []
        for part_type, found in ((JointPart, joint), (LonePart, lone)):
            if found := sorted(found, key=lambda column: not len(column.view.sides)):
                places, views, kinds = zip(*found, strict=True)
                parts.append(part_type(self, [*places], [v._asdict() for v in views], [*kinds]))
        return parts


@dataclass(frozen=True, repr=False, eq=False)
class LowRankGaussian(LatentGaussian):
    """`LatentGaussian`, fitted through the principal components of the columns.

    A row then costs the square of the components and not of the columns, which suits wide tables
    such as embeddings. The components are measured once, before the chains start.

    Parameters
    ----------
    rank : int, optional
        The number of components. By default, those that stand out from the noise are taken.
    """

    rank: int | None = None

    def _bind(self, typed: TypedColumns, columns: list[int]) -> list[Part]:
        check_whole("LowRankGaussian's rank", self.rank, optional=True)
        return [LowRankPart.measured(self, typed, columns, self.rank)]
