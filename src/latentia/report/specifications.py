"""Each model as a paper would state it. The manual's pages on the models have the same facts."""

from collections.abc import Callable
from typing import Any, NamedTuple

from latentia.report.words import counted
from latentia.results.base import Result
from latentia.results.clusters import ClusterResult
from latentia.results.features import FeatureResult
from latentia.results.similarity import ChoiceResult
from latentia.results.streams import StreamingFeaturesResult, StreamingMixtureResult
from latentia.results.topics import TextResult, TopicResult, TreeResult

GAMMA_1_1 = "Gamma(1, 1)"
_FACTOR_MIXTURE = "normal latent values with shared factors (Lubke and Muthén 2005)"
_LIKELIHOODS = {
    "LatentGaussian": _FACTOR_MIXTURE,
    "LowRankGaussian": f"leading principal components, as {_FACTOR_MIXTURE}",
    "Discrete": "categories, with Dirichlet priors about the table's shares",
    "DirichletMultinomial": "Dirichlet-multinomial counts",
    "Bernoulli": "Bernoulli, with beta priors",
    "Categorical": "categories, with Dirichlet priors",
    "Multinomial": "multinomial counts, with Dirichlet priors",
    "Poisson": "Poisson counts, with gamma priors",
    "SphericalGaussian": "spherical normal, with normal priors on the means",
    "Gaussian": "multivariate normal, with normal-inverse-Wishart priors",
    "DiagonalGaussian": "independent normal, with normal-inverse-gamma priors",
}


class Specification(NamedTuple):
    model: str  # follows "with"
    priors: dict[str, str]  # by hyperparameter: the prior that it has if it is learned
    details: str = ""  # further sentences on the model
    method: str = "Markov chain Monte Carlo"
    answer: str = ""  # how the best answer was taken from the draws


def _likelihood(likelihood: Any) -> str:
    def worded(part: object) -> str:
        return _LIKELIHOODS.get(type(part).__name__, type(part).__name__)

    if not hasattr(likelihood, "parts"):
        return f"Within a cluster, the columns were modelled as {worded(likelihood)}."
    widths: dict[str, int] = {}
    for columns, part in likelihood.parts.items():
        width = len(columns) if isinstance(columns, tuple | range) else 1
        widths[worded(part)] = widths.get(worded(part), 0) + width
    each = [f"{counted(width, 'column')} as {words}" for words, width in widths.items()]
    return f"Within a cluster, we modelled {'; and '.join(each)}."


def _mixture(result: ClusterResult) -> Specification:
    options, model = result.options, "a Dirichlet process mixture"
    if options["n_components"]:
        model = f"a finite mixture of at most {counted(options['n_components'], 'cluster')}"
    elif options["discount"]:
        model = "a Pitman-Yor process mixture"
    details = _likelihood(result.likelihood)
    if (result.frequencies != 1).any():
        details += " Each row counted as often as its frequency weight."
    elif (result.weights != result.weights[0]).any():
        details += " Survey weights entered the shares and profiles, but not the fit."
    method = "Gibbs sampling (Neal 2000)"
    method += " with split-merge moves (Dahl 2003)" * bool(options["split_merge"])
    answer = (
        "The reported clusters summarise the draws by the expected variation of information (Wade "
        "and Ghahramani 2018), after joining clusters that overlap too much to be told apart."
    )
    if result.groups is not None:
        k, n_clusters = len(result.groups.summary), len(result.summary)
        how = "joined by Ward's method" if k < n_clusters else "divided by k-means"
        answer += f" They were then {how} into {counted(k, 'group')}." * (k != n_clusters)
    return Specification(model, {"alpha": GAMMA_1_1}, details, method, answer)


def _text(result: TextResult) -> str:
    sentence = f"The text had {result.lengths.sum():,} modelled tokens"
    if not result.passages.are_documents:
        sentence += f", cut into {len(result.lengths):,} passages"
    is_bursty = "repeat_concentration" in result.posterior.hyperparameters
    return f"{sentence}." + " Words could repeat in bursts (Madsen et al. 2005)." * is_bursty


