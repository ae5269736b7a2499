"""Values that arrive later."""

from __future__ import annotations

import concurrent.futures
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Generic, TypeVar

from rushlight._core.missing import missing_name

__all__ = ["Future", "collect_all", "wait_all"]

T = TypeVar("T")
S = TypeVar("S")


class Future(Generic[T]):
    """A value, or an error, that any thread may set once and others may wait for."""

    def __init__(self, *, devices: Sequence[object] | None = None) -> None:
        self._outcome: concurrent.futures.Future[T] = concurrent.futures.Future()

    def done(self) -> bool:
        """Whether the value or the error is set."""
        return self._outcome.done()

    def wait(self) -> T:
        """Block until this is done, and give the value or raise the error."""
        return self._outcome.result()

    def value(self) -> T:
        """As `wait`, for a future that is done."""
        if not self.done():
            raise RuntimeError("this Future has no value yet; wait() for it")
        return self.wait()

    def set_result(self, result: T) -> None:
        """Set the value, and run the callbacks."""
        self._unfinished().set_result(result)

    def set_exception(self, result: Exception) -> None:
        """Set the error that `wait` raises, and run the callbacks."""
        if not isinstance(result, Exception):
            raise AssertionError(f"set_exception needs an exception, not {type(result).__name__}")
        self._unfinished().set_exception(result)

    def add_done_callback(self, callback: Callable[[Future[T]], object]) -> None:
        """Call `callback` with this future once it is done. Its errors are logged."""
        self._outcome.add_done_callback(lambda _: callback(self))

    def then(self, callback: Callable[[Future[T]], S]) -> Future[S]:
        """The future of what `callback` makes of this one, once it is done."""
        following: Future[S] = Future()

        def follow(_: object) -> None:
            try:
                following.set_result(callback(self))
            except Exception as error:
                failure = RuntimeError(f"a Future's callback raised {error!r}")
                failure.__cause__ = error
                following.set_exception(failure)

        self.add_done_callback(follow)
        return following

    def _unfinished(self) -> concurrent.futures.Future[T]:
        if self.done():
            raise RuntimeError("this Future is done already")
        return self._outcome


def collect_all(futures: Sequence[Future[T]]) -> Future[list[Future[T]]]:
    """The future of this list, which is done when all of them are, or when one has failed."""
    together: Future[list[Future[T]]] = Future()

    def check(latest: Future[T]) -> None:
        try:
            if (error := latest._outcome.exception()) is not None:
                together._outcome.set_exception(error)
            elif all(each.done() for each in futures):
                together._outcome.set_result(list(futures))
        except concurrent.futures.InvalidStateError:
            pass  # another has finished it

    if not futures:
        together.set_result([])
    for each in futures:
        each.add_done_callback(check)
    return together


def wait_all(futures: Sequence[Future[T]]) -> list[T]:
    """Wait for each, and give their values."""
    return [each.wait() for each in collect_all(futures).wait()]


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
