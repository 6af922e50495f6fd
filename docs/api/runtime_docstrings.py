"""Give the reference the docstrings that `help()` shows, where the source alone lacks them."""

import inspect
import re

import griffe

SPHINX_ROLE = re.compile(r":\w+:`~?")
SPHINX_VERSION_NOTE = re.compile(r"\n *\.\. version\w+::.*")


class RuntimeDocstrings(griffe.Extension):
    def on_object(self, *, obj: griffe.Object, **_: object) -> None:
        if not (obj.is_class or obj.is_function) or obj.name.startswith("_"):
            return
        if obj.path.startswith("latentia.models."):
            # An estimator's shared entries are filled in on import, and overrides inherit text.
            text = inspect.getdoc(griffe.dynamic_import(obj.path))
        elif obj.path.startswith("sklearn.base.") and obj.docstring:
            # The inherited methods are documented for Sphinx, whose markup Markdown would show.
            text = SPHINX_VERSION_NOTE.sub("", SPHINX_ROLE.sub("`", obj.docstring.value))
        else:
            return
        if text:
            obj.docstring = griffe.Docstring(text, parent=obj, parser="numpy")
