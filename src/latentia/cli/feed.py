"""Feed a filter from a file or a pipe, answer each row, and keep the state safe."""

import json
import math
import os
import re
import time
from collections.abc import Iterator
from typing import Any

import pandas as pd

from latentia.cli.arrivals import Row, Taken, batches, pipe_has_more
from latentia.cli.job import Job, about
from latentia.cli.options import Reading
from latentia.core.messages import InputError, list_names
from latentia.data.column_kinds import uninformative
from latentia.data.readers.rows import read_rows
from latentia.inference.interrupts import uninterrupted

CHECKPOINT_SECONDS = 2.0
CHECKPOINT_SHARE = 0.1  # of the time, at most
_ROW_IN_BATCH = re.compile(r"^Row (\d+ \(index \d+\)|\d+), column")


def _example(features: bool) -> Iterator[Row]:
    from latentia.datasets import make_blocks, make_stream

    if features:
        images = make_blocks(random_state=0)[0]
        table = pd.DataFrame(images.reshape(len(images), -1)).add_prefix("pixel")
    else:
        table = make_stream(random_state=0)[0]
    return enumerate(table.to_dict("records"), start=1)


def _labels(row: dict[str, Any]) -> list[str]:
    """The columns that hold text, or that are named as identifiers are."""
    probe = pd.DataFrame({name: [2.0**k for k in range(16)] for name in [*row, "a measurement"]})
    named = probe.columns[uninformative(probe).get("as identifiers", [])] if len(row) < 1000 else []
    return [name for name, value in row.items() if isinstance(value, str) or name in named]


def _short(value: Any) -> Any:
    return float(f"{value:.6g}") if isinstance(value, float) else value


class Feed:
    def __init__(self, job: Job, reading: Reading, model: Any, *, numbers_only: bool) -> None:
        self.job, self.reading, self.model, self.numbers_only = job, reading, model, numbers_only
        self.taken = vars(model).setdefault("_taken", Taken())
        self.columns = [*getattr(model, "feature_names_in_", ())]
        self.next_checkpoint = 0.0

    def run(self, max_time: float | None) -> None:
        """Whatever ends the stream, what was learned until then is kept."""
        job = self.job
        try:
            self._follow(time.monotonic() + (max_time or math.inf))
        except InputError as error:
            job.quiet, job.json = True, False
            self._finish()
            raise about(job.name, error) from None
        except BrokenPipeError:
            self._save()
            raise
        except KeyboardInterrupt:
            self._finish()
            raise
        self._finish()
        if not self.taken.count:
            raise InputError(f"{job.name}: there are no rows.")

    def _follow(self, deadline: float) -> None:
        job = self.job
        is_pipe = not job.example and not os.path.isfile(job.file)
        rows = (
            _example(self.numbers_only)
            if job.example
            else read_rows(job.file, **self.reading.options())
        )
        if self.taken.count:
            rows, came_again = self.taken.passed_over(rows, is_pipe)
            how = "passing over the rows before it" if came_again else "as the rows here are new"
            job._tell(f"Going on from row {self.taken.count + 1:,}, {how}.")
        for batch in batches(rows, pipe_has_more if job.file == "-" else lambda: not is_pipe):
            self._answer(batch)
            if time.monotonic() >= self.next_checkpoint:
                self._save()
            if time.monotonic() >= deadline:
                job._tell(f"--max-time ended the stream after row {self.taken.count:,}.")
                return

    def _table(self, batch: list[Row]) -> pd.DataFrame:
        first = batch[0][1]
        if not self.columns:
            text = _labels(first) if self.numbers_only else []
            self.columns = [name for name in first if name not in text]
            if not self.columns:
                raise InputError("there are no measurements. For categories, leave out --features.")
            if text:
                self.job._tell(f"Left out, as not being measurements: {list_names(text)}.")
        names = [name for name in self.columns if name in first]
        table = pd.DataFrame([[row[name] for name in names] for _, row in batch], columns=names)
        if self.reading.types:  # so that numbers read as categories stay so
            words = [name for name in names if any(isinstance(v, str) for v in table[name])]
            table = table.astype(dict.fromkeys(words, "category"))
        return table

    def _answer(self, batch: list[Row]) -> None:
        """A refused batch is halved until the row at fault stands alone."""
        table = self._table(batch)
        try:
            with uninterrupted():
                said = self.model.update(table)
                self.taken.add(batch)
                names = ["row", *said.columns]
                lines = zip(
                    (said.index + 1).tolist(), *(said[c].tolist() for c in said), strict=True
                )
                texts = (
                    json.dumps(dict(zip(names, map(_short, line), strict=True))) for line in lines
                )
                print("\n".join(texts), flush=True)
        except InputError as error:
            if len(batch) == 1:
                cause = _ROW_IN_BATCH.sub("column", str(error))
                raise InputError(f"{self.job.name}, line {batch[0][0]}: {cause}") from None
            self._answer(batch[: len(batch) // 2])
            self._answer(batch[len(batch) // 2 :])

    def _save(self) -> None:
        if self.job.checkpoint is not None and self.taken.count:
            began = time.monotonic()
            self.model.save(self.job.checkpoint)
            took = time.monotonic() - began
            self.next_checkpoint = began + max(CHECKPOINT_SECONDS, took / CHECKPOINT_SHARE)

    def _finish(self) -> None:
        if self.taken.count:
            self.model._tell_notices()
            self.job.finish(self.model.set_params(verbose=True), stderr=True)
        elif self.job._folder is not None:
            self.job._folder.abandon()
