"""An option that a message names, as this verb's flag."""

from collections.abc import Mapping, Set

from latentia.core.messages import Option

_RENAMED = {"random_state": "seed", "sample_weight": "weights", "embedder": "embed"}


def as_flag(option: Option, flags: Set[str]) -> str:
    """`sigma=0.1` is --sigma 0.1, if the verb has that flag."""
    name, value, _ = option
    prefix = "--no-" if value is False else "--"
    names = (name, name.removeprefix("n_"), _RENAMED.get(name, name))
    flag = next((f for n in names if (f := prefix + n.replace("_", "-")) in flags), None)
    if flag is None:
        return str(option)
    if value is None or isinstance(value, bool):
        return flag
    if isinstance(value, Mapping):
        value = [f"{key}={item}" for key, item in value.items()]
    if isinstance(value, list | tuple):
        listed = ",".join(map(str, value))
        return f'{flag} "{listed}"'
    return f"{flag} {value}" if str(value).isalnum() else f"{flag} {value!r}"
