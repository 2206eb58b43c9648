"""The same queue for asyncio. Calls run on threads, and cancelling one ends its wait."""

from __future__ import annotations

import asyncio
import functools
import inspect
import os
from collections.abc import Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING, Any, Concatenate, Generic, Literal, ParamSpec, TypeVar

from . import _handlers, _native, _queue, _threads
from ._handlers import Attempt
from ._results import Lease
from ._stream import Stream as _PlainStream

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from . import options
    from .options import Span

__all__ = ["Queue", "Stream", "open"]

P = ParamSpec("P")
T = TypeVar("T")

# How often a running handler is checked for a time-out, a cancel or a lost lease.
_CHECK_EVERY_SECONDS = 0.1


def open(
    location: str | os.PathLike[str] | None = None,
    *,
    sync: Literal["full", "normal"] = "full",
    lock_timeout: Span | None = None,
    poll: Span | None = None,
) -> Queue:
    """Like `evq.open`. It touches no store, and so needs no `await`."""
    return Queue(_queue.open(location, sync=sync, lock_timeout=lock_timeout, poll=poll)._scope)


async def _in_thread(
    call: Callable[[], T], stop: Callable[[], None], undo: Callable[[T], None] | None = None
) -> T:
    """If it is cancelled, it stops the call, awaits its end, and undoes any result."""
    # Each call that waits takes a thread, so the event loop's own few would soon run out.
    running = asyncio.wrap_future(_threads.start(call))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        stop()
        await asyncio.wait([running])
        if running.exception() is None and undo:
            await asyncio.wrap_future(_threads.start(lambda: undo(running.result())))
        raise


class Stream(Generic[T]):
    """Like `evq.Stream`, for `async for` and `async with`. A cancel ends it."""

    def __init__(self, native: _native.Stream) -> None:
        self._native = native

    def __aiter__(self) -> Stream[T]:
        return self

    async def __anext__(self) -> T:
        native = self._native
        item: T | None = (
            native.next()
            if native.has_next()
            else await _in_thread(native.next, native.stop, lambda _: native.close(False))
        )
        if item is None:
            raise StopAsyncIteration
        return item

    def stop(self) -> None:
        """Ends its reading and waiting."""
        self._native.stop()

    async def finish(self) -> None:
        """Closes it, and counts every event so far as handled."""
        await _in_thread(lambda: self._native.close(True), self.stop)

    async def aclose(self) -> None:
        await _in_thread(lambda: self._native.close(False), self.stop)

    async def __aenter__(self) -> Stream[T]:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()


def _awaited(
    method: Callable[Concatenate[_queue.Queue, P], T],
) -> Callable[Concatenate[Queue, P], Coroutine[Any, Any, T]]:
    async def twin(self: Queue, /, *arguments: P.args, **given: P.kwargs) -> T:
        scope = self._scope.another()
        plain = _queue.Queue(scope)

        def release_leases(result: object) -> None:
            """Nobody will work on what a cancelled claim has won."""
            items = result if isinstance(result, list) else [result]
            plain.release_all(item for item in items if isinstance(item, Lease))

        call = functools.partial(method, plain, *arguments, **given)
        return await _in_thread(call, scope.stop, release_leases)

    functools.update_wrapper(twin, method)
    return twin


def _streamed(
    method: Callable[Concatenate[_queue.Queue, P], _PlainStream[T]],
) -> Callable[Concatenate[Queue, P], Stream[T]]:
    def twin(self: Queue, /, *arguments: P.args, **given: P.kwargs) -> Stream[T]:
        return Stream(method(_queue.Queue(self._scope), *arguments, **given)._native)

    functools.update_wrapper(twin, method)
    return twin


