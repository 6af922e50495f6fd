"""A topic tree at a glance, in the terminal or as a figure, with its small branches folded."""

import textwrap
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from rich.table import Table
from rich.text import Text

from latentia.report.charts import ACCENT, INK, MUTED, colour, shorten
from latentia.report.words import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_LINES = 48
MAX_BRANCHES = 14  # below one node
TINY = 2  # documents; in a corpus with few, no node is tiny
FEW_DOCUMENTS = 30
QUOTE_LENGTH = 60
WORDLESS = "(no words of its own)"


class Line(NamedTuple):
    """A node, or with `node` None, all the children of `parent` that are folded away."""

    node: int | None
    parent: int
    level: int
    size: int
    text: str
    guide: str


def children_of(tree: pd.DataFrame) -> list[list[int]]:
    children: list[list[int]] = [[] for _ in range(len(tree))]
    for node, parent in enumerate(tree["parent"].iloc[1:], start=1):
        children[parent].append(node)
    return children


def largest_tiny(tree: pd.DataFrame) -> int:
    return TINY if tree.at[0, "size"] > FEW_DOCUMENTS else 0


def folded(tree: pd.DataFrame, n_words: int) -> list[Line]:
    """As many of the largest branches as fit a screen. Siblings come largest first."""
    children, sizes, tiny = children_of(tree), tree["size"].to_numpy(), largest_tiny(tree)
    nodes = list(zip(tree["parent"], tree["level"], tree["top_words"], strict=True))

    def walk(node: int, guide: str, most: list[int]) -> Iterator[Line]:
        parent, level, words = nodes[node]
        yield Line(node, parent, level, sizes[node], " ".join(words[:n_words]) or WORDLESS, guide)
        shown = [child for child in children[node] if sizes[child] > tiny][: most[level]]
        hidden = children[node][len(shown) :]
        indent = guide.replace("├─ ", "│  ").replace("└─ ", "   ")
        for child in shown:
            yield from walk(child, indent + ("└─ " if child == children[node][-1] else "├─ "), most)
        if hidden and (shown or node == 0):
            text = "… " + counted(len(hidden), "smaller topic")
            yield Line(None, node, level + 1, sizes[hidden].sum(), text, indent + "└─ ")

    # Deeper levels are narrowed first, and then left out.
    depth = tree["level"].max() + 1
    for deepest in range(depth - 1, 0, -1):
        for width in range(MAX_BRANCHES, 1, -1):
            top = MAX_BRANCHES if depth > 2 else MAX_LINES - 2
            most = [top] + [width] * (deepest - 1) + [0] * (depth - deepest)
            if len(lines := list(islice(walk(0, "", most), MAX_LINES + 1))) <= MAX_LINES:
                return lines
    return lines


def terminal_tree(tree: pd.DataFrame, units: str, quotes: Mapping[int, str]) -> Table:
    """`units` is what the sizes count. Nodes with `quotes` show one after fewer words."""
    table = Table(box=None, pad_edge=False, header_style="dim")
    for heading in ("node", units, "stability"):
        table.add_column(heading, justify="right", no_wrap=True, min_width=len(heading))
    table.add_column("top words", overflow="fold")
    for line in folded(tree, n_words=3 if any(quotes.values()) else 7):
        style = "dim" if line.node is None else "bold" if line.level < 2 else ""
        words = Text.assemble((line.guide, "dim"), (line.text, style))
        if line.node is not None and quotes.get(line.node):
            words.append(f'  "{shorten(quotes[line.node], QUOTE_LENGTH)}"', "dim")
        words.no_wrap, words.overflow = True, "ellipsis"
        if line.node is None:
            table.add_row("", f"{line.size:,}", "", words)
        else:
            stability = f"{tree.at[line.node, 'stability']:.2f}"
            table.add_row(str(line.node), f"{line.size:,}", stability, words)
    return table


def _heights(lines: list[Line]) -> list[float]:
    """Each line without children gets a row, and a parent stands midway between its children."""
    parents = {line.parent for line in lines}
    heights = np.cumsum([line.node not in parents for line in lines]).astype(float)
    for i in reversed(range(len(lines))):
        if below := [heights[j] for j, line in enumerate(lines) if line.parent == lines[i].node]:
            heights[i] = (below[0] + below[-1]) / 2
    return heights.tolist()


def _columns(lines: list[Line]) -> int:
    """The figure's width, in levels. The last level's labels take two."""
    return max(line.level for line in lines) + 2


def figure_size(tree: pd.DataFrame) -> tuple[float, float]:
    lines = folded(tree, n_words=1)
    return 2.0 * _columns(lines), 0.8 + 0.21 * max(_heights(lines))


def draw_tree(ax: "Axes", tree: pd.DataFrame) -> None:
    """From left to right. A disc's area is its documents, and its depth of colour its stability."""
    lines = folded(tree, n_words=5)
    heights = _heights(lines)
    height_of = {line.node: height for line, height in zip(lines, heights, strict=True)}
    inner, branch = {line.parent for line in lines}, -1
    for line, y in zip(lines, heights, strict=True):
        branch += line.level == 1
        shade = MUTED if line.node is None else colour(branch) if line.level else ACCENT
        if line.level:
            t, start = np.linspace(0, 1, 30), height_of[line.parent]
            bend = start + (y - start) * t**2 * (3 - 2 * t)
            ax.plot(line.level - 0.25 + t / 4, bend, color=shade, lw=0.8, alpha=0.6)
        if line.node is not None:
            strength = 0.15 + 0.85 * tree.at[line.node, "stability"]
            area = 12 + 400 * line.size / lines[0].size
            ax.scatter(line.level, y, area, shade, alpha=strength, linewidths=0, zorder=3)
        text: dict[str, Any] = {"color": MUTED if line.node is None else INK, "size": 8}
        if line.node in inner:
            ax.plot([line.level, line.level + 0.75], [y, y], color=shade, lw=0.8, alpha=0.6)
            label = textwrap.fill(line.text, 21, max_lines=2, placeholder="")
            ax.annotate(label, (line.level, y), (11, 3), textcoords="offset points", **text)
        else:
            label = f"{shorten(line.text, 52)} ({line.size:,})"
            ax.annotate(label, (line.level, y), (7, -2.5), textcoords="offset points", **text)
    ax.set(xlim=(-0.1, _columns(lines) - 0.1), ylim=(max(heights) + 0.8, 0))
    ax.set_axis_off()
