"""Pushes on an application's own connection."""

import sys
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

    if not all(isinstance(name, str) for name in [type, worker, project, key or ""]):
        raise TypeError("push_in() needs texts as the type, worker, project and key")
    values = {
        "type": type,
        "worker": worker,
        "payload": encode(payload),
        "project": project,
        "key": key,
    }
    if isinstance(connection, sqlite3.Connection):
        return _push_on_sqlite(connection, values)
    psycopg = sys.modules.get("psycopg")
    if psycopg is None or not isinstance(connection, psycopg.Connection):
        raise TypeError("push_in() needs a sqlite3.Connection or a psycopg.Connection")
    quoted = schema.replace('"', '""').replace("%", "%%")
    call = f'SELECT "{quoted}".push(%(type)s, %(worker)s, %(payload)s::json, %(project)s, %(key)s)'
    # The application may have chosen another kind of cursor, or another form for rows.
    with psycopg.Cursor(connection, row_factory=psycopg.rows.tuple_row) as cursor:
        try:
            return int(cursor.execute(call, values).fetchone()[0])
        except (psycopg.errors.InvalidSchemaName, psycopg.errors.UndefinedFunction) as error:
            remedy = "run `evq init` on it, or name another schema"
            raise InvalidError(f"the schema {schema} has no function push", remedy) from error


def _push_on_sqlite(connection: Any, values: dict[str, str | None]) -> int:
    cursor = connection.cursor()
    cursor.row_factory = None
    # The application may have a table named events of its own.
    if not cursor.execute(_HAS_QUEUE).fetchall():
        raise InvalidError("the database has no queue", "add one with `evq init --db FILE`")
    if cursor.execute(_INSERT, values).rowcount == 1:
        return int(cursor.lastrowid)
    return int(cursor.execute(_FIND, values).fetchall()[0][0])
