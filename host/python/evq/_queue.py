"""A queue, and a method for each command."""

# The native part has one entry for all calls, so the types of their results are declared here.
# mypy: no-warn-return-any

from __future__ import annotations

import builtins
import inspect
import os
from typing import TYPE_CHECKING, Any, Literal

from . import _handlers, _native
from ._json import EMPTY, encode
from ._results import Acked, Batch, Claim, Event, EventPage, Lease, Pushed, Ticket
from ._stream import Stream

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from io import BufferedIOBase

    from typing_extensions import Self, Unpack

    from . import options, reports
    from ._errors import Error
    from .options import Span

    Held = Lease | _handlers.Attempt | Ticket | Claim


def open(
    location: str | os.PathLike[str] | None = None,
    *,
    sync: Literal["full", "normal"] = "full",
    lock_timeout: Span | None = None,
    poll: Span | None = None,
) -> Queue:
    """Opens a SQLite file or a `postgres://` URL: by default that in `EVQ_DB`, or `events.db`.

    The store is first touched by the first call, and the first write creates it. With
    `sync="normal"`, a power cut may lose the last commits. Warnings go to the logger `evq`.
    """
    if location is None:
        location = os.environ.get("EVQ_DB") or "events.db"
    settings = {"sync": sync, "lock_timeout": lock_timeout, "poll": poll}
    return Queue(_native.Scope(location, settings))


def _ticket(attempt: Held) -> tuple[str, int, int]:
    if isinstance(attempt, Lease):
        return attempt.group, attempt.event.id, attempt.token
    if isinstance(attempt, _handlers.Attempt):
        return _ticket(attempt.lease)
    if isinstance(attempt, Ticket | Claim) and attempt.token is not None:
        return attempt.group, attempt.event, attempt.token
    raise TypeError("give an evq.Lease, an Attempt, a Ticket, or a Claim that has a token")


