"""honker's side of the benchmark: honker_peer.py publish|subscribe|claim FILE [COUNT PAYLOAD]"""

import asyncio
import json
import sys
import time

import honker  # type: ignore[import-not-found]


def publish(path: str) -> None:
    stream = honker.open(path).stream("events")
    print("ready", flush=True)
    for line in sys.stdin:
        stream.publish(json.loads(line)["payload"])


async def subscribe(path: str) -> None:
    events = honker.open(path).stream("events").subscribe(consumer="reader")
    print("ready", flush=True)
    async for event in events:
        print(json.dumps(event.payload), flush=True)


def claim(path: str, count: int, payload: str) -> None:
    """Prints how many jobs a second were claimed and acked, one at a time."""
    database = honker.open(path)
    queue = database.queue("tasks")
    with database.transaction() as transaction:
        for _ in range(count):
            queue.enqueue(json.loads(payload), tx=transaction)
    started = time.perf_counter()
    for _ in range(count):
        if not queue.claim_one("worker").ack():
            sys.exit("an ack was refused")
    print(count / (time.perf_counter() - started))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["publish", file]:
            publish(file)
        case ["subscribe", file]:
            asyncio.run(subscribe(file))
        case ["claim", file, jobs, text]:
            claim(file, int(jobs), text)
        case _:
            sys.exit(__doc__)
