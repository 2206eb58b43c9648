//! What a claim costs, and what it locks.

use std::time::Duration;

use evq::{Next, Queue, Work};

use super::{holding, served};
use crate::support::cluster::Cluster;
use crate::support::link::Link;
use crate::support::*;

#[test]
#[ignore = "needs PostgreSQL: see docs/development.md"]
fn a_claim_takes_two_round_trips_and_so_does_done() {
    let (cluster, place) = served();
    place.fill("t", 1000);
    let link = Link::to(&cluster, Duration::from_millis(20));
    let mut queue = Queue::open(&link.url).unwrap();
    // The first claim also connects and reserves tokens, and one of a new size is not foreseen.
    for (count, trips) in [(1, None), (1, Some(2)), (100, Some(3)), (100, Some(2))] {
        let before = link.round_trips();
        let leases = queue.claim_batch("w", &Next::new(), count).unwrap();
        let claimed = link.round_trips();
        let results = queue.done_all(leases.iter().map(|lease| lease.ticket())).unwrap();
        assert_eq!(results.iter().flatten().count(), count as usize);
        if let Some(trips) = trips {
            assert_eq!([claimed - before, link.round_trips() - claimed], [trips, 2]);
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL: see docs/development.md"]
fn a_slow_claim_holds_up_only_its_own_group() {
    let (cluster, place) = served();
    place.fill("t", 10);
    let claim = |group| format!("claim --worker w --next --group {group} --lock-timeout 1s");
    let first_tokens = ["slow", "other"].map(|group| place.json(&claim(group))["token"].clone());
    assert_ne!(first_tokens[0], first_tokens[1]);
    let locks = "pg_advisory_xact_lock_shared(hashtext('evq state'), hashtext('evq')), \
                 pg_advisory_xact_lock(hashtext('evq group slow'), hashtext('evq'))";
    let _slow = holding(&cluster, &place, locks);
    let lease = place.json(&claim("other"));
    place.ok(&format!("done --group other --event 2 --token {}", lease["token"]));
    for count in [1, 127, 128] {
        let pushed = place.feed("push --stdin --worker w --type t", "{}\n".repeat(count)).ok();
        assert_eq!(pushed.lines().count(), count);
    }
    place.run(&claim("slow")).ends(4, "locked");
}

#[test]
#[ignore = "needs PostgreSQL: see docs/development.md"]
fn a_due_timer_that_cannot_be_appended_keeps_nobody_past_the_lock_timeout() {
    let (cluster, place) = served();
    place.fill("t", 1);
    let token = place.json("claim --worker w --next")["token"].clone();
    place.ok("push --worker w --type timed --delay 1s");
    let application = holding(&cluster, &place, "evq.push('t', 'application')");
    until(|| place.json("status --json")["timers"]["overdue"] == 1);
    // The server logs each wait for a lock that lasts this long.
    cluster.set("deadlock_timeout", "15s");
    cluster.set("log_lock_waits", "on");
    place.run("claim --worker w --next --lock-timeout 300ms").ends(4, "locked");
    let log = std::fs::read_to_string(cluster.path("log")).unwrap();
    assert!(log.contains("lock timeout") && !log.contains("still waiting"), "{log}");
    place.ok(&format!("done --event 1 --token {token}"));
    drop(application);
    assert_eq!(place.json("claim --worker w --next")["event"]["type"], "timed");
}

/// How many rows and index entries the server has read, once all of evq's sessions have ended.
fn rows_read(cluster: &Cluster) -> u64 {
    let is_alone = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'evq'";
    until(|| cluster.sql(is_alone) == "0");
    let sum = "SELECT (SELECT sum(seq_tup_read) FROM pg_stat_user_tables) + sum(idx_tup_read) \
               FROM pg_stat_user_indexes";
    cluster.sql(sum).parse().unwrap()
}

#[test]
#[ignore = "needs PostgreSQL: see docs/development.md"]
fn plans_that_were_made_for_empty_tables_stay_good() {
    let (cluster, place) = served();
    cluster.set("autovacuum", "off");
    place.fill("t", 3);
    cluster.sql("ANALYZE");
    let mut queue = Queue::open(&cluster.url).unwrap();
    let mut finish = |count| queue.work("w", &Work::new().max_events(count), |_| Ok(())).unwrap();
    finish(3);
    place.fill("t", 50_000);
    cluster.sql(
        "INSERT INTO evq.records SELECT 'filler/' || n, '' FROM generate_series(1, 50000) AS n;
         INSERT INTO evq.marks SELECT -n, 'w', 0 FROM generate_series(1, 50000) AS n;
         INSERT INTO evq.leases SELECT 'default', -n, 'done', 'w', 1, 1, 1, 0, 0, 0, 0, 0
         FROM generate_series(1, 50000) AS n",
    );
    finish(10);
    drop(queue);
    let read = rows_read(&cluster);
    assert!((13..5000).contains(&read), "{read} rows were read");
}

#[test]
#[ignore = "needs PostgreSQL: see docs/development.md"]
fn no_command_reads_all_rows_of_a_table_that_has_no_statistics() {
    let (cluster, place) = served();
    cluster.set("autovacuum", "off");
    place.push("rare.first");
    place.fill("common", 100_000);
    place.ok("push --worker w --type rare.last --job 7 -p shop");
    place.ok("claim --worker w --next --count 1000");
    for (line, lines, most_rows) in [
        ("list --limit 0", 100_002, 300_000),
        ("list --tail 1", 1, 100),
        ("list --type rare.*", 2, 50_000),
        ("list --type rare.first --tail 5", 1, 50_000),
        ("list --job 7", 1, 50_000),
        ("list -p shop", 1, 50_000),
        ("claim --worker w --next", 1, 200),
        ("done --event 1 --token 1", 1, 100),
    ] {
        let before = rows_read(&cluster);
        assert_eq!(place.ok(line).lines().count(), lines, "{line}");
        let read = rows_read(&cluster) - before;
        assert!((1..most_rows).contains(&read), "{line} read {read} rows");
    }
}