class Queue:
    """What `evq.open` returns. Threads may share it, and a call returns once it is committed.

    `evq.options` lists the keyword arguments that each `**given` stands for.
    """

    def __init__(self, scope: _native.Scope) -> None:
        if not isinstance(scope, _native.Scope):
            raise TypeError("open a queue with evq.open(location)")
        self._scope = scope
        self._call = scope.call

    def _stream(self, name: str, **given: object) -> Stream[Any]:
        return Stream(self._scope.stream(name, given))

    def stop(self) -> None:
        """Ends all waits, now and later. Other calls still work, so work in hand can end.

        Any thread or signal handler may call this.
        """
        self._scope.stop_all()

    def close(self) -> None:
        """Stops it, and closes its connections."""
        self._scope.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    # Pushing

    def push(
        self, type: str, payload: Any = EMPTY, *, worker: str, **given: Unpack[options.Push]
    ) -> Pushed:
        """Appends one event, or makes a timer. `worker` says who pushes it."""
        return self._call(
            "push", {**given, "type": type, "worker": worker, "payload": encode(payload)}
        )

    def push_all(self, events: Iterable[options.NewEvent]) -> builtins.list[Pushed]:
        """Appends all of these or none. Each is a dict of the arguments of `push`."""
        if isinstance(events, dict):
            raise TypeError("push_all() needs a list of dicts, not one dict")
        encoded = [{**event, "payload": encode(event.get("payload", EMPTY))} for event in events]
        return self._call("push_all", {"events": encoded})

    def load(self, file: BufferedIOBase, **given: Unpack[options.Load]) -> reports.Loaded:
        """Appends an event for each JSON object in a binary file, as `evq push --stdin` does."""
        if not hasattr(file, "read1"):
            raise TypeError('load() needs a binary file, as from open(path, "rb")')
        return self._call("load", {**given, "read": file.read1})

    # Reading

    def list(self, **given: Unpack[options.List]) -> Stream[Event]:
        """Reads events in order, and keeps no state."""
        return self._stream("list", **given)

    def tail(self, **given: Unpack[options.Tail]) -> Stream[Event]:
        """Reads the latest events, by default 20, and keeps no state."""
        return self._stream("tail", **given)

    def ledger(self, **given: Unpack[options.Ledger]) -> EventPage:
        """Reads one page of the log, for a caller that keeps the cursor itself."""
        return self._call("ledger", {**given})

    def follow(self, **given: Unpack[options.Watch]) -> Stream[Event]:
        """Follows the log, and keeps no state."""
        return self._stream("follow", **given)

    def watch(self, *, worker: str, **given: Unpack[options.Watch]) -> Stream[Event]:
        """Follows the log from the worker's cursor, which it moves as events are handled."""
        return self._stream("watch", worker=worker, **given)

    def cursor(self, worker: str) -> int:
        """The id up to which a worker has read; 0 for a new one."""
        return self._call("cursor", {"worker": worker})

    def set_cursor(self, worker: str, position: int) -> None:
        """Moves a worker's cursor either way. A running watch obeys."""
        self._call("set_cursor", {"worker": worker, "position": position})

    # Acknowledged feeds

    def take(self, *, wait: Span = 0, **given: Unpack[options.Feed]) -> Batch | None:
        """Delivers a feed's batch in flight, or a new one. It comes again until it is acked."""
        return self._call("take", {**given, "wait": wait})

    def follow_feed(self, **given: Unpack[options.FollowFeed]) -> Stream[Batch]:
        """Delivers a feed's batches as they come, each once the one before is acked."""
        return self._stream("follow_feed", **given)

    def ack(self, batch: Batch | str) -> Acked:
        """Moves a feed's cursor past a batch, or past that with a delivery id."""
        delivery_id = batch.delivery_id if isinstance(batch, Batch) else batch
        return self._call("ack", {"delivery_id": delivery_id})

    def peek(self, *, since: int, wait: Span = 0, **given: Unpack[options.Feed]) -> EventPage:
        """Reads one batch of a feed's events after an id, and consumes nothing."""
        return self._call("peek", {**given, "since": since, "wait": wait})

    def drain(self, *, since: int | None = None, **given: Unpack[options.Feed]) -> Stream[Event]:
        """Reads a feed's backlog. Its cursor moves only if the stream is read to its end."""
        return self._stream("drain", since=since, **given)

    # Sharing work

    def work(
        self,
        handler: Callable[[_handlers.Attempt], object],
        *,
        worker: str,
        jobs: int = 1,
        **given: Unpack[options.Work],
    ) -> None:
        """Leases events and calls `handler` on each, on `jobs` threads, renewing the leases.

        What it returns is stored as the result. An exception fails the attempt, and its traceback
        is stored. After `stop` or Ctrl-C no handler starts, and those that run are awaited.
        """
        if not callable(handler) or inspect.iscoroutinefunction(handler):
            raise TypeError("work() needs a plain function; evq.aio takes async ones")
        _handlers.work(self._scope.another(), handler, {**given, "worker": worker, "jobs": jobs})

    def claim_next(self, *, worker: str, **given: Unpack[options.Next]) -> Lease | None:
        """Leases the free event of the highest priority, and the oldest among those."""
        return self._call("claim_next", {**given, "worker": worker})

    def claim_batch(
        self, count: int, *, worker: str, **given: Unpack[options.Next]
    ) -> builtins.list[Lease]:
        """Leases up to `count` events in one commit."""
        return self._call("claim_batch", {**given, "count": count, "worker": worker})

    def claim(self, event: int, *, worker: str, **given: Unpack[options.Terms]) -> Claim | None:
        """Claims one event, for good unless `lease` is given. None if another worker has it."""
        return self._call("claim", {**given, "event": event, "worker": worker})

    def check_claim(self, event: int, *, group: str = "default") -> Claim | None:
        """Who has an event."""
        return self._call("check_claim", {"event": event, "group": group})

    def claims(
        self,
        *,
        group: str | None = None,
        event: int | None = None,
        worker: str | None = None,
        state: Literal["held", "waiting", "free", "done", "dead"] | None = None,
    ) -> Stream[Claim]:
        """Lists claims and leases, by group and event."""
        return self._stream("claims", group=group, event=event, worker=worker, state=state)

    def done(self, attempt: Held, result: Any = None) -> Claim:
        """Finishes an event for good. A repeat is harmless; a stale lease is a `ConflictError`."""
        result = None if result is None else encode(result)
        return self._call("done", {"ticket": _ticket(attempt), "result": result})

    def fail(
        self,
        attempt: Held,
        error: str | BaseException,
        *,
        fatal: bool = False,
        max_backoff: Span | None = None,
    ) -> Claim:
        """Ends an attempt as failed: the event comes again after its back-off, or is dead."""
        text = _handlers.describe(error) if isinstance(error, BaseException) else error
        given = {"error": text, "fatal": fatal, "max_backoff": max_backoff}
        return self._call("fail", {**given, "ticket": _ticket(attempt)})

    def renew(self, attempt: Held, lease: Span | None = None) -> Claim:
        """Extends a lease from now, by default by its own length."""
        return self._call("renew", {"ticket": _ticket(attempt), "lease": lease})

    def release(self, attempt: Held, *, after: Span | None = None) -> Claim:
        """Frees an event, at once or after a time, at no cost in attempts."""
        return self._call("release", {"ticket": _ticket(attempt), "after": after})

    def done_all(
        self, attempts: Iterable[Held], results: Iterable[Any] | None = None
    ) -> builtins.list[Claim | Error]:
        """`done` for up to 10,000 in one commit. A stale one has its exception in the list."""
        encoded = None if results is None else [*map(encode, results)]
        return self._call("done_all", {"tickets": [*map(_ticket, attempts)], "results": encoded})

    def fail_all(self, attempts: Iterable[Held], error: str) -> builtins.list[Claim | Error]:
        """`fail` for many, in the manner of `done_all`."""
        return self._call("fail_all", {"tickets": [*map(_ticket, attempts)], "error": error})

    def renew_all(
        self, attempts: Iterable[Held], lease: Span | None = None
    ) -> builtins.list[Claim | Error]:
        """`renew` for many, in the manner of `done_all`."""
        return self._call("renew_all", {"tickets": [*map(_ticket, attempts)], "lease": lease})

    def release_all(self, attempts: Iterable[Held]) -> builtins.list[Claim | Error]:
        """`release` for many, in the manner of `done_all`."""
        return self._call("release_all", {"tickets": [*map(_ticket, attempts)]})

    def release_claim(self, event: int, *, worker: str, group: str = "default") -> Claim:
        """Frees a worker's plain claim."""
        return self._call("release_claim", {"event": event, "group": group, "worker": worker})

    def force_release(self, event: int, *, group: str = "default") -> Claim:
        """Frees anyone's claim or lease. A dead event gets all its attempts again."""
        return self._call("force_release", {"event": event, "group": group})

    # What became of it

    def show(self, event: int) -> reports.Story:
        """What became of an event, and why it is not running."""
        return self._call("show", {"event": event})

    def show_timer(self, timer: int) -> reports.Story:
        """`show` for a timer, or for the event that it has become."""
        return self._call("show_timer", {"timer": timer})

    def wait(
        self,
        *events: int | Pushed,
        timer: int | None = None,
        group: str | None = None,
        tree: bool = False,
        timeout: Span | None = None,
    ) -> builtins.list[reports.Finished]:
        """Waits for the final outcome of events in each group. At the timeout, it is `pending`."""
        if len(events) == 1 and isinstance(events[0], Pushed) and events[0].id is None:
            timer = events[0].timer
            events = ()
        ids = [event.id if isinstance(event, Pushed) else event for event in events]
        given = {"timer": timer, "group": group, "tree": tree, "timeout": timeout}
        return self._call("wait", {**given, "events": ids})

    def cancel(
        self,
        *events: int,
        dead: bool = False,
        tree: bool = False,
        reason: str | None = None,
        **given: Unpack[options.Selection],
    ) -> builtins.list[reports.Cancelled]:
        """Sees to it that no group runs these events, or all the dead ones."""
        selection = {**given, "events": events, "dead": dead}
        return self._call("cancel", {**selection, "tree": tree, "reason": reason})

    def retry(self, *events: int, dead: bool = False, **given: Unpack[options.Selection]) -> int:
        """Gives these dead events, or all, their attempts again. Returns how often it did."""
        return self._call("retry", {**given, "events": events, "dead": dead})

    # Timers

    def timers(self) -> Stream[reports.Timer]:
        """Lists the timers, soonest first."""
        return self._stream("timers")

    def fire_timers(self) -> int:
        """Appends the events of the due timers, as calls that claim or wait for events do."""
        return self._call("fire_timers", {})

    def remove_timer(self, timer: int) -> bool:
        """Returns whether there was such a timer."""
        return self._call("remove_timer", {"timer": timer})

    # Upkeep

    def init(self) -> bool:
        """Adds the queue to an application's database, for `push_in`. False if it was there."""
        return self._call("init", {})

    def status(self) -> reports.Status:
        """Who is behind, and what is stuck."""
        return self._call("status", {})

    def check(self, max_age: Span) -> builtins.list[reports.Problem]:
        """The first 20 things that are dead or blocked, or have waited longer than `max_age`."""
        return self._call("check", {"max_age": max_age})

    def prune(
        self,
        *,
        older_than: Span | None = None,
        keep: int | None = None,
        dry_run: bool = False,
        force: bool = False,
        vacuum: bool = False,
    ) -> reports.Pruned:
        """Deletes from the start of the log, up to the first event that someone still needs."""
        switches = {"dry_run": dry_run, "force": force, "vacuum": vacuum}
        return self._call("prune", {**switches, "older_than": older_than, "keep": keep})

    def forget_worker(self, worker: str) -> bool:
        """Drops a worker's cursor, and returns whether there was one."""
        return self._call("forget_worker", {"worker": worker})

    def forget_feed(self, *, project: str = "default", consumer: str | None = None) -> bool:
        """Drops a feed, and returns whether there was one."""
        return self._call("forget_feed", {"project": project, "consumer": consumer})

    def forget_group(self, group: str) -> bool:
        """Drops a group's positions and leases. A named group would run its done events again."""
        return self._call("forget_group", {"group": group})

    def forget_filter(self, group: str, **given: Unpack[options.Filter]) -> bool:
        """Drops only a group's position for exactly this filter."""
        return self._call("forget_filter", {**given, "group": group})

    def copy_to(self, location: str | os.PathLike[str]) -> reports.Copied:
        """Copies the whole queue, from one snapshot, into a new or empty store."""
        return self._call("copy_to", {"location": location})
