"""Asks Linux to refuse writes outside some folders, also by C code and by other programs.

This is Landlock, which needs no privileges: https://docs.kernel.org/userspace-api/landlock.html
"""

import ctypes
import os
import struct
import sys
from collections.abc import Sequence

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION, _PATH_BENEATH, _NO_NEW_PRIVILEGES = 1, 1, 38
_FIRST_WITH_TRUNCATE = 3  # Linux 6.2
# Write a file; remove a folder or a file; make a file or a link; move across folders; truncate.
_CHANGES = sum(1 << bit for bit in (1, 4, 5, 8, 12, 13, 14))


def confine(writable: Sequence[str]) -> bool:
    """Restrict this thread and all that it starts, for good. Returns whether that worked."""
    if sys.platform != "linux":
        return False
    libc, word = ctypes.CDLL(None), ctypes.c_long
    if (
        libc.syscall(word(_CREATE_RULESET), None, word(0), word(_ASK_VERSION))
        < _FIRST_WITH_TRUNCATE
    ):
        return False
    handled = struct.pack("=Q", _CHANGES)
    rules = libc.syscall(word(_CREATE_RULESET), handled, word(len(handled)), word(0))
    if rules < 0:
        return False
    try:
        for folder in filter(os.path.isdir, writable):
            descriptor = os.open(folder, os.O_PATH)
            rule = struct.pack("=Qi", _CHANGES, descriptor)
            failed = libc.syscall(word(_ADD_RULE), word(rules), word(_PATH_BENEATH), rule, word(0))
            os.close(descriptor)
            if failed:
                return False
        libc.prctl(_NO_NEW_PRIVILEGES, word(1), word(0), word(0), word(0))
        return not libc.syscall(word(_RESTRICT_SELF), word(rules), word(0))
    finally:
        os.close(rules)
