"""Stopping at a deadline or on Ctrl-C, between two consistent states and not within a step."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any


class Halt:
    """Tells the chains to stop after the sweep in hand: at a deadline, or on Ctrl-C."""

    def __init__(self, max_time: float | None) -> None:
        self.deadline = None if max_time is None else time.monotonic() + max_time
        self.interrupt = threading.Event()

    def reason(self) -> str | None:
        if self.interrupt.is_set():
            return "interrupt"
        if self.deadline is not None and time.monotonic() >= self.deadline:
            return "max_time"
        return None


_halt: ContextVar[Halt | None] = ContextVar("halt", default=None)


@contextmanager
def halting(halt: Halt) -> Iterator[None]:
    """Let `out_of_time`, on this thread, answer for this run."""
    token = _halt.set(halt)
    try:
        yield
    finally:
        _halt.reset(token)


def out_of_time() -> bool:
    """Long starts, searches and cross-validations ask this, and then give the best so far."""
    halt = _halt.get()
    return halt is not None and halt.reason() is not None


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
