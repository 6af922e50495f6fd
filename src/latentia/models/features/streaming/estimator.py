"""`StreamingFeatures`: latent features, learned one row at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentia.inference.particle_filter import Plan
from latentia.models.features.linear.base import LinearFeatureModel
from latentia.models.features.linear.statistics import Matrix, Vector
from latentia.models.features.linear.units import Units, measure
from latentia.models.features.streaming.filter import FeatureFilter
from latentia.models.features.streaming.view import FeatureView
from latentia.models.streamed import StreamedModel

ENOUGH_TO_MEASURE = 8  # rows; the spread of fewer gives way to a stated sigma


@dataclass(kw_only=True, repr=False, eq=False)
class StreamingFeatures(LinearFeatureModel, StreamedModel):
    """A particle filter for the model of `LatentFeatures`, with up to 62 yes/no features.

    A feature's name is a number that it gets when a row is first said to have it, and then keeps.

    Parameters
    ----------
    alpha, beta, sigma_x, sigma_a, offset, standardise : as for `LatentFeatures`.
    n_particles, rejuvenation, window, n_initial, random_state, verbose : as for `StreamingMixture`.
    greedy : whether to keep one particle that takes the likeliest features it can find.

    Attributes
    ----------
    history_ : a data frame of what was said of each kept row when it arrived: the names of its
        `features`, its `novelty` (the probability that it brings a new one), its `surprise`
        (minus its log predictive density), and the mean `count` of features after it.
    features_ : (kept rows, features) bool. Z now, in the heaviest particle.
    names_ : the name of each of its columns.
    components_ : (features, columns). The features' images, given all rows so far.
    background_ : (columns,). What a row with no features looks like.
    log_evidence_ : log p(all rows so far). Its exponential is unbiased if nothing is learned.
    posterior_ : the weighted particles, and the hyperparameters that they share.
    effective_size_, n_rows_seen_, image_shape_, notices_
    """

    alpha: float | None = None
    beta: float | None = 1.0
    sigma_x: float | None = None
    sigma_a: float | None = None
    offset: bool = True
    standardise: bool = False

    def _check_options(self) -> None:
        check_hyperparameters(self)
        check_switch("standardise", self.standardise)

    def _read(self, X: Any, is_first: bool) -> tuple[Matrix, pd.Index]:
        matrix, row_names, names, shape = as_objects(X) if is_first else self._encode(X)
        if is_first:
            self.n_features_in_, self.image_shape_ = matrix.shape[1], shape
            if names is not None:
                self.feature_names_in_ = np.array(names, dtype=object)
        if isinstance(X, pd.DataFrame):
            return matrix, X.index
        return matrix, pd.RangeIndex(len(matrix)) if row_names is None else pd.Index(row_names)

    def _stack(self, earlier: Matrix, later: Matrix) -> Matrix:
        return np.concatenate([earlier, later])

    def _measure(self, table: Matrix) -> Units:
        unseen = np.isnan(table).all(axis=0)
        units = measure(np.where(unseen, 0.0, table), self.offset, self.standardise)
        given = [sigma for sigma in (self.sigma_x, self.sigma_a) if sigma is not None]
        if given and len(table) < ENOUGH_TO_MEASURE and not self.standardise:
            units = units._replace(
                steps=np.full(table.shape[1], max(given), float), unit=max(given)
            )
        check_scales(self, units.unit)
        return units

    def _start(self, table: Matrix, plan: Plan) -> tuple[FeatureFilter, list[str]]:
        units = self._measure(table)
        learned = np.array([h is None for h in (self.alpha, self.beta, self.sigma_x, self.sigma_a)])
        hyper = first_hyper(self, units.unit)
        return FeatureFilter(plan, self._rng, units, hyper, learned, bool(self.offset), table), []

    def _is_specified(self) -> bool:
        return not (self._filter.learns or self.offset or self.standardise)

    def _make_view(self) -> FeatureView:
        return FeatureView(self._filter)

    def _describe(self, names: Any) -> dict[str, Any]:
        listed = np.split(names.indices, names.indptr[1:-1])
        return {"features": [tuple(sorted(row.tolist())) for row in listed]}

    @property
    def _units(self) -> Units:  # type: ignore[override]
        return self._now.state.units

    @property
    def _best(self) -> Any:  # type: ignore[override]
        return self._now.best

    @property
    def _averaged(self) -> Any:  # type: ignore[override]
        return self._now.averaged

    @property
    def features_(self) -> NDArray[np.bool_]:  # type: ignore[override]
        return self._now.features

    @property
    def names_(self) -> NDArray[np.int64]:
        return self._now.names

    @property
    def components_(self) -> Matrix:  # type: ignore[override]
        return self._units.steps * self._best.images[1:]

    @property
    def background_(self) -> Vector:  # type: ignore[override]
        return self._units.centre + self._units.steps * self._best.images[0]

    def summary(self) -> pd.DataFrame:
        """Each feature: its rows, their share, its probability, and its length over sigma_x."""
        columns = {
            "rows": self._now.sizes,
            "share": self._now.sizes / self.n_rows_seen_,
            "probability": self._now.existence,
            "strength": np.linalg.norm(self._best.images[1:], axis=1) / self._best.sigma_x,
        }
        frame = pd.DataFrame(columns, index=pd.Index(self.names_, name="feature"))
        return frame.sort_values("rows", ascending=False, kind="stable")
