import io
import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone

import pytest
from support import fill, ids

import evq

HOUR = timedelta(hours=1)


def test_an_event_comes_back_as_it_was_pushed(queue):
    payload = {"title": "Grüße 🙂 \0", "big": 2**70, "list": [None, True, 0.1]}
    root = queue.push("root", worker="me").id
    given = {"project": "shop", "job": 4, "lane": "a", "priority": 7, "cause": root}
    assert queue.push("task", payload, worker="me", key="k", **given).id == 2
    assert queue.push("task", worker="me", key="k", project="shop") == evq.Pushed(
        2, True, None, None
    )
    queue.push("nothing", None, worker="me")

    first, event, last = queue.list()
    assert (first.payload, event.payload, last.payload) == ({}, payload, None)
    assert {name: getattr(event, name) for name in given} == given
    assert abs(event.time - datetime.now(timezone.utc)) < HOUR
    assert pickle.loads(pickle.dumps(event)) == event


def test_reads_take_filters(queue):
    fill(queue, 5)
    queue.push("note.a", worker="other", job=9)
    assert ids(queue.list(type="task", where=["n>=1", "n<3"])) == [2, 3]
    assert ids(queue.list(type=("note.*", "unknown"), job=9, from_worker="other")) == [6]
    assert ids(queue.list(omit_worker="other", since=3, limit=1)) == [4]
    assert ids(queue.tail(last=2)) == ids(queue.list(tail=2)) == [5, 6]
    assert ids(queue.tail(within=HOUR, project="default")) == [1, 2, 3, 4, 5, 6]
    assert ids(queue.follow(start=4, max_events=2)) == [5, 6]
    page = queue.ledger(since=1, limit=2)
    assert (ids(page.events), page.cursor) == ([2, 3], 3)


def test_the_event_in_hand_comes_again_unless_it_is_finished(queue):
    fill(queue, 5)
    for event in queue.watch(worker="me"):
        if event.id == 3:
            break
    assert queue.cursor("me") == 2
    with queue.watch(worker="me") as events:
        assert next(events).id == 3
        events.finish()
    assert queue.cursor("me") == 3
    queue.set_cursor("me", 1)
    assert ids(queue.watch(worker="me", idle_timeout=0.01)) == [2, 3, 4, 5]


def test_a_batch_comes_again_until_it_is_acked(queue):
    fill(queue, 5)
    batch = queue.take(max_batch=2)
    again = queue.take()
    assert (again.delivery_id, again.attempt, ids(again.events)) == (batch.delivery_id, 2, [1, 2])
    assert queue.ack(batch) == evq.Acked(True, 2)
    assert ids(queue.peek(since=3).events) == [4, 5]
    with queue.follow_feed(max_batch=1) as batches:
        queue.ack(next(batches).delivery_id)
        assert ids(next(batches).events) == [4]
    assert ids(queue.drain()) == [4, 5]
    assert queue.take(wait=0.01) is None


def test_a_lease_is_renewed_failed_released_and_done(queue):
    fill(queue, 1)
    lease = queue.claim_next(worker="w", group="g", lease=HOUR, backoff=0, max_attempts=2)
    assert queue.renew(lease, 2 * HOUR).due > lease.expires
    assert queue.fail(lease, KeyError("gone")).error == "KeyError: 'gone'"
    second = queue.claim_next(worker="w", group="g")
    with pytest.raises(evq.ConflictError):
        queue.done(lease)
    assert queue.release(second, after=HOUR).state == "waiting"
    assert queue.force_release(1, group="g").state == "free"
    third = queue.claim(1, worker="w", group="g", lease=60)
    queue.renew(evq.Ticket("g", 1, third.token))
    queue.done(third, {"ok": True})
    [finished] = queue.wait(1)
    assert (finished.group, finished.outcome, finished.result) == ("g", "done", {"ok": True})
    [in_group] = queue.show(1).groups
    assert (in_group.result, in_group.attempts[0].outcome) == ({"ok": True}, "failed")


def test_a_plain_claim_has_one_winner(queue):
    fill(queue, 1)
    assert queue.claim(1, worker="a").token is None
    assert queue.claim(1, worker="b") is None
    assert queue.check_claim(1).worker == "a"
    queue.release_claim(1, worker="a")
    assert queue.check_claim(1) is None


def test_a_stale_lease_spoils_only_its_own_place_in_a_batch(queue):
    fill(queue, 6)
    leases = queue.claim_batch(6, worker="w", rate=(6, HOUR))
    assert [claim.state for claim in queue.renew_all(leases)] == ["held"] * 6
    stale = evq.Ticket("default", 2, 999_999)
    done, refused = queue.done_all([leases[0], stale], [1, 2])
    assert done.state == "done" and isinstance(refused, evq.ConflictError)
    queue.fail_all(leases[2:4], "no")
    queue.release_all(leases[4:])
    assert [claim.event for claim in queue.claims(state="waiting")] == [3, 4]
    assert queue.claim_batch(6, worker="w", rate=(6, HOUR)) == []
    with pytest.raises(evq.InvalidError, match="one result for each"):
        queue.done_all(leases, [1])


