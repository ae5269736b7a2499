"""`rushlight check` as a pytest plugin: `pytest -p rushlight.testing.plugin`.

It has no entry point, since loading it makes `torch` Rushlight.
"""

from __future__ import annotations

import argparse
import os

import pytest

from rushlight._tools.alias import install_alias
from rushlight._tools.check import journal, observer
from rushlight._tools.check.findings import Report
from rushlight._tools.check.options import OPTIONS, add_options
from rushlight._tools.check.session import Session
from rushlight.nn.modules.module import Module


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser.getgroup("rushlight check").addoption, "check-")
    try:
        install_alias()  # before any conftest.py or other plugin imports torch
    except RuntimeError:
        raise pytest.UsageError(
            f"PyTorch was imported before {__name__}, so `torch` cannot become Rushlight. "
            "Give this plugin's -p before any other, or run `rushlight check -m pytest`."
        ) from None


def pytest_configure(config: pytest.Config) -> None:
    names = (name.replace("-", "_") for name in OPTIONS)
    options = argparse.Namespace(**{name: config.getoption(f"check_{name}") for name in names})
    if journal.VARIABLE in os.environ:  # a worker of xdist, or a run under the command
        add_options((defaults := argparse.ArgumentParser()).add_argument)
        if options != defaults.parse_args([]) and not hasattr(config, "workerinput"):
            raise pytest.UsageError(
                "a check is already running, so the --check- options would have no effect. "
                "Give them to `rushlight check`, without that prefix."
            )
        return
    try:
        session = Session(options)
    except ValueError as error:
        raise pytest.UsageError(f"rushlight check: {error}") from None
    os.environ[journal.VARIABLE] = str(session.folder)
    config.add_cleanup(lambda: os.environ.__delitem__(journal.VARIABLE))
    observer.watch_functions(str(session.folder))
    observer.watch_modules(Module)
    config.pluginmanager.register(_Reporter(session))


class _Reporter:
    def __init__(self, session: Session) -> None:
        self._session, self._report = session, Report()

    def pytest_runtest_logfinish(self) -> None:
        self._session.save_progress()

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        self._report = self._session.finish(int(exitstatus), is_complete=not exitstatus)
        if not exitstatus and self._session.fails(self._report):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.section("rushlight check", red=self._session.fails(self._report))
        terminalreporter.line(str(self._report))
