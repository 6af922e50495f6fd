"""The table over the number of groups, from fits to two halves of the rows."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import entr
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.validation import check_is_fitted

from latentia.core.messages import InputError, Option
from latentia.core.options import check_whole
from latentia.core.progress import busy
from latentia.likelihoods.protocol import Floats, Rows
from latentia.models.mixture.binding import BoundTable
from latentia.models.mixture.cases import Cases
from latentia.models.mixture.chain.snapshot import log_density
from latentia.models.mixture.findings import MixtureFindings

MIN_ROWS, MAX_ROWS = 10, 5000  # of a half
MAX_CHAINS, MAX_SWEEPS = 2, 500  # of each fit
_NOT_INHERITED = ("burn_in", "thin", "max_time", "checkpoint", "scheduler", "max_r_hat", "min_ess")


def _entropy(probabilities: Floats, weights: Floats) -> float:
    """Relative entropy (Ramaswamy et al. 1993), which is 1 if every row is sure."""
    doubt = np.average(entr(probabilities).sum(axis=1), weights=weights)
    return 1 - doubt / np.log(probabilities.shape[1])


def _held_out(scores: list[Floats]) -> pd.DataFrame:
    """From each fit's log densities of the same rows."""
    densities = pd.DataFrame(np.column_stack(scores))
    gaps = densities.rsub(densities[densities.mean().idxmax()], axis=0)
    columns = {"held_out": densities.mean(), "standard_error": densities.sem()}
    return pd.DataFrame(columns | {"behind_best": gaps.mean(), "behind_error": gaps.sem()})


class MixtureComparison(MixtureFindings):
    """Gives `compare` to the estimator."""

    def _set_table(self, table: BoundTable) -> None:
        raise NotImplementedError

    def _refitted(self, rows: Rows, n_components: int | None) -> Self:
        """A short fit of the same model to these encoded rows."""
        options: dict[str, Any] = self.get_params(deep=False) | self._fitted_options
        options.update(dict.fromkeys(_NOT_INHERITED), n_components=n_components, verbose=False)
        options["discount"] = 0 if n_components else options["discount"]
        options["n_chains"] = min(options["n_chains"], MAX_CHAINS)
        options["n_sweeps"] = min(max(chain.sweeps for chain in self._run.chains), MAX_SWEEPS)
        twin = type(self)(**options)
        model = replace(self._table.model, n_components=n_components, discount=options["discount"])
        twin._set_table(BoundTable(self._table.likelihood, model, rows=rows))
        twin._set_schema(self._schema)
        twin._cases, twin._fitted_options, twin.notices_ = Cases(), options, []
        return twin._run_from(np.random.default_rng(self._run.summary_seed))

    def compare(self, ks: Iterable[int]) -> pd.DataFrame:
        """Compare numbers of groups, by fitting each half of the rows and testing on the other.

        The k groups are those of `cut(k)`. If this model has `n_components`, they come from a new
        fit with `n_components=k`. Each k takes two or three short fits, and the model must still
        hold its data.

        Parameters
        ----------
        ks : iterable of int
            The numbers of groups, such as `range(2, 9)`.

        Returns
        -------
        DataFrame
            A line for each number of `groups`, with these columns.

            - `clusters` is how many of the groups are clusters. The others are cuts of a continuum.
            - `held_out` is the mean log density of a row, under at most that many clusters fitted
              to the other half of the rows. Its error is `standard_error`.
            - `behind_best` is how far that is below the best. Its paired error is `behind_error`.
            - `entropy` says, from 0 to 1, how sure the rows are of their groups. Cuts have none.
            - `smallest_share` is the share of the rows in the smallest group.
            - `replication` is the adjusted Rand index between the groups that the two halves give.
        """
        check_is_fitted(self)
        ks = list(dict.fromkeys(ks)) if isinstance(ks, Iterable) else []
        if not ks:
            raise InputError(Option("ks"), " must list numbers of groups.", code="bad_option")
        for k in ks:
            check_whole("ks", k)
        self._fitted_rows()
        with warnings.catch_warnings(), busy("Comparing", self.verbose):
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "There are .* groups")
            return self._comparison(ks)

    def _comparison(self, ks: list[int]) -> pd.DataFrame:
        # A copy in the other half would be predicted too well.
        layout, rows = self._layout, self._table.distinct_rows()
        if len(rows.x) < 2 * MIN_ROWS:
            cause = f"To compare two halves takes {2 * MIN_ROWS} rows, and there are {len(rows.x)}."
            raise InputError(cause, code="too_few_rows")
        chosen = np.random.default_rng(0).permutation(len(rows.x))[: 2 * MAX_ROWS]
        both, halves = layout.take(rows, chosen), [layout.take(rows, chosen[h::2]) for h in (0, 1)]
        own_k = self._fitted_options["n_components"]
        unbounded = [] if own_k else [self._refitted(half, None) for half in halves]
        weights, scores, lines = self._cases.weights(len(self._answer.labels)), [], []
        for k in ks:
            bounded = [self._refitted(half, k) for half in halves]
            each = zip(bounded, halves[::-1], strict=True)
            scores.append(np.concatenate([log_density(layout, m._snapshots, h) for m, h in each]))
            whole = self if own_k in (None, k) else self._refitted(both, k)
            labels, probabilities = whole._placed(self._fitted_rows(), k)
            n_clusters = min(k, len(whole.components_))
            replicas = (model._placed(both, k)[0] for model in unbounded or bounded)
            line: dict[str, float] = {"groups": k, "clusters": n_clusters}
            line["entropy"] = _entropy(probabilities, weights) if 1 < k == n_clusters else np.nan
            line["smallest_share"] = np.bincount(labels, weights).min() / weights.sum()
            lines.append(line | {"replication": adjusted_rand_score(*replicas)})
        table = pd.DataFrame(lines)
        return pd.concat([table.iloc[:, :2], _held_out(scores), table.iloc[:, 2:]], axis=1)
