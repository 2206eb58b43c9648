//! Events become visible in the order of their ids.

use evq::{NewEvent, Queue};

use super::{await_backend, install_gate, served};
use crate::support::*;

#[test]
#[ignore = "needs PostgreSQL: see docs/development.md"]
fn no_cursor_passes_a_slow_commit() {
    let (cluster, place) = served();
    place.push("first");
    install_gate(&cluster);
    let mut watch = place.spawn("watch --worker reader --poll 0.01");
    assert_eq!(watch.json()["type"], "first");
    for commits in [true, false] {
        cluster.sql("DELETE FROM gate");
        let slow = place.spawn("push --worker w --type slow");
        await_backend(&cluster, "PgSleep");
        let quick = place.spawn("push --worker w --type quick");
        await_backend(&cluster, "advisory");
        cluster.sql(&format!("INSERT INTO gate VALUES ({commits})"));
        if commits {
            assert_eq!(watch.json()["id"], parse(&slow.finish().ok())["id"]);
        } else {
            assert_eq!(slow.finish().ends(3, "turned away"), "");
        }
        assert_eq!(watch.json()["id"], parse(&quick.finish().ok())["id"]);
    }
}

#[test]
#[ignore = "needs PostgreSQL: see docs/development.md"]
fn a_push_is_written_beside_the_commit_before_it_and_nothing_overtakes_either() {
    let (cluster, place) = served();
    place.push("first");
    install_gate(&cluster);
    let slow = place.spawn("push --worker w --type slow");
    await_backend(&cluster, "PgSleep");
    let next = place.spawn("push --worker w --type next");
    await_backend(&cluster, "advisory");
    let last_given = || cluster.sql("SELECT last_value FROM evq.event_ids");
    assert_eq!(last_given(), "3");

    for flags in ["", "--sync normal", "--key k", "--lane l"] {
        let line = format!("push --worker w --type late --lock-timeout 200ms {flags}");
        place.run(&line).ends(4, "locked");
    }
    // An application and a client of the first release call these.
    for call in ["push('t', 'w')", "append_one(true, '50ms', 't', 'w', 'default', '{}', NULL)"] {
        cluster.sql(&format!(
            "SET lock_timeout = '50ms';
             DO $$ BEGIN PERFORM evq.{call}; RAISE 'it overtook';
             EXCEPTION WHEN lock_not_available THEN END $$"
        ));
    }
    assert_eq!(last_given(), "3", "a push that gave up has left a gap");

    // The push that takes the place of one that died must still wait for the one before that.
    cluster.sql(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'advisory'",
    );
    next.finish().ends(3, "--key");
    let last = place.spawn("push --worker w --type last --lock-timeout 1ms");
    until(|| last_given() == "4");
    await_backend(&cluster, "advisory");
    assert_eq!(place.ids("list"), [1]);
    cluster.sql("INSERT INTO gate VALUES (true)");
    assert_eq!([slow, last].map(|push| parse(&push.finish().ok())["id"].clone()), [2, 4]);
    assert_eq!(place.ids("list"), [1, 2, 4]);
}

#[test]
#[ignore = "needs PostgreSQL: see docs/development.md"]
fn a_push_that_fails_leaves_no_lock_on_its_connection() {
    let (cluster, place) = served();
    place.push("first");
    cluster.sql("ALTER TABLE evq.events ADD CHECK (type <> 'refused')");
    let mut queue = Queue::open(&cluster.url).unwrap();
    let error = queue.push(NewEvent::new("refused", "w")).unwrap_err();
    assert!(error.to_string().contains("check constraint"), "{error}");
    assert_eq!(cluster.sql("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"), "0");
    let by_another = place.push("t");
    assert_eq!(queue.push(NewEvent::new("t", "w")).unwrap().id, by_another + 1);
}
