"""The process of a dry run: `python -m rushlight._tools.plan STEPS VALUES HOW PROGRAM [ARGS]`.

VALUES is `fake` or `real`, and HOW is `-m` or `--`.
"""

from __future__ import annotations

import contextlib
import json
import multiprocessing
import os
import runpy
import sys
import threading
import traceback
from typing import NoReturn

from rushlight._tools.plan import files
from rushlight._tools.plan.dry_run import DryRun
from rushlight._tools.plan.landlock import confine
from rushlight._tools.plan.locations import is_library_file
from rushlight._tools.plan.summary import summary

_FOLDER = os.path.dirname(__file__)


def _run_program(how: str, program: str, arguments: list[str]) -> None:
    sys.argv = [program, *arguments]
    if how == "-m":
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    elif program == "-":
        exec(compile(sys.stdin.read(), "<stdin>", "exec"), {"__name__": "__main__"})
    else:
        if not sys.flags.safe_path:
            sys.path[0] = os.path.dirname(os.path.realpath(program))
        runpy.run_path(os.path.abspath(program), run_name="__main__")


def _show(error: BaseException) -> None:
    """The traceback, from the program's first line on and without the dry run's own frames."""
    report = traceback.TracebackException.from_exception(error)
    frames = [each for each in report.stack if os.path.dirname(each.filename) != _FOLDER]
    while frames and is_library_file(frames[0].filename):
        del frames[0]
    report.stack[:] = frames
    report.print(file=sys.__stderr__)


def main(steps: str, values: str, how: str, program: str, *arguments: str) -> NoReturn:
    files.protect()
    scratch, *writable = json.loads(os.environ[files.VARIABLE])
    is_confined = confine([scratch, *writable, "/dev", "/proc"])
    ending = threading.Lock()

    def stop(failure: str | None, has_ended: bool = False) -> NoReturn:
        """Write the summary and exit. An exception could be caught, or lead to a checkpoint."""
        ending.acquire()
        try:
            found = summary(run) | {"failure": failure, "stopped": not has_ended}
            found["confined"] = is_confined
            # The first report stands: that of a forked process, if that did the training.
            path = os.path.join(scratch, "summary")
            with contextlib.suppress(FileExistsError), open(path, "x") as file:
                json.dump(found, file)
            for child in multiprocessing.active_children():
                child.kill()
        except BaseException:
            traceback.print_exc()
        for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
            with contextlib.suppress(Exception):
                stream.flush()  # type: ignore[union-attr]
        os._exit(0)

    run = DryRun(int(steps), values == "real", stop)
    run.begin()
    failure = None
    try:
        _run_program(how, program, list(arguments))
        for thread in threading.enumerate():
            is_pool = thread.name.startswith("ThreadPoolExecutor")  # which would wait for ever
            if not (thread.daemon or is_pool or thread is threading.current_thread()):
                thread.join()
    except SystemExit as exit:
        if exit.code not in (None, 0):
            failure = f"the program exited with {exit.code!r}"
    except BaseException as error:
        _show(error)
        failure = f"the program raised {type(error).__name__}"
    stop(failure, has_ended=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
