"""The manual's code runs, and its page of public names is complete."""

import re
from pathlib import Path

import pytest

import latentia

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
CODE = {page.name: BLOCK.findall(page.read_text(encoding="utf-8")) for page in PAGES}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("page", [name for name, blocks in CODE.items() if blocks])
def test_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in CODE[page]:
        exec(compile(block, page, "exec"), names)
    assert len(names) > 1


def test_every_public_name_is_listed():
    listed = set(re.findall(r"\w+", (ROOT / "docs" / "api.md").read_text(encoding="utf-8")))
    modules = (latentia, latentia.priors, latentia.likelihoods, latentia.datasets, latentia.plot)
    public = [getattr(module, name) for module in modules for name in module.__all__]
    names = {name for module in modules for name in module.__all__}
    for cls in public:
        for base in getattr(cls, "__mro__", ()):
            if base.__module__.startswith("latentia"):
                methods = (name for name, value in vars(base).items() if callable(value))
                names |= {name for name in methods if not name.startswith(("_", "set_"))}
    assert names <= listed, sorted(names - listed)
