"""Text that comes with Python: the docstrings of its standard library."""

import re
import sysconfig
from pathlib import Path

import pandas as pd

from latentia.core.messages import InputError

_SUBJECTS = """
    _pydatetime _pydecimal _pyio argparse asyncio calendar codecs configparser datetime difflib
    doctest email ftplib http imaplib inspect ipaddress logging mailbox pathlib pdb smtplib socket
    ssl statistics subprocess tarfile threading turtle unittest urllib xml zipfile
"""
_DEFINITION = re.compile(r'^ *(?:async )?(?:def|class) (\w+)[^"]*?:\n +r?"""(.*?)"""', re.M | re.S)
_CODE_SAMPLE = re.compile(r"^ *>>>.*(\n *\S.*)*", re.M)
MIN_WORDS = 25


def load_docstrings() -> pd.Series:
    """Load real text: the longer docstrings of some thirty modules of Python's standard library.

    They are read from your own Python, and so vary with its version.

    Returns
    -------
    Series of str of shape (n_documents,)
        The texts, each named by its module and its function or class, as in "module.name".
    """
    library = Path(sysconfig.get_path("stdlib"))
    names, texts = [], []
    for subject in _SUBJECTS.split():
        for path in sorted([*library.glob(f"{subject}.py"), *library.glob(f"{subject}/*.py")]):
            for name, docstring in _DEFINITION.findall(path.read_text("utf-8", errors="replace")):
                if len(words := _CODE_SAMPLE.sub("", docstring).split()) >= MIN_WORDS:
                    names.append(f"{subject.removeprefix('_py')}.{name}")
                    texts.append(" ".join(words))
    if not texts:
        raise InputError(
            f"The example needs the standard library's sources; {library} has none.",
            code="no_example",
        )
    return pd.Series(texts, index=names, name="docstring").drop_duplicates()
