"""Where the ranks' output goes: to the console, to files, to both or nowhere."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import BinaryIO, NamedTuple, TextIO

Streams = dict[int | None, int]  # 1 for output, 2 for errors, 3 for both; by local rank, or for all


def parse_streams(text: str) -> Streams:
    if re.fullmatch("[0-3]", text):
        return {None: int(text)}
    if not re.fullmatch(r"\d+:[0-3](,\d+:[0-3])*", text):
        raise ValueError(f"must be 0 to 3, or that for some ranks, as in 0:1,1:3; not {text!r}")
    return {int(pair[:-2]): int(pair[-1]) for pair in text.split(",")}


def _includes(streams: Streams | None, rank: int, stream: int) -> bool:
    return bool(streams and streams.get(rank, streams.get(None, 0)) & stream)


class LogOptions(NamedTuple):
    folder: str | None
    redirects: Streams | None
    tee: Streams | None
    shown: frozenset[int] | None  # the local ranks that reach the console, if not all

    @property
    def has_files(self) -> bool:
        return any(any(each.values()) for each in (self.redirects, self.tee) if each)


class Logs:
    """Files are laid out as `torchrun`'s: JOB_xxxx/attempt_0/LOCAL_RANK/stdout.log."""

    def __init__(self, options: LogOptions, run_id: str, role: str) -> None:
        self._options, self._role, self._folder = options, role, Path()
        self._followed: list[tuple[BinaryIO, bytes, TextIO]] = []
        if options.has_files:
            if options.folder:
                os.makedirs(options.folder, exist_ok=True)
            prefix = re.sub(r"[^\w.-]", "_", run_id)
            self._folder = Path(tempfile.mkdtemp(prefix=f"{prefix}_", dir=options.folder or None))
            if not options.folder:
                print(f"rushlight: the ranks' logs are in {self._folder}", file=sys.stderr)

    def target(
        self, attempt: int, rank: int, stream: int, cleanup: contextlib.ExitStack
    ) -> BinaryIO | int | None:
        """A rank's `stdout` (stream 1) or `stderr` (stream 2), for `Popen`."""
        options = self._options
        is_shown = not options.shown or rank in options.shown
        is_teed = _includes(options.tee, rank, stream)
        if not is_teed and not _includes(options.redirects, rank, stream):
            return None if is_shown else subprocess.DEVNULL
        name, console = ("stdout", sys.stdout) if stream == 1 else ("stderr", sys.stderr)
        path = self._folder / f"attempt_{attempt}" / str(rank) / f"{name}.log"
        path.parent.mkdir(parents=True, exist_ok=True)
        file = cleanup.enter_context(path.open("ab"))
        if is_teed and is_shown:
            prefix = os.fsencode(f"[{self._role}{rank}]:")
            self._followed.append((cleanup.enter_context(path.open("rb")), prefix, console))
        return file

    def show(self, is_last: bool = False) -> None:
        """Copy the new lines of `--tee` to the console. A progress bar ends its lines in CR."""
        for file, prefix, console in self._followed:
            lines = file.read().splitlines(keepends=True)
            if lines and not lines[-1].endswith((b"\n", b"\r")):
                if is_last:
                    lines[-1] += b"\n"
                else:
                    file.seek(-len(lines.pop()), os.SEEK_CUR)
            with contextlib.suppress(BrokenPipeError):  # the files still get it all
                console.buffer.write(b"".join(prefix + line for line in lines))
                console.buffer.flush()
        if is_last:
            self._followed.clear()
