"""The answer as the terminal shows it."""

from dataclasses import dataclass
from typing import IO

import pandas as pd
from rich import box
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from latentia.core.messages import printable, worded
from latentia.report import effects
from latentia.report.answer import MAX_PRINTED, Answer
from latentia.report.description import overview
from latentia.report.words import cell_texts, flat_frame, is_numeric

MAX_ACROSS = 4  # estimates with intervals, in a line
PIPE_WIDTH = 100


@dataclass
class _Harmless:
    """Users' labels may hold escape sequences, which Rich would pass on."""

    inner: RenderableType

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for segment in console.render(self.inner, options):
            yield Segment(printable(segment.text), segment.style)


def _table(frame: pd.DataFrame) -> Table:
    frame = flat_frame(frame)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name, column in frame.items():
        table.add_column(str(name), justify="right" if is_numeric(column) else "left")
    for row in cell_texts(frame.head(MAX_PRINTED)):
        table.add_row(*row)
    if len(frame) > MAX_PRINTED:
        table.caption = f"and {len(frame) - MAX_PRINTED:,} more, which --out writes in full"
    return table


def _described(frame: pd.DataFrame) -> list[RenderableType]:
    """The shorter side goes across, in several tables if it is still too long."""
    if frame.shape[1] > max(len(frame), MAX_ACROSS):
        frame = frame.T.rename_axis(frame.index.name)
    starts = range(0, min(frame.shape[1], MAX_PRINTED), MAX_ACROSS)
    return [part for j in starts for part in (_table(frame.iloc[:, j : j + MAX_ACROSS]), "")]


def _verdict(answer: Answer) -> Table:
    grid = Table.grid(padding=(0, 1))
    grid.add_column(style="green" if answer.in_doubt() is False else "yellow", no_wrap=True)
    for heading, statement in answer.verdict_lines():
        grid.add_row(f"{heading}:", statement)
    return grid


def print_answer(answer: Answer, file: IO[str]) -> None:
    width = None if file.isatty() else PIPE_WIDTH
    console = Console(file=file, width=width, markup=False, emoji=False, highlight=False)
    view = answer.terminal()
    if isinstance(view, pd.DataFrame):
        view = _table(answer.named(view)) if len(view) else ""
    parts: list[RenderableType] = [Text(answer.headline(), style="bold")]
    parts.append(_verdict(answer))
    parts += ["", *([view, ""] if view else [])]
    for further in answer.further_views():
        parts += [further] if isinstance(further, str) else [_table(further), ""]
    if (described := answer.result.description) is not None and len(described):
        parts += _described(overview(described, answer.described_unit(), len(described)))
    if (found := answer.result.effects) is not None and len(found):
        unit = answer.described_unit()
        parts += [
            effects.about(found, unit),
            *_described(effects.overview(found, unit, len(found))),
        ]
    parts += map(worded, answer.remarks())
    with console.capture() as captured:
        for part in parts:
            console.print(_Harmless(part))
    file.write("".join(line.rstrip() + "\n" for line in captured.get().rstrip().splitlines()))
    file.flush()
