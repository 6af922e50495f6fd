"""Every public name is in the reference, and its docstring agrees with the code."""

import ast
import doctest
import inspect
import re
from functools import cached_property
from pathlib import Path
from types import FunctionType

import numpy as np
import pytest
from numpydoc.docscrape import NumpyDocString
from numpydoc.validate import validate

import latentia
from latentia.core.messages import Message
from latentia.data.corpus import Corpus
from latentia.datasets.features import FeatureTruth
from latentia.inference.posterior import Posterior
from latentia.models.base import Model
from latentia.priors.beta_process import BetaProcessPosterior
from latentia.results.base import Result

REFERENCE = Path(__file__).resolve().parents[2] / "docs" / "api"
MODULES = (latentia, latentia.priors, latentia.likelihoods, latentia.datasets, latentia.plot)
EXPORTED = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in MODULES
    for name in module.__all__
    if not inspect.ismodule(getattr(module, name))
}
ESTIMATORS = [cls for cls in EXPORTED.values() if isinstance(cls, type) and issubclass(cls, Model)]
# Users are handed these, so their constructors are private. Of the last two, so are the methods.
RETURNED = [latentia.InputError, Posterior, Message, FeatureTruth, BetaProcessPosterior]
RECORDS = [Result, Corpus]

# Of numpydoc's checks, these ask for optional sections, or for a summary below the quotes.
NOT_REQUIRED = {"ES01", "SA01", "EX01", "GL01"}


def is_ours(value):
    return getattr(value, "__module__", "").startswith("latentia")


def members(cls, kinds):
    """The public members that Latentia defines, by the path of the class that defines them."""
    for name in dir(cls):
        owner = next(base for base in cls.__mro__ if name in vars(base))
        if not name.startswith("_") and is_ours(owner) and isinstance(vars(owner)[name], kinds):
            yield f"{owner.__module__}.{owner.__qualname__}.{name}", vars(owner)[name]


CALLABLES = {path: value for path, value in EXPORTED.items() if value not in RETURNED} | {
    path: method
    for cls in [*filter(inspect.isclass, EXPORTED.values()), *RETURNED]
    for path, method in members(cls, FunctionType)
}


def docstring(value):
    assert (text := inspect.getdoc(value)), f"{value.__qualname__} has no docstring"
    return text


def section(value, title):
    return NumpyDocString(docstring(value))[title]


# An override without a docstring inherits one, which the next two tests hold to its signature.
@pytest.mark.parametrize("path", [path for path, value in CALLABLES.items() if value.__doc__])
def test_a_docstring_passes_numpydoc(path):
    excused = set(NOT_REQUIRED)
    if CALLABLES[path] in ESTIMATORS:
        # Their own options are listed before the shared ones, and their text is built on import.
        excused |= {"PR03", "GL02"}
    assert not [error for error in validate(path)["errors"] if error[0] not in excused]


@pytest.mark.parametrize("path", CALLABLES)
def test_the_parameters_and_defaults_are_the_signature_s(path):
    documented = {p.name.lstrip("*"): p.type for p in section(CALLABLES[path], "Parameters")}
    actual = dict(inspect.signature(CALLABLES[path]).parameters)
    actual.pop("self", None)
    assert documented.keys() == actual.keys()
    for name, kind in documented.items():
        if stated := re.search(r", default=(.+)$", kind):
            default = ast.literal_eval(stated[1])
        else:
            default = None if kind.endswith(("optional", "ignored")) else inspect.Parameter.empty
        assert default == actual[name].default, name


@pytest.mark.parametrize("path", [p for p, value in CALLABLES.items() if inspect.isfunction(value)])
def test_returns_are_documented_exactly_where_there_are_any(path):
    returns = inspect.signature(CALLABLES[path]).return_annotation is not None
    assert bool(section(CALLABLES[path], "Returns")) == returns


@pytest.mark.parametrize("cls", RETURNED + RECORDS)
def test_a_returned_object_lists_its_attributes(cls):
    listed = {attribute.name for attribute in section(cls, "Attributes")}
    properties = {path.rpartition(".")[2] for path, _ in members(cls, property | cached_property)}
    assert listed and properties <= listed


def run_examples(value):
    """Returns the names that they leave behind."""
    test = doctest.DocTestParser().get_doctest(docstring(value), {}, value.__name__, None, 0)
    report = []
    failed, attempted = doctest.DocTestRunner(verbose=False).run(
        test, out=report.append, clear_globs=False
    )
    assert attempted and not failed, "".join(report)
    return test.globs


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_an_estimator_s_example_runs_and_gives_the_listed_attributes(estimator):
    model = run_examples(estimator)["model"]
    listed = {attribute.name: attribute.type for attribute in section(estimator, "Attributes")}
    fitted = {name for name in dir(model) if name.endswith("_") and not name.startswith("_")}
    assert fitted <= listed.keys()
    assert listed.keys() - fitted <= {"n_features_in_", "feature_names_in_"}  # if the data had them

    lengths = {}  # a name such as n_rows must mean one number throughout
    for name in fitted:
        if stated := re.search(r"of shape \((.+?),?\)", listed[name]):
            for axis, n in zip(stated[1].split(", "), np.shape(getattr(model, name)), strict=True):
                axis, _, less = axis.partition(" - ")
                n += int(less or 0)
                assert n == (int(axis) if axis.isdigit() else lengths.setdefault(axis, n)), name


@pytest.mark.parametrize(
    "path",
    [p for p, value in CALLABLES.items() if value not in ESTIMATORS and section(value, "Examples")],
)
def test_another_example_runs(path):
    run_examples(CALLABLES[path])


def test_the_reference_has_every_public_name():
    pages = "".join(page.read_text(encoding="utf-8") for page in REFERENCE.glob("*.md"))
    returned = [cls for cls in RETURNED + RECORDS if cls not in EXPORTED.values()]
    paths = {*EXPORTED, *(f"{cls.__module__}.{cls.__name__}" for cls in returned)}
    assert set(re.findall(r"^::: (\S+)", pages, re.MULTILINE)) == paths
