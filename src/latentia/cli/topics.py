"""latentia topics"""

from typing import Annotated, Any

import typer

from latentia.cli.job import Job
from latentia.cli.options import BARE, Reading, Sampling
from latentia.core.messages import InputError
from latentia.core.options import check_whole


def _words(**settings: Any) -> Any:
    return typer.Option(rich_help_panel="Words", show_default=False, **settings)


def topics(
    job: Job,
    reading: Reading,
    sampling: Sampling,
    flat: Annotated[
        int | None,
        typer.Option(metavar="[K]", help="A list of K topics. Without K, their number is learned."),
    ] = None,
    depth: Annotated[
        int | None, typer.Option(metavar="N", help="Levels of the tree. Default: 3.")
    ] = None,
    eta: Annotated[
        float | None, typer.Option(metavar="X", help="Smaller gives more and narrower topics.")
    ] = None,
    stop_words: Annotated[
        list[str] | None,
        _words(metavar="LIST", help="english (the default for text), none, or a file; may repeat."),
    ] = None,
    min_df: Annotated[
        float | None, _words(metavar="N", help="Keep words in at least N documents, or this share.")
    ] = None,
    max_df: Annotated[
        float | None, _words(metavar="N", help="Keep words in at most N documents, or this share.")
    ] = None,
    max_words: Annotated[
        int | None, _words(metavar="N", help="Keep only the N most frequent words.")
    ] = None,
    vocabulary: Annotated[
        str | None, _words(metavar="FILE", help="The words of a UCI or LDA-C file, one a line.")
    ] = None,
) -> None:
    """Find a tree of topics in documents, or with --flat a list of them.

    FILE is one document a line, a folder of text files, a table with a column of text (CSV, JSON
    Lines, Excel), UCI bag-of-words or LDA-C.
    """
    import latentia
    from latentia.data.readers.documents import read_documents

    if flat is not None and depth is not None:
        raise InputError(
            "--depth is for the tree, and does not go with --flat.",
            code="bad_option",
            option="depth",
        )
    check_whole("flat", None if flat == BARE else flat, optional=True)
    given: dict[str, Any] = {
        "depth": depth,
        "eta": eta,
        "min_df": _number_or_share(min_df),
        "max_df": 1.0 if max_df == 1 else _number_or_share(max_df),
        "max_words": max_words,
        "stop_words": _stop_words(stop_words) if stop_words else None,
    }
    options = {name: value for name, value in given.items() if value is not None}
    options |= sampling.options()
    if job.example:
        documents: Any = latentia.datasets.load_docstrings()
    else:
        documents = read_documents(job.file, vocabulary=vocabulary, **reading.options())
    if flat is None:
        job.run(latentia.HierarchicalLDA(**options), documents)
    else:
        job.run(latentia.LDA(n_topics=None if flat == BARE else flat, **options), documents)


def predictions(model: Any, X: Any) -> Any:
    """A line for each new document."""
    from latentia.models.topics.base import known_words
    from latentia.results.topics import paths_table, weights_table

    if hasattr(model, "tree_"):
        paths, novelty = model.predict(X, return_novelty=True)
        return paths_table(paths, model.tree_).assign(novelty=novelty)
    table = weights_table(model.transform(X), known_words(model, X))
    if model.n_topics is None:
        table.insert(2, "novelty", model.novelty(X))
    return table


def _number_or_share(limit: float | None) -> float | None:
    return int(limit) if limit is not None and limit.is_integer() else limit


def _stop_words(lists: list[str]) -> list[str]:
    from latentia.data.readers.sources import read_text
    from latentia.data.tokens import ENGLISH

    named = {"english": sorted(ENGLISH), "none": []}
    each = (named[n] if n in named else read_text(n).replace(",", " ").split() for n in lists)
    return [word for words in each for word in words]
