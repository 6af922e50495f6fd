"""Rules of the source that no linter knows."""

import ast
from pathlib import Path

import latentia

PACKAGE = Path(latentia.__file__).parent


def nodes(kind, *folders):
    for path in (path for folder in folders for path in (PACKAGE / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, kind):
                yield f"{path.relative_to(PACKAGE)}:{node.lineno}", node


def test_every_error_and_notice_has_a_code():
    uncoded = [
        place
        for place, call in nodes(ast.Call, ".")
        if getattr(call.func, "id", None) in ("InputError", "Message")
        and not any(keyword.arg == "code" for keyword in call.keywords)
    ]
    assert not uncoded


def test_reports_files_and_verbs_read_no_private_member():
    private = [
        place
        for place, member in nodes(ast.Attribute, "cli", "report", "store")
        if member.attr.startswith("_")
        and not member.attr.startswith("__")
        and getattr(member.value, "id", None) not in ("self", "cls", "os")
    ]
    assert not private
