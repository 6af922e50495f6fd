"""latentia topics"""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from latentia.cli.findings import Findings
from latentia.cli.job import Job
from latentia.cli.options import BARE, Reading, Sampling
from latentia.core.messages import InputError
from latentia.core.options import check_whole

if TYPE_CHECKING:
    import pandas as pd


Embeddings = Annotated[
    str | None,
    typer.Option(
        metavar="FILE|COLUMN", help="The documents' own embeddings, for a tree of topics."
    ),
]


def _words(**settings: Any) -> Any:
    return typer.Option(rich_help_panel="Words", show_default=False, **settings)


def topics(
    job: Job,
    reading: Reading,
    sampling: Sampling,
    findings: Findings,
    flat: Annotated[
        int | None,
        typer.Option(metavar="[K]", help="A list of K topics. Without K, their number is learned."),
    ] = None,
    depth: Annotated[
        int | None,
        typer.Option(metavar="N", help="Levels of the tree. Default: 3, or 2 for short texts."),
    ] = None,
    eta: Annotated[
        float | None, typer.Option(metavar="X", help="Smaller gives more and narrower topics.")
    ] = None,
    groups: Annotated[
        int | None,
        typer.Option(metavar="K", help="Also join the topics, or the first level, into K groups."),
    ] = None,
    seed_words: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="With --flat, words that steer one topic; may repeat."),
    ] = None,
    classic: Annotated[
        bool, typer.Option("--classic", help="No background topic or allowance for repeats.")
    ] = False,
    passages: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=0,
            help="Cut documents into passages of N words, or 0 for none. Default: 100 if long.",
        ),
    ] = None,
    embed: Annotated[
        str | None,
        typer.Option(
            metavar="[MODEL]",
            help="Go by meaning too, with a sentence encoder. Default: one for the language.",
        ),
    ] = None,
    embeddings: Embeddings = None,
    language: Annotated[
        list[str] | None,
        _words(metavar="NAME", help="Whose stop words to leave out, as de. Default: found out."),
    ] = None,
    tokenizer: Annotated[
        str | None, _words(metavar="whitespace", help="For text that is already cut into tokens.")
    ] = None,
    phrases: Annotated[
        bool,
        typer.Option("--phrases", rich_help_panel="Words", help="Join words that go together."),
    ] = False,
    stop_words: Annotated[
        list[str] | None,
        _words(metavar="LIST", help="A language, none, or a file; may repeat."),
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

    FILE is one document a line, a folder of text, PDF and Word files, a table with a column of
    text (CSV, JSON Lines, Excel), UCI bag-of-words or LDA-C.
    """
    import latentia
    from latentia.data.embeddings import with_embeddings
    from latentia.data.readers.documents import read_documents

    for name, value in {"depth": depth, "embed": embed, "embeddings": embeddings}.items():
        if flat is not None and value is not None:
            cause = f"--{name} is for the tree, and does not go with --flat."
            raise InputError(cause, code="bad_option", option=name)
    if flat is None and seed_words:
        raise InputError("--seed-words needs --flat.", code="bad_option", option="flat")
    check_whole("flat", None if flat == BARE else flat, optional=True)
    check_whole("groups", groups, optional=True)
    given: dict[str, Any] = {
        "depth": depth,
        "eta": eta,
        "passages": passages,
        "embedder": embed,
        "seed_words": [*map(_listed, seed_words)] if seed_words else None,
        "classic": classic or None,
        "language": _language(language) if language else None,
        "tokenizer": tokenizer,
        "phrases": phrases or None,
        "min_df": _number_or_share(min_df),
        "max_df": 1.0 if max_df == 1 else _number_or_share(max_df),
        "max_words": max_words,
        "stop_words": _stop_words(stop_words) if stop_words else None,
    }
    options = {name: value for name, value in given.items() if value is not None}
    options |= sampling.options()
    related = None
    if findings.columns:
        if job.example or job.file == "-":
            cause = "--describe and --effects need a table, or a folder with metadata.csv."
            raise InputError(cause, code="bad_option", option="describe")
        related = findings.set_aside(_table_about(job.file, reading))[1]
        if not reading.columns:
            reading = replace(reading, drop=[*(reading.drop or ()), *related.columns])
    if job.example:
        documents = with_embeddings(latentia.datasets.load_docstrings(), embeddings)
    else:
        documents = read_documents(
            job.file, vocabulary=vocabulary, embeddings=embeddings, **reading.options()
        )
    if flat is None:
        model = latentia.HierarchicalLDA(**options)
    else:
        model = latentia.LDA(n_topics=None if flat == BARE else flat, **options)
    amend = None if groups is None else partial(with_groups, groups)
    job.run(model, documents, related=related, amend=amend)


def _table_about(file: str, reading: Reading) -> "pd.DataFrame":
    """All columns about the documents: those of their own table, or of their folder's metadata."""
    from latentia.data.readers.folders import read_metadata
    from latentia.data.readers.parquet import parquet_files

    whole, path = replace(reading, columns=None, drop=None), Path(file).expanduser()
    if path.is_dir() and not parquet_files(path):
        return read_metadata(file, **whole.options())
    return whole.read(file)


def with_groups(k: int, model: Any, result: Any) -> Any:
    from latentia.inference.hierarchy import cut_linkage

    return replace(result, groups=(cut_linkage(model.hierarchy_, k), model.cut(k)))


def predictions(model: Any, X: Any) -> Any:
    """A line for each new document."""
    from latentia.models.topics.text_model import known_words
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


def _listed(text: str) -> list[str]:
    return [entry.strip() for entry in text.split(",") if entry.strip()]


def _language(names: list[str]) -> Any:
    names = _listed(",".join(names))
    return "auto" if names == ["auto"] else [name for name in names if name != "none"]


def _stop_words(lists: list[str]) -> list[str]:
    """A file has an entry on each line, or words between spaces or commas."""
    from latentia.data.languages import NAMES, stop_list
    from latentia.data.readers.sources import read_text

    codes, words = {name.lower(): code for code, name in NAMES.items()}, []
    for name in lists:
        if name == "english" or (name in codes and not Path(name).exists()):
            words += sorted(stop_list(codes[name]))
        elif name != "none":
            entries = _listed(read_text(name).replace("\n", ","))
            has_phrases = 2 * sum(" " in entry for entry in entries) <= len(entries)
            words += entries if has_phrases else " ".join(entries).split()
    return words
