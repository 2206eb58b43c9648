"""The keyword arguments of `Queue`'s methods. Each means what the command's flag of that name does,
and None is the same as leaving it out."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from os import PathLike
from typing import Any, Literal, TypeAlias, TypedDict

Span: TypeAlias = timedelta | float
"""A length of time. A number is seconds."""
Start: TypeAlias = Literal["beginning", "now"] | int
"""Where a new consumer begins. A number is the id after which it does."""
Texts: TypeAlias = str | Iterable[str]


class Filter(TypedDict, total=False):
    """Which events a call sees. An event must pass every part."""

    type: Texts | None
    """A type, or with `prefix.*` all under it; or any of several."""
    where: Texts | None
    """A condition on the payload, such as `user.level>=3`; or all of several."""
    from_worker: Texts | None
    omit_worker: Texts | None
    project: str | None
    job: int | None
    plugins: Sequence[tuple[str | PathLike[str], str]] | None
    """Each is a file and its configuration."""
    skip_plugin_errors: bool


class Placing(TypedDict, total=False):
    """Where and when a new event runs."""

    project: str | None
    job: int | None
    lane: str | None
    priority: int | None
    delay: Span | None
    at: datetime | None
    time_zone: str | None
    cause: int | None
    budget: int | None


class Push(Placing, total=False):
    key: str | None
    """Makes the push safe to repeat, or names a timer that repeats."""
    every: Span | None
    cron: str | None


class _Origin(TypedDict):
    type: str
    worker: str


class NewEvent(_Origin, Push, total=False):
    """One event of `push_all`."""

    payload: Any


class Load(Placing, total=False):
    """Defaults for the objects of a file, and how they become events."""

    type: str | None
    worker: str | None
    atomic: bool
    whole: bool
    type_from: str | None


class List(Filter, total=False):
    since: int | None
    limit: int | None
    tail: int | None
    wait: Span | None


class Tail(Filter, total=False):
    last: int | None
    within: Span | None
    follow: bool


class Ledger(Filter, total=False):
    since: int | None
    limit: int | None
    wait: Span | None


class Watch(Filter, total=False):
    start: Start | None
    max_events: int | None
    idle_timeout: Span | None


class Feed(Filter, total=False):
    """A project's feed. Any other part of the filter needs a consumer, and is stored with that."""

    consumer: str | None
    force: bool
    start: Start | None
    max_batch: int | None


class FollowFeed(Feed, total=False):
    visibility_timeout: Span | None
    max_lifetime: Span | None


class Terms(TypedDict, total=False):
    group: str | None
    lease: Span | None
    max_attempts: int | None
    backoff: Span | None


class Search(Filter, Terms, total=False):
    start: Start | None
    rate: tuple[int, Span] | None
    """At most so many leases begin in any such period."""


class Next(Search, total=False):
    wait: Span | None


class Work(Search, total=False):
    timeout: Span | None
    max_backoff: Span | None
    max_events: int | None
    idle_timeout: Span | None


class Selection(Filter, total=False):
    group: str | None
