"""Runs the handlers of a pool. The library decides what runs when, and renews the leases."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from . import _native
from ._json import encode
from ._results import Lease

# evq stores 4 KiB of an error. The summary and the innermost frames are what must fit.
_SUMMARY_BYTES = 1000
_TRACEBACK_BYTES = 3000


class Attempt:
    """What a handler is given: an event, under a lease that is renewed until the handler returns."""

    def __init__(self, lease: Lease, running: _native.Running) -> None:
        self.lease = lease
        self.event = lease.event
        self._running = running

    def should_stop(self) -> bool:
        """Whether it has timed out, was cancelled or has lost its lease, and so no longer counts.

        A thread cannot be killed, so a long handler should ask now and then.
        """
        return self._running.should_stop()


def describe(error: BaseException) -> str:
    """The exception's own line, for where only the start is shown, and then its traceback."""
    import traceback

    def utf8(lines: list[str]) -> bytes:
        return "".join(lines).encode(errors="backslashreplace")

    own_lines = traceback.format_exception_only(error)
    other_lines = [line for line in traceback.format_exception(error) if line not in own_lines]
    summary = utf8(own_lines)[:_SUMMARY_BYTES].rstrip()
    trace = utf8(other_lines)[-_TRACEBACK_BYTES:]
    return (summary + b"\n" + trace).decode(errors="ignore").rstrip()


def _log_failure(attempt: Attempt, text: str) -> None:
    import logging

    logging.getLogger("evq").warning("the handler failed on event %d: %s", attempt.event.id, text)


def run(handler: Callable[[Attempt], object], attempt: Attempt) -> tuple[str | None, str | None]:
    """Returns the text of its exception, or else the JSON of its result."""
    try:
        result = handler(attempt)
        return None, None if result is None else encode(result)
    except BaseException as error:  # noqa: BLE001 - whatever it is, it fails the attempt
        below_this_frame = error.__traceback__ and error.__traceback__.tb_next
        text = describe(error.with_traceback(below_this_frame))
        _log_failure(attempt, text)
        return text, None


def work(scope: _native.Scope, handler: Callable[[Attempt], object], given: dict[str, Any]) -> None:
    """Stops `scope` if this thread is interrupted, and returns only once no handler runs."""
    from . import _threads

    # Handlers get Python's own threads, which keep their thread-local state between events.
    def hand_over(lease: Lease, running: _native.Running) -> tuple[str | None, str | None]:
        return _threads.start(lambda: run(handler, Attempt(lease, running))).result()

    # One more runs the pool, so that this thread is free to hear of signals.
    pool = _threads.start(lambda: scope.call("work", {**given, "handler": hand_over}))
    try:
        pool.result()
    finally:
        scope.stop()
        pool.exception()
