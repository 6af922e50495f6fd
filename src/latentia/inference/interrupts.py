"""Ctrl-C between two consistent states, rather than within a step."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def noting_ctrl_c(pressed: threading.Event) -> Iterator[None]:
    """The first Ctrl-C only sets the event; a second one acts as usual."""
    usual = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield
        return

    def note(*_: Any) -> None:
        pressed.set()
        signal.signal(signal.SIGINT, usual)

    signal.signal(signal.SIGINT, note)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """The first Ctrl-C takes effect when the block ends, and a second one at once."""
    pressed = threading.Event()
    with noting_ctrl_c(pressed):
        yield
    if pressed.is_set():
        signal.raise_signal(signal.SIGINT)
