"""LDA with a learned number of topics, on 30 documents of 15 words from a vocabulary of 40.

alpha, eta, gamma, the urns' concentration and the background's share and eta are drawn from their
priors, and learned.
"""

from numpy.random import Generator

from calibration import lda

TITLE = "LDA, with the number of topics learned"
REPLICATES = 300


def replicate(rng: Generator) -> dict:
    return lda.replicate(rng, n_topics=None, n_sweeps=1200)
