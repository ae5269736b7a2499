"""How this process is ending, and telling a launcher that would not notice."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys

_PID_BYTES = 4


def fatal_error() -> str | None:
    """The exception that is ending this process, if any."""
    error = sys.exception()  # `multiprocessing` cleans up while one is still on its way
    if isinstance(error, SystemExit):
        error = error.__context__ if error.code else None
    elif error is None and not hasattr(sys, "ps1"):
        # Test runners also leave errors there, from frames that are not the outermost.
        trace = getattr(sys, "last_traceback", None)
        error = sys.last_value if trace and trace.tb_frame.f_back is None else None
    return None if error is None else f"{type(error).__name__}: {error}".removesuffix(": ")


def end_job_on_early_error() -> None:
    """Abort the job if this rank raises before MPI starts. MPICH's `mpiexec` would wait on."""
    if sys.platform == "linux" and "MPI_LOCALRANKID" in os.environ and "PMI_FD" in os.environ:
        atexit.register(_abort_if_failed)


def _abort_if_failed() -> None:
    mpi = sys.modules.get("mpi4py.MPI")
    if fatal_error() is None or (mpi is not None and mpi.Is_initialized()):
        return
    import socket  # which `import nn` need not load

    with (
        contextlib.suppress(OSError, KeyError, ValueError),
        socket.socket(fileno=os.dup(int(os.environ["PMI_FD"]))) as launcher,
    ):
        # A process that a rank started has the variable too, but another parent.
        owner = launcher.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _PID_BYTES)
        if int.from_bytes(owner, sys.byteorder) == os.getppid():
            sys.stdout.flush()
            launcher.sendall(b"cmd=abort exitcode=1\n")
