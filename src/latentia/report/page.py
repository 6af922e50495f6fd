"""The report: one HTML file that needs nothing else, and its short form for notebooks."""

import base64
import os
from dataclasses import dataclass
from functools import cache
from html import escape
from types import ModuleType
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from latentia import __version__
from latentia.core.atomic import replacing
from latentia.core.messages import printable, worded
from latentia.core.seal import sealed
from latentia.report import description, effects, explorer
from latentia.report.answer import Answer, Figure, Section, Table, answer_for
from latentia.report.figures import sampling_figures, svg
from latentia.report.methods import methods_of
from latentia.report.words import cell_texts, flat_frame, is_numeric, number_text
from latentia.results.base import Result

MAX_ROWS, MAX_COLUMNS, NOTEBOOK_ROWS = 200, 40, 20
MAX_SHOWN_VALUES = 6  # of a hyperparameter that is a vector
WIDE_INCHES, PROSE_LENGTH = 6.0, 24


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("latentia.report", "assets"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    return templates


def render(template: str, **values: Any) -> str:
    """Fill a template from `assets`. Values are escaped."""
    return _templates().get_template(template).render(**values)


def _style(column: pd.Series, texts: list[str]) -> str:
    if is_numeric(column):
        return "number"
    return "prose" if any(len(text) > PROSE_LENGTH for text in texts) else "label"


def _grid(frame: pd.DataFrame, max_rows: int = MAX_ROWS) -> dict[str, Any]:
    frame = flat_frame(frame)
    shown = frame.iloc[:max_rows, :MAX_COLUMNS]
    rows = cell_texts(shown)
    cuts = zip(shown.shape, frame.shape, ("rows", "columns"), strict=True)
    cut = " and ".join(f"{kept} of {whole:,} {what}" for kept, whole, what in cuts if kept < whole)
    return {
        "names": [str(name) for name in shown.columns],
        "styles": [
            _style(column, [row[j] for row in rows]) for j, (_, column) in enumerate(shown.items())
        ],
        "rows": rows,
        "cut": cut and f"The first {cut}.",
    }


def _picture(figure: Figure) -> dict[str, Any]:
    return {
        "title": figure.title,
        "caption": figure.caption,
        "source": "data:image/svg+xml;base64," + base64.b64encode(svg(figure)).decode(),
        "width": round(96 * figure.size[0]),
        "height": round(96 * figure.size[1]),
        "wide": figure.size[0] > WIDE_INCHES,
    }


def _likely_counts(answer: Answer) -> str:
    """The central 90% of the posterior over the count."""
    counts, mass = zip(*sorted(answer.count_probabilities().items()), strict=True)
    low, high = (counts[i] for i in np.searchsorted(np.cumsum(mass), [0.05, 0.95]))
    return f"{low:,}" if low == high else f"{low:,}–{high:,}"


def _hyperparameters(result: Result) -> pd.DataFrame:
    rows = []
    for name, values in result.posterior.hyperparameters.items():
        columns = values.reshape(len(values), -1).T
        for i, draws in enumerate(columns if len(columns) <= MAX_SHOWN_VALUES else []):
            low, middle, high = map(number_text, np.quantile(draws, [0.05, 0.5, 0.95]))
            spread = "fixed" if np.ptp(draws) == 0 else f"{low} to {high}"
            rows.append((name if values.ndim == 1 else f"{name}[{i}]", middle, spread))
    return pd.DataFrame(rows, columns=["hyperparameter", "median", "middle 90% of draws"])


def _findings(answer: Answer) -> list[tuple[ModuleType, pd.DataFrame]]:
    """What `describe` and `effects` found, each with the module that shows it."""
    pairs = (description, answer.result.description), (effects, answer.result.effects)
    return [(module, found) for module, found in pairs if found is not None]


def all_tables(answer: Answer) -> list[Table]:
    """The answer's tables, with any findings after the first."""
    tables, unit, names = answer.tables(), answer.described_unit(), answer.part_names()
    more = [t for module, found in _findings(answer) for t in module.tables(found, unit, names)]
    return [*tables[:1], *more, *tables[1:]]


def all_figures(answer: Answer) -> list[Figure]:
    figures, unit, names = answer.figures(), answer.described_unit(), answer.part_names()
    more = [f for module, found in _findings(answer) for f in module.figures(found, unit, names)]
    return [*figures[:1], *more, *figures[1:]]


def _explorer_section(answer: Answer, with_rows: bool) -> Section | None:
    if (exploration := answer.exploration(with_rows and answer.result.has_data)) is None:
        return None
    html = render("explorer.html", exploration=exploration, payload=explorer.payload(exploration))
    script = explorer.library() + render("explorer.js")
    return Section("Explore", html, explorer.caption(exploration), render("explorer.css"), script)


def page_html(answer: Answer, source: str | None = None, *, with_rows: bool = True) -> bytes:
    result = answer.result
    n_rows, n_columns = answer.shape()
    row_unit, column_unit = answer.shape_units
    unit = answer.unit.removesuffix("s") if answer.count() == 1 else answer.unit
    is_fixed = answer.is_count_fixed()
    is_learned = not is_fixed and answer.converged() is not False
    likely = _likely_counts(answer) if is_learned else None
    facts = [
        (f"{answer.count():,}", f"{unit}, as asked" if is_fixed else f"{unit} {answer.counted_in}"),
        *[(likely, "in 90% of the posterior")] * is_learned,
        (f"{n_rows:,}", row_unit),
        (f"{n_columns:,}", column_unit),
    ]
    tables = [table for table in all_tables(answer) if table.on_page and len(table.frame)]
    tables = [table for table in tables if with_rows or not table.holds_rows]
    html = render(
        "page.html",
        answer=answer,
        source=source,
        facts=facts if row_unit != column_unit else facts[:-1],
        about_counts=answer.about_counts() if likely not in (None, facts[0][0]) else "",
        remarks=[*map(worded, answer.remarks())],
        notices=[*map(worded, result.notices)],
        explorer=_explorer_section(answer, with_rows),
        sections=answer.sections(),
        tables=[(table, _grid(answer.named(table.frame))) for table in tables],
        figures=[*map(_picture, all_figures(answer))],
        sampling_figures=[
            *(_picture(f) for f in sampling_figures(answer) if not (is_fixed and f.name == "count"))
        ],
        hyperparameters=_grid(_hyperparameters(result)),
        methods=methods_of(answer),
        model_name=result.model,
        version=__version__,
    )
    return sealed(printable(html).encode(errors="replace"))


def write_report(result: Result, path: str | os.PathLike[str]) -> None:
    html = page_html(answer_for(result))
    with replacing(path) as file:
        file.write(html)


def notebook_html(result: Result) -> str:
    """The headline and the summary, in the notebook's own colours."""
    answer = answer_for(result)
    summary = _grid(answer.named(result.summary), NOTEBOOK_ROWS)
    return printable(render("notebook.html", answer=answer, summary=summary, name=result.model))


@dataclass(frozen=True, repr=False)
class NotebookExplorer:
    """The explorer, in a frame of its own, which keeps its script apart from the notebook's."""

    page: str

    def _repr_html_(self) -> str:
        return (
            f'<iframe title="Explorer" sandbox="allow-scripts" srcdoc="{escape(self.page)}" '
            'style="width: 100%; height: 1080px; border: 0"></iframe>'
        )


def notebook_explorer(result: Result) -> NotebookExplorer:
    section = _explorer_section(answer_for(result), with_rows=True)
    return NotebookExplorer(printable(render("explorer_alone.html", section=section)))
