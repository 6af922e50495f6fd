"""Signs of life on a terminal, for work that turns out to take long."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

QUIET_SECONDS = 1.0


@contextmanager
def busy(doing: str, verbose: bool) -> Iterator[None]:
    """After a second, show what is being done and for how long."""
    from rich.console import Console
    from rich.live import Live

    console, began = Console(stderr=True), time.monotonic()
    if not verbose or not console.is_terminal:
        yield
        return

    def line() -> Any:
        seconds = time.monotonic() - began
        return f"{doing}... {seconds:.0f} s" if seconds >= QUIET_SECONDS else ""

    with Live(console=console, transient=True, redirect_stdout=False, get_renderable=line):
        yield
