"""`StreamingFeatures`: latent features, learned one row at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from latentia.core.messages import Message
from latentia.data.column_kinds import CATEGORY, MIN_ROWS_FOR_IDENTIFIERS
from latentia.data.images import table_and_image_shape
from latentia.data.schema import Schema
from latentia.data.tables import Table, column_names
from latentia.inference.particle_filter import Plan
from latentia.models.features.linear.base import HYPERPARAMETERS, LinearFeatureModel, fit_schema
from latentia.models.features.linear.units import Units, in_units_of_noise, measure
from latentia.models.features.streaming.filter import FeatureFilter
from latentia.models.features.streaming.step import MAX_SLOTS
from latentia.models.features.streaming.view import FeatureView
from latentia.models.shared_entries import with_shared_entries
from latentia.models.streamed import StreamedModel, from_view
from latentia.results.streams import StreamingFeaturesResult
from latentia.store.model_file import Document

ENOUGH_TO_MEASURE = 8  # rows; the spread of fewer gives way to a stated sigma
ENOUGH_FOR_COLUMNS = 32  # rows; with fewer, a table's columns are taken to have equal noise


@with_shared_entries
@dataclass(kw_only=True, repr=False, eq=False)
class StreamingFeatures(LinearFeatureModel, StreamedModel):
    """Find features one row at a time, with a particle filter for the model of `LatentFeatures`.

    The data are a table or images, as for `LatentFeatures`. There are at most 62 features, each of
    which a row either has or lacks. A feature's name is a number that it gets when a row is first
    said to have it, and then keeps.

    Parameters
    ----------
    $feature_options
    $filter_options

    Attributes
    ----------
    history_ : DataFrame of shape (n_kept_rows, 4)
        What was said of each row when it arrived: the names of its `features`, its `novelty` (the
        probability that it brings a new one), its `surprise` (minus its log predictive density),
        and the mean `count` of features after it.
    features_ : ndarray of bool of shape (n_kept_rows, n_features)
        Which row has which feature now, in the heaviest particle.
    names_ : ndarray of int of shape (n_features,)
        The name of each column of `features_`.
    $feature_attributes
    $filter_attributes

    Examples
    --------
    >>> from latentia import StreamingFeatures
    >>> from latentia.datasets import make_blocks
    >>> images, truth = make_blocks(60, noise=0.2, random_state=0)
    >>> model = StreamingFeatures(random_state=0, verbose=False).partial_fit(images[:40])
    >>> said = model.update(images[40:])  # a line for each new image
    >>> most_novel = said.nlargest(3, "novelty")
    >>> len(said), model.n_rows_seen_
    (20, 60)
    """

    alpha: float | None = None
    beta: float | None = 1.0
    sigma_x: float | None = None
    sigma_a: float | None = None
    offset: bool = True
    standardise: bool = False
    correlated_noise: bool = True

    def _first_table(self, X: Any) -> Table:
        table, image_shape = table_and_image_shape(X)
        self._set_schema(Schema.of(column_names(table), image_shape=image_shape))
        return table

    def _choose_encoding(self, table: Table) -> tuple[Document, list[Message]]:
        schema = fit_schema(table, self._schema.image_shape)
        if table.shape[0] < MIN_ROWS_FOR_IDENTIFIERS and schema.image_shape is None:
            # Text may yet prove to be an identifier. If it does not, it is refused then.
            text = [j for j, kind in enumerate(Schema.fit(table).kinds) if kind == CATEGORY]
            schema = schema.without(text * (len(text) < len(schema.used)), "identifier")
        self._set_schema(schema)
        cells = schema.numbers(table)
        cells[:, np.isnan(cells).all(axis=0)] = 0.0
        units = measure(cells, self.offset, self.standardise)
        given = [sigma for sigma in (self.sigma_x, self.sigma_a) if sigma is not None]
        if given and len(cells) < ENOUGH_TO_MEASURE and not self.standardise:
            unit = max(given)
            units = units._replace(steps=np.full(cells.shape[1], unit, float), unit=unit)
        self._check_scales(units.unit)
        is_uneven = self._is_correlated() and schema.image_shape is None and units.spreads.any()
        if is_uneven and len(cells) >= ENOUGH_FOR_COLUMNS:
            units = in_units_of_noise(cells, units)
        return units._asdict(), schema.notices()

    def _is_correlated(self) -> bool:
        options = self._fitted_options
        is_given = options["sigma_x"] is not None or options["sigma_a"] is not None
        return bool(options["correlated_noise"]) and not is_given

    def _encoding(self) -> Document:
        return self._units._asdict()

    def _new_filter(self, plan: Plan, rng: Generator, encoding: Document) -> FeatureFilter:
        self._units, options = Units(**encoding), self._fitted_options
        learned = np.array([options[name] is None for name in HYPERPARAMETERS])
        model = self._first_hyper(self._units.unit), learned, bool(options["offset"])
        return FeatureFilter(plan, rng, self._schema, self._units, *model, self._is_correlated())

    def _is_specified(self) -> bool:
        is_settled = not self._schema.left_out  # text may still have to be refused
        return is_settled and not (self._filter.learns or self.offset or self.standardise)

    def _restore(self, document: Document) -> None:
        document["stream"]["fitted_options"].setdefault("correlated_noise", self.correlated_noise)
        super()._restore(document)

    def _refresh(self) -> None:
        self._view = FeatureView(self._filter)

    _best, _averaged, features_, names_ = map(from_view, ("best", "averaged", "features", "names"))

    def summary(self) -> pd.DataFrame:
        """Summarise the present features in a table.

        Returns
        -------
        DataFrame
            A line for each feature, by name and commonest first. It has the number of its `rows`
            and their `share`, the `probability` that it exists, and its `strength` (its length in
            units of the noise).
        """
        columns = {
            "rows": self._viewed("sizes"),
            "share": self._viewed("sizes") / self.n_rows_seen_,
            "probability": self._viewed("existence"),
            "strength": np.linalg.norm(self._best.images[1:], axis=1) / self._best.sigma_x,
        }
        frame = pd.DataFrame(columns, index=pd.Index(self.names_, name="feature"))
        return frame.sort_values("rows", ascending=False, kind="stable")

    def result(self) -> StreamingFeaturesResult:
        with self._lock:
            return StreamingFeaturesResult(
                **self._shared_results(),
                features=self.features_,
                components=self.components_,
                background=self.background_,
                loadings=self.loadings_.to_numpy().T,
                sigma_x=self._view.hyper["sigma_x"],
                max_features=MAX_SLOTS - 1,
            )
