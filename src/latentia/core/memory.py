"""Refuse at once a job that cannot fit, rather than let the system kill it later."""

from functools import cache

import psutil

from latentia.core.messages import InputError


@cache
def _total_memory() -> int:
    return int(psutil.virtual_memory().total)


def require_memory(n_bytes: float, what: str) -> None:
    """`what` names the job, as in "a Gaussian model of 50,000 columns"."""
    total = _total_memory()
    if n_bytes > total:
        raise InputError(
            f"{what[0].upper()}{what[1:]} would need about {n_bytes / 2**30:,.1f} GB of memory, "
            f"and this machine has {total / 2**30:,.1f} GB.",
            code="too_large",
        )
