"""The options and attributes that several estimators share, as entries of their docstrings."""

from inspect import cleandoc
from string import Template
from typing import TypeVar

Class = TypeVar("Class", bound=type)

_LENGTH_OF_RUN = """
n_sweeps : int, optional
    The number of sweeps of each chain, burn-in included. By default the chains run until they
    agree, or until they reach a budget that follows from the size of the data.
burn_in : int, optional
    The number of early sweeps that are dropped. By default it is the first third of the run,
    and at least the model's warm-up unless `n_sweeps` is given.
thin : int, optional
    Keep the draw of one sweep in this many. By default it doubles as needed to keep at most a
    few hundred draws of each chain. Draws that would take over 256 MB are always thinned.
"""

_FOUR_CHAINS = """
n_chains : int, default=4
    The number of independent chains. `stability_` and `converged_` come from comparing them.
"""

_CHAINS_BY_CORPUS = """
n_chains : int, optional
    The number of independent chains. `stability_` and `converged_` come from comparing them. By
    default there are 4 for the classic model or a large corpus, and more for a smaller corpus.
"""

_CONDUCT_OF_RUN = """
n_jobs : int, optional
    The number of threads. None and -1 use every core, and -2 uses all but one.
random_state : int, Generator or RandomState, optional
    The seed. A whole number gives the same draws for any `n_jobs`. By default each fit differs.
max_time : float, optional
    Stop sampling after this many seconds, and summarise the draws so far. Compiling, the sweep
    in hand and the summary are not cut short. By default there is no limit.
verbose : bool, default=True
    Whether to show notices and a progress bar on standard error.
checkpoint : str or path-like, optional
    A file to which the run saves itself as it goes. If the process is killed,
    `latentia.load(checkpoint).resume()` finishes the run.
scheduler : str or distributed.Client, optional
    The address of a Dask scheduler, or a client of one, whose workers then do the sampling. By
    default the chains run on this machine.
max_r_hat : float, optional
    The largest R-hat at which the chains count as agreeing. It must be above 1, and is 1.05 by
    default. A stricter limit lengthens the budget, and a given limit that is missed is warned of.
min_ess : float, optional
    The smallest effective sample size at which the chains count as agreeing. It is 100 by
    default. A stricter limit lengthens the budget, and a given limit that is missed is warned of.
"""

_NOTICES = """
notices_ : list of Message
    The choices that were made for you, such as what was left out of the data. Each is a string
    with a `code` and `fields`.
part_names_ : dict
    The names that `name_parts` gave, by the parts' numbers.
"""

_RUN_ATTRIBUTES = """
posterior_ : Posterior
    The kept draws of all chains.
converged_ : bool
    Whether the chains agree on the posterior's probabilities. The best answer can be reliable
    when they do not: see `stability_`.
diagnostics_ : dict
    The figures behind `converged_`. "r_hat" and "ess" are dicts with a value for each tested
    quantity, and "pair_gap" is the largest gap between the chains' probabilities. It also has
    "converged", "n_chains", "n_sweeps", "thin", and "stopped_by", which is "agreement",
    "budget", "n_sweeps", "max_time" or "interrupt".
"""

_COLUMN_ATTRIBUTES = """
n_features_in_ : int
    The number of columns of the fitted data, including any that were left out.
feature_names_in_ : ndarray of shape (n_features_in_,)
    The names of those columns. It is set only if they had names.
"""

_TEXT_OPTIONS = """
language : "auto", str, list of str or None, default="auto"
    The code of the language whose stop words are left out, such as "de", or a list of codes.
    "auto" detects the language of strings, and says which it chose.
tokenizer : callable or "whitespace", optional
    A function that turns a string into its tokens, which then stay as they are. "whitespace"
    splits at spaces only. By default Latentia finds the words and puts them in lower case.
phrases : bool or list of str, default=False
    Phrases to treat as one word each, as in "prime_minister". True finds the pairs of words that
    keep coming together.
stop_words : "auto", "english", list of str or None, default="auto"
    The words to leave out. "auto" takes those of the `language`. It leaves your own tokens and
    counts whole, unless you name their language.
min_df : int or float, optional
    Keep only the words that are in at least this number, or share, of the documents. By default
    strings lose their rarest words, and other input loses none.
max_df : int or float, optional
    Keep only the words that are in at most this number, or share, of the documents.
max_words : int, optional
    Keep only this many words, the most frequent.
vocabulary : list of str or gensim's id2word, optional
    For a matrix of counts, the word of each column. For text, the only words to model.
passages : "auto", int or None, default="auto"
    Cut documents into passages of about this many words. 0 or None keeps them whole. "auto"
    cuts to 100 words if documents of over 1,000 words hold most of the text, unless the model is
    classic or the documents come with embeddings.
"""

