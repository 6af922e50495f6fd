"""The user's identifiers beside a table of rows."""

import pandas as pd


def identified(rows: pd.DataFrame, identifiers: pd.DataFrame | None) -> pd.DataFrame:
    """`rows`, followed by the identifiers, which are renamed where their names would clash."""
    if identifiers is None:
        return rows
    clashes = {name: f"{name} (data)" for name in (rows.index.name, *rows)}
    parts = [part.reset_index(drop=True) for part in (rows, identifiers.rename(columns=clashes))]
    return pd.concat(parts, axis=1).set_axis(rows.index)
