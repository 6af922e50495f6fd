"""The rows of a stream: where they come from, which were taken before, and when to answer."""

import select
import sys
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

from latentia.core.messages import InputError

Row = tuple[int, dict[str, Any]]  # its line, and its values

MAX_BATCH = 1024
HEAD_ROWS = 32


def _checksum(row: Row, before: int = 0) -> int:
    return zlib.crc32(repr([*row[1].values()]).encode(errors="replace"), before)


@dataclass
class SourcePosition:
    """Enough about the rows that a model has taken to know them when they come again."""

    count: int = 0
    checksum: int = 0  # of them all
    head: list[int] = field(default_factory=list)  # a checksum for each of the first

    def add(self, rows: list[Row]) -> None:
        self.head += map(_checksum, rows[: HEAD_ROWS - len(self.head)])
        self.count += len(rows)
        for row in rows:
            self.checksum = _checksum(row, self.checksum)

    def passed_over(self, rows: Iterator[Row], is_pipe: bool) -> tuple[Iterator[Row], bool]:
        """The rows that are still to be taken, and whether the earlier ones came again.

        A file must begin with them. A pipe may instead bring only new rows.
        """
        held, again = list[Row](), SourcePosition()
        for expected, row in zip(self.head, rows, strict=False):
            held.append(row)
            if _checksum(row) != expected:
                break
        again.add(held)
        if is_pipe and again.head != self.head:
            return chain(held, rows), False
        for row in islice(rows, self.count - len(held) if again.head == self.head else 0):
            again.add([row])
        if again != self:
            raise InputError(
                f"It does not begin with the {self.count:,} rows of the saved run. "
                "Repeat that run's command, or start again in another --out.",
                code="other_source",
            )
        return rows, True


def pipe_has_more() -> bool:
    try:
        return bool(select.select([sys.stdin], [], [], 0)[0])
    except (OSError, ValueError):
        return False


def batches(rows: Iterator[Row], has_more: Callable[[], bool]) -> Iterator[list[Row]]:
    """Rows that are waiting go together, which is faster and changes no result."""
    batch: list[Row] = []
    size = 1
    try:
        for row in rows:
            batch.append(row)
            if len(batch) >= size or not has_more():
                yield batch
                batch, size = [], min(2 * size, MAX_BATCH)
    except InputError:
        if batch:
            yield batch
        raise
    if batch:
        yield batch