def test_dead_events_are_found_retried_and_cancelled(queue):
    queue.push("task", worker="me", budget=3)
    queue.fail(queue.claim_next(worker="w"), "boom", fatal=True)
    assert queue.wait(1)[0].error == "boom"
    assert queue.show(1).groups[0].why.reason == "dead"
    assert queue.show(1).budget.limit == 3
    assert "dead" in queue.check(HOUR)[0].message
    assert queue.retry(dead=True, type="task") == 1
    queue.claim_next(worker="w")
    status = queue.status()
    assert (status.consumers[0].kind, status.longest_held[0].worker) == ("group", "w")
    assert queue.wait(1, timeout=0.01)[0].outcome == "pending"
    assert queue.cancel(1, tree=True, reason="late")[0].cancelled
    assert queue.wait(1)[0].reason == "late"
    with pytest.raises(evq.InvalidError):
        queue.cancel()


def test_timers_take_datetimes_and_timedeltas(queue):
    at = datetime(2099, 1, 2, 3, 4, 5, 678000, timezone(timedelta(hours=2)))
    pushed = queue.push("later", [1], worker="me", at=at)
    assert (pushed.id, pushed.due) == (None, at)
    queue.push("often", worker="me", every=HOUR, key="often")
    queue.push("daily", worker="me", cron="0 9 * * *", time_zone="UTC", key="daily")
    timers = {timer.type: timer for timer in queue.timers()}
    assert (timers["often"].every, timers["later"].payload) == (HOUR, [1])
    assert (timers["daily"].cron, timers["daily"].time_zone) == ("0 9 * * *", "UTC")
    assert queue.show_timer(pushed.timer).timer == timers["later"]
    assert [queue.remove_timer(timer.number) for timer in timers.values()] == [True] * 3
    soon = queue.push("soon", worker="me", delay=0.01)
    queue.done(queue.claim_next(worker="w", wait=HOUR))
    assert queue.wait(soon)[0].outcome == "done"
    assert queue.fire_timers() == 0


def test_upkeep(queue):
    lines = io.BytesIO(b'{"key":"a"}\n{"key":"a"}\n{}\n')
    loaded = queue.load(lines, type="task", worker="me", atomic=True)
    assert (loaded.appended, loaded.duplicates) == (2, 1)
    assert queue.copy_to("copy.db").events == 2
    queue.set_cursor("slow", 1)
    assert queue.prune(keep=0, dry_run=True).held_by[0].name == "slow"
    queue.take(consumer="c", start="beginning")
    queue.claim_next(worker="w", group="g", type="task")
    assert queue.forget_worker("slow") and queue.forget_feed(consumer="c")
    assert queue.forget_filter("g", type="task") and queue.forget_group("g")
    assert queue.prune(older_than=HOUR).events == 0
    assert queue.prune(keep=0, vacuum=True).events == 2


def test_an_atomic_load_keeps_nothing_if_its_file_raises(queue):
    class Failing(io.BytesIO):
        def read1(self, size):
            return super().read1(size) or 1 / 0

    with pytest.raises(ZeroDivisionError):
        queue.load(Failing(b"{}\n"), type="task", worker="me", atomic=True)
    assert ids(queue.list()) == []


def test_threads_share_a_queue(queue):
    fill(queue, 200)

    def finish_all(worker):
        leases = iter(lambda: queue.claim_next(worker=worker), None)
        return [queue.done(lease).event for lease in leases]

    with ThreadPoolExecutor(4) as threads:
        finished = [event for events in threads.map(finish_all, "abcd") for event in events]
    assert sorted(finished) == [*range(1, 201)]


@pytest.mark.parametrize(
    ("call", "exception", "words"),
    [
        (lambda q: q.push("", worker="me"), evq.InvalidError, "type"),
        (lambda q: q.push("t", {1j}, worker="me"), evq.InvalidError, "not JSON"),
        (lambda q: q.push("t", float("nan"), worker="me"), evq.InvalidError, "not JSON"),
        (lambda q: q.push("t", "\ud800", worker="me"), evq.InvalidError, "bad payload"),
        (lambda q: q.push("t", worker="me", delay=-1), evq.InvalidError, "bad delay"),
        (lambda q: q.push("t", worker="me", delay="1h"), TypeError, "timedelta or seconds"),
        (lambda q: q.push("t", worker="me", priority=-1), evq.InvalidError, "bad priority"),
        (lambda q: q.push("t", worker="me", lanes="a"), TypeError, "argument 'lanes'"),
        (lambda q: q.push_all([{"type": "t"}]), TypeError, "needs a worker"),
        (lambda q: q.list(types="t"), TypeError, "argument 'types'"),
        (lambda q: q.follow(start="end"), evq.InvalidError, "beginning"),
        (lambda q: q.list(where={"env": "test"}), TypeError, "bad where"),
        (lambda q: q.claim_next(worker="w", type=[]), evq.InvalidError, "type is empty"),
        (lambda q: q.done(None), TypeError, "evq.Lease"),
        (lambda q: q.work(print, worker="w", jobs=0), evq.InvalidError, "jobs"),
        (lambda q: q.load(io.StringIO("{}")), TypeError, "binary file"),
    ],
)
def test_bad_input_is_named_and_stores_nothing(call, exception, words):
    with evq.open() as queue:
        with pytest.raises(exception, match=words):
            call(queue)
        assert ids(queue.list()) == []


def test_a_queue_keeps_its_file_until_it_is_closed(tmp_path, monkeypatch, caplog):
    with evq.open() as queue:
        fill(queue, 2)
        monkeypatch.chdir("/")
        assert [ids(queue.list()) for _ in queue.list()] == [[1, 2], [1, 2]]
        queue.push("orphan", worker="me", cause=99)
    assert "99" in caplog.text
    assert [file.name for file in tmp_path.iterdir()] == ["events.db"]
    with pytest.raises(evq.InvalidError, match="closed"):
        queue.status()
