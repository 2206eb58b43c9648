import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import PATIENCE, fill, until


def test_a_result_or_a_traceback_is_stored(queue, caplog):
    def divide(attempt):
        return {"share": 6 // attempt.event.payload["n"]}

    fill(queue, 3)
    queue.work(divide, worker="w", jobs=2, max_attempts=1, max_events=3)
    dead, *done = queue.wait(1, 2, 3)
    assert [finished.result for finished in done] == [{"share": 6}, {"share": 3}]
    assert dead.error.startswith("ZeroDivisionError: ") and "in divide" in dead.error
    assert "failed on event 1: ZeroDivisionError" in caplog.text


def test_a_long_traceback_keeps_its_exception_and_its_innermost_frame(queue):
    def innermost():
        raise ValueError("ü\udc80" * 5000)

    def descend(depth):
        # Python would fold one line that repeats.
        if depth % 2:
            descend(depth - 1)
        return descend(depth - 1) if depth else innermost()

    fill(queue, 1)
    queue.work(lambda _: descend(100), worker="w", max_attempts=1, max_events=1)
    error = queue.wait(1)[0].error
    assert error.startswith("ValueError: ü") and "in innermost" in error


def test_a_handler_can_end_its_event_for_good(queue):
    fill(queue, 1)
    queue.work(lambda it: queue.fail(it, "hopeless", fatal=True).state, worker="w", max_events=1)
    assert queue.wait(1)[0].error == "hopeless"


def test_a_result_that_is_not_json_fails_the_attempt(queue):
    fill(queue, 1)
    queue.work(lambda _: object(), worker="w", max_attempts=1, max_events=1)
    assert "not JSON" in queue.wait(1)[0].error


def test_handlers_run_together_while_their_leases_are_renewed(queue):
    together = threading.Barrier(3)

    def outlast_lease(attempt):
        together.wait(PATIENCE)
        until(lambda: queue.check_claim(attempt.event.id).due > attempt.lease.expires)

    fill(queue, 3)
    queue.work(outlast_lease, worker="w", jobs=3, lease=3, max_events=3)
    assert [claim.state for claim in queue.claims()] == ["done"] * 3


def test_a_handler_hears_of_a_cancel(queue):
    def cancel_itself(attempt):
        assert not attempt.should_stop()
        queue.cancel(attempt.event.id)
        heard.append(until(attempt.should_stop))

    heard = []
    fill(queue, 1)
    queue.work(cancel_itself, worker="w", max_events=1)
    assert heard == [True]


def test_stop_ends_every_wait_and_lets_work_in_hand_finish(queue):
    fill(queue, 1)
    lease = queue.claim_next(worker="w")
    with ThreadPoolExecutor(4) as threads:
        waits = [
            threads.submit(queue.work, print, worker="w"),
            threads.submit(queue.claim_next, worker="w", wait=3600),
            threads.submit(list, queue.watch(worker="last", start="now")),
        ]
        until(lambda: queue.cursor("last"))
        queue.stop()
        assert [wait.result(PATIENCE) for wait in waits] == [None, None, []]
    assert queue.done(lease).state == "done"
    assert [event.id for event in queue.list()] == [1]


def test_an_async_handler_is_refused(queue):
    async def never_awaited(attempt):
        pass

    with pytest.raises(TypeError, match="evq.aio"):
        queue.work(never_awaited, worker="w")
