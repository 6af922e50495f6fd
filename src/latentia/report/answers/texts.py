"""What the answers of both topic models share: documents or their passages, and groups."""

from typing import TYPE_CHECKING, TypeVar

import pandas as pd

from latentia.report.answer import Answer, Table
from latentia.report.charts import shorten
from latentia.report.words import counted
from latentia.results.topics import TextResult

if TYPE_CHECKING:
    from rich.console import RenderableType

R = TypeVar("R", bound=TextResult)


class TextAnswer(Answer[R]):
    unit = "topics"
    shape_units = ("documents", "words")

    def shape(self) -> tuple[int, int]:
        return len(self.result.document_names), len(self.result.vocabulary)

    def _groups(self) -> pd.DataFrame | None:
        """If the hierarchy was cut: each group's `documents`, `topics` and `words`."""
        raise NotImplementedError

    def _counted_documents(self) -> str:
        documents = counted(self.shape()[0], "document")
        if self.result.passages.are_documents:
            return documents
        return f"{len(self.result.lengths):,} passages of {documents}"

    def _with_groups(self, view: "RenderableType") -> "RenderableType":
        from rich import box
        from rich.console import Group
        from rich.table import Table as Grid

        if (groups := self._groups()) is None:
            return view
        headings = ["documents", "topics", "words"]
        grid = Grid("group", *headings, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for group, (size, topics, words) in enumerate(groups[headings].to_numpy()):
            listed = shorten(" ".join(map(str, topics)), 24)
            grid.add_row(str(group), f"{size:,}", listed, " ".join(words))
        return Group(view, "", grid)

    def _document_tables(self, documents: pd.DataFrame, passages: pd.DataFrame) -> list[Table]:
        """From a line for each document, and one for each row that was fitted."""
        result, tables = self.result, []
        documents = documents.set_axis(pd.Index(result.document_names, name="document"))
        if result.groups is not None:
            documents.insert(min(2, documents.shape[1]), "group", result.groups[1])
            tables.append(Table("groups", "Groups of topics", self._groups()))
        tables.append(Table("documents", "Each document's topics", documents, on_page=False))
        if not result.passages.are_documents:
            passages = passages.set_axis(documents.index[result.passages.owners])
            passages.insert(0, "passage", result.passages.numbers)
            passages.insert(1, "begins", result.excerpts)
            tables.append(Table("passages", "Each passage's topics", passages, on_page=False))
        return tables
