"""Documents from a file or a folder, in a form that both topic models take."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from latentia.core.messages import InputError, Option
from latentia.data.corpus import Corpus, as_corpus
from latentia.data.readers.bag_of_words import looks_like_ldac, looks_like_uci, read_ldac, read_uci
from latentia.data.readers.json_lines import json_table
from latentia.data.readers.reader import binary_format, read_with
from latentia.data.readers.settings import Settings, quoted, some_of
from latentia.data.readers.sources import Source, decode, read_bytes, source_name, suffix_of

_TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson")
_TEXT_SUFFIX = re.compile(r"(\.(txt|text|md|markdown|rst|tex|eml|\d+))?")
_TABLE_OPTIONS = {"columns", "drop", "types", "row_names", "separator", "header"}
_PROSE = 12  # characters in a cell, on average, above which a column beside counts is not labels


def read_documents(source: Source, *, vocabulary: Source | None = None, **options: Any) -> Corpus:
    """Read one document a line, a folder of text files, a table, UCI bag-of-words or LDA-C.

    A table holds a column of text, or counts with a column for each word. `vocabulary` is the file
    of words for the last two formats, if it does not lie beside them under its usual name. The
    other options are those of `latentia.read`: `columns` chooses the text.
    """
    settings = Settings(name=source_name(source), **options)
    if settings.columns:
        settings.types = dict.fromkeys(settings.columns, "text") | dict(settings.types or {})
    path, suffix = Path(source).expanduser(), suffix_of(source)
    is_folder = source != "-" and path.is_dir()
    if is_folder and not any(path.rglob("*.parquet")):
        _refuse_vocabulary(vocabulary, settings)
        return _from_folder(path, settings)
    if not (is_folder or suffix in _TABLE_SUFFIXES or options.keys() & _TABLE_OPTIONS):
        data = read_bytes(source)
        if (form := binary_format(data, suffix, settings)) is None:
            return _from_text(decode(data, settings), source, vocabulary, settings)
        if source == "-":
            cause = [f"{form} from a pipe needs ", Option("columns"), ", to name the text."]
            raise settings.error(cause, code="which_text")
    _refuse_vocabulary(vocabulary, settings)
    return _from_table(read_with(source, settings), settings)


def _from_text(text: str, source: Source, vocabulary: Source | None, settings: Settings) -> Corpus:
    if not text.strip():
        raise settings.error("there are no documents.", code="no_rows")
    if looks_like_uci(text):
        return read_uci(text, source, vocabulary, settings)
    if looks_like_ldac(text, suffix_of(source)):
        return read_ldac(text, source, vocabulary, settings)
    _refuse_vocabulary(vocabulary, settings)
    skipped = settings.skip_rows or 0
    lines = text.split("\n")[skipped:]
    if _is_json_object(next(filter(str.strip, lines), "")):
        return _from_table(json_table(lines, settings), settings)
    return _from_texts({str(n): line for n, line in enumerate(lines, skipped + 1) if line.strip()})


def _refuse_vocabulary(vocabulary: Source | None, settings: Settings) -> None:
    if vocabulary is not None:
        cause = [Option("vocabulary"), " is only for UCI bag-of-words and LDA-C files."]
        raise settings.error(cause, code="bad_option")


def _is_json_object(line: str) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False


def _from_texts(texts: dict[str, str]) -> Corpus:
    return replace(as_corpus(list(texts.values())), names=list(texts))


def _from_folder(folder: Path, settings: Settings) -> Corpus:
    texts, others = {}, []
    for path in sorted(folder.rglob("*")):
        relative = path.relative_to(folder)
        if not path.is_file() or any(part.startswith(".") for part in relative.parts):
            continue
        name = relative.as_posix().encode(errors="replace").decode()
        if _TEXT_SUFFIX.fullmatch(suffix_of(path)):
            try:
                texts[name] = decode(read_bytes(path), replace(settings, name=str(path)))
                continue
            except InputError:
                if suffix_of(path):  # a file with no suffix may be anything
                    raise
        others.append(name)
    if not texts:
        raise settings.error(
            "this folder holds no text files, such as .txt or .md.", code="no_rows"
        )
    if others:
        settings.notice(f"left out, as not plain text: {some_of(others, 3)}.", code="left_out")
    return _from_texts(texts)


def _from_table(table: Any, settings: Settings) -> Corpus:
    if isinstance(table, pd.DataFrame):
        table = _documents_of(table, settings)
    try:
        return as_corpus(table)
    except InputError as error:
        raise error.in_file(settings.name) from None


def _documents_of(table: pd.DataFrame, settings: Settings) -> pd.DataFrame | pd.Series:
    """The column of text, the chosen columns joined, or a table of counts."""
    texts = table.select_dtypes(exclude=["number", "bool", "boolean"]).astype("string").fillna("")
    if texts.shape[1] == 0:
        return table
    if settings.columns or table.shape[1] == 1:
        return pd.Series(["\n".join(row) for row in texts.to_numpy()], index=table.index)
    lengths = texts.map(len).mean().sort_values(ascending=False)
    longest, rivals = lengths.index[0], lengths.index[lengths >= lengths.max() / 2].tolist()
    mostly_numbers = table.shape[1] >= 20 or (table.shape[1] > 3 and lengths.max() < _PROSE)
    if len(lengths) == 1 and longest == table.columns[0] and mostly_numbers:
        cause = f"read as counts, with {quoted(longest)} naming the documents."
        settings.notice(cause, code="row_names_guessed")
        return table.set_index(longest)
    if len(rivals) > 1:
        cause = f"any of {some_of(rivals)} may be the text. Choose, as in "
        raise settings.error([cause, Option("columns", [longest]), "."], code="which_text")
    cause = f"the text is taken from {quoted(longest)}. "
    settings.notice([cause, Option("columns"), " chooses others."], code="which_text")
    return texts[longest]