class Queue:
    """What `evq.aio.open` returns. It has the methods of `evq.Queue`, to be awaited."""

    def __init__(self, scope: _native.Scope) -> None:
        self._scope = scope

    def stop(self) -> None:
        """Ends all waits, now and later. Other calls still work."""
        self._scope.stop_all()

    async def aclose(self) -> None:
        """Stops it, and closes its connections."""
        await _in_thread(self._scope.close, self.stop)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    async def work(
        self,
        handler: Callable[[Attempt], Awaitable[object]],
        *,
        worker: str,
        jobs: int = 1,
        **given: Unpack[options.Work],
    ) -> None:
        """Like `evq.Queue.work`, with each handler as a task on this event loop.

        A handler is cancelled once its attempt no longer counts. If this call is cancelled, no
        handler starts, and those that run are awaited.
        """
        if not callable(handler):
            raise TypeError("work() needs an async function")
        loop = asyncio.get_running_loop()

        async def guarded(attempt: Attempt) -> object:
            returned = handler(attempt)
            if not inspect.isawaitable(returned):
                raise TypeError("the handler is not an async function; evq.open takes plain ones")
            task = asyncio.ensure_future(returned)
            while not task.done() and not attempt.should_stop():
                await asyncio.wait([task], timeout=_CHECK_EVERY_SECONDS)
            task.cancel()
            return await task

        def on_loop(attempt: Attempt) -> object:
            return asyncio.run_coroutine_threadsafe(guarded(attempt), loop).result()

        scope = self._scope.another()
        arguments = {**given, "worker": worker, "jobs": jobs}
        await _in_thread(lambda: _handlers.work(scope, on_loop, arguments), scope.stop)

    push = _awaited(_queue.Queue.push)
    push_all = _awaited(_queue.Queue.push_all)
    load = _awaited(_queue.Queue.load)
    list = _streamed(_queue.Queue.list)
    tail = _streamed(_queue.Queue.tail)
    ledger = _awaited(_queue.Queue.ledger)
    follow = _streamed(_queue.Queue.follow)
    watch = _streamed(_queue.Queue.watch)
    cursor = _awaited(_queue.Queue.cursor)
    set_cursor = _awaited(_queue.Queue.set_cursor)
    take = _awaited(_queue.Queue.take)
    follow_feed = _streamed(_queue.Queue.follow_feed)
    ack = _awaited(_queue.Queue.ack)
    peek = _awaited(_queue.Queue.peek)
    drain = _streamed(_queue.Queue.drain)
    claim_next = _awaited(_queue.Queue.claim_next)
    claim_batch = _awaited(_queue.Queue.claim_batch)
    claim = _awaited(_queue.Queue.claim)
    check_claim = _awaited(_queue.Queue.check_claim)
    claims = _streamed(_queue.Queue.claims)
    done = _awaited(_queue.Queue.done)
    fail = _awaited(_queue.Queue.fail)
    renew = _awaited(_queue.Queue.renew)
    release = _awaited(_queue.Queue.release)
    done_all = _awaited(_queue.Queue.done_all)
    fail_all = _awaited(_queue.Queue.fail_all)
    renew_all = _awaited(_queue.Queue.renew_all)
    release_all = _awaited(_queue.Queue.release_all)
    release_claim = _awaited(_queue.Queue.release_claim)
    force_release = _awaited(_queue.Queue.force_release)
    show = _awaited(_queue.Queue.show)
    show_timer = _awaited(_queue.Queue.show_timer)
    wait = _awaited(_queue.Queue.wait)
    cancel = _awaited(_queue.Queue.cancel)
    retry = _awaited(_queue.Queue.retry)
    timers = _streamed(_queue.Queue.timers)
    fire_timers = _awaited(_queue.Queue.fire_timers)
    remove_timer = _awaited(_queue.Queue.remove_timer)
    init = _awaited(_queue.Queue.init)
    status = _awaited(_queue.Queue.status)
    check = _awaited(_queue.Queue.check)
    prune = _awaited(_queue.Queue.prune)
    forget_worker = _awaited(_queue.Queue.forget_worker)
    forget_feed = _awaited(_queue.Queue.forget_feed)
    forget_group = _awaited(_queue.Queue.forget_group)
    forget_filter = _awaited(_queue.Queue.forget_filter)
    copy_to = _awaited(_queue.Queue.copy_to)
