"""A folder of documents: plain text, PDF and Word files, and a table about them."""

import io
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path, PurePosixPath
from unicodedata import normalize

import pandas as pd

from latentia.core.messages import InputError
from latentia.data.readers.cells import spelled
from latentia.data.readers.reader import read_with
from latentia.data.readers.settings import Settings, quoted, some_of
from latentia.data.readers.sources import Source, decode, read_bytes, source_name, suffix_of

METADATA = "metadata.csv"
_TEXT_SUFFIX = re.compile(r"(\.(txt|text|md|markdown|rst|tex|eml|\d+))?")
_NO_DOCUMENTS = "this folder holds no text files, such as .txt, .md, .pdf or .docx."
_WORD_LOCK = "~$"  # Word keeps a file so named beside each one that is open
_LETTER = re.compile(r"[^\W\d_]")
_HYPHENATION = re.compile("[\ufffe\x02]")  # PDFium's marks for a word broken over two lines


def _pdf_text(data: bytes, settings: Settings) -> str:
    import pypdfium2

    with settings.parsing("PDF"):
        try:
            document = pypdfium2.PdfDocument(data)
        except pypdfium2.PdfiumError as error:
            if error.err_code != pypdfium2.raw.FPDF_ERR_PASSWORD:
                raise
            cause = "it needs a password. Save a copy without one."
            raise settings.error(cause, code="locked") from None
        with document:
            pages = [page.get_textpage().get_text_range() for page in document]
    n_blank = sum(not _LETTER.search(page) for page in pages)
    if n_blank == len(pages):
        cause = "it has no text, so it may be a scan. Run text recognition (OCR) on it first."
        raise settings.error(cause, code="no_text")
    if 2 * n_blank >= len(pages) > 2:
        cause = f"{n_blank:,} of its {len(pages):,} pages have no text, and may be scans."
        settings.notice(cause, code="pages_without_text")
    return _HYPHENATION.sub("", "\n".join(pages)).replace("\r\n", "\n")


def _word_text(data: bytes, settings: Settings) -> str:
    import mammoth

    with settings.parsing("Word"):
        return str(mammoth.extract_raw_text(io.BytesIO(data)).value)


FORMATTED: dict[str, Callable[[bytes, Settings], str]] = {".pdf": _pdf_text, ".docx": _word_text}


def document_text(path: Source, settings: Settings) -> str:
    """The text of one PDF, Word or plain file."""
    return FORMATTED.get(suffix_of(path), decode)(read_bytes(path), settings)


def _files_of(folder: Path) -> tuple[dict[str, Path], list[str]]:
    """The files that may be documents, by their paths within the folder, and the others."""
    documents, others = {}, []
    for path in sorted(folder.rglob("*")):
        relative, suffix = path.relative_to(folder), suffix_of(path)
        is_hidden = any(part.startswith((".", _WORD_LOCK)) for part in relative.parts)
        if not path.is_file() or is_hidden or relative.as_posix().lower() == METADATA:
            continue
        name = relative.as_posix().encode(errors="replace").decode()
        if suffix in FORMATTED or _TEXT_SUFFIX.fullmatch(suffix):
            documents[name] = path
        else:
            others.append(name)
    return documents, others


def read_folder(folder: Path, settings: Settings) -> dict[str, str]:
    """Each document's text, by its path within the folder."""
    paths, others = _files_of(folder)
    texts, scans = {}, list[str]()
    for name, path in paths.items():
        try:
            texts[name] = document_text(path, replace(settings, name=str(path)))
        except InputError as error:
            suffix = suffix_of(path)
            if suffix and error.code != "no_text":  # a file with no suffix may be anything
                raise
            (scans if suffix else others).append(name)
    if scans:
        cause = f"these files have no text, so they may be scans: {some_of(scans)}. "
        advice = "Run text recognition (OCR) on them, or move them out."
        raise settings.error(cause + advice, code="no_text")
    if not texts:
        raise settings.error(_NO_DOCUMENTS, code="no_rows")
    if others:
        cause = f"left out, as not plain text, PDF or .docx: {some_of(others, 3)}."
        settings.notice(cause, code="left_out")
    return texts


def _spellings(name: str) -> set[str]:
    """A table may give a file with or without its folder and its suffix."""
    path = PurePosixPath(normalize("NFC", name).casefold())
    return {str(path), str(path.with_suffix("")), path.name, path.stem}


def _documents_named(cells: pd.Series, names: list[str]) -> pd.Series:
    """The one document that each cell names, or NaN."""
    spellings = [(spelling, name) for name in names for spelling in _spellings(name)]
    uses = Counter(spelling for spelling, _ in spellings)
    known = {spelling: name for spelling, name in spellings if uses[spelling] == 1}
    known |= {normalize("NFC", name).casefold(): name for name in names}

    def find(cell: object) -> str | None:
        path = PurePosixPath(normalize("NFC", spelled(cell)).casefold().replace("\\", "/"))
        return known.get(str(path), known.get(path.name))

    return cells.astype(object).map(find, na_action="ignore")


def read_metadata(folder: Source, **options: object) -> pd.DataFrame:
    """Read the metadata.csv of a folder of documents, for `describe` and `effects`.

    It is joined to the documents by the column that names the most of their files.

    Parameters
    ----------
    folder : str or path-like
        The folder that holds the documents and metadata.csv.
    **options : dict
        The options of `latentia.read`.

    Returns
    -------
    DataFrame
        A row for each document, under the name that `read_documents` gives it.
    """
    settings, folder = Settings(name=source_name(folder)), Path(folder).expanduser()
    paths = [path for path in sorted(folder.glob("*")) if path.name.lower() == METADATA]
    if not paths:
        cause = f"columns about a folder's documents go in a {METADATA} in it, with a column "
        raise settings.error(cause + "of file names. There is none.", code="no_metadata")
    names = list(_files_of(folder)[0])
    if not names:
        raise settings.error(_NO_DOCUMENTS, code="no_rows")
    settings = Settings(name=str(paths[0]), **options)  # type: ignore[arg-type]
    table = read_with(paths[0], settings)
    if not isinstance(table.index, pd.RangeIndex):
        table = table.reset_index(allow_duplicates=True)
    named = [_documents_named(cells, names) for _, cells in table.items()]
    files = max(named, key=lambda found: found.nunique())
    if files.isna().all():
        cause = f"no column holds the names of the folder's files, such as {quoted(names[0])}."
        raise settings.error(cause, code="no_file_names")
    if twice := files.dropna()[lambda found: found.duplicated()].unique().tolist():
        cause = f"more than one row is about {some_of(twice, 3)}."
        raise settings.error(cause, column=files.name, code="repeated_rows")
    if strays := [*map(spelled, table.loc[files.isna(), files.name].dropna())]:
        cause = f"these match no one document, so their rows are left out: {some_of(strays, 3)}."
        settings.notice(cause, column=files.name, code="unmatched_rows")
    table = table.set_axis(files.tolist())[files.notna().to_numpy()]
    if absent := [name for name in names if name not in table.index]:
        cause = f"it has no row for {some_of(absent, 3)}, so their values are missing."
        settings.notice(cause, code="unmatched_documents")
    return table.reindex(names)
