"""A mixture's rows on Dask workers: a Dask array or data frame, or a folder of Parquet files.

No row comes to the client. Each partition is a shard. To choose the likelihood and start the
chains, a sample of rows goes once to a single worker.
"""

import os
import pickle
import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from latentia.core.messages import InputError
from latentia.data import tables
from latentia.data.column_kinds import CATEGORY
from latentia.data.no_answer import with_gaps
from latentia.data.plain_columns import plain_columns
from latentia.data.readers.parquet import parquet_dataset, parquet_files
from latentia.data.readers.settings import Settings
from latentia.inference.dask_chains import connect, publish, submit
from latentia.likelihoods.layout import Layout
from latentia.likelihoods.protocol import Rows
from latentia.models.mixture.chain.collapsed import row_cost
from latentia.models.mixture.chain.latent_cells import has_latent_cells
from latentia.models.mixture.chain.restaurant import MixtureModel
from latentia.models.mixture.choice import auto
from latentia.models.mixture.choice.pilot import with_fixed_powers
from latentia.models.mixture.shards.local import Call, on_each_shard
from latentia.models.mixture.shards.tasks import (
    IN_PLACE,
    PILOT_ROWS,
    Position,
    Totals,
    pilot_totals,
)


def is_distributed(X: Any) -> bool:
    return hasattr(X, "__dask_graph__") or isinstance(X, str | os.PathLike)


def _read_parquet(part: Any, schema: Any) -> pd.DataFrame:
    with Settings(name=part.path).parsing("Parquet"):
        return part.to_table(schema=schema).to_pandas()


def _sample(frame: pd.DataFrame, share: float, seed: int) -> pd.DataFrame:
    n = min(len(frame), int(np.ceil(share * len(frame))))
    return frame.iloc[np.sort(np.random.default_rng(seed).choice(len(frame), n, replace=False))]


def _join(names: list[str], *frames: pd.DataFrame) -> pd.DataFrame:
    for name, frame in zip(names, frames, strict=True):
        if not frame.columns.equals(frames[0].columns):
            text = f"{name} does not have the same columns as {names[0]}."
            raise InputError(text, code="different_columns", file=name)
    return pd.concat(frames, ignore_index=True)


def _bind(sample: pd.DataFrame, likelihood: bytes) -> bytes:
    table = with_gaps(tables.as_table(sample))
    choice = auto.bind(pickle.loads(likelihood), table)
    return pickle.dumps(choice._replace(layout=with_fixed_powers(choice.layout, table)))


def _categories(frame: pd.DataFrame, columns: list[int]) -> list[list[Any]]:
    return [tables.distinct_values(tables.category_cells(frame, column)) for column in columns]


def _encode(model: MixtureModel, frame: pd.DataFrame, name: str) -> Rows:
    try:
        return model.layout.encode(model.layout.schema.with_gaps(frame))
    except InputError as error:
        raise error.in_file(name) from None


def _facts(model: MixtureModel, seen: Rows, _: None) -> tuple[None, tuple[bool, float]]:
    return None, (has_latent_cells(model.layout, seen), row_cost(model, seen))


def _run_task(model: MixtureModel, seen: Rows, earlier: Any, message: bytes) -> tuple[Any, bytes]:
    """Positions are kept without rows that are just `seen`, which Dask would count twice."""
    task, arguments = pickle.loads(message)
    at = earlier and earlier[0]
    if isinstance(at, Position) and at.rows is None:
        at = at._replace(rows=seen)
    if task in IN_PLACE:
        at = at.copy(model.layout, seen)
    at, reply = task(model, seen, at, *arguments)
    if isinstance(at, Position) and at.rows is seen:
        at = at._replace(rows=None)  # type: ignore[arg-type]
    return at, pickle.dumps(reply)


