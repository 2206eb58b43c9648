"""Signals and forks, each in a process of its own."""

import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support import PATIENCE, fill, ids, run_python, start_python, until

import evq


def interrupt(call, location):
    script = f"""
        import evq, signal, sys
        signal.signal(signal.SIGINT, signal.default_int_handler)
        queue = evq.open(sys.argv[1], lock_timeout=3600, poll=3600)
        try:
            print("ready")
            {call}
        except KeyboardInterrupt:
            print("interrupted after", queue.status().end)
    """
    with start_python(script, location) as process:
        assert process.stdout.readline() == "ready\n"
        until(lambda: ") S " in Path(f"/proc/{process.pid}/stat").read_text())
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=PATIENCE)[0] == "interrupted after 1\n"


@pytest.mark.parametrize(
    "call",
    [
        "queue.claim_next(worker='w', type='other', wait=3600)",
        "list(queue.watch(worker='w'))",
        "queue.wait(1)",
        "queue.work(print, worker='w', type='other')",
    ],
)
def test_ctrl_c_ends_a_wait(queue, location, call):
    fill(queue, 1)
    interrupt(call, location)


def test_ctrl_c_ends_a_wait_for_the_lock():
    with evq.open() as queue, closing(sqlite3.connect("events.db")) as holder:
        fill(queue, 1)
        holder.execute("BEGIN IMMEDIATE")
        interrupt("queue.push('task', worker='me')", "events.db")


def test_ctrl_c_ends_a_wait_that_is_logging_a_warning():
    script = """
        import evq, logging
        def press_ctrl_c(record):
            raise KeyboardInterrupt
        logging.getLogger("evq").addFilter(press_ctrl_c)
        try:
            evq.open().claim_next(worker="w", type="warns*", wait=3600)
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run_python(script) == "interrupted\n"


def test_a_process_exits_while_a_daemon_thread_runs_a_pool(queue, location):
    script = """
        import evq, os, sys, threading
        os.dup2(1, 2)
        running = threading.Event()
        def linger(attempt):
            running.set()
            threading.Event().wait()
        work = lambda: evq.open(sys.argv[1]).work(linger, worker="w", lease=3600)
        threading.Thread(target=work, daemon=True).start()
        running.wait()
    """
    fill(queue, 3)
    assert run_python(script, location) == ""
    assert queue.check_claim(1).state == "held"


def test_a_watch_that_is_open_at_exit_saves_its_cursor(queue, location):
    script = """
        import evq, os, sys, time
        os.dup2(1, 2)
        events = evq.open(sys.argv[1]).watch(worker="reader")
        next(events), next(events)
        # A call looks for signals only once it has lasted a while.
        time.sleep(0.3)
    """
    fill(queue, 3)
    assert run_python(script, location) == ""
    assert queue.cursor("reader") == 1


def test_children_of_a_fork_use_the_queue_that_they_inherit(queue, location):
    script = """
        import evq, os, sys
        queue = evq.open(sys.argv[1], sync="normal")
        queue.push("task", worker="parent")
        events = queue.follow()
        next(events)
        for _ in range(3):
            if os.fork() == 0:
                try:
                    next(events)
                except evq.RefusedError:
                    for _ in range(50):
                        queue.push("task", worker="child")
                sys.exit()
        for _ in range(50):
            queue.push("task", worker="parent")
        assert [os.wait()[1] for _ in range(3)] == [0, 0, 0]
        print([next(events).id for _ in range(200)][-1])
    """
    assert run_python(script, location) == "201\n"
    assert ids(queue.list()) == [*range(1, 202)]


def test_a_fork_in_the_middle_of_a_call_is_a_clear_error():
    script = """
        import evq, os
        def fork(attempt):
            if os.fork() == 0:
                try:
                    evq.open().status()
                except evq.RefusedError as error:
                    print(error)
                os._exit(0)
            os.wait()
        queue = evq.open()
        queue.push("task", worker="me")
        queue.work(fork, worker="w", max_events=1)
    """
    assert "was forked while a call of evq was running" in run_python(script)


def test_a_child_does_not_keep_the_lock_of_its_dead_parent():
    script = """
        import evq, io, os, sys
        class Dying(io.BytesIO):
            def read1(self, size):
                return super().read1(size) or os._exit(0)
        queue = evq.open()
        queue.push("task", worker="parent")
        if os.fork() == 0:
            sys.stdin.read()
            os._exit(0)
        queue.load(Dying(b"{}\\n" * 300_000), type="task", worker="parent", atomic=True)
    """
    with start_python(script) as parent, evq.open() as queue:
        assert parent.wait(PATIENCE) == 0
        assert queue.push("task", worker="other").id == 2
