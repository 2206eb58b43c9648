//! Pushing and listing beside the `sqlite3` shell, and on a long log beside a short one.

use crate::data::{self, MILLION};
use crate::report::{self, Goal::AtMost};
use crate::timing::{LONG_RUNS, SHORT_RUNS, in_turns, race, seconds};

pub fn run() {
    one_push();
    replay();
    bulk_push();
    long_log();
}

fn one_push() {
    let [ours, theirs] = ["ours.db", "theirs.db"].map(|name| data::copy_of_queue(1000, name));
    let payload = data::payload(1);
    let push = format!("evq push --db {ours} --worker w --type t --payload `{payload}`");
    let insert = format!(
        "sqlite3 {theirs} `PRAGMA synchronous = FULL; \
         INSERT INTO events (type, worker_id, payload) VALUES ('t', 'w', '{payload}')`"
    );
    let peer = "`sqlite3`, one insert; evq's schema, WAL, FULL";
    report::times("One `push`", peer, race(SHORT_RUNS, [&push, &insert]), AtMost(1.5));
}

fn replay() {
    let queue = data::queue(MILLION);
    let list = format!("evq list --limit 0 --db {queue}");
    let select =
        format!("sqlite3 {queue} `SELECT id, timestamp, type, worker_id, payload FROM events`");
    let (work, peer) = ("`list`, 1M events", "`sqlite3`, five raw columns of the same file");
    report::times(work, peer, race(3 * LONG_RUNS, [&list, &select]), AtMost(1.0));
    report::memory(work, &list);
}

fn bulk_push() {
    // `.import` cannot write a null, so it fills a table's leading columns and leaves the others.
    let row = |id, kind: &str, payload: &str| {
        format!("{id}\t1800000000\t{kind}\tplanner\t{payload}\tdefault")
    };
    let rows = data::rows(MILLION, row, "sqlite-rows");
    let lines = [
        format!("evq push --stdin --db bulk.db <{}", data::ndjson(MILLION)),
        format!(
            "sqlite3 bulk.db `PRAGMA synchronous = FULL` `.mode ascii` `.separator \\t \\n` `.import {rows} events`"
        ),
    ];
    let times = in_turns(LONG_RUNS, |side, _| {
        data::empty_queue("bulk.db");
        let took = seconds(&lines[side]);
        assert_eq!(data::last_id("bulk.db"), MILLION);
        took
    });
    let work = "`push --stdin`, 1M events";
    report::times(work, "`sqlite3 .import`; evq's schema, WAL, FULL", times, AtMost(1.2));
    report::memory(work, &lines[0]);
}

fn long_log() {
    let queues = [data::copy_of_queue(MILLION, "long.db"), data::copy_of_queue(1000, "short.db")];
    for (work, line) in [
        ("push", "push --worker w --type t"),
        ("claim", "claim --worker w --event {n}"),
        ("list --tail 5", "list --tail 5"),
        ("list --type rare.one", "list --type rare.one"),
        ("list --type 'rare.*'", "list --type rare.*"),
    ] {
        let [long, short] = queues.each_ref().map(|queue| format!("evq {line} --db {queue}"));
        let times = race(SHORT_RUNS, [&long, &short]);
        report::times(&format!("`{work}` on 1M events"), "the same on 1,000", times, AtMost(1.2));
    }
}
