"""An iterator that reads as it goes."""

from __future__ import annotations

from typing import Generic, TypeVar

from . import _native

T = TypeVar("T")


class Stream(Generic[T]):
    """Items as they are read. It ends after an exception, and when it is closed or dropped.

    Under `Queue.watch` an event counts as handled once the next is asked for. So if the loop is
    left, the event in hand comes again, unless `finish` is called.
    """

    def __init__(self, native: _native.Stream) -> None:
        self._native = native

    def __iter__(self) -> Stream[T]:
        return self

    def __next__(self) -> T:
        item: T | None = self._native.next()
        if item is None:
            raise StopIteration
        return item

    def stop(self) -> None:
        """Ends its reading and waiting. Any thread or signal handler may call this."""
        self._native.stop()

    def finish(self) -> None:
        """Closes it, and counts every event so far as handled."""
        self._native.close(True)

    def close(self) -> None:
        self._native.close(False)

    def __enter__(self) -> Stream[T]:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
