"""Messages are written for Python. On the command line they name its options instead."""

import re

_RENAMED = {
    "n_sweeps": "sweeps",
    "n_chains": "chains",
    "n_jobs": "jobs",
    "n_particles": "particles",
    "random_state": "seed",
}
_SETTING = re.compile(r"`(\w+)(?:=([^`]*))?`")
_SUBJECT = re.compile(r"\b([a-z_]+)(?= must be| \(\d+\))")
_ONE_ITEM = re.compile(r"""\[(["'].*["'])\]|\{["'](.*)["']: ["'](.*)["']\}""")


def _value(python: str) -> str:
    """["a"] becomes "a", and {"a": "text"} becomes "a=text"."""
    found = _ONE_ITEM.fullmatch(python)
    return python if not found else found[1] or f'"{found[2]}={found[3]}"'


def in_command_line_terms(message: str, flags: set[str]) -> str:
    """`sigma=0.1` becomes --sigma 0.1, if the verb has that flag."""

    def flag(name: str, prefix: str = "--") -> str | None:
        spellings = (prefix + n.replace("_", "-") for n in (_RENAMED.get(name, name), name))
        return next((spelling for spelling in spellings if spelling in flags), None)

    def setting(found: re.Match[str]) -> str:
        name, value = found.groups()
        if value == "False":
            return flag(name, "--no-") or found[0]
        if not (option := flag(name)):
            return found[0]
        return option if value in (None, "True") else f"{option} {_value(value)}"

    message = _SETTING.sub(setting, message).replace("resume(n_sweeps)", "--sweeps")
    return _SUBJECT.sub(lambda found: flag(found[1]) or found[0], message)
