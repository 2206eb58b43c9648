import asyncio

import pytest

import evq
import evq.aio


def run(location, body):
    async def main():
        async with evq.aio.open(location, poll=3600) as queue:
            await body(queue)

    asyncio.run(main())


def test_it_has_every_method():
    def methods(queue):
        return {name for name in vars(queue) if not name.startswith("_")}

    assert methods(evq.Queue) ^ methods(evq.aio.Queue) == {"close", "aclose"}


def test_many_waits_leave_the_loop_free(location):
    async def body(queue):
        await queue.init()
        waits = [asyncio.create_task(queue.claim_next(worker="w", wait=3600)) for _ in range(12)]
        for _ in waits:
            await queue.push("task", worker="me")
        assert {lease.event.id for lease in await asyncio.gather(*waits)} == {*range(1, 13)}
        assert len([event async for event in queue.list()]) == 12

    run(location, body)


def test_a_cancelled_claim_holds_no_lease(location):
    async def body(queue):
        await queue.push("task", worker="me")
        for type in ["task", "other"]:
            claim = asyncio.create_task(queue.claim_next(worker="w", type=type, wait=3600))
            await asyncio.sleep(0)
            claim.cancel()
            with pytest.raises(asyncio.CancelledError):
                await claim
        assert (await queue.claim_next(worker="w")).attempt == 1

    run(location, body)


def test_a_cancelled_watch_keeps_its_place(location):
    async def body(queue):
        await queue.push("task", worker="me")
        async with queue.watch(worker="me") as events:
            assert (await anext(events)).id == 1
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(anext(events), 0.05)
        assert await queue.cursor("me") == 1

    run(location, body)


def test_a_pool_runs_coroutines_and_cancels_one_that_times_out(location):
    async def handle(attempt):
        if attempt.event.type == "slow":
            await asyncio.Event().wait()
        return attempt.event.type

    async def body(queue):
        await queue.push("slow", worker="me")
        await queue.work(handle, worker="w", timeout=0.05, max_attempts=1, max_events=1)
        await queue.push("quick", worker="me")
        pool = asyncio.create_task(queue.work(handle, worker="w"))
        slow, quick = await queue.wait(1, 2)
        assert (slow.error, quick.result) == ("timed out", "quick")
        pool.cancel()
        with pytest.raises(asyncio.CancelledError):
            await pool

    run(location, body)
