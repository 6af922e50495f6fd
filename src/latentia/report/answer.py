"""A fitted model's answer, told once for the terminal, the JSON, the CSV files and the page."""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import pandas as pd

from latentia.core.messages import worded
from latentia.inference.verdict import Statements, describe_agreement
from latentia.report.names import label, with_names
from latentia.results.base import Result
from latentia.results.similarity import ChoiceResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from rich.console import RenderableType

    from latentia.report.explorer import Exploration

_ANSWERS = {
    "AdditiveClustering": ("similarity_matrix", "MatrixAnswer"),
    "CRPMixture": ("clusters", "ClusterAnswer"),
    "HiddenCauses": ("causes", "CauseAnswer"),
    "HierarchicalLDA": ("tree", "TreeAnswer"),
    "LDA": ("topics", "TopicAnswer"),
    "LatentFeatures": ("features", "FeatureAnswer"),
    "StreamingFeatures": ("streams", "StreamingFeaturesAnswer"),
    "StreamingMixture": ("streams", "StreamingMixtureAnswer"),
}
_TABLES_OF_ROWS = {"rows", "typical", "outliers", "surprising", "documents", "pairs"}
_TABLES_OF_ROWS |= {"activations", "membership", "values"}

MAX_PRINTED = 40  # lines of a table in the terminal

R = TypeVar("R", bound=Result)


@dataclass(frozen=True)
class Table:
    """Written as `name`.csv. The index is a column too if it has a name."""

    name: str
    title: str
    frame: pd.DataFrame
    caption: str = ""
    on_page: bool = True  # False for tables with a line for every row of the data
    leads: bool = False  # whether it comes before the figures, as the first table does
    in_file: bool = True  # False for the page's short form of a table that is written whole

    @property
    def holds_rows(self) -> bool:
        """Whether its lines are rows of the user's data, or stand for them one by one."""
        return self.name in _TABLES_OF_ROWS


@dataclass(frozen=True)
class Figure:
    """`latentia.plot` knows it by `name`. `draw` fills one Axes, and sets no title."""

    name: str
    title: str
    draw: Callable[["Axes"], object]
    caption: str = ""
    size: tuple[float, float] = (5.0, 3.2)  # inches; over 6 wide takes the page's whole width


@dataclass(frozen=True)
class Section:
    """A part of the page with markup of its own, in which users' text is already escaped."""

    title: str
    html: str
    caption: str = ""
    css: str = ""
    script: str = ""


class Answer(Generic[R]):
    """A model fills in the hooks. Each is called only when its output is wanted."""

    title: str  # "Clusters"
    unit: str  # what `posterior_.counts` counts, in the plural: "clusters"
    counted_in = "in the best answer"  # says what `count` counts, after the unit
    shape_units = ("rows", "columns")  # what `shape` counts

    def __init__(self, result: R) -> None:
        self.result = result

    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns that were fitted."""
        raise NotImplementedError

    def count(self) -> int:
        """How many units the best answer has."""
        raise NotImplementedError

    def count_probabilities(self) -> dict[int, float]:
        """The posterior over the number of units, counted as the best answer counts them."""
        return self.result.posterior.count_probabilities

    def is_count_fixed(self) -> bool:
        """Whether the user chose the number of units, which is then no finding."""
        return False

    def about_counts(self) -> str:
        """How the number of units in single draws relates to that of the best answer."""
        return (
            f"A single draw may have small, passing {self.unit} that the best answer does without."
        )

    def described_unit(self) -> str:
        """What the parts of `result.description` are, in the plural."""
        return self.unit

    def part_noun(self) -> str:
        """What tables call the parts that the user can name."""
        return str(self.result.summary.index.name)

    def leading_words(self) -> dict[int, str]:
        """A word or two for each of those parts, if they have any."""
        return {}

    def part_names(self) -> dict[int, str]:
        """The user's names, and for the other parts their leading words."""
        return self.leading_words() | self.result.part_names

    def label(self, part: Hashable) -> str:
        """A part's number, with any name that the user gave it."""
        return label(part, self.result.part_names)

    def named(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A table with the user's names beside the parts' numbers."""
        return with_names(frame, self.part_noun(), self.result.part_names)

    def headline(self) -> str:
        """The answer in a sentence or two of plain words."""
        raise NotImplementedError

    def remarks(self) -> Sequence[str]:
        """What a reader must know besides, printed after the terminal view and on the page."""
        return []

    def details(self) -> dict[str, Any]:
        """The model's own keys of the JSON. Arrays and data frames (as records) are welcome."""
        return {}

    def terminal(self) -> "RenderableType | pd.DataFrame":
        """A screenful at most. Strings are printed as they are, never as markup."""
        return self.result.summary

    def further_views(self) -> list[str | pd.DataFrame]:
        """Tables and sentences that were asked for, to be printed after that view."""
        return []

    def tables(self) -> list[Table]:
        return []

    def figures(self) -> list[Figure]:
        """The main figure first. The posterior over the count and the traces are added."""
        return []

    def exploration(self, with_rows: bool) -> "Exploration | None":
        """What the explorer at the top of the page shows, if the model has one."""
        return None

    def sections(self) -> list[Section]:
        return []

    def files(self) -> dict[str, bytes]:
        """Other files for the output folder, by relative path, such as "features/1.png"."""
        return {}

    def agreement(self) -> str:
        """Whether the chains agreed on the probabilities, in words. Filters have their own."""
        assert self.result.diagnostics is not None
        return describe_agreement(self.result.diagnostics)

    def listed_parts(self) -> Collection[Hashable]:
        """The parts that have a line of their own in the terminal. The verdict names no others."""
        view = self.terminal()
        return (view if isinstance(view, pd.DataFrame) else self.result.summary).index[:MAX_PRINTED]

    def statements(self) -> Statements:
        """What can be relied on, what cannot, and what to do next. Filters have their own."""
        assert self.result.verdict is not None
        return self.result.verdict.statements(self.listed_parts())

    def verdict_lines(self) -> list[tuple[str, str]]:
        """Each statement after its heading, as the terminal and the page show them."""
        return [(heading, worded(text)) for heading, text in self.statements().lines()]

    def verdict(self) -> str:
        """The same in one paragraph."""
        return " ".join(f"{heading}: {text}" for heading, text in self.verdict_lines())

    def in_doubt(self) -> bool | None:
        return self.result.verdict.in_doubt if self.result.verdict else None

    def converged(self) -> bool | None:
        """None for a model that runs no chains."""
        return (self.result.diagnostics or {}).get("converged")


def answer_for(result: Result) -> Answer[Any]:
    module, name = _ANSWERS[result.model]
    if isinstance(result, ChoiceResult):
        module, name = "similarity_choices", "ChoiceAnswer"
    return getattr(import_module(f"latentia.report.answers.{module}"), name)(result)