def _topics(result: TopicResult) -> Specification:
    n_topics = result.options["n_topics"]
    priors = {"eta": "log-normal(log 0.05, 1.5²)"}
    if n_topics is None:
        model = "a hierarchical Dirichlet process topic model (Teh et al. 2006)"
        priors |= {"alpha": "Exponential(mean 5)", "gamma": "Exponential(mean 1)"}
        answer = "Reported topics join the topics, from all chains, that the same documents use."
    else:
        model = f"latent Dirichlet allocation (Blei et al. 2003) of {counted(n_topics, 'topic')}"
        priors["alpha"] = f"Exponential(mean {min(1, 5 / n_topics):.3g}) for each topic"
        answer = "Reported topics are averages of the chains' matching topics."
    details = _text(result)
    if result.background is None:
        answer = "Reported topics are those of the chain with the highest mean log joint."
    else:
        details += " A background topic took general words (Chemudugunta et al. 2007)."
    return Specification(model, priors, details, answer=answer)


def _tree(result: TreeResult) -> Specification:
    model = (
        "hierarchical latent Dirichlet allocation (Blei et al. 2010) on a nested Chinese "
        f"restaurant process of {result.paths.shape[1]} levels"
    )
    priors = {
        "gamma": GAMMA_1_1,
        "alpha": "Gamma(2, rate 0.5) for each level",
        "eta": "Gamma(2, rate 10) for each level",
    }
    source = f" from {result.encoder}" if result.encoder else ""
    embedded = f" Embeddings{source} were modelled too, as diffusing down the tree."
    return Specification(model, priors, _text(result) + embedded * result.has_embeddings)


def _features(result: FeatureResult | StreamingFeaturesResult) -> Specification:
    model = (
        "a linear-Gaussian latent feature model under an Indian buffet process prior "
        "(Griffiths and Ghahramani 2006)"
    )
    details = ""
    if n := len(result.loadings):
        details = f"The noise was correlated along {counted(n, 'dimension')}."
    if isinstance(result, StreamingFeaturesResult):
        return Specification(model, {}, details, "a particle filter (Wood and Griffiths 2007)")
    priors = {
        "alpha": GAMMA_1_1,
        "beta": "log-normal(0, 1.5²)",
        "sigma_x": "a log-normal scaled to the data",
        "sigma_a": "the root of an InverseGamma(1, 1), scaled to the data",
    }
    answer = "Reported features are those that recur across draws and chains."
    return Specification(model, priors, details, answer=answer)


def _causes(result: Result) -> Specification:
    process = "an Indian buffet" if result.options["prior"] == "ibp" else "a Chinese restaurant"
    model = f"a noisy-OR model of hidden causes (Wood et al. 2006) under {process} process prior"
    typical = {"strength": "Beta(3, 1)", "leak": "Beta(1, 4)", "prevalence": "Beta(2, 6)"}
    priors = {name: f"{prior} for its typical value" for name, prior in typical.items()}
    answer = "Reported causes were followed through the draws of all chains by their strengths."
    return Specification(model, {"alpha": GAMMA_1_1} | priors, answer=answer)


def _similarity(result: Result) -> Specification:
    model = (
        "additive clustering (Shepard and Arabie 1979) under an Indian buffet process prior "
        "(Navarro and Griffiths 2007)"
    )
    priors = {
        "alpha": GAMMA_1_1,
        "weight_shape": "log-normal(0, (1/3)²)",
        "weight_scale": "a log-normal scaled to the data",
        "sigma": "a log-normal scaled to the data",
    }
    details = "Weights had a gamma prior, and similarities normal noise."
    if isinstance(result, ChoiceResult):
        details = "Weights had a gamma prior, and choices followed Luce's rule (Luce 1959)."
        priors = priors | {"weight_scale": "log-normal(0, 1)"}
        del priors["sigma"]
    answer = "The best set has the features that are in at least half of the draws."
    return Specification(model, priors, details, answer=answer)


def _streamed_mixture(result: StreamingMixtureResult) -> Specification:
    method = "a particle filter (Fearnhead 2004)"
    return Specification("a Dirichlet process mixture", {}, _likelihood(result.likelihood), method)


_BY_MODEL: dict[str, Callable[[Any], Specification]] = {
    "AdditiveClustering": _similarity,
    "CRPMixture": _mixture,
    "HiddenCauses": _causes,
    "HierarchicalLDA": _tree,
    "LDA": _topics,
    "LatentFeatures": _features,
    "StreamingFeatures": _features,
    "StreamingMixture": _streamed_mixture,
}


def specification_of(result: Result) -> Specification:
    if result.model not in _BY_MODEL:
        return Specification(f"the model {result.model}", {})
    return _BY_MODEL[result.model](result)
