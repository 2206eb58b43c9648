"""Prints how many events a second one package handles from Python.

python_rates.py evq|honker push|single|batch|replay FILE COUNT PAYLOAD
"""

import asyncio
import json
import sys
import time
from collections.abc import Callable
from typing import Any

import evq
import honker  # type: ignore[import-not-found]

BATCH = 128

# Does the work that is timed, and returns how many events it handled.
Timed = Callable[[], int]


def prepare_evq(work: str, path: str, count: int, payload: Any) -> Timed:
    queue = evq.open(path, sync="normal")
    filled = 1 if work == "push" else count
    queue.push_all([{"type": "task", "worker": "w", "payload": payload}] * filled)

    def push() -> int:
        return sum(bool(queue.push("task", payload, worker="w")) for _ in range(count))

    def single() -> int:
        finished = 0
        while lease := queue.claim_next(worker="w"):
            finished += queue.done(lease).state == "done"
        return finished

    def batch() -> int:
        finished = 0
        while leases := queue.claim_batch(BATCH, worker="w"):
            finished += len(queue.done_all(leases))
        return finished

    def replay() -> int:
        return sum(bool(event.payload["ok"]) for event in queue.list())

    return {"push": push, "single": single, "batch": batch, "replay": replay}[work]


def prepare_honker(work: str, path: str, count: int, payload: Any) -> Timed:
    database = honker.open(path)
    queue = database.queue("tasks")
    stream = database.stream("events")
    add = stream.publish if work == "replay" else queue.enqueue
    with database.transaction() as transaction:
        for _ in range(1 if work == "push" else count):
            add(payload, tx=transaction)

    def push() -> int:
        return sum(bool(queue.enqueue(payload)) for _ in range(count))

    def single() -> int:
        finished = 0
        while job := queue.claim_one("w"):
            finished += job.ack()
        return finished

    def batch() -> int:
        finished = 0
        while jobs := queue.claim_batch("w", BATCH):
            finished += queue.ack_batch([job.id for job in jobs], "w")
        return finished

    async def read_all() -> int:
        seen = 0
        async for event in stream.subscribe(from_offset=0):
            seen += bool(event.payload["ok"])
            if seen == count:
                break
        return seen

    def replay() -> int:
        return asyncio.run(read_all())

    return {"push": push, "single": single, "batch": batch, "replay": replay}[work]


def main(package: str, work: str, path: str, count: str, payload: str) -> None:
    prepare = {"evq": prepare_evq, "honker": prepare_honker}[package]
    timed = prepare(work, path, int(count), json.loads(payload))
    started = time.perf_counter()
    handled = timed()
    took = time.perf_counter() - started
    if handled != int(count):
        sys.exit(f"{handled} of {count} events were handled")
    print(handled / took)


if __name__ == "__main__":
    main(*sys.argv[1:])
