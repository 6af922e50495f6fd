"""The folder that --out names. A ledger of checksums tells our files from anyone else's."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import filelock

from latentia.core.atomic import UNFINISHED, replacing
from latentia.core.messages import InputError, Option, tell
from latentia.core.seal import is_sealed

RESULT, REPORT, MODEL, CHECKPOINT = "result.json", "report.html", "model.npz", "checkpoint.npz"
LEDGER, LOCK = ".latentia.json", ".latentia.lock"
DISPLACED = f"{UNFINISHED}displaced"  # another run's checkpoint, until this run has results

Origin = dict[str, str]  # fingerprints of a run's question, its data and each option


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_report(path: Path) -> bool:
    """Whether this is a report that no one has edited, by its own checksum or by the ledger's."""
    if not path.is_file():
        return False
    return is_sealed(path.read_bytes()) or _checksum(path) in _ledger(path.parent)[0].get(
        REPORT, ()
    )


def is_unchanged(path: Path) -> bool:
    """Whether a run wrote this file into its folder, and no one has edited it since."""
    return path.is_file() and _checksum(path) in _ledger(path.parent)[0].get(path.name, ())


def _ledger(folder: Path) -> tuple[dict[str, list[str]], dict[str, Origin]]:
    """The checksums that we wrote under each name, and the model's and checkpoint's origins."""
    try:
        ledger = json.loads((folder / LEDGER).read_bytes())
        return dict(ledger["files"]), dict(ledger["origins"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return {}, {}


def check_writable(folder: Path) -> None:
    """Or, if it does not exist yet, that it could be made."""
    try:
        nearest = next(p for p in (folder, *folder.absolute().parents) if os.path.lexists(p))
        if not nearest.is_dir():
            raise InputError(f"--out needs a folder, and {nearest} is not one.", code="bad_out")
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"--out {folder}: {error.strerror}.", code="bad_out") from None


class OutputFolder:
    """Only one run at a time may hold it."""

    def __init__(self, path: Path) -> None:
        self.path = Path(os.path.expanduser(path))
        self._files: dict[str, list[str]] = {}  # name -> checksums that we wrote under it
        self._origins: dict[str, Origin] = {}  # of the model and of the checkpoint
        self._displaced: Origin | None = None
        check_writable(self.path)
        self._is_new = not self.path.exists()
        self._lock = filelock.FileLock(self.path / LOCK, thread_local=False)

    def claim(self) -> None:
        """Make the folder, and hold it until `release`. A kill lets go of it too."""
        if self._lock.is_locked:
            return
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock.acquire(blocking=False)
            self._files, self._origins = _ledger(self.path)
            foreign = [n for n in (RESULT, REPORT, MODEL, CHECKPOINT) if not self._is_free(n)]
        except filelock.Timeout:
            cause = f"Another run is writing to {self.path}. Wait for it, or choose another --out."
            raise InputError(cause, code="folder_in_use") from None
        except OSError as error:
            raise InputError(f"--out {self.path}: {error.strerror}.", code="bad_out") from None
        if foreign:
            raise InputError(
                f"{self.path / foreign[0]} was not written by Latentia, or has been changed since. "
                "Move it, or choose another --out.",
                code="foreign_file",
            )

    def release(self) -> None:
        """A folder that was made for a run that wrote nothing is removed."""
        if not self._lock.is_locked:
            return
        is_unused = self._is_new and {*os.listdir(self.path)} <= {LOCK}
        self._lock.release()
        if is_unused:
            with suppress(OSError):
                (self.path / LOCK).unlink(missing_ok=True)
                self.path.rmdir()

    def _write_ledger(self) -> None:
        ledger: dict[str, Any] = {"files": self._files, "origins": self._origins}
        with replacing(self.path / LEDGER) as file:
            file.write(json.dumps(ledger, indent=1).encode())

    def _is_ours(self, name: str) -> bool:
        path = self.path / name
        inside = path.resolve().is_relative_to(self.path.resolve())
        if path.is_symlink() or not path.is_file() or not inside:
            return False
        if name == CHECKPOINT:  # it changes too often for a checksum
            return name in self._origins
        if name == REPORT:  # `latentia report` may have drawn it again
            return is_report(path)
        return name in self._files and _checksum(path) in self._files[name]

    def _is_free(self, name: str) -> bool:
        folders = [self.path / parent for parent in Path(name).parents]
        if any(os.path.lexists(folder) and not folder.is_dir() for folder in folders):
            return False
        return not os.path.lexists(self.path / name) or self._is_ours(name)

    def has_checkpoint(self) -> bool:
        return self._is_ours(CHECKPOINT)

    def has_results(self) -> bool:
        return self._is_ours(MODEL)

    def refuse_to_replace_a_stream(self) -> None:
        """A stream's saved state may be all that is left of its rows."""
        for name in (CHECKPOINT, MODEL):
            question = self._origins.get(name, {}).get("question", "")
            if question.startswith("Streaming") and self._is_ours(name):
                raise InputError(
                    f"{self.path / name} holds what a stream has learned, from rows that may not "
                    "come again. Go on with latentia stream --resume, choose another --out, or "
                    "delete that file.",
                    code="saved_stream",
                )

    def has_checkpoint_of(self, origin: Origin) -> bool:
        return self.has_checkpoint() and self._origins[CHECKPOINT] == origin

    def saved_run(self, origin: Origin) -> Path | None:
        """The file to resume from. It is an error if its data or options were different."""
        latest = CHECKPOINT if CHECKPOINT in self._origins else MODEL
        before = self._origins.get(latest, origin)
        # A later release may have more options, but it must know the question and the data.
        shared = [what for what in origin if what in before or what in ("question", "data")]
        if changed := [what for what in shared if before.get(what) != origin[what]]:
            what = {"question": "the question", "data": "the data"}.get(changed[0])
            raise InputError(
                f"The run in {self.path} cannot be resumed, for ",
                what or Option(changed[0]),
                " changed. Repeat its command, or start again in another --out.",
                code="changed_run",
            )
        usable = [n for n in (CHECKPOINT, MODEL) if self._origins.get(n) == before]
        return next((self.path / name for name in usable if self._is_ours(name)), None)

    def begin(self, origin: Origin, *, keep_checkpoint: bool) -> None:
        for leftover in self.path.glob(f"{UNFINISHED}*"):
            shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
        if self.has_checkpoint() and not keep_checkpoint:
            self._displaced = self._origins[CHECKPOINT]
            os.replace(self.path / CHECKPOINT, self.path / DISPLACED)
        self._origins[CHECKPOINT] = origin
        self._write_ledger()

    def abandon(self) -> None:
        """Undo `begin`, for a run that was refused before it saved anything."""
        if self.has_checkpoint():
            return
        self._origins.pop(CHECKPOINT, None)
        if self._displaced is not None:
            self._origins[CHECKPOINT] = self._displaced
            os.replace(self.path / DISPLACED, self.path / CHECKPOINT)
        if self._files or self._origins:
            self._write_ledger()
            return
        (self.path / LEDGER).unlink(missing_ok=True)

    @contextmanager
    def publishing(self, origin: Origin) -> Iterator[Path]:
        """A folder to fill. Its files replace the earlier results only when all are written."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=UNFINISHED, dir=self.path) as draft:
                yield Path(draft)
                self._publish(Path(draft), origin)
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(self.path)) from None

    def amend(self, name: str, write: Callable[[Path], None]) -> None:
        """Write one of the results again, so that later runs still know it for their own."""
        self.claim()
        try:
            with tempfile.TemporaryDirectory(prefix=UNFINISHED, dir=self.path) as draft:
                write(fresh := Path(draft, name))
                self._files[name] = [*self._files.get(name, []), _checksum(fresh)]
                self._write_ledger()
                os.replace(fresh, self.path / name)
        finally:
            self.release()

    def _publish(self, draft: Path, origin: Origin) -> None:
        written = sorted(path for path in draft.rglob("*") if path.is_file())
        moves = {self._free_name(path.relative_to(draft)): path for path in written}
        fresh = {name: [_checksum(path)] for name, path in moves.items()}
        stale = [n for n in (*self._files, CHECKPOINT) if n not in moves and self._is_ours(n)]
        # A kill between the moves leaves some of each run, so the ledger first owns up to both.
        self._files |= {name: self._files.get(name, []) + sums for name, sums in fresh.items()}
        self._origins.pop(MODEL, None)
        self._write_ledger()
        for name, path in moves.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            os.replace(path, self.path / name)
        for name in stale:
            (self.path / name).unlink()
        (self.path / DISPLACED).unlink(missing_ok=True)
        self._files, self._origins = fresh, {MODEL: origin}
        self._write_ledger()

    def _free_name(self, wanted: Path) -> str:
        """Which tables there will be is not known before the fit, so a clash is stepped around."""
        name = wanted.as_posix()
        if self._is_free(name):
            return name
        first, *rest = wanted.parts
        others = (Path(f"{Path(first).stem}-{n}{Path(first).suffix}", *rest) for n in count(2))
        other = next(path.as_posix() for path in others if self._is_free(path.as_posix()))
        tell(f"{self.path / name} is not Latentia's to replace, so {other} was written instead.")
        return other
