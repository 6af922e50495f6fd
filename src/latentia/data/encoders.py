"""Embeddings from a sentence encoder, by the optional package sentence-transformers."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from latentia.core.messages import InputError, Option
from latentia.data.corpus import Corpus
from latentia.data.embeddings import Matrix, as_embeddings

EmbeddingFunction = Callable[[list[str]], ArrayLike]

ENGLISH_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def usual_encoder(languages: Sequence[str]) -> str:
    """Text that is not known to be English alone gets the multilingual model."""
    return ENGLISH_ENCODER if tuple(languages) == ("en",) else MULTILINGUAL_ENCODER


@lru_cache(maxsize=1)
def _load(name: str) -> Callable[..., ArrayLike]:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        advice = " needs sentence-transformers: pip install sentence-transformers. Or give "
        raise InputError(
            *(Option("embedder"), advice, Option("embeddings"), " of your own."),
            code="missing_package",
        ) from None
    try:
        # The name may come from a model file, so no code that comes with the encoder is run.
        return SentenceTransformer(name, trust_remote_code=False).encode
    except Exception as error:  # the hub, the network and the weights each have their own errors
        cause = f": the encoder {name!r} cannot be loaded. {str(error).strip().splitlines()[0]}"
        raise InputError(Option("embedder"), cause, code="no_encoder") from error


def embed(corpus: Corpus, encoder: str | EmbeddingFunction, verbose: bool) -> Matrix:
    """(rows, width) embeddings, by a model's name or folder, or a function. Blanks get NaN."""
    if corpus.documents is None:
        cause = " needs the documents' text, which counts do not have."
        raise InputError(Option("embedder"), cause, code="bad_option", option="embedder")
    texts = [text if isinstance(text, str) else " ".join(text) for text in corpus.documents]
    if isinstance(encoder, str):
        found = _load(encoder)(texts, show_progress_bar=verbose)
    else:
        found = encoder(texts)
    embeddings = as_embeddings(found, len(texts))
    embeddings[[not text.strip() for text in texts]] = np.nan
    return embeddings
