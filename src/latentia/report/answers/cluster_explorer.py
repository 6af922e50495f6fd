"""What the explorer shows of a mixture."""

import numpy as np

from latentia.report import explorer
from latentia.report.answers.cluster_figures import map_points
from latentia.report.answers.cluster_views import PartViews
from latentia.report.explorer import Exploration, Part, Rows, Step
from latentia.report.names import label
from latentia.report.words import cell_texts
from latentia.results.clusters import ClusterResult, FittedRows, Ints, Parts

MAX_MEASURES, MAX_COLUMNS = 24, 24
# Cutting clusters runs k-means anew for each number, so a large table gets few such steps.
MAX_CELLS_TO_CUT_FINELY, FINE_CUTS = 100_000, 6


def _numbers_of_groups(result: ClusterResult) -> list[int]:
    n_clusters = len(result.summary)
    joined = [k for k in explorer.STEPS if k < n_clusters]
    if result.rows is None or n_clusters >= max(explorer.STEPS):
        return joined
    is_small = len(result.row_names) * result.clusters.contrasts.shape[1] <= MAX_CELLS_TO_CUT_FINELY
    return [*joined, *range(n_clusters + 1, max(n_clusters + 2, FINE_CUTS * is_small) + 1)]


def _rows(views: PartViews, fitted: FittedRows, places: Ints) -> Rows:
    """`places` are within the views' sample."""
    sample, scores = views.scores
    chosen = sample[places]
    cells = fitted.cells(chosen).iloc[:, np.sort(views.columns[:MAX_COLUMNS])]
    width = len(views.result.schema.used)
    return Rows(
        noun="row",
        total=int(np.count_nonzero(views.result.frequencies)),
        names=[*map(str, views.names[chosen])],
        points=explorer.unit_square(map_points(scores[places], views.parts.labels[chosen])),
        columns=[*map(str, cells.columns)],
        cells=cell_texts(cells),
        about_map=f"The map is the flat view that separates the {views.noun}s best."
        + f" Rows show the {MAX_COLUMNS} columns that differ most." * (width > MAX_COLUMNS),
    )


def explore_clusters(views: PartViews, with_rows: bool) -> Exploration:
    result = views.result
    fitted = result.rows if with_rows else None
    measures = np.sort(np.argsort(-views.strength, kind="stable")[:MAX_MEASURES])
    # A row recurs in the sample by its frequency, but gets one dot.
    places = np.unique(views.scores[0], return_index=True)[1] if fitted else np.zeros(0, np.int64)

    def step(parts: Parts) -> Step:
        names, summary = result.part_names if parts is views.parts else {}, parts.summary
        profiles = parts.contrasts.to_numpy()[:, measures].round(2).tolist()
        each = zip(summary.index, summary["share"], summary["marked by"], profiles, strict=True)
        shown = [Part(label(k, names), share, marks, [], line) for k, share, marks, line in each]
        if fitted is None:
            return Step(str(summary.index.name), shown, [], [])
        ranks = np.argsort(views.typical_first(parts.labels))[places]
        labels = parts.labels[views.scores[0][places]]
        return Step(str(summary.index.name), shown, labels.tolist(), np.argsort(ranks).tolist())

    by_count = {len(result.summary): result.clusters, views.count: views.parts}
    for k in _numbers_of_groups(result):
        if k not in by_count and (groups := result.cut(k)) is not None:
            by_count[k] = groups
    counts = sorted(by_count)
    return Exploration(
        steps=[step(by_count[k]) for k in counts],
        first_step=counts.index(views.count),
        measures=[*map(str, views.parts.contrasts.columns[measures])],
        profile_axis="standard units",
        rows=fitted and _rows(views, fitted, places),
    )
