"""Feed a filter from a file or a pipe, answer each row, and keep the state safe."""

import json
import math
import os
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import pandas as pd

from latentia.cli.arrivals import Row, SourcePosition, batches, pipe_has_more
from latentia.cli.job import Job
from latentia.cli.options import Reading
from latentia.core.atomic import going_on_without
from latentia.core.messages import InputError, list_names
from latentia.data.readers.rows import read_rows
from latentia.inference.halting import uninterrupted

CHECKPOINT_SECONDS = 2.0
CHECKPOINT_SHARE = 0.1  # of the time, at most


def _example(features: bool) -> Iterator[Row]:
    from latentia.datasets import make_blocks, make_stream

    if features:
        images = make_blocks(random_state=0)[0]
        table = pd.DataFrame(images.reshape(len(images), -1)).add_prefix("pixel")
    else:
        table = make_stream(random_state=0)[0]
    return enumerate(table.to_dict("records"), start=1)


def _short(value: Any) -> Any:
    return float(f"{value:.6g}") if isinstance(value, float) else value


class Feed:
    def __init__(self, job: Job, reading: Reading, model: Any, *, numbers_only: bool) -> None:
        self.job, self.reading, self.model, self.numbers_only = job, reading, model, numbers_only
        self.taken = SourcePosition(**getattr(model, "source_position_", None) or {})
        self.columns = [*model.result().schema.names] if self.taken.count else []
        self.next_checkpoint = 0.0

    def run(self, max_time: float | None) -> None:
        """Whatever ends the stream, what was learned until then is kept."""
        job = self.job
        try:
            self._follow(time.monotonic() + (max_time or math.inf))
        except InputError as error:
            job.quiet, job.json = True, False
            self._finish(is_cut=True)
            raise error.in_file(job.name) from None
        except BrokenPipeError:
            self._save()
            raise
        except KeyboardInterrupt:
            self._finish(is_cut=True)
            raise
        self._finish()
        if not self.taken.count:
            raise InputError(f"{job.name}: there are no rows.", code="no_rows", file=job.name)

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
            job.tell(f"Going on from row {self.taken.count + 1:,}, {how}.")
        for batch in batches(rows, pipe_has_more if job.file == "-" else lambda: not is_pipe):
            self._answer(batch)
            if time.monotonic() >= self.next_checkpoint:
                self._save()
            if time.monotonic() >= deadline:
                job.tell(f"--max-time ended the stream after row {self.taken.count:,}.")
                return

    def _table(self, batch: list[Row]) -> pd.DataFrame:
        first = batch[0][1]
        if not self.columns:
            self.columns = self._measurements(first) if self.numbers_only else list(first)
        names = [name for name in self.columns if name in first]
        table = pd.DataFrame([[row[name] for name in names] for _, row in batch], columns=names)
        if self.reading.types:  # so that numbers read as categories stay so
            words = [name for name in names if any(isinstance(v, str) for v in table[name])]
            table = table.astype(dict.fromkeys(words, "category"))
            stated = self.reading.options()["types"]
            table.attrs["kinds"] = {name: kind for name, kind in stated.items() if kind != "text"}
        return table

    def _measurements(self, row: dict[str, Any]) -> list[str]:
        text = [name for name, value in row.items() if isinstance(value, str)]
        if len(text) == len(row):
            cause = "there are no measurements. For categories, leave out --features."
            raise InputError(cause, code="no_columns")
        if text:
            self.job.tell(f"Left out, as not being measurements: {list_names(text)}.")
        return [name for name in row if name not in text]

    def _answer(self, batch: list[Row]) -> None:
        """A refused batch is halved until the row at fault stands alone."""
        table = self._table(batch)
        try:
            with uninterrupted():
                said = self.model.update(table)
                self.taken.add(batch)
                self.model.source_position_ = asdict(self.taken)
                columns = {"row": (said.index + 1).tolist()} | said.to_dict("list")
                for line in zip(*columns.values(), strict=True):
                    print(json.dumps(dict(zip(columns, map(_short, line), strict=True))))
                sys.stdout.flush()
        except InputError as error:
            if error.code == "bad_option":
                raise
            if len(batch) == 1:
                raise self._on_line(error, batch[0][0]) from None
            self._answer(batch[: len(batch) // 2])
            self._answer(batch[len(batch) // 2 :])

    def _on_line(self, error: InputError, line: int) -> InputError:
        """The line of the file takes the place of the row of the batch."""
        name, fields = self.job.name, {k: v for k, v in error.fields.items() if k != "row"}
        is_cell = "cause" in fields
        cause = [f"column {fields['column']!r} ", fields["cause"]] if is_cell else [error.message]
        fields |= {"file": name, "line": line}
        return InputError(f"{name}, line {line}: ", *cause, code=error.code, **fields)

    def _save(self) -> None:
        if self.job.checkpoint is not None and self.taken.count:
            began = time.monotonic()
            with going_on_without(self.job.checkpoint):
                self.model.save(self.job.checkpoint)
            took = time.monotonic() - began
            self.next_checkpoint = began + max(CHECKPOINT_SECONDS, took / CHECKPOINT_SHARE)

    def _finish(self, is_cut: bool = False) -> None:
        if not self.taken.count:
            return self.job.abandon()
        if self.model.n_rows_seen_ < self.model.n_initial:  # the model still holds them back
            for notice in self.model.notices_:
                self.job.tell(notice)
        return self.job.finish(self.model.set_params(verbose=True), is_cut=is_cut, stderr=True)
