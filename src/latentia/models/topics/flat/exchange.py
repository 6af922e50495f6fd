"""A move in which the background and one topic exchange all their tokens.

If one topic holds most of the text, or every document uses it alike, it could as well be the
background. The two states are far apart for moves of single tokens, and a fresh deal seldom finds
the other. The exchange is its own reverse, so it is accepted by the ratio of the posteriors, with
the background's share summed out.
"""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import betaln

from latentia.models.topics.flat.hyperparameters import (
    TopicWordCounts,
    log_assignments,
    log_words,
)
from latentia.models.topics.flat.model import Options, SourceWeights, background_counts
from latentia.models.topics.flat.state import ETA, GAMMA, UNSEEN, TopicTables
from latentia.models.topics.repeats import BACKGROUND, TOPICAL, Text, for_all_tokens


def _log_likelihood(
    s: TopicTables, general_words: NDArray[np.uint32], background_eta: float
) -> float:
    """log p(sources, topics, words), less the copies' part. The counts in `s` are not read."""
    n_words, n_general = len(s.seeded), len(general_words)
    cells = np.bincount(s.z * np.int64(n_words) + s.words)
    topics = TopicWordCounts.of(cells, np.bincount(s.z).astype(np.float64), n_words)
    general = background_counts(np.bincount(general_words, minlength=n_words))
    words = log_words(topics, s.priors[ETA]) + log_words(general, background_eta)
    return words + log_assignments(s) + betaln(1 + n_general, 1 + len(s.z))


def exchange_with_background(
    rng: Generator,
    s: TopicTables,
    text: Text,
    sources: NDArray[np.uint8],
    old: SourceWeights,
    options: Options,
) -> tuple[TopicTables, NDArray[np.uint8], SourceWeights] | None:
    """The new tables, sources and weights, if accepted. The tables have yet to be recounted."""
    grows = options.n_topics is None
    k = rng.choice(np.flatnonzero((s.sizes > 0) | (not grows)))
    topic = for_all_tokens(sources, s.z, k)
    leaving, entering = (sources == TOPICAL) & (topic == k), sources == BACKGROUND
    n_general, n_entering = int(leaving.sum()), int(entering.sum())
    # The process keeps its topics in use, some token is a topic's, and a seed word always is.
    must_refill = grows or n_general == len(s.z)
    if (must_refill and not n_entering) or (s.seeded[text.words[leaving]] >= 0).any():
        return None
    exchanged = sources.copy()
    exchanged[leaving], exchanged[entering] = BACKGROUND, TOPICAL
    words, starts, z = text.topical(exchanged, topic)
    new = s._replace(words=words, starts=starts, z=z, alpha=s.alpha.copy(), priors=s.priors.copy())

    # The topic's weight follows its size, and the sum of the weights stays. In the logarithms of
    # their ratios this is a shift, and their prior is unseen^gamma, or else the product of alpha.
    log_ratio = 0.0
    if grows or options.alpha is None:
        growth, total = (1 + n_entering) / (1 + n_general), s.alpha.sum() + s.priors[UNSEEN]
        new.alpha[k] *= growth
        scale = total / (new.alpha.sum() + s.priors[UNSEEN])
        new.alpha[:] *= scale
        new.priors[UNSEEN] *= scale
        log_ratio = math.log(scale) * (s.priors[GAMMA] if grows else len(s.alpha))
        log_ratio += 0.0 if grows else math.log(growth)
    # The two etas have the same prior. They suit their words if this is the only large topic.
    background_eta = old.background_eta
    if options.eta is None and rng.random() < 0.5:
        new.priors[ETA], background_eta = background_eta, float(s.priors[ETA])

    log_ratio += _log_likelihood(new, text.words[leaving], background_eta)
    log_ratio -= _log_likelihood(s, text.words[entering], old.background_eta)
    if log_ratio <= -rng.standard_exponential():
        return None
    share = rng.beta(1 + n_general, 1 + len(z))
    return new, exchanged, old._replace(background_share=share, background_eta=background_eta)
