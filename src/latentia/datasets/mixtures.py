"""Tables with planted clusters."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentia.core.options import as_generator, check_positive, check_whole


def make_clusters(
    n_rows: int = 500,
    n_clusters: int = 4,
    *,
    n_reals: int = 4,
    n_yes_no: int = 0,
    n_categorical: int = 0,
    separation: float = 4.0,
    random_state: Any = None,
) -> tuple[pd.DataFrame, NDArray[np.int64]]:
    """Make a table with planted clusters.

    The largest cluster is five times as likely as the smallest. Real columns are Gaussian, and each
    cluster has a covariance of its own.

    Parameters
    ----------
    n_rows : int, default=500
        The number of rows.
    n_clusters : int, default=4
        The number of clusters.
    n_reals : int, default=4
        The number of real columns, which are called real1, real2, and so on.
    n_yes_no : int, default=0
        The number of yes/no columns, which are called flag1, flag2, and so on.
    n_categorical : int, default=0
        The number of columns with the categories "a" to "e", which are called kind1, kind2, and so
        on.
    separation : float, default=4.0
        The standard deviation of the clusters' centres in each real column. That of the rows about
        their centre is a little under 1.
    random_state : int, Generator or RandomState, optional
        The seed. By default each call differs.

    Returns
    -------
    table : DataFrame of shape (n_rows, n_reals + n_yes_no + n_categorical)
        The rows.
    labels : ndarray of int of shape (n_rows,)
        Each row's cluster.
    """
    check_whole("n_rows", n_rows)
    check_whole("n_clusters", n_clusters)
    check_positive("separation", separation)
    for name, n in {
        "n_reals": n_reals,
        "n_yes_no": n_yes_no,
        "n_categorical": n_categorical,
    }.items():
        check_whole(name, n, least=0)
    rng = as_generator(random_state)
    shares = np.linspace(5, 1, n_clusters)
    labels = rng.choice(n_clusters, n_rows, p=shares / shares.sum())
    reals = rng.standard_normal((n_rows, n_reals))
    for k in range(n_clusters):
        mixing = np.eye(n_reals) + rng.standard_normal((n_reals, n_reals)) / max(1, n_reals) ** 0.5
        reals[labels == k] = 0.6 * reals[labels == k] @ mixing + rng.normal(0, separation, n_reals)
    columns: dict[str, Any] = {f"real{j + 1}": reals[:, j] for j in range(n_reals)}
    for j in range(n_yes_no):
        columns[f"flag{j + 1}"] = rng.random(n_rows) < rng.beta(0.4, 0.4, n_clusters)[labels]
    for j in range(n_categorical):
        ends = rng.dirichlet(np.full(5, 0.3), n_clusters).cumsum(axis=1)[labels, :-1]
        columns[f"kind{j + 1}"] = np.array([*"abcde"])[(rng.random((n_rows, 1)) > ends).sum(axis=1)]
    return pd.DataFrame(columns), labels
