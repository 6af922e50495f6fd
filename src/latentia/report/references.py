"""The works that a methods paragraph may cite, by the form in which it cites them."""

REFERENCES = {
    "Blei et al. 2003": "Blei, Ng and Jordan (2003). Latent Dirichlet allocation.",
    "Blei et al. 2010": "Blei, Griffiths and Jordan (2010). The nested Chinese restaurant process "
    "and Bayesian nonparametric inference of topic hierarchies.",
    "Chemudugunta et al. 2007": "Chemudugunta, Smyth and Steyvers (2007). Modeling general and "
    "specific aspects of documents with a probabilistic topic model.",
    "Dahl 2003": "Dahl (2003). An improved merge-split sampler for conjugate Dirichlet process "
    "mixture models.",
    "Fearnhead 2004": "Fearnhead (2004). Particle filters for mixture models with an unknown "
    "number of components.",
    "Griffiths and Ghahramani 2006": "Griffiths and Ghahramani (2006). Infinite latent feature "
    "models and the Indian buffet process.",
    "Lubke and Muthén 2005": "Lubke and Muthén (2005). Investigating population heterogeneity "
    "with factor mixture models.",
    "Luce 1959": "Luce (1959). Individual Choice Behavior.",
    "Madsen et al. 2005": "Madsen, Kauchak and Elkan (2005). Modeling word burstiness using the "
    "Dirichlet distribution.",
    "Navarro and Griffiths 2007": "Navarro and Griffiths (2007). A nonparametric Bayesian method "
    "for inferring features from similarity judgments.",
    "Neal 2000": "Neal (2000). Markov chain sampling methods for Dirichlet process mixture models.",
    "Shepard and Arabie 1979": "Shepard and Arabie (1979). Additive clustering.",
    "Teh et al. 2006": "Teh, Jordan, Beal and Blei (2006). Hierarchical Dirichlet processes.",
    "Vehtari et al. 2021": "Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). "
    "Rank-normalization, folding, and localization: an improved R-hat for assessing convergence "
    "of MCMC.",
    "Wade and Ghahramani 2018": "Wade and Ghahramani (2018). Bayesian cluster analysis: point "
    "estimation and credible balls.",
    "Wood and Griffiths 2007": "Wood and Griffiths (2007). Particle filtering for nonparametric "
    "Bayesian matrix factorization.",
    "Wood et al. 2006": "Wood, Griffiths and Ghahramani (2006). A non-parametric Bayesian method "
    "for inferring hidden causes.",
}


def cited_in(paragraph: str) -> list[str]:
    """The references of the works that the paragraph cites, in alphabetical order."""
    return sorted(work for citation, work in REFERENCES.items() if citation in paragraph)
