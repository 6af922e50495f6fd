"""What a model can say of columns that did not define its parts."""

from collections.abc import Hashable, Iterable, Sequence
from typing import ClassVar, NotRequired, TypedDict

import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from latentia.inference.effects import effects_on_parts
from latentia.inference.three_step import Floats


class Memberships(TypedDict):
    """The fitted rows' parts, as `describe_parts` and `effects_on_parts` take them."""

    row_names: pd.Index
    memberships: Floats
    draws: NotRequired[Iterable[Floats]]
    parts: NotRequired[Sequence[Hashable]]
    overlapping: NotRequired[bool]
    frequencies: NotRequired[Floats | None]
    weights: NotRequired[Floats | None]


class Effects:
    """Gives `effects` to a model that knows its fitted rows' parts."""

    _mixes_parts: ClassVar[bool] = False  # whether memberships are shares, and not probabilities

    def _fitted_parts(self) -> Memberships:
        raise NotImplementedError

    def effects(
        self, table: pd.DataFrame | ArrayLike, source: Hashable | ArrayLike | None = None
    ) -> pd.DataFrame:
        """Estimate how each part's share changes with each column, the others held fixed.

        The parts are the model's topics, features or causes. Those of a tree are the nodes of its
        first level. Rows with a gap in `table` are left out, with a warning.

        Parameters
        ----------
        table : DataFrame or array-like of shape (n_fitted_rows, n_other_columns)
            Columns that were not fitted, with a row for each fitted row. Rows are matched by name
            if both tables have names, and otherwise by position.
        source : column name or array-like of shape (n_fitted_rows,), optional
            Where each row comes from, such as a speech or a school. Rows of one source do not count
            as independent.

        Returns
        -------
        DataFrame
            A line for each `part` and `term`, with the `estimate` of the change in the part's share
            for a unit of the term, and its 95% interval from `lower` to `upper`. The term of a
            number or a yes/no column is its name. That of a category is "column=value", and is
            compared with the column's first category. That of a date is a trend, such as "column
            (per year)".
        """
        check_is_fitted(self)
        return effects_on_parts(table, source, **self._fitted_parts(), are_shares=self._mixes_parts)
