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
from latentia.report.answer import Answer
from latentia.report.description import overview
from latentia.report.words import cell_texts, flat_frame, is_numeric

MAX_ROWS = 40
MAX_DESCRIBED = 8  # parts, each a column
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
    for row in cell_texts(frame.head(MAX_ROWS)):
        table.add_row(*row)
    if len(frame) > MAX_ROWS:
        table.caption = f"and {len(frame) - MAX_ROWS:,} more, which --out writes in full"
    return table


def print_answer(answer: Answer, file: IO[str]) -> None:
    width = None if file.isatty() else PIPE_WIDTH
    console = Console(file=file, width=width, markup=False, emoji=False, highlight=False)
    view = answer.terminal()
    if isinstance(view, pd.DataFrame):
        view = _table(view) if len(view) else ""
    parts: list[RenderableType] = [Text(answer.headline(), style="bold")]
    if verdict := answer.verdict():
        parts.append(Text(verdict, style="yellow" if answer.in_doubt() else "green"))
    parts += ["", *([view, ""] if view else [])]
    if (described := answer.result.description) is not None and len(described):
        parts += [_table(overview(described, answer.described_unit(), MAX_DESCRIBED)), ""]
    parts += map(worded, answer.remarks())
    parts.append(Text(answer.agreement(), style="dim"))
    with console.capture() as captured:
        for part in parts:
            console.print(_Harmless(part))
    file.write("".join(line.rstrip() + "\n" for line in captured.get().splitlines()))
    file.flush()
