"""An event and work queue that needs no daemon. Begin with `evq.open`, or `evq.aio.open`.

`evq.options` describes the keyword arguments, and `evq.reports` what the rarer calls return.
"""

from ._errors import (
    BusyError,
    ConflictError,
    Error,
    FilterError,
    InvalidError,
    RefusedError,
    StorageError,
)
from ._handlers import Attempt
from ._native import __version__
from ._queue import Queue, open
from ._results import Acked, Batch, Claim, Event, EventPage, Lease, Pushed, Ticket
from ._stream import Stream
from ._transaction import push_in

__all__ = [
    "Acked",
    "Attempt",
    "Batch",
    "BusyError",
    "Claim",
    "ConflictError",
    "Error",
    "Event",
    "EventPage",
    "FilterError",
    "InvalidError",
    "Lease",
    "Pushed",
    "Queue",
    "RefusedError",
    "StorageError",
    "Stream",
    "Ticket",
    "__version__",
    "open",
    "push_in",
]
