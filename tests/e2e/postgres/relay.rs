//! Synced pushes that stand in line leave their notifications to those behind them.

use std::sync::Mutex;

use evq::{NewEvent, Queue};

use super::served;
use crate::support::cluster::Cluster;
use crate::support::*;

const PUSHERS: usize = 8;
const PUSHES_EACH: usize = 5;

/// Runs `push` on a connection of each pusher at once, and `check` afterwards, many times over.
fn in_bursts(cluster: &Cluster, push: impl Fn(&mut Queue) + Sync, mut check: impl FnMut()) {
    let queues = [(); PUSHERS].map(|()| Mutex::new(Queue::open(&cluster.url).unwrap()));
    for _ in 0..50 {
        together(PUSHERS, |index| push(&mut queues[index].lock().unwrap()));
        check();
    }
}

fn push_some(queue: &mut Queue) {
    for _ in 0..PUSHES_EACH {
        queue.push(NewEvent::new("t", "w")).unwrap();
    }
}

#[test]
#[ignore = "needs PostgreSQL: see docs/development.md"]
fn the_last_push_of_a_burst_wakes_a_follower() {
    let (cluster, place) = served();
    let mut last = place.push("first");
    let mut watch = place.spawn("watch --worker reader --poll 3600");
    watch.line();
    in_bursts(&cluster, push_some, || {
        for _ in 0..PUSHERS * PUSHES_EACH {
            last += 1;
            assert_eq!(watch.json()["id"], last);
        }
    });
}

#[test]
#[ignore = "needs PostgreSQL: see docs/development.md"]
fn a_push_that_fails_in_a_burst_leaves_no_lock() {
    let (cluster, place) = served();
    place.push("first");
    cluster.sql("ALTER TABLE evq.events ADD CHECK (type <> 'refused')");
    let push = |queue: &mut Queue| {
        push_some(queue);
        let error = queue.push(NewEvent::new("refused", "w")).unwrap_err();
        assert!(error.to_string().contains("check constraint"), "{error}");
    };
    in_bursts(&cluster, push, || {
        assert_eq!(cluster.sql("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"), "0");
    });
}

#[test]
#[ignore = "needs PostgreSQL: see docs/development.md"]
fn a_client_that_freezes_after_its_push_has_failed_is_ended() {
    let (cluster, place) = served();
    place.push("first");
    let [_innocent, _frozen] = ["an application lock", "evq id"].map(|name| {
        let mut psql = Running::start(place.program("psql").args(["-XAtq", &cluster.url]));
        psql.send(&format!("SELECT pg_advisory_lock(hashtext($${name}$$), hashtext('evq'));\n"));
        psql.line();
        psql
    });
    assert_eq!(place.json("push --worker w --type t --lock-timeout 10m")["id"], 2);
    assert_eq!(cluster.sql("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"), "1");
}
