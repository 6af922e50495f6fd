"""A list of topics, for people."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentia.inference.verdict import STABLE
from latentia.report.answer import Figure, Section, Table
from latentia.report.answers.text_explorer import Placing, Topics, explore_topics
from latentia.report.answers.text_fit import fit_figure
from latentia.report.answers.texts import TextAnswer
from latentia.report.charts import ACCENT, FAINT, heatmap, name_ticks, panels, shorten
from latentia.report.explorer import Exploration
from latentia.report.page import render
from latentia.report.words import counted
from latentia.results.topics import TopicResult, label_words, top_word_ids, weights_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SMALL = 0.002  # of all tokens
PRINTED, CHARTED, MAPPED, CARDS = 25, 12, 30, 300
TYPICAL = 3
NOTABLE_BACKGROUND = 0.02

_CSS = """
.topics { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 310px), 1fr));
  gap: 12px; max-height: 720px; margin-top: 12px; overflow: auto; align-items: start; }
.topics details { padding: 10px 14px; border: 1px solid var(--line); border-radius: 8px;
  overflow-wrap: anywhere; }
.topics summary { cursor: pointer; list-style: none; }
.topics small { display: block; color: var(--muted); }
.topics li { margin-top: 4px; color: var(--muted); font-size: 13px; }
"""
_SCRIPT = """
document.getElementById("topic-search").addEventListener("input", event => {
  const wanted = event.target.value.trim().toLowerCase();
  for (const topic of document.querySelectorAll(".topics details"))
    topic.hidden = !topic.querySelector("span").textContent.toLowerCase().includes(wanted);
});
"""


class TopicAnswer(TextAnswer[TopicResult]):
    title = "Topics"

    @property
    def _n_large(self) -> int:
        return max(1, int((self.result.summary["share"] >= SMALL).sum()))

    def _background_words(self) -> list[str]:
        if self.result.background is None or self.result.background.sum() < NOTABLE_BACKGROUND:
            return []
        return [self.result.vocabulary[w] for w in top_word_ids(self.result.background[None], 8)[0]]

    def _groups(self) -> pd.DataFrame | None:
        if self.result.groups is None:
            return None
        (of_topic, of_document), result = self.result.groups, self.result
        member = np.eye(of_topic.max() + 1)[of_topic].T * result.summary["share"].to_numpy()
        words = label_words(member @ result.components, result.word_spread, result.vocabulary, 8)
        has_words = result.passages.total(result.lengths) > 0
        columns = {
            "share": member.sum(axis=1),
            "documents": np.bincount(of_document[has_words], minlength=len(member)),
            "topics": [np.flatnonzero(of_topic == g).tolist() for g in range(len(member))],
            "words": words,
        }
        return pd.DataFrame(columns).rename_axis("group")

    def count(self) -> int:
        return len(self.result.components)

    def is_count_fixed(self) -> bool:
        return self.result.options["n_topics"] is not None

    def leading_words(self) -> dict[int, str]:
        return {k: " ".join(words[:2]) for k, words in enumerate(self.result.labels)}

    def headline(self) -> str:
        documents, topics = self._counted_documents(), counted(self.count(), "topic")
        if self.result.options["n_topics"] is not None:
            return f"{topics} in {documents}, as asked."
        if self._n_large == self.count():
            return f"Found {topics} in {documents}."
        share = self.result.summary["share"].nlargest(self._n_large).sum()
        hold = f"{self._n_large} hold" if self._n_large > 1 else "one holds"
        return (
            f"Found {topics} in {documents}; {hold} {share:.1%} of the text, and the rest are tiny."
        )

    def remarks(self) -> list[str]:
        remarks, result = [], self.result
        if (words := self._background_words()) and result.background is not None:
            share = result.background.sum()
            remarks.append(
                f"General words, {share:.0%} of the text, are set apart: {' '.join(words)}."
            )
        return remarks

    def about_counts(self) -> str:
        if self.result.background is None:
            return super().about_counts()
        return (
            f"A single draw has about {self.result.posterior.counts.mean():,.0f} narrow topics. "
            f"Those that the same documents use are joined into the answer's {self.count():,}."
        )

    def listed_parts(self) -> range:
        asked = min(self.result.options["n_topics"] or 0, 2 * PRINTED)
        return range(min(self.count(), max(PRINTED, asked)))

    def details(self) -> dict[str, Any]:
        topics = self.result.summary.assign(words=[words[:10] for words in self.result.labels])
        details = {
            "n_tokens": int(self.result.lengths.sum()),
            "topics": topics.reset_index(),
            "background": self._background_words(),
        }
        groups = self._groups()
        return details if groups is None else details | {"groups": groups.reset_index()}

    def terminal(self) -> Any:
        from rich import box
        from rich.table import Table as Grid

        shown = self.result.summary.head(len(self.listed_parts()))
        grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for name in ("topic", "share", "stability"):
            grid.add_column(name, justify="right", min_width=len(name), no_wrap=True)
        grid.add_column("words")
        for k, (share, stability) in enumerate(
            zip(shown["share"], shown["stability"], strict=True)
        ):
            words, dim = " ".join(self.result.labels[k][:7]), "dim" if stability < STABLE else None
            grid.add_row(str(k), f"{share:.1%}", f"{stability:.2f}", words, style=dim)
        if n_more := self.count() - len(shown):
            rest = f"{1 - shown['share'].sum():.1%}"
            grid.add_row("", rest, "", f"and {n_more:,} smaller, which --out writes", style="dim")
        return self._with_groups(grid)

    def tables(self) -> list[Table]:
        result, top = self.result, top_word_ids(self.result.components, 30)
        words = {
            "topic": np.repeat(np.arange(len(top)), top.shape[1]),
            "word": [result.vocabulary[w] for w in top.flat],
            "probability": np.take_along_axis(result.components, top, axis=1).ravel(),
        }
        documents = weights_table(result.document_topics, result.passages.total(result.lengths))
        passages = weights_table(result.passage_topics, result.lengths)
        caption = (
            f"Share: of the topics' text. {result.passages.unit.title()}s: how many the topic "
            "leads. Support: the share of chains that found it. Stability: how alike the chains' "
            "versions of it are, from 0 to 1. Coherence: how often its top words meet, from -1 to "
            "1 (NPMI)."
        )
        return [
            Table("topics", "All topics", result.summary, caption),
            Table("words", "Each topic's words", pd.DataFrame(words), on_page=False),
            *self._document_tables(documents, passages),
        ]

    def _trust(self) -> NDArray[np.float64]:
        """A very short document can be all of one topic and say little about it."""
        return self.result.lengths / (self.result.lengths + np.median(self.result.lengths) + 1)

    def exploration(self, with_rows: bool) -> Exploration:
        result, shares = self.result, self.result.summary["share"].to_numpy()
        words = shares[:, None] * result.components
        topics = Topics(list(range(self.count())), shares, words, result.labels)
        if not with_rows:
            return explore_topics(result, topics, None)
        main, weights = result.passage_topics.argmax(axis=1), result.passage_topics.max(axis=1)
        each = zip(main.tolist(), weights.tolist(), strict=True)
        cells = {"main topic": [f"{k} ({weight:.0%})" for k, weight in each]}
        return explore_topics(result, topics, Placing(main, weights * self._trust(), cells))

    def sections(self) -> list[Section]:
        shown = self.result.summary.head(CARDS)
        scores = self.result.passage_topics[:, :CARDS].T * self._trust()
        typical = [
            [self.result.document_label(d) for d in row] for row in top_word_ids(scores, TYPICAL)
        ]
        labels = map(self.label, shown.index)
        cards = zip(
            labels, shown["share"], shown["stability"], self.result.labels, typical, strict=False
        )
        unit = self.result.passages.unit
        caption = f"Frequent, distinctive words. Open a topic to see its most typical {unit}s."
        return [Section("The topics", render("topics.html", cards=cards), caption, _CSS, _SCRIPT)]

    def figures(self) -> list[Figure]:
        height = 1.9 * -(-min(self.count(), CHARTED) // 4) + 0.2
        return [
            Figure(
                "words",
                "The largest topics' words",
                self._draw_words,
                "Bars show each word's probability in its topic.",
                (10, height),
            ),
            Figure(
                "sizes",
                "Sizes of the topics",
                self._draw_sizes,
                "Pale topics are not stable across chains.",
                (5, 4),
            ),
            Figure(
                "documents",
                "Documents and their topics",
                self._draw_documents,
                "A line for each document, grouped by its main topic.",
                (5, 4),
            ),
            fit_figure(self.result),
        ]

    def _draw_words(self, ax: "Axes") -> None:
        topics = self.result.components[:CHARTED]
        top = top_word_ids(topics, 8)
        for k, panel in enumerate(panels(ax, len(topics), 4)):
            places = np.arange(top.shape[1])
            panel.barh(places, topics[k, top[k]], color=ACCENT, alpha=0.25, height=0.85)
            for place, w in enumerate(top[k]):
                panel.text(
                    0,
                    place,
                    " " + shorten(self.result.vocabulary[w], 22),
                    va="center",
                    size=9,
                    clip_on=True,
                )
            panel.set_title(
                f"Topic {shorten(self.label(k), 20)} ({self.result.summary['share'][k]:.1%})",
                loc="left",
                size=9.5,
                pad=2,
            )
            panel.invert_yaxis()
            panel.set_axis_off()

    def _draw_sizes(self, ax: "Axes") -> None:
        shown = self.result.summary.head(CARDS)
        colours = np.where(shown["stability"] >= STABLE, ACCENT, FAINT)
        ax.bar(shown.index, 100 * shown["share"], color=colours, width=0.9)
        ax.set(xlabel="topic", ylabel="share of the text (%)")
        ax.locator_params(axis="x", integer=True)
        name_ticks(ax.xaxis, len(shown), self.result.part_names)

    def _draw_documents(self, ax: "Axes") -> None:
        weights = self.result.document_topics[self.result.passages.total(self.result.lengths) > 0]
        order = np.lexsort((-weights.max(axis=1), weights.argmax(axis=1)))
        heatmap(ax, weights[order[:: -(-len(order) // 400)], :MAPPED], label="weight", vmin=0)
        ax.set_xticks(range(0, min(self.count(), MAPPED), 5 if self.count() > 12 else 1))
        ax.xaxis.set_major_formatter("{x:.0f}")
        name_ticks(ax.xaxis, min(self.count(), MAPPED), self.result.part_names)
        ax.set(xlabel="topic", ylabel="documents")
