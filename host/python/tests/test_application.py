"""A queue in an application's database, which the same process also opens by other means."""

import os
import sqlite3
import subprocess
from contextlib import ExitStack, closing

import psycopg
import pytest
from psycopg.rows import dict_row
from support import PATIENCE, fill, ids, run_python, start_python

import evq


@pytest.fixture
def application():
    with closing(sqlite3.connect("app.db", timeout=0)) as connection:
        connection.execute("CREATE TABLE orders (item)")
        yield connection


def pushes_in_transactions(queue, connection, **given):
    assert queue.init()
    evq.push_in(connection, "undone", worker="shop", **given)
    connection.rollback()
    first = evq.push_in(connection, "order", {"item": "it's %s"}, worker="shop", key="k", **given)
    assert evq.push_in(connection, "order", worker="shop", key="k", **given) == first
    assert ids(queue.list()) == []
    connection.commit()
    [event] = queue.list()
    assert (event.id, event.type, event.payload) == (first, "order", {"item": "it's %s"})


def test_a_push_commits_with_the_application_on_sqlite(application):
    with pytest.raises(evq.InvalidError, match="evq init"):
        evq.push_in(application, "early", worker="shop")
    with evq.open("app.db") as queue:
        pushes_in_transactions(queue, application)


@pytest.mark.parametrize("rows", [None, dict_row])
def test_a_push_commits_with_the_application_on_postgres(server, rows):
    url, schema = server
    with evq.open(f"{url}?schema={schema}") as queue, psycopg.connect(url, row_factory=rows) as db:
        pushes_in_transactions(queue, db, schema=schema)


def test_evq_waits_for_the_application_s_lock_and_never_drops_it(application):
    with evq.open("app.db", lock_timeout=0) as queue:
        queue.init()
        application.execute("INSERT INTO orders VALUES ('tea')")
        with pytest.raises(evq.BusyError):
            fill(queue, 1)
    push = ["evq", "push", "--db=app.db", "--worker=w", "--type=t", "--lock-timeout=0"]
    assert subprocess.run(push, capture_output=True, check=False).returncode == 4


def test_the_application_never_drops_evq_s_locks(application):
    application.close()
    with evq.open("app.db") as queue:
        queue.init()
        fill(queue, 1)
        with closing(sqlite3.connect("app.db")) as brief:
            brief.execute("SELECT * FROM orders")
        # Whoever closes last removes the WAL, and the next push would be lost with it.
        run_python("import evq; evq.open('app.db').push('task', worker='other')")
        assert os.path.exists("app.db-wal")
        fill(queue, 1)
        assert run_python("import evq; print(evq.open('app.db').status().end)") == "3\n"


def test_closed_queues_leave_no_descriptors():
    before = len(os.listdir("/proc/self/fd"))
    for number in range(20):
        with evq.open(f"{number}.db") as queue:
            fill(queue, 1)
    assert len(os.listdir("/proc/self/fd")) <= before


# Threads of both libraries write, and keep opening and closing connections meanwhile.
BOTH_LIBRARIES = """
    import contextlib, evq, sqlite3, sys
    from concurrent.futures import ThreadPoolExecutor

    def by_application():
        for _ in range(int(sys.argv[1]) // 5):
            with contextlib.closing(sqlite3.connect("app.db", timeout=300)) as connection:
                connection.execute("PRAGMA synchronous = NORMAL")
                for _ in range(5):
                    with connection:
                        connection.execute("INSERT INTO orders VALUES (randomblob(3000))")
                        evq.push_in(connection, "order", worker="shop")
                connection.execute("PRAGMA wal_checkpoint")

    def by_evq():
        for _ in range(int(sys.argv[1]) // 5):
            with evq.open("app.db", sync="normal", lock_timeout=300) as queue:
                for _ in range(5):
                    queue.push("task", "x" * 3000, worker="queue")
                    queue.done(queue.claim_next(worker="w", wait=300))

    with ThreadPoolExecutor(4) as threads:
        for thread in [threads.submit(it) for it in [by_application, by_evq] * 2]:
            thread.result()
"""


def test_two_libraries_in_each_process_lose_and_damage_nothing(application):
    each = int(os.environ.get("EVQ_STRESS_WRITES", "200"))
    application.close()
    with evq.open("app.db") as queue:
        queue.init()
    commands = f"for n in $(seq {each}); do evq push --db app.db --worker sh --type t || exit; done"
    with ExitStack() as stack:
        writers = [stack.enter_context(start_python(BOTH_LIBRARIES, each)) for _ in range(2)]
        subprocess.run(commands, shell=True, stdout=subprocess.DEVNULL, check=True)
        assert [writer.wait(PATIENCE) for writer in writers] == [0, 0]

    with closing(sqlite3.connect("app.db")) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        counts = [
            connection.execute(f"SELECT count(*) FROM {rows}").fetchone()[0]
            for rows in ["orders", "events", "evq_leases WHERE state = 'done'"]
        ]
    assert counts == [4 * each, 9 * each, 4 * each]