_TEXT_ATTRIBUTES = """
vocabulary_ : list of str
    The modelled words, in the order of the columns of `components_`.
document_names_ : list of str
    The names of the fitted documents, or their positions as strings if they had none.
passages_ : DataFrame of shape (n_passages, 3)
    For each passage, the name of its `document`, its number there as `passage`, and the text
    with which it `begins`. A document that is not cut is one passage.
n_features_in_ : int
    The number of columns of the fitted counts. It is set only if the documents came as counts.
feature_names_in_ : ndarray of shape (n_features_in_,)
    The words of those columns. It is set only if the counts themselves named them.
"""

_LIKELIHOOD = """
likelihood : str or an object from latentia.likelihoods, default="auto"
    What the rows of one cluster look like. "auto" chooses from the types of the columns. The
    other names are "latent", "low-rank", "gaussian", "diagonal", "spherical", "discrete",
    "categorical", "bernoulli", "poisson", "multinomial" and "dirichlet-multinomial". With a
    name, columns that cannot inform the clusters, such as identifiers and dates, are left out
    with a notice.
"""

_FEATURE_OPTIONS = """
alpha : float, optional
    The prior mean of the number of features in a row. It is learned by default.
beta : float or None, default=1.0
    The larger it is, the less the rows share their features. None learns it.
sigma_x : float, optional
    The standard deviation of the noise, in the data's units. It is learned by default.
sigma_a : float, optional
    The standard deviation of what a feature adds to a column, in the data's units. It is learned
    by default.
offset : bool, default=True
    Whether every row also has a background, so that shifting a column changes nothing.
standardise : bool, default=False
    Whether to divide each column by its spread, which suits columns in different units.
    `sigma_x` and `sigma_a` are then multiples of a column's spread.
correlated_noise : bool, default=True
    Whether continuous variation that the columns share is taken as noise, and not as features.
    The noise is independent if this is False, or if `sigma_x` or `sigma_a` is given.
"""

_FEATURE_ATTRIBUTES = """
components_ : ndarray of shape (n_features, n_columns)
    What each feature adds to each used column, in the data's units. Images are flattened.
background_ : ndarray of shape (n_columns,)
    What a row with no features looks like.
loadings_ : DataFrame of shape (n_columns, n_dimensions)
    What one standard deviation of each dimension of continuous variation adds to each column.
    There may be no dimension.
image_shape_ : tuple of int or None
    The shape of one image, or None for a table.
"""

_FILTER_OPTIONS = """
n_particles : int, default=100
    The largest number of particles that are kept.
rejuvenation : int, optional
    The number of sweeps of the batch sampler that run each time the rows have grown by a quarter.
    They let earlier rows change, and revise the learned hyperparameters. 0 turns them off. The
    default is 10, or 0 if `greedy`.
window : int, optional
    Keep only this many of the latest rows, which bounds the memory. Earlier rows still count, but
    can no longer change. By default all rows are kept.
greedy : bool, default=False
    Whether to keep one particle, which gives each row the likeliest explanation that it can find
    (Anderson 1991).
n_initial : int, default=128
    The number of first rows from which the columns' types, their units and the first values of
    the learned hyperparameters are set.
random_state : int, Generator or RandomState, optional
    The seed. A whole number gives the same result however the rows are cut into batches.
verbose : bool, default=True
    Whether to show notices on standard error.
"""

_FILTER_ATTRIBUTES = """
posterior_ : Posterior
    The weighted particles, and the hyperparameters that they share.
log_evidence_ : float
    The log probability of all rows so far. Its exponential is unbiased if nothing is learned.
effective_size_ : float
    The effective number of particles, given their weights.
n_rows_seen_ : int
    The number of rows taken so far, including those that have left the `window`.
source_position_ : dict or None
    Where `latentia stream` stands in its source. It is saved with the model.
"""


def _joined(*blocks: str) -> str:
    return "\n".join(block.strip() for block in blocks)


_ENTRIES = {
    "run_options": _joined(_LENGTH_OF_RUN, _FOUR_CHAINS, _CONDUCT_OF_RUN),
    "run_attributes": _joined(_RUN_ATTRIBUTES, _NOTICES, _COLUMN_ATTRIBUTES),
    "topic_options": _joined(_TEXT_OPTIONS, _LENGTH_OF_RUN, _CHAINS_BY_CORPUS, _CONDUCT_OF_RUN),
    "topic_attributes": _joined(_TEXT_ATTRIBUTES, _RUN_ATTRIBUTES, _NOTICES),
    "filter_options": _joined(_FILTER_OPTIONS),
    "filter_attributes": _joined(_FILTER_ATTRIBUTES, _NOTICES, _COLUMN_ATTRIBUTES),
    "feature_options": _joined(_FEATURE_OPTIONS),
    "feature_attributes": _joined(_FEATURE_ATTRIBUTES),
    "likelihood": _joined(_LIKELIHOOD),
}


def with_shared_entries(estimator: Class) -> Class:
    """Replace each line such as `$run_options` in the class's docstring with those entries."""
    if estimator.__doc__ is not None:  # `python -OO` strips docstrings
        estimator.__doc__ = Template(cleandoc(estimator.__doc__)).substitute(_ENTRIES)
    return estimator
