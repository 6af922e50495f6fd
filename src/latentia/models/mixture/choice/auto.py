"""From the option `likelihood` to a likelihood that is bound to a table, with what to tell."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from latentia.core.messages import Message, Option, list_names
from latentia.core.options import bad_option
from latentia.data import tables
from latentia.data.column_kinds import (
    CATEGORY,
    derived,
)
from latentia.data.schema import LABELS, Schema
from latentia.data.typed_columns import TypedColumns
from latentia.likelihoods.columns import Columns
from latentia.likelihoods.conjugate.bernoulli import Bernoulli
from latentia.likelihoods.conjugate.categorical import Categorical
from latentia.likelihoods.conjugate.diagonal import DiagonalGaussian
from latentia.likelihoods.conjugate.dirichlet_multinomial import DirichletMultinomial
from latentia.likelihoods.conjugate.discrete import Discrete
from latentia.likelihoods.conjugate.gaussian import Gaussian
from latentia.likelihoods.conjugate.multinomial import Multinomial
from latentia.likelihoods.conjugate.poisson import Poisson
from latentia.likelihoods.latent.gaussian import LatentGaussian, LowRankGaussian
from latentia.likelihoods.layout import Layout
from latentia.likelihoods.protocol import Ints, Likelihood
from latentia.likelihoods.registry import BY_NAME
from latentia.models.mixture.choice.copies import originals_of
from latentia.models.mixture.choice.groups import (
    MAX_CORRELATED,
    Groups,
    for_constant,
    group_columns,
    is_measurement,
    may_be_counts,
)
from latentia.models.mixture.choice.pilot import shapes_differ
from latentia.models.mixture.choice.readings import compare_readings

READ_AS = {
    Bernoulli: "yes/no",
    Categorical: "categories",
    Multinomial: "counts",
    DiagonalGaussian: "measurements",
    Poisson: "counts, each at its own rate",
    Discrete: "categories or yes/no",
    DirichletMultinomial: "counts whose shares vary from row to row",
    LatentGaussian: "ordered values",
    LowRankGaussian: "many measurements with a few common factors",
}
_ALTERNATIVES = {
    Multinomial: "poisson",
    DirichletMultinomial: "multinomial",
    LatentGaussian: "gaussian",
    LowRankGaussian: "diagonal",
}


class Choice(NamedTuple):
    likelihood: Likelihood
    layout: Layout
    notices: list[Message]
    originals: Ints | None = None  # see `originals_of`

    def kept_apart(self) -> "Choice":
        return self._replace(layout=self.layout.kept_apart())


def _spaced(choice: Choice, table: tables.Table) -> Choice:
    """Clusters may lie close only if they have one shape."""
    return choice.kept_apart() if shapes_differ(choice.layout, table) else choice


def bind(
    option: Likelihood | str,
    table: tables.Table,
    *,
    is_stream: bool = False,
    n_components: int | None = None,
) -> Choice:
    """The likelihood that the option stands for, bound to the table.

    A stream's table is only its first rows, so columns that are constant or empty so far are kept
    wherever their kind can be known.
    """
    if not isinstance(option, Likelihood) and option not in ("auto", *BY_NAME):
        wanted = f"'auto', {', '.join(map(repr, BY_NAME))} or an object from latentia.likelihoods"
        raise bad_option("likelihood", wanted, option)
    empty = tables.empty_columns(table).tolist() if is_stream else []
    table = _with_zeros(table, empty)
    if option == "auto" and len(empty) == table.shape[1] and not sparse.issparse(table):
        option = Categorical()
    originals = None if is_stream else _originals(option, table)
    whole, table = table, table if originals is None else table.iloc[np.unique(originals)]
    if isinstance(option, Likelihood):
        choice = _spaced(Choice(option, Layout.bind(option, TypedColumns(table)), []), table)
    else:
        choice = _choose(option, table, _schema_of(table, whole), empty, is_stream, n_components)
    likelihood, layout, notices, _ = choice
    if originals is not None:
        n_copies = len(originals) - table.shape[0]
        text = (
            f"Rows that repeat another's measurements: {n_copies:,}. They count in sizes and "
            "profiles, but are no evidence of a cluster."
        )
        notices.append(Message(text, code="copies", rows=n_copies))
    if unseen := {j: [] for j in empty if layout.schema.kinds[j] == CATEGORY}:  # type: ignore[var-annotated]
        layout = Layout(layout.parts, replace(layout.schema, levels=layout.schema.levels | unseen))
    return Choice(likelihood, layout, layout.schema.notices() + notices, originals)


def _originals(option: Likelihood | str, table: tables.Table) -> Ints | None:
    """The classic likelihoods, and those for counts, take every row as it comes."""
    is_latent = isinstance(option, LatentGaussian)
    if sparse.issparse(table) or not (is_latent or option in ("auto", "latent", "low-rank")):
        return None
    schema = Schema.fit(table, LABELS)
    typed, columns = schema.typed(table), schema.used
    originals = originals_of(typed, columns, [j for j in columns if is_measurement(typed[j])])
    if originals is not None and option == "auto" and may_be_counts(typed, columns):
        groups = group_columns(typed, columns, is_stream=False).groups
        return originals if groups.keys() & {LatentGaussian, LowRankGaussian} else None
    return originals


def _with_zeros(table: tables.Table, columns: list[int]) -> tables.Table:
    table = table.copy() if columns else table
    for column in columns:
        if sparse.issparse(table):
            table.data[table.indices == column] = 0.0
        else:
            table.isetitem(column, np.zeros(len(table)))
    return table


def _schema_of(distinct: tables.Table, whole: tables.Table) -> Schema:
    """A column that numbers the rows has holes once the copies are gone."""
    tables.refuse_empty_columns(distinct, range(distinct.shape[1]))
    schema = Schema.fit(distinct, (*LABELS, "constant"))
    if distinct is whole:
        return schema
    return schema.without(Schema.fit(whole, ["identifier"]).left_out, "identifier")


def _choose(
    option: str,
    table: tables.Table,
    schema: Schema,
    empty: list[int],
    is_stream: bool,
    n_components: int | None,
) -> Choice:
    typed = schema.typed(table)
    if option != "auto":
        named = _bind_groups({BY_NAME[option]: schema.used}, typed, schema, is_stream, False)
        return _spaced(named, table)
    if not typed.is_sparse:
        schema = replace(schema, left_out=schema.left_out | dict.fromkeys(empty, "empty"))
    grouping = group_columns(typed, schema.used, is_stream)
    classes = _bind_groups(grouping.groups, typed, schema, is_stream, True)
    if not grouping.items:
        return _spaced(classes, table)
    traits = _bind_groups(grouping.with_thresholds(grouping.items), typed, schema, is_stream, True)
    if shapes_differ(traits.layout, table):
        # Clusters that must lie far apart could not differ in a yes/no answer by a little.
        scales = [j for j in grouping.items if len(np.unique(typed[j].seen)) > 2]
        if not scales:
            return classes.kept_apart()
        traits = _bind_groups(grouping.with_thresholds(scales), typed, schema, is_stream, True)
        classes, traits = classes.kept_apart(), traits.kept_apart()
    prefers_traits, told = compare_readings(classes.layout, traits.layout, table, n_components)
    chosen = traits if prefers_traits else classes
    return chosen._replace(notices=chosen.notices + told)


def _bind_groups(
    groups: Groups, typed: TypedColumns, schema: Schema, is_stream: bool, is_auto: bool
) -> Choice:
    groups, names = dict(groups), schema.names
    # Every cluster would have no variance in some direction, and the largest would gain most by it.
    for likelihood in groups.keys() & {Gaussian, LatentGaussian}:
        measured = [j for j in groups[likelihood] if is_measurement(typed[j])]
        if 1 < len(measured) <= MAX_CORRELATED:
            found = derived(typed.numbers(measured))
            schema = schema.without((measured[j] for j in found), "derived")
            groups[likelihood] = [j for j in groups[likelihood] if j not in schema.left_out]
    notices = _readings(groups, names) if is_auto else []
    if kept := [j for j, why in schema.left_out.items() if is_stream and why == "constant"]:
        chosen = [*groups]
        for j in kept:
            likelihood = for_constant(typed[j], chosen) if is_auto else chosen[0]
            groups[likelihood] = sorted([*groups.get(likelihood, []), j])
        left_out = {j: why for j, why in schema.left_out.items() if j not in kept}
        schema, listed = replace(schema, left_out=left_out), [names[j] for j in kept]
        text = f"Constant in the first {typed.n_rows:,} rows, and kept: {list_names(listed)}."
        notices.append(Message(text, code="constant_so_far", columns=listed))
    parts = {tuple(names[j] for j in group): likelihood() for likelihood, group in groups.items()}
    whole = Columns(parts) if len(parts) > 1 or schema.left_out else next(iter(parts.values()))
    return Choice(whole, Layout.bind(whole, typed, schema), notices)


def _readings(groups: Groups, names: list[Any]) -> list[Message]:
    """What was chosen for which columns, and how to choose otherwise if one name fits them all."""
    other = next((_ALTERNATIVES[used] for used in groups if used in _ALTERNATIVES), "categorical")
    advice = [" To choose otherwise, name one, as in ", Option("likelihood", other), "."]
    notices = []
    for likelihood, group in groups.items():
        listed, name = [names[j] for j in group], likelihood.__name__
        is_whole = len(group) == len(names) > 1
        which = f"all {len(group):,} columns" if is_whole else list_names(listed)
        parts = [f"Read as {READ_AS[likelihood]} ({name}): {which}.", *advice * (len(groups) == 1)]
        notices.append(Message(*parts, code="read_as", likelihood=name, columns=listed))
    return notices
