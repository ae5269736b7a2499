"""Skips the shell commands that change files, such as `cp last.pt best.pt` or `rm -rf logs`.

Another program is out of the overlay's reach, and not every system can confine it.
"""

from __future__ import annotations

import functools
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Callable
from typing import Any

_PROGRAMS = "rm rmdir unlink mv cp ln rsync scp dd tee truncate del erase rd move copy xcopy ren"
_CHANGES_FILES = re.compile(
    rf"(?:^|[;&|(\n]|\b(?:sudo|xargs|then|do)\s|-exec\s)\s*(?:\S*/)?"
    rf"(?:{_PROGRAMS.replace(' ', '|')})\s|\s-delete\b"
)
_REDIRECTS = re.compile(r">(?![>&=]|\s*(?:/dev/null|nul\b))")
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")


def changes_files(command: Any, is_shell: bool) -> str | None:
    """The command as text, if it looks like one that does."""
    is_text = isinstance(command, (str, bytes, os.PathLike))
    words = list(map(os.fsdecode, [command] if is_text else command))
    if words[1:2] == ["-c"] and words[0].endswith("sh") and len(words) > 2:
        return changes_files(words[2], is_shell=True)
    if is_shell:
        text = " ".join(words)
        bare = _QUOTED.sub("", text)
        return text if _CHANGES_FILES.search(bare) or _REDIRECTS.search(bare) else None
    is_listed = bool(words) and os.path.basename(words[0]) in _PROGRAMS.split()
    return shlex.join(words) if is_listed else None


def skip_file_commands(note: Callable[[str], None]) -> None:
    """Make each command that would change files succeed, and do nothing."""
    system, start = os.system, subprocess.Popen.__init__

    @functools.wraps(system)
    def guarded_system(command: Any) -> int:
        if (text := changes_files(command, is_shell=True)) is None:
            return system(command)
        note(text)
        return 0

    @functools.wraps(start)
    def guarded_start(self: Any, args: Any, *rest: Any, **options: Any) -> None:
        if (text := changes_files(args, options.get("shell", False))) is not None:
            note(text)
            args = [sys.executable, "-I", "-c", ""]
            options |= {"shell": False, "executable": None}
        start(self, args, *rest, **options)

    os.system = guarded_system
    subprocess.Popen.__init__ = guarded_start  # type: ignore[method-assign]
