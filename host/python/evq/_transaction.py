"""Pushes on an application's own connection."""

from typing import Any

from ._errors import InvalidError
from ._json import EMPTY, encode

_INSERT = """
    INSERT INTO events (timestamp, type, worker_id, payload, project, key)
    SELECT strftime('%s', 'now'), :type, :worker, :payload, :project, :key
    WHERE NOT EXISTS (SELECT 1 FROM events WHERE project = :project AND key = :key)
"""
_FIND = "SELECT id FROM events WHERE project = :project AND key = :key"
_HAS_QUEUE = "SELECT 1 FROM main.sqlite_master WHERE name = 'evq_log'"


def push_in(
    connection: Any,
    type: str,
    payload: Any = EMPTY,
    *,
    worker: str,
    project: str = "default",
    key: str | None = None,
    schema: str = "evq",
) -> int:
    """Appends an event in the caller's transaction, and returns its id. It commits nothing.

    `connection` is one of `sqlite3` or `psycopg`, to a database that `Queue.init` has prepared.
    `schema` is the queue's on PostgreSQL. If the key was used, the id is that event's.
    """
    import sqlite3

    values = {
        "type": type,
        "worker": worker,
        "payload": encode(payload),
        "project": project,
        "key": key,
    }
    if isinstance(connection, sqlite3.Connection):
        return _push_on_sqlite(connection, values)
    quoted = schema.replace('"', '""').replace("%", "%%")
    call = f'SELECT "{quoted}".push(%(type)s, %(worker)s, %(payload)s::json, %(project)s, %(key)s)'
    with connection.cursor() as cursor:
        cursor.execute(call, values)
        row = cursor.fetchone()
    # The application may have chosen another form for rows.
    return int(row["push"] if isinstance(row, dict) else row[0])


def _push_on_sqlite(connection: Any, values: dict[str, str | None]) -> int:
    cursor = connection.cursor()
    cursor.row_factory = None
    # The application may have a table named events of its own.
    if not cursor.execute(_HAS_QUEUE).fetchall():
        raise InvalidError("the database has no queue", "add one with `evq init --db FILE`")
    if cursor.execute(_INSERT, values).rowcount == 1:
        return int(cursor.lastrowid)
    return int(cursor.execute(_FIND, values).fetchall()[0][0])
