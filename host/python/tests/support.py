import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager
from subprocess import PIPE

PATIENCE = 300


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


def fill(queue, count, type="task"):
    queue.push_all({"type": type, "worker": "planner", "payload": {"n": n}} for n in range(count))


def ids(events):
    return [event.id for event in events]


@contextmanager
def start_python(script, *arguments):
    command = [sys.executable, "-u", "-c", textwrap.dedent(script), *map(str, arguments)]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def run_python(script, *arguments):
    with start_python(script, *arguments) as process:
        output, _ = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0, output
    return output