class Partitions:
    """The user's table, in pieces on the workers."""

    def __init__(self, X: Any, scheduler: Any) -> None:
        self.client = client = connect(scheduler)
        if isinstance(scheduler, str) or (scheduler is None and not _is_current(client)):
            weakref.finalize(self, client.close)
        if isinstance(X, str | os.PathLike):
            if not (names := parquet_files(folder := Path(X).expanduser().resolve())):
                raise InputError(
                    f"{X} is not a folder of .parquet files. Read other files with latentia.read.",
                    code="not_a_folder",
                    file=str(X),
                )
            dataset = parquet_dataset(folder, Settings(name=str(X)))
            parts = dataset.get_fragments()
            frames = [submit(client, _read_parquet, part, dataset.schema) for part in parts]
        else:
            if len(X.shape) != 2:
                raise InputError(
                    f"Expected rows and columns, not {len(X.shape)} dimensions.", code="not_a_table"
                )
            pieces = (
                X.to_delayed() if hasattr(X, "columns") else X.rechunk({1: -1}).to_delayed()[:, 0]
            )
            frames = [submit(client, pd.DataFrame, piece) for piece in client.compute(list(pieces))]
            names = [f"Partition {p}" for p in range(len(frames))]
        frames = [submit(client, plain_columns, frame) for frame in frames]
        sizes = client.gather([submit(client, len, frame) for frame in frames])
        if not any(sizes):
            raise InputError("The data have no rows.", code="no_rows")
        filled = [piece for piece in zip(names, frames, sizes, strict=True) if piece[2]]
        self.names, self.frames, self.sizes = map(list, zip(*filled, strict=True))
        share = PILOT_ROWS / sum(sizes)
        samples = [submit(client, _sample, frame, share, p) for p, frame in enumerate(self.frames)]
        self.sample = submit(client, _join, self.names, *samples)

    def bind(self, likelihood: Any) -> auto.Choice:
        """Choose and scale the likelihood on the sample, then add the categories that it missed."""
        bound = submit(self.client, _bind, self.sample, pickle.dumps(likelihood)).result()
        choice: auto.Choice = pickle.loads(bound)
        schema = choice.layout.schema
        columns = [j for j in schema.used if schema.kinds[j] == CATEGORY]
        found = self.client.gather(
            [submit(self.client, _categories, f, columns) for f in self.frames]
        )
        levels = dict(schema.levels)
        for j, *each in zip(columns, *found, strict=True):
            cells = pd.Series([level for of_shard in each for level in of_shard], dtype=object)
            levels[j] = tables.distinct_values(cells[~cells.isin(schema.missing_codes.get(j, ()))])
        return choice._replace(layout=Layout(choice.layout.parts, replace(schema, levels=levels)))


def _is_current(client: Any) -> bool:
    try:
        return type(client).current() is client
    except ValueError:
        return False


class DaskShards:
    """`Shards` whose positions are futures. A lost one is made again from the segment's start."""

    def __init__(self, model: MixtureModel, source: Partitions) -> None:
        self._source = source  # which owns the connection
        self.client, self.sizes = source.client, source.sizes
        self.bytes_sent = 0  # messages and replies, both ways
        self.log_base: float | None = None
        self._model = publish(self.client, model)
        self._sample = submit(self.client, _encode, self._model, source.sample, "The sample")
        pieces = zip(source.frames, source.names, strict=True)
        self._seen = [submit(self.client, _encode, self._model, *piece) for piece in pieces]
        facts = on_each_shard(self, _facts)
        self.has_latent = any(latent for latent, _ in facts)
        self.row_cost = float(np.average([cost for _, cost in facts], weights=self.sizes))

    def run(self, task: Callable[..., Any], calls: Sequence[Call]) -> list[tuple[Any, Any]]:
        messages = [pickle.dumps((task, arguments)) for _, _, arguments in calls]
        results = [
            submit(self.client, _run_task, self._model, self._seen[s], at, message)
            for (s, at, _), message in zip(calls, messages, strict=True)
        ]
        replies = self.client.gather([submit(self.client, itemgetter(1), r) for r in results])
        self.bytes_sent += sum(map(len, messages + replies))
        return list(zip(results, map(pickle.loads, replies), strict=True))

    def pilot(self, seed: int, index: int) -> Totals:
        return submit(self.client, pilot_totals, self._model, self._sample, seed, index).result()
