"""Mixed tables: a likelihood for each group of columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from latentia.core.messages import InputError, list_names
from latentia.data import tables
from latentia.data.typed_columns import TypedColumns
from latentia.likelihoods.protocol import Likelihood, Part, bind


@dataclass(frozen=True, repr=False, eq=False)
class Columns(Likelihood):
    """A likelihood for each group of columns. The groups are independent within a cluster.

    Parameters
    ----------
    parts : dict
        Maps columns to their likelihood. A key is a column's name or position, or a tuple or range
        of them. No column may appear twice. Columns that no key names are left out.

    Examples
    --------
    >>> from latentia.likelihoods import Categorical, Columns, Gaussian
    >>> likelihood = Columns({("mass", "length"): Gaussian(), "sex": Categorical()})
    """

    parts: Mapping[Any, Likelihood]

    def _bind(self, typed: TypedColumns, columns: list[int]) -> list[Part]:
        if not isinstance(self.parts, Mapping) or not self.parts:
            raise _refusal(f"needs a dict from columns to likelihoods, not {self.parts!r}")
        names = typed.names
        positions = {names[column]: column for column in columns}
        bound: list[Part] = []
        taken: set[int] = set()
        for key, likelihood in self.parts.items():
            if not isinstance(likelihood, Likelihood) or isinstance(likelihood, Columns):
                raise _refusal(f"gives {key!r} {likelihood!r}, not a single likelihood")
            several = isinstance(key, tuple | range) and key not in positions
            chosen = [_find(name, positions, columns) for name in (key if several else [key])]
            if not chosen:
                raise _refusal(f"gives {likelihood!r} no column")
            for column in chosen:
                if column in taken:
                    raise _refusal(f"names {names[column]!r} twice")
                taken.add(column)
            tables.refuse_empty_columns(typed.table, chosen)
            bound += bind(likelihood, typed, chosen)
        return bound

    def __repr__(self) -> str:
        return f"Columns({self.parts!r})"


def _refusal(fault: str) -> InputError:
    return InputError(f"Columns {fault}.", code="bad_option", option="likelihood")


def _find(name: Any, positions: dict[Any, int], columns: list[int]) -> int:
    if name in positions:
        return positions[name]
    if isinstance(name, Integral) and 0 <= int(name) < len(columns):
        return columns[int(name)]
    text = f"There is no column {name!r} among {list_names(list(positions))}."
    raise InputError(text, code="unknown_column", column=name)
