"""Folders of PDF and Word files, and their metadata.csv."""

import zipfile

import matplotlib
import pytest
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from latentia import read_documents, read_metadata
from latentia.core.messages import InputError

WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"


def write_pdf(path, *pages):
    """A page without text gets a picture, as a scan has."""
    with matplotlib.rc_context({"pdf.fonttype": 42}), PdfPages(path) as pdf:
        for text in pages:
            figure = Figure()
            if text:
                figure.text(0.1, 0.5, text)
            else:
                figure.figimage([[0, 1], [1, 0]])
            pdf.savefig(figure)


def write_word(path, paragraph, cell):
    first, second = (f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>" for text in (paragraph, cell))
    body = f"<w:body>{first}<w:tbl><w:tr><w:tc>{second}</w:tc></w:tr></w:tbl></w:body>"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("word/document.xml", f'<w:document xmlns:w="{WORD}">{body}</w:document>')


def test_pdf_word_and_plain_files(tmp_path):
    write_pdf(tmp_path / "a.PDF", "Grüße from the govern-\nment office", "second page")
    write_word(tmp_path / "b.docx", "A paragraph", "a cell")
    (tmp_path / "~$b.docx").write_bytes(b"\0lock")
    (tmp_path / "c.txt").write_text("plain")
    (tmp_path / "d.doc").write_bytes(b"\xd0\xcf\x11\xe0")
    with pytest.warns(UserWarning, match='left out.*: "d.doc"'):
        corpus = read_documents(tmp_path)
    assert corpus.names == ["a.PDF", "b.docx", "c.txt"]
    assert [" ".join(text.split()) for text in corpus.documents] == [
        "Grüße from the government office second page",
        "A paragraph a cell",
        "plain",
    ]
    assert read_documents(tmp_path / "b.docx").documents == corpus.documents[1:2]


def test_scans_are_refused_by_name(tmp_path):
    write_pdf(tmp_path / "scan1.pdf", "")
    write_pdf(tmp_path / "scan2.pdf", "", "12")
    write_pdf(tmp_path / "text.pdf", "a cover", "", "")
    with (
        pytest.warns(UserWarning, match="text.pdf: 2 of its 3 pages have no text"),
        pytest.raises(InputError, match='scans: "scan1.pdf", "scan2.pdf"'),
    ):
        read_documents(tmp_path)


@pytest.mark.parametrize("name", ["broken.pdf", "broken.docx"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"not what it says")
    with pytest.raises(InputError, match=f"{name}: it is not a whole"):
        read_documents(tmp_path)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "old").mkdir()
    for name in ("Café.txt", "2020.txt", "old/b.md"):
        (tmp_path / name).write_text("some words")
    return tmp_path


@pytest.mark.parametrize(
    "files",
    [
        ("old/b.md", "Café.txt", "2020.txt"),
        ("b", "cafe\u0301", "2020"),
        ("C:\\texts\\old\\b.md", "./Café.txt", "texts/2020.TXT"),
    ],
)
def test_metadata_is_joined_by_file_name(folder, files):
    rows = "".join(f"{age};{name}\n" for age, name in enumerate(files))
    (folder / "Metadata.csv").write_text("age;name\n" + rows, encoding="utf-8")
    table = read_metadata(folder)
    assert table.index.tolist() == read_documents(folder).names
    assert table["age"].to_dict() == {"old/b.md": 0, "Café.txt": 1, "2020.txt": 2}


def test_rows_and_files_without_a_match_are_named(folder):
    (folder / "metadata.csv").write_text("file,age\nb.md,1\ngone.txt,2\n2020.txt,3\n")
    with pytest.warns(UserWarning) as told:
        assert read_metadata(folder)["age"].fillna(0).tolist() == [3, 0, 1]
    assert ["gone.txt" in str(told[0].message), "Café.txt" in str(told[1].message)] == [True, True]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "There is none"),
        ("who,age\nann,1\nbo,2\n", "no column holds the names"),
        ("file,age\nb.md,1\nb,2\n", 'more than one row is about "old/b.md"'),
    ],
)
def test_metadata_that_cannot_be_joined(folder, text, cause):
    if text:
        (folder / "metadata.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_metadata(folder)
