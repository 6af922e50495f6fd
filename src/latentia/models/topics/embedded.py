"""How a topic model takes embeddings beside words: given, or from an encoder."""

import os
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from latentia.core.messages import Message, Option, tell, warn
from latentia.core.options import bad_option
from latentia.data.corpus import Corpus
from latentia.data.embeddings import GivenEmbeddings, Projection, are_unrelated, with_embeddings
from latentia.data.encoders import EmbeddingFunction, embed, usual_encoder
from latentia.models.topics.base import TopicModel
from latentia.store.model_file import Document

# Real groups are not spheres. At full weight every bulge in one would pay for a group of its own,
# so the likelihood has a power that makes an embedding count as this many independent numbers.
EMBEDDING_WORTH = 14


@dataclass(kw_only=True, repr=False, eq=False)
class EmbeddedTopicModel(TopicModel):
    """Keeps the fitted embeddings as `_points`. `_projection` is None if it goes by words alone."""

    embedder: str | os.PathLike[str] | EmbeddingFunction | None = None

    def fit(
        self, X: object, y: object = None, *, embeddings: GivenEmbeddings | None = None
    ) -> Self:
        """Sample the posterior given the documents, and any embeddings of them.

        Any earlier fit is forgotten. Ctrl-C stops the run and keeps the draws so far.

        Parameters
        ----------
        X : list of str, list of lists of str, or counts of shape (n_documents, n_words)
            The documents, as strings, lists of tokens, the rows of a dense or sparse matrix of
            counts, or what `latentia.read_documents` returns.
        y : ignored
            It is there for scikit-learn's pipelines.
        embeddings : array-like of shape (n_documents, width), path-like or str, optional
            The documents' embeddings, a file of them, or the name of their column in X. A row of
            NaN is a missing embedding. By default, any `embedder` computes them.

        Returns
        -------
        self
            The fitted model.

        Raises
        ------
        InputError
            If the data or an option cannot be used. An earlier fit is then left whole.

        Warns
        -----
        ConvergenceWarning
            If the chains do not find the same answer, or the run is too short to tell.
        """
        return super().fit(X if embeddings is None else with_embeddings(X, embeddings))

    def partial_fit(
        self, X: object, y: object = None, *, embeddings: GivenEmbeddings | None = None
    ) -> Self:
        """Add documents, and any new words, and run the chains on from where they stand.

        On a model that is not fitted, this is `fit`. A fitted one must still hold its data.

        Parameters
        ----------
        X : list of str, list of lists of str, or counts of shape (n_documents, n_words)
            The documents, in any form that `fit` takes.
        y : ignored
            It is there for scikit-learn's pipelines.
        embeddings : array-like of shape (n_documents, width), path-like or str, optional
            The documents' embeddings, a file of them, or the name of their column in X. They must
            come from the same encoder as the fitted ones. By default, any `embedder` computes them.

        Returns
        -------
        self
            The fitted model.
        """
        return super().partial_fit(X if embeddings is None else with_embeddings(X, embeddings))

    def fit_transform(
        self, X: object, y: object = None, **fit_params: GivenEmbeddings | None
    ) -> NDArray[np.float64]:
        """Fit the model, and then transform the same documents and embeddings.

        Parameters
        ----------
        X : list of str, list of lists of str, or counts of shape (n_documents, n_words)
            The documents, in any form that `fit` takes.
        y : ignored
            It is there for scikit-learn's pipelines.
        **fit_params : dict
            Passed to `fit`, whose only further parameter is `embeddings`.

        Returns
        -------
        ndarray of shape (n_documents, n_nodes)
            Each document's weights over the nodes, as `transform` gives them.
        """
        corpus = with_embeddings(X, **fit_params)
        return self.fit(corpus).transform(corpus)

    def save(self, path: str | os.PathLike[str], *, data: bool = True) -> None:
        super().save(path, data=data)
        if callable(self.embedder):
            warn(
                "The model is saved, but a file cannot hold its embedder function. To embed "
                "documents after loading, call set_params(embedder=...).",
                code="embedder_not_saved",
            )

    def _prepare(self, X: object) -> None:
        is_named = isinstance(self.embedder, str | os.PathLike) and os.fspath(self.embedder)
        if not (is_named or self.embedder is None or callable(self.embedder)):
            raise bad_option("embedder", "a model's name or folder, or a function", self.embedder)
        self.encoder_: str | None = None
        self._projection: Projection | None = None
        self._points: NDArray[np.float64] | None = None
        self._embedding_power = 0.0
        super()._prepare(X)

    def _add_documents(self, corpus: Corpus, given: list[str] | None = None) -> None:
        if self._counts.shape[0]:
            if (points := self._points_of(corpus)) is not None and self._points is not None:
                self._points = np.vstack([self._points, points])
            super()._add_documents(corpus, given)
            return
        if isinstance(self.embedder, str | os.PathLike):
            name = os.fspath(self.embedder)
            self.encoder_ = usual_encoder(self._tokeniser.languages) if name == "auto" else name
        corpus = self._embedded(corpus)
        super()._add_documents(corpus, given)
        if corpus.embeddings is not None:
            self._adopt(corpus.embeddings)

    def _embedded(self, corpus: Corpus) -> Corpus:
        """The corpus with the embeddings that it came with, or else with the embedder's."""
        encoder = self.embedder if callable(self.embedder) else self.encoder_
        if corpus.embeddings is not None or encoder is None:
            return corpus
        if self.verbose and isinstance(encoder, str):
            tell(f"Embedding the text with {encoder}.")
        return replace(corpus, embeddings=embed(corpus, encoder, self.verbose))

    def _adopt(self, embeddings: NDArray[np.floating]) -> None:
        """Settle the projection, unless the first embeddings can only mislead."""
        projection = Projection.fit(embeddings)
        points = None if projection is None else projection.points(embeddings)
        if points is None or are_unrelated(points, self._counts):
            text = (
                "The embeddings say nothing of the documents' words, so only the words are used. "
                "Are their rows in the order of the documents?"
            )
            self._notify(Message(text, code="unrelated_embeddings"))
            return
        self._projection, self._points = projection, points
        self._embedding_power = min(1.0, EMBEDDING_WORTH / points.shape[1])
        if n_missing := int(np.isnan(points[:, 0]).sum()):
            text = f"Documents with no embedding, placed by their words alone: {n_missing:,}."
            self._notify(Message(text, code="missing_embeddings", count=n_missing))

    def _points_of(self, corpus: Corpus) -> NDArray[np.float64] | None:
        """Later documents' points, with NaN where they have none. None if the model uses none."""
        if self._projection is None:
            if corpus.embeddings is not None:
                text = "The model was fitted on words alone, so these embeddings are not used."
                warn(text, code="unused_embeddings")
            return None
        if (embeddings := self._embedded(corpus).embeddings) is None:
            text = "The model was fitted with embeddings, and these documents are placed by words "
            warn(text, "alone. Give theirs with ", Option("embeddings"), ".", code="no_embeddings")
            embeddings = np.full((len(corpus), len(self._projection.centre)), np.nan)
        return self._projection.points(embeddings)

    def _plain_options(self, options: dict[str, Any]) -> dict[str, Any]:
        plain = super()._plain_options(options)
        return plain | {"embedder": None} if callable(plain.get("embedder")) else plain

    def _refuse_changed_options(self) -> None:
        """A function cannot be compared or saved, so it may be given again."""
        if callable(self.embedder) and self.encoder_ is None:
            self._fitted_options = {
                name: value for name, value in self._fitted_options.items() if name != "embedder"
            }
        super()._refuse_changed_options()

    def _sections(self, with_data: bool) -> Document:
        sections = super()._sections(with_data)
        sections["encoding"] |= {
            "encoder": self.encoder_,
            "projection": self._projection and self._projection._asdict(),
            "embedding_power": self._embedding_power,
        }
        if with_data:
            sections["data"]["points"] = self._points
        return sections

    def _restore_sections(
        self, encoding: Document, data: Document | None, answer: Document | None
    ) -> None:
        projection = encoding.get("projection")
        self._projection = None if projection is None else Projection(**projection)
        self.encoder_ = encoding.get("encoder")
        self._embedding_power = encoding.get("embedding_power", 0.0)
        self._points = None if data is None else data.get("points")
        super()._restore_sections(encoding, data, answer)
