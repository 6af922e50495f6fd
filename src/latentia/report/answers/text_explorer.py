"""What the explorer shows of topics: each is an island of the documents that it leads."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from latentia.inference.hierarchy import cut_linkage
from latentia.inference.summaries import spaced_indices
from latentia.report import explorer
from latentia.report.explorer import Exploration, Part, Rows, Step
from latentia.report.names import label
from latentia.results.topics import TextResult, label_words, top_word_ids

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

N_LABEL_WORDS, N_PROFILE_WORDS = 6, 14
GOLDEN_ANGLE = np.pi * (3 - 5**0.5)
MOAT = 2.0  # between islands, in about the distance between two dots
N_SHOVES = 150


class Topics(NamedTuple):
    """The topics of a list, or the first level of a tree: the leaves of `result.hierarchy()`."""

    numbers: list[int]
    shares: Floats
    words: Floats  # (topics, words), in proportion to each topic's use of them
    about: list[list[str]]  # each topic's words, as the report's other parts have them


class Placing(NamedTuple):
    """Of each fitted row."""

    topic: Ints  # the place of its main topic
    typicality: Floats
    more_cells: dict[str, list[str]]  # by column, beside how the row begins


def _island_centres(words: Floats, radii: Floats) -> Floats:
    """By the principal components of the words' roots, then drawn in until the islands touch."""
    roots = np.sqrt(words / np.maximum(words.sum(axis=1, keepdims=True), 1e-300))
    roots -= roots.mean(axis=0)
    centres = np.zeros((len(words), 2))
    centres[:, : min(2, len(words))] = np.linalg.eigh(roots @ roots.T)[1][:, :-3:-1]
    centres = centres * 2 * radii.sum() + np.random.default_rng(0).normal(size=centres.shape)
    for pull in np.linspace(0.1, -0.02, N_SHOVES).clip(min=0):
        centres *= 1 - pull
        offsets = centres[:, None] - centres
        distances = np.maximum(np.linalg.norm(offsets, axis=2), 1e-9)
        overlaps = (radii[:, None] + radii + MOAT - distances).clip(min=0)
        centres += (offsets * (overlaps / distances)[..., None]).sum(axis=1) / 2
    return centres


def _islands(words: Floats, topic: Ints, typicality: Floats) -> Floats:
    """Each row's point. An island is a sunflower's spiral, from its most typical row outwards."""
    present, island, sizes = np.unique(topic, return_inverse=True, return_counts=True)
    ranks = np.argsort(np.lexsort((-typicality, island))) - (np.cumsum(sizes) - sizes)[island]
    angles = GOLDEN_ANGLE * ranks
    spiral = np.sqrt(ranks + 0.5)[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    return _island_centres(words[present], np.sqrt(sizes))[island] + spiral


def _parts(
    result: TextResult, labels: list[str], shares: Floats, words: Floats, about: list[list[str]]
) -> list[Part]:
    percents = 100 * words / np.maximum(words.sum(axis=1, keepdims=True), 1e-300)
    return [
        Part(
            labels[k],
            shares[k],
            " ".join(about[k][:N_LABEL_WORDS]),
            [result.vocabulary[w] for w in top],
            percents[k, top].round(2).tolist(),
        )
        for k, top in enumerate(top_word_ids(percents, N_PROFILE_WORDS))
    ]


def explore_topics(result: TextResult, topics: Topics, placing: Placing | None) -> Exploration:
    """Without a `placing`, it holds no row."""
    n_topics, worded = len(topics.numbers), np.flatnonzero(result.lengths)
    chosen = worded[spaced_indices(len(worded), explorer.MAX_ROWS)]
    typical_first = []
    if placing is not None:
        typical_first = np.argsort(-placing.typicality[chosen], kind="stable").tolist()

    def groups(k: int) -> Step:
        of_topic = cut_linkage(linkage, k)
        member = np.eye(k)[of_topic].T
        words = member @ topics.words
        about = label_words(words, result.word_spread, result.vocabulary, N_LABEL_WORDS)
        parts = _parts(result, [*map(str, range(k))], member @ topics.shares, words, about)
        if placing is None:
            return Step("group", parts, [], [])
        # `cut` places whole documents, as --groups does. A passage goes with its main topic.
        of_row = result.cut(k) if result.passages.are_documents else of_topic[placing.topic]
        return Step("group", parts, of_row[chosen].tolist(), typical_first)

    counts = {k for k in explorer.STEPS if k < n_topics}
    if result.groups is not None:
        counts |= {int(result.groups[0].max()) + 1} - {n_topics}
    linkage = result.hierarchy() if counts else np.zeros((0, 4))
    labels = [label(k, result.part_names) for k in topics.numbers]
    parts = _parts(result, labels, topics.shares, topics.words, topics.about)
    of_row = [] if placing is None else placing.topic[chosen].tolist()
    return Exploration(
        steps=[*map(groups, sorted(counts)), Step("topic", parts, of_row, typical_first)],
        first_step=len(counts),
        measures=[],
        profile_axis="% of its words",
        rows=placing and _rows(result, topics, placing, chosen, len(worded)),
    )


def _rows(result: TextResult, topics: Topics, placing: Placing, chosen: Ints, total: int) -> Rows:
    unit = result.passages.unit
    columns = {"begins": result.excerpts} if any(result.excerpts) else {}
    columns |= placing.more_cells
    points = _islands(topics.words, placing.topic[chosen], placing.typicality[chosen])
    return Rows(
        noun=unit,
        total=total,
        names=[str(result.row_names[d]) for d in chosen],
        points=explorer.unit_square(points, keep_shape=True),
        columns=list(columns),
        cells=[tuple(column[d] for column in columns.values()) for d in chosen],
        about_map=f"Each topic is an island of the {unit}s that it leads, with the most typical in "
        "the middle. Topics with like words tend to lie near each other.",
    )
