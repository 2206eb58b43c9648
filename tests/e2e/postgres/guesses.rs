//! The store guesses what its next read will find. A wrong guess must change no result.

use std::time::Duration;

use evq::{Next, Queue};

use super::served;
use crate::support::link::Link;
use crate::support::*;

const SKIP_IDS: &str = "SELECT setval('evq.event_ids', nextval('evq.event_ids') + 20000)";

#[test]
#[ignore = "needs PostgreSQL: see docs/development.md"]
fn a_follower_of_single_events_misses_nothing_that_comes_otherwise() {
    let (cluster, place) = served();
    place.push("t");
    let mut watchers = ["all", "some --type t"]
        .map(|flags| place.spawn(&format!("watch --poll 3600 --worker {flags}")));
    let mut shown = watchers.each_mut().map(|watch| vec![watch.json()]);
    let surprises: [&dyn Fn(); 6] = [
        &|| place.fill("t", 3),
        &|| drop(place.feed("push --stdin --worker w", "{\"type\":\"u\"}\n{\"type\":\"t\"}").ok()),
        &|| drop(place.ok("push --worker w --type u")),
        &|| drop(cluster.sql(SKIP_IDS)),
        &|| drop(place.ok("push --worker w --type t --lane first")),
        &|| place.fill("t", 3000),
    ];
    for surprise in surprises {
        for step in [surprise, &|| drop(place.ok("push --worker w --type t"))] {
            step();
            for ((watch, shown), flags) in watchers.iter_mut().zip(&mut shown).zip(["", "--type t"])
            {
                let listed = lines(&place.ok(&format!("list --limit 0 {flags}")));
                shown.resize_with(listed.len(), || watch.json());
                assert_eq!(*shown, listed);
            }
        }
        place.push("t");
        for (watch, shown) in watchers.iter_mut().zip(&mut shown) {
            shown.push(watch.json());
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL: see docs/development.md"]
fn single_claims_pass_gaps_and_what_others_hold_and_notice_a_shorter_log() {
    let (cluster, place) = served();
    place.fill("t", 3);
    cluster.sql(SKIP_IDS);
    place.fill("t", 8);
    let ids = place.ids("list");
    let link = Link::to(&cluster, Duration::from_millis(20));
    let mut queue = Queue::open(&link.url).unwrap();
    let mut claim = || {
        let before = link.round_trips();
        let lease = queue.claim_next("w", &Next::new()).unwrap();
        (lease.map(|lease| lease.event.id), link.round_trips() - before)
    };
    assert_eq!(claim().0, Some(1));
    place.ok("claim --worker other --next");
    assert_eq!([claim(), claim()], [(Some(3), 2), (Some(ids[3]), 2)]);

    cluster.sql(&format!("DELETE FROM evq.events WHERE id = {}", ids[10]));
    assert_eq!([claim(), claim()], [(Some(ids[4]), 3), (Some(ids[5]), 2)]);

    cluster.sql(&format!("INSERT INTO evq.marks VALUES ({}, 'other', 0)", ids[6]));
    place.ok(&format!("claim --worker other --event {}", ids[8]));
    assert_eq!([claim().0, claim().0, claim().0], [Some(ids[7]), Some(ids[9]), None]);
}

#[test]
#[ignore = "needs PostgreSQL: see docs/development.md"]
fn a_follower_of_single_events_outlasts_a_prune_and_notices_another_store() {
    let (cluster, place) = served();
    place.push("t");
    let mut watch = place.spawn("watch --worker reader --poll 0.05");
    watch.line();
    let mut follow =
        |count| (0..count).for_each(|_| assert_eq!(place.push("t"), watch.json()["id"]));
    follow(3);
    until(|| place.cursor("reader") == 4);
    assert_eq!(place.json("prune --keep 0")["pruned"], 4);
    follow(3);
    until(|| place.cursor("reader") == 7);

    // The copy differs in nothing but its identity.
    place.ok(&format!("copy --to {}?schema=twin", cluster.url));
    cluster.sql("ALTER SCHEMA evq RENAME TO old; ALTER SCHEMA twin RENAME TO evq");
    watch.finish().ends(3, "replaced");
}
