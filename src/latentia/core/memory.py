"""Refuse at once a job that cannot fit, rather than let the system kill it later."""

import psutil

from latentia.core.messages import InputError


def require_memory(n_bytes: float, what: str) -> None:
    """`what` names the job, as in "a Gaussian model of 50,000 columns"."""
    total = psutil.virtual_memory().total
    if n_bytes > total:
        raise InputError(
            f"{what[0].upper()}{what[1:]} would need about {n_bytes / 2**30:,.1f} GB of memory, "
            f"and this machine has {total / 2**30:,.1f} GB.",
            code="too_large",
        )
