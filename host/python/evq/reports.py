"""What the calls on timers, outcomes and upkeep return. docs/outcomes.md explains the fields."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from ._json import decode
from ._results import Event


@dataclass(slots=True)
class Loaded:
    """How many objects became events, had a key that was used already, or became timers."""

    appended: int
    duplicates: int
    timers: int


@dataclass(slots=True)
class Timer:
    """An event that waits outside the log. If it repeats, its key is its name."""

    number: int
    due: datetime
    every: timedelta | None
    cron: str | None
    time_zone: str | None
    key: str | None
    type: str
    worker: str
    payload_json: str
    project: str
    job: int | None
    lane: str | None
    priority: int
    cause: int | None

    @property
    def payload(self) -> Any:
        return decode(self.payload_json)


@dataclass(slots=True)
class Finished:
    """What an event, or a timer that has not fired, has come to in a group."""

    event: int | None
    timer: int | None
    group: str | None
    outcome: Literal["done", "dead", "cancelled", "pruned", "pending", "unread"]
    result_json: str | None
    error: str | None
    reason: str | None

    @property
    def result(self) -> Any:
        return decode(self.result_json)


@dataclass(slots=True)
class Cancelled:
    """What a cancel has made of one event or timer. It stays done in the groups of `done_in`."""

    event: int | None
    timer: int | None
    cancelled: bool
    done_in: list[str]


@dataclass(slots=True)
class Why:
    """Why an event is not running, and the command that helps."""

    reason: str
    message: str
    help: str | None
    behind: int | None
    due: datetime | None


@dataclass(slots=True)
class PastAttempt:
    """One attempt on an event, with the first 512 bytes of its error."""

    number: int
    worker: str
    outcome: str
    started: datetime
    elapsed: timedelta
    error: str | None
    output: str | None


@dataclass(slots=True)
class InGroup:
    """An event in one group, with its last ten attempts."""

    group: str
    state: str
    why: Why | None
    error: str | None
    attempts: list[PastAttempt]
    result_json: str | None

    @property
    def result(self) -> Any:
        return decode(self.result_json)


@dataclass(slots=True)
class Budget:
    """How many events a tree may have below its root, and how many it has."""

    root: int
    limit: int
    used: int


@dataclass(slots=True)
class Story:
    """All that is known of an event. If no group has to do with it, `why` says why."""

    event: Event | None
    timer: Timer | None
    groups: list[InGroup]
    why: Why | None
    caused: list[int]
    caused_timers: list[int]
    caused_more: bool
    budget: Budget | None


@dataclass(slots=True)
class Consumer:
    """A worker, feed or group, and how far it has come."""

    kind: Literal["worker", "feed", "group"]
    name: str
    position: int
    lag: int
    held: int
    waiting: int
    dead: int
    attempt: int
    pending: int | None
    pending_more: bool
    oldest_pending: timedelta | None
    blocked_lanes: int
    done_last_hour: int
    failed_last_hour: int


@dataclass(slots=True)
class HeldLease:
    """An event that is running."""

    event: int
    group: str
    worker: str
    age: timedelta


@dataclass(slots=True)
class Status:
    """The size of a queue, and how far each consumer has come."""

    size_bytes: int
    oldest: int | None
    end: int
    pruned: int
    last_hour: list[int]
    consumers: list[Consumer]
    longest_held: list[HeldLease]
    overdue_timers: int
    unread_types: list[str]


@dataclass(slots=True)
class Problem:
    """Something that is dead, blocked or has waited too long, and the command that helps."""

    message: str
    help: str


@dataclass(slots=True)
class Holder:
    """A consumer that still needs an event which was to be pruned."""

    kind: Literal["worker", "feed", "group"]
    name: str
    position: int


@dataclass(slots=True)
class Pruned:
    """How many events were deleted, through which id, and who kept more from going."""

    events: int
    through: int
    held_by: list[Holder]


@dataclass(slots=True)
class Copied:
    """How many events were copied, and the last id that had been given out."""

    events: int
    through: int
