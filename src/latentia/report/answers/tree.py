"""What hierarchical LDA found."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from rich.console import RenderableType

from latentia.core.messages import Message, Option
from latentia.inference.verdict import STABLE
from latentia.report.answer import Figure, Section, Table
from latentia.report.answers.text_explorer import Placing, Topics, explore_topics
from latentia.report.answers.text_fit import fit_figure
from latentia.report.answers.texts import TextAnswer
from latentia.report.answers.tree_views import (
    WORDLESS,
    children_of,
    draw_tree,
    figure_size,
    folded,
    largest_tiny,
    terminal_tree,
)
from latentia.report.explorer import Exploration
from latentia.report.page import render
from latentia.report.words import counted, listed
from latentia.results.topics import (
    TreeResult,
    branch_shares,
    branch_words,
    label_words,
    paths_table,
)

IDLE_LEVEL = 0.03  # a level with a smaller share of the words does no work
MAX_OPEN = 30  # nodes that show when the page opens
MAX_BRANCHES_SHOWN, MAX_CHILDREN_SHOWN = 40, 12  # below the root, and below another node


class TreeAnswer(TextAnswer[TreeResult]):
    title = "A tree of topics"
    counted_in = "at all levels, with the root"

    @property
    def _tree(self) -> pd.DataFrame:
        return self.result.tree

    def _groups(self) -> pd.DataFrame | None:
        if self.result.groups is None:
            return None
        (of_branch, of_document), result = self.result.groups, self.result
        member, branches = np.eye(of_branch.max() + 1)[of_branch].T, np.unique(result.paths[:, 1])
        used = member @ branch_words(self._tree, result.components)
        columns = {
            "documents": np.bincount(of_document, minlength=len(member)),
            "topics": [branches[is_member > 0].tolist() for is_member in member],
            "words": label_words(used, result.word_spread, result.vocabulary, 8),
        }
        return pd.DataFrame(columns).rename_axis("group")

    def count(self) -> int:
        return len(self._tree)

    def _large(self) -> pd.DataFrame:
        """The nodes below the root that are not tiny."""
        return self._tree[self._tree["size"] > largest_tiny(self._tree)].iloc[1:]

    def leading_words(self) -> dict[int, str]:
        return {k: " ".join(words[:2]) for k, words in enumerate(self._tree["top_words"])}

    def headline(self) -> str:
        documents, depth = self._counted_documents(), self.result.paths.shape[1]
        if len(self._tree) == depth:
            return f"No branches were found in {documents}: there is one path from the root."
        widths = np.bincount(self._large()["level"], minlength=depth).tolist()[1:]
        levels = [counted(widths[0], "broad topic" if widths[1:] else "topic")]
        levels += [f"{width:,} below those" for width in widths[1:-1]]
        levels += [counted(width, "narrow one") for width in widths[1:][-1:]]
        n_tiny = len(self._tree) - 1 - sum(widths)
        few = f"one or two {self.result.passages.unit}s"
        tiny = f", besides {counted(n_tiny, 'topic')} of {few}" if n_tiny else ""
        return f"The {documents} form a tree of {listed(levels)}{tiny}."

    def remarks(self) -> list[str]:
        tree, below, remarks = self._tree, self._large().query("level > 1"), []
        if self.result.has_embeddings:
            source = f" from {self.result.encoder}" if self.result.encoder else ""
            remarks.append(f"The tree was found from the words and from embeddings{source}.")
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

    def listed_parts(self) -> list[int | None]:
        return [line.node for line in folded(self._tree, n_words=1)]

    def details(self) -> dict[str, Any]:
        details = {"depth": self.result.paths.shape[1], "tree": self._nodes().reset_index()}
        groups = self._groups()
        return details if groups is None else details | {"groups": groups.reset_index()}

    def terminal(self) -> RenderableType:
        # Documents that are together for their meaning may share few words, so one is quoted.
        result, firsts = self.result, self._tree["typical_documents"].str[0]
        quotes = {k: result.excerpts[d] for k, d in firsts.items() if k and result.has_embeddings}
        return self._with_groups(terminal_tree(self._tree, f"{result.passages.unit}s", quotes))

    def _named_tree(self) -> pd.DataFrame:
        """With the user's name for a topic before its words."""
        names, words = self.result.part_names, self._tree["top_words"]
        named = [[f"{names[k]}:", *top] if k in names else top for k, top in words.items()]
        return self._tree.assign(top_words=named)

    def _nodes(self) -> pd.DataFrame:
        names = self.result.row_names
        typical = self._tree["typical_documents"].map(lambda rows: [names[d] for d in rows])
        return self._tree.assign(typical_documents=typical)

    def tables(self) -> list[Table]:
        paths, passages = self.result.paths, self.result.passages
        documents = paths_table(passages.main_paths(paths), self._tree)
        if not passages.are_documents:
            documents = documents.join(branch_shares(paths, passages).round(5).add_prefix("topic_"))
        return [
            Table("tree", "Topics", self._nodes(), on_page=False),
            *self._document_tables(documents, paths_table(paths, self._tree)),
        ]

    def figures(self) -> list[Figure]:
        unit = self.result.passages.unit
        caption = f"A disc's area shows its {unit}s. Paler discs are less stable across chains."
        draw = partial(draw_tree, tree=self._named_tree())
        tree = Figure("tree", "The largest branches", draw, caption, figure_size(self._tree))
        return [tree, fit_figure(self.result)]

    def exploration(self, with_rows: bool) -> Exploration:
        """Of the first level. The tree's own section has the levels below."""
        result, first = self.result, self._tree[self._tree["level"] == 1]
        topics = Topics(
            first.index.tolist(),
            first["size"].to_numpy() / len(result.paths),
            branch_words(self._tree, result.components),
            first["top_words"].tolist(),
        )
        if not with_rows:
            return explore_topics(result, topics, None)
        cells, names = {}, self.part_names()
        if result.paths.shape[1] > 2:
            cells["narrow topic"] = [f"{k}: {names[k]}" for k in result.paths[:, -1].tolist()]
        places = np.searchsorted(first.index, result.paths[:, 1])
        return explore_topics(result, topics, Placing(places, result.typicality(), cells))

    def sections(self) -> list[Section]:
        nodes = self._named_tree().reset_index().to_dict("records")
        children, tiny = children_of(self._tree), largest_tiny(self._tree)
        for node, below in zip(nodes, children, strict=True):
            most = MAX_BRANCHES_SHOWN if node["node"] == 0 else MAX_CHILDREN_SHOWN
            n_large = min(most, sum(nodes[child]["size"] > tiny for child in below))
            n_shown = len(below) if len(below) - n_large < 2 else n_large
            node["shown"] = [nodes[child] for child in below[:n_shown]]
            node["folded"] = [nodes[child] for child in below[n_shown:]]
            node["documents"] = [*map(self.result.document_label, node["typical_documents"])]
            node["open"] = node["node"] == 0 or (len(nodes) <= MAX_OPEN and bool(below))
        units = f"{self.result.passages.unit}s"
        html = render("tree.html", root=nodes[0], wordless=WORDLESS, units=units)
        caption = (
            f"Open a topic for its most typical {units} and the topics below it. The dots show "
            f"its stability: how nearly other chains found it on the same {units}."
        )
        return [Section("The tree", html, caption, render("tree.css"), render("tree.js"))]
