"""What hierarchical LDA found."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from rich.console import RenderableType

from latentia.core.messages import Message, Option
from latentia.inference.verdict import STABLE
from latentia.report.answer import Answer, Figure, Section, Table
from latentia.report.answers.text_fit import fit_figure
from latentia.report.answers.tree_views import (
    WORDLESS,
    children_of,
    draw_tree,
    figure_size,
    largest_tiny,
    terminal_tree,
)
from latentia.report.page import render
from latentia.report.words import counted, listed
from latentia.results.topics import TreeResult, paths_table

IDLE_LEVEL = 0.03  # a level with a smaller share of the words does no work
MAX_OPEN = 30  # nodes that show when the page opens
MAX_CHILDREN_SHOWN = 12


class TreeAnswer(Answer[TreeResult]):
    title = "A tree of topics"
    unit = "topics"
    shape_units = ("documents", "words")

    @property
    def _tree(self) -> pd.DataFrame:
        return self.result.tree

    def shape(self) -> tuple[int, int]:
        return len(self.result.paths), len(self.result.vocabulary)

    def count(self) -> int:
        return len(self._tree)

    def _large(self) -> pd.DataFrame:
        """The nodes below the root that are not tiny."""
        return self._tree[self._tree["size"] > largest_tiny(self._tree)].iloc[1:]

    def part_names(self) -> dict[int, str]:
        return {k: " ".join(words[:2]) for k, words in enumerate(self._tree["top_words"])}

    def headline(self) -> str:
        documents, depth = counted(self.shape()[0], "document"), self.result.paths.shape[1]
        if len(self._tree) == depth:
            return f"No branches were found in {documents}: there is one path from the root."
        widths = np.bincount(self._large()["level"], minlength=depth).tolist()[1:]
        levels = [counted(widths[0], "broad topic" if widths[1:] else "topic")]
        levels += [f"{width:,} below those" for width in widths[1:-1]]
        levels += [counted(width, "narrow one") for width in widths[1:][-1:]]
        n_tiny = len(self._tree) - 1 - sum(widths)
        tiny = f", besides {counted(n_tiny, 'topic')} of one or two documents" if n_tiny else ""
        return f"The {documents} form a tree of {listed(levels)}{tiny}."

    def remarks(self) -> list[str]:
        tree, below, remarks = self._tree, self._large().query("level > 1"), []
        if (below["stability"] < STABLE).any():  # the verdict is on the first level
            remarks.append(
                f"Below the first level, {(below['stability'] >= STABLE).sum():,} of "
                f"{len(below):,} topics are stable across chains."
            )
        for level, share in tree.groupby("level")["share"].sum().iloc[1:].items():
            if share < IDLE_LEVEL and len(self.result.paths[0]) > 2:
                text = f"Level {level} holds only {share:.1%} of the words. A shallower tree, "
                shallower = Option("depth", self.result.paths.shape[1] - 1)
                remarks.append(
                    Message(text, shallower, ", may suit these documents.", code="idle_level")
                )
        return remarks

    def details(self) -> dict[str, Any]:
        return {"depth": self.result.paths.shape[1], "tree": self._nodes().reset_index()}

    def terminal(self) -> RenderableType:
        return terminal_tree(self._tree)

    def _nodes(self) -> pd.DataFrame:
        names = self.result.document_names
        typical = self._tree["typical_documents"].map(lambda rows: [names[d] for d in rows])
        return self._tree.assign(typical_documents=typical)

    def tables(self) -> list[Table]:
        names = pd.Index(self.result.document_names, name="document")
        documents = paths_table(self.result.paths, self._tree).set_axis(names)
        return [
            Table("tree", "Topics", self._nodes(), on_page=False),
            Table("documents", "Each document's path", documents, on_page=False),
        ]

    def figures(self) -> list[Figure]:
        caption = "A disc's area shows its documents. Paler discs are less stable across chains."
        draw = partial(draw_tree, tree=self._tree)
        tree = Figure("tree", "The largest branches", draw, caption, figure_size(self._tree))
        return [tree, fit_figure(self.result)]

    def sections(self) -> list[Section]:
        nodes = self._tree.reset_index().to_dict("records")
        children, tiny = children_of(self._tree), largest_tiny(self._tree)
        for node, below in zip(nodes, children, strict=True):
            n_large = min(MAX_CHILDREN_SHOWN, sum(nodes[child]["size"] > tiny for child in below))
            n_shown = len(below) if len(below) - n_large < 2 else n_large
            node["shown"] = [nodes[child] for child in below[:n_shown]]
            node["folded"] = [nodes[child] for child in below[n_shown:]]
            node["documents"] = [*map(self.result.document_label, node["typical_documents"])]
            node["open"] = node["node"] == 0 or (len(nodes) <= MAX_OPEN and bool(below))
        html = render("tree.html", root=nodes[0], wordless=WORDLESS)
        caption = (
            "Open a topic for its most typical documents and the topics below it. The dots show "
            "its stability: how nearly other chains found it on the same documents."
        )
        return [Section("The tree", html, caption, render("tree.css"), render("tree.js"))]
