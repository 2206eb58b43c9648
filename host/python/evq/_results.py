"""What the everyday calls return."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime, timezone
from json import loads
from typing import Any, Literal


@dataclass(slots=True)
class Event:
    """An event in the log. Only other tools' events can lack a worker."""

    id: int
    type: str
    worker: str | None
    payload_json: str
    """The payload as it was pushed, token for token."""
    timestamp: float
    project: str
    job: int | None
    lane: str | None
    priority: int
    cause: int | None
    _parsed: tuple[Any] | None = field(default=None, kw_only=True, repr=False, compare=False)

    @property
    def payload(self) -> Any:
        """The payload, which is parsed when it is first asked for."""
        if self._parsed is None:
            self._parsed = (loads(self.payload_json),)
        return self._parsed[0]

    @property
    def time(self) -> datetime:
        """When it was stored, in UTC."""
        return datetime.fromtimestamp(self.timestamp, timezone.utc)


@dataclass(slots=True)
class Pushed:
    """The result of a push."""

    id: int | None
    """That of the new event, or of the one that had its key. None for a timer."""
    duplicate: bool
    timer: int | None
    due: datetime | None


@dataclass(slots=True)
class Ticket:
    """Names an attempt, perhaps one that another process began."""

    group: str
    event: int
    token: int


@dataclass(slots=True)
class Lease:
    """One attempt on one event. Others may take the event once it expires."""

    event: Event
    group: str
    token: int
    attempt: int
    expires: datetime


@dataclass(slots=True)
class Claim:
    """Where an event stands in a group. A plain claim is done, and has no token."""

    event: int
    group: str
    worker: str
    state: Literal["held", "waiting", "free", "done", "dead"]
    attempt: int
    token: int | None
    due: datetime | None
    """When a held lease lapses, or a waiting event may be claimed again."""
    error: str | None
    cancelled: bool


@dataclass(slots=True)
class EventPage:
    """Some events, and the id after which to go on."""

    events: list[Event]
    cursor: int


@dataclass(slots=True)
class Batch:
    """Events that come again, under the same id, until they are acked."""

    delivery_id: str
    attempt: int
    more: bool
    events: list[Event]


@dataclass(slots=True)
class Acked:
    """The result of an ack. One that is repeated has not moved the cursor."""

    moved: bool
    cursor: int
