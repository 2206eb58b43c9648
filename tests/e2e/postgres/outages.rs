//! Servers that crash, fail over or go silent, and clients that freeze.

use std::collections::BTreeSet;
use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use super::{PASSWORD, await_backend, install_gate, served};
use crate::support::cluster::Cluster;
use crate::support::link::{Fault, Link};
use crate::support::*;

/// Runs pushers, watchers and a pool, with each outage in turn among them.
fn nothing_is_lost(place: &Place, outages: &[&(dyn Fn() + Sync)]) {
    place.push("first");
    let printed = AtomicU64::new(0);
    let stop = AtomicBool::new(false);
    let readers = (0..8).map(|index| match index {
        0 => "work --worker pool --lease 2s --max-attempts 100 -- true".into(),
        _ => format!("watch --worker reader{index}"),
    });
    let mut readers: Vec<_> = readers.map(|line| place.spawn(&line)).collect();
    readers.iter_mut().for_each(|reader| drop(reader.line()));
    let await_pushes = || {
        let before = printed.load(SeqCst);
        until(|| printed.load(SeqCst) >= before + 60);
    };
    let pushed = together(9, |index| {
        let mut ids = Vec::new();
        if index == 8 {
            for outage in outages {
                await_pushes();
                outage();
            }
            await_pushes();
            stop.store(true, SeqCst);
        }
        let mut is_owed = false;
        while is_owed || !stop.load(SeqCst) {
            // After a failure the same key goes again.
            let ran = place.run(&format!("push --worker w --type t --key {index}-{}", ids.len()));
            is_owed = ran.code != Some(0);
            if is_owed {
                assert_eq!(ran.ends(3, "evq: "), "");
            } else {
                ids.extend(self::ids(&ran.out));
                printed.fetch_add(1, SeqCst);
            }
        }
        ids
    });
    let last = place.push("last");
    let stored = place.ids("list --limit 0 --since 1");
    assert_eq!(sorted(pushed.concat().into_iter().chain([last])), stored);
    for watch in &mut readers[1..] {
        let mut seen = BTreeSet::new();
        while !seen.contains(&last) {
            seen.insert(watch.json()["id"].as_u64().unwrap());
        }
        seen.remove(&1);
        assert_eq!(Vec::from_iter(seen), stored);
    }
    until(|| {
        assert!(!readers[0].has_ended(), "{}", readers[0].errors());
        place.ok("claims --state done").lines().count() == stored.len() + 1
    });
}

#[test]
#[ignore = "needs PostgreSQL: see docs/development.md"]
fn a_crash_of_the_server_loses_no_printed_id() {
    let (cluster, place) = served();
    nothing_is_lost(&place, &[&|| cluster.restart(), &|| cluster.restart()]);
}

#[test]
#[ignore = "needs PostgreSQL: see docs/development.md"]
fn nor_does_one_behind_a_pooler() {
    let cluster = Cluster::start();
    let place = Place::new().with("EVQ_DB", cluster.control("pool"));
    nothing_is_lost(&place, &[&|| cluster.restart(), &|| cluster.restart()]);
}

#[test]
#[ignore = "needs PostgreSQL: see docs/development.md"]
fn nor_does_a_failover_to_a_synchronous_standby() {
    let primary = Cluster::start();
    let standby = primary.standby();
    primary.set("synchronous_standby_names", "*");
    until(|| primary.sql("SELECT sync_state FROM pg_stat_replication") == "sync");
    let place = Place::new().with("EVQ_DB", primary.url_with(&standby));
    let fail_over = || {
        primary.control("crash");
        standby.sql("SELECT pg_promote()");
    };
    nothing_is_lost(&place, &[&fail_over]);
}

#[test]
#[ignore = "needs PostgreSQL: see docs/development.md"]
fn a_pool_runs_the_events_that_get_the_ids_of_lost_ones() {
    let cluster = Cluster::start();
    for (schema, url) in [("direct", cluster.url.clone()), ("pooled", cluster.control("pool"))] {
        let place = Place::new().with("EVQ_DB", format!("{url}?schema={schema}"));
        place.push("wanted");
        let mut pool = place.spawn("work --worker pool --type wanted -- true");
        assert_eq!(pool.json()["event_id"], 1);
        place.push("lost");
        // Each look ends in a rollback. The pool passes that event, and does not save that it has.
        let last_look = "SELECT max(query_start) FROM pg_stat_activity WHERE query = 'ROLLBACK'";
        let mut looks = BTreeSet::from([String::new()]);
        until(|| looks.insert(cluster.sql(last_look)) && looks.len() > 4);

        // A crash loses unsynced commits only now and then, so the event is exchanged by hand.
        pool.signal(Signal::STOP);
        cluster.restart();
        cluster.sql(&format!("UPDATE {schema}.events SET type = 'wanted' WHERE id = 2"));
        pool.signal(Signal::CONT);
        assert_eq!(pool.json()["event_id"], 2);
    }
}

#[test]
#[ignore = "needs PostgreSQL: see docs/development.md"]
fn clients_come_back_to_a_restarted_primary() {
    let primary = Cluster::start();
    let standby = primary.standby();
    let place = Place::new().with("EVQ_DB", standby.url_with(&primary));
    place.push("t");
    let mut watch = place.spawn("watch --worker reader");
    assert_eq!(watch.json()["id"], 1);
    until(|| place.run(&format!("list --db {}", standby.url)).out.lines().count() == 1);
    let server_for = |target| {
        let url = format!("{}?target_session_attrs={target}", primary.url_with(&standby));
        let ran = place.run(&format!("set-cursor --worker {target} --set 1 --db {url}"));
        if ran.code == Some(0) {
            "primary"
        } else {
            ran.ends(3, "read-only");
            "standby"
        }
    };
    let targets = ["any", "read-write", "primary", "read-only", "standby", "prefer-standby"];
    assert_eq!(targets.map(server_for), [["primary"; 3], ["standby"; 3]].concat()[..]);

    primary.control("crash");
    until(|| watch.errors().contains("cannot reach"));
    assert_eq!(place.ids("list"), [1]);
    place.run("push --worker w --type t").ends(3, "read-only");
    primary.control("resume");
    let id = place.push("t");
    while watch.json()["id"] != id {}
    until(|| place.cursor("reader") == id);
}

#[test]
#[ignore = "needs PostgreSQL: see docs/development.md"]
fn a_push_whose_outcome_is_unknown_says_so_and_can_be_repeated() {
    let (cluster, place) = served();
    place.push("first");
    let link = Link::to(&cluster, Duration::ZERO);
    for flags in ["--key k", "", "--sync normal"] {
        link.plan(Fault::Cut, "INSERT");
        let ran = place.run(&format!("push --worker w --type t {flags} --db {}", link.url));
        assert_eq!(ran.ends(3, "--key"), "");
    }
    until(|| place.ok("list").lines().count() == 4);
    assert_eq!(place.json("push --worker w --type t --key k"), json!({"id": 2, "duplicate": true}));

    let pooled = cluster.control("pool");
    install_gate(&cluster);
    let push = place.spawn(&format!("push --worker w --type slow --db {pooled}"));
    await_backend(&cluster, "PgSleep");
    cluster.control("crash");
    assert_eq!(push.finish().ends(3, "--key"), "");
}

#[test]
fn a_server_that_is_gone_or_silent_is_an_error() {
    let place = Place::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let line = format!("list --db postgres://me:{PASSWORD}@{}/db", listener.local_addr().unwrap());
    let silent = place.run(&line);
    drop(listener);
    for ran in [silent, place.run(&line)] {
        assert!(!ran.err.contains(PASSWORD));
        ran.ends(3, "cannot reach postgres://me@127.0.0.1");
    }
}

#[test]
#[ignore = "needs PostgreSQL: see docs/development.md"]
fn a_signal_ends_a_follower_whose_server_has_gone_silent() {
    let (cluster, place) = served();
    place.push("t");
    let link = Link::to(&cluster, Duration::ZERO);
    let mut watch = place.spawn(&format!("watch --worker reader --poll 0.05 --db {}", link.url));
    watch.line();
    link.plan(Fault::Freeze, "features");
    until(|| link.has_struck());
    let trips = link.round_trips();
    // The next request is lost. A second signal would end it at once.
    until(|| place.cursor("reader") == 1 && link.round_trips() == trips);
    assert!(watch.end_by(Signal::TERM).code.is_some());
}

#[test]
#[ignore = "needs PostgreSQL: see docs/development.md"]
fn a_client_that_freezes_with_a_lock_is_ended() {
    let cluster = Cluster::start();
    let lines = "{}\n".repeat(5000);
    let cases = [
        ("PGCOPY", "push --stdin --worker w --type t"),
        ("evq group", "claim --worker frozen --next"),
    ];
    together(cases.len(), |index| {
        let schema = format!("schema=case{index}");
        let place = Place::new().with("EVQ_DB", format!("{}?{schema}", cluster.url));
        place.fill("t", 3);
        place.ok("claim --worker w --next");
        place.write("lines", &lines);
        let link = Link::to(&cluster, Duration::ZERO);
        let (text, line) = cases[index];
        link.plan(Fault::Freeze, text);
        let script = format!("exec evq {line} --db '{}&{schema}' < lines", link.url);
        let _frozen = Running::start(place.program("sh").args(["-c", &script]));
        let held =
            format!("SELECT count(*) FROM pg_locks WHERE objid = hashtext('case{index}')::oid");
        until(|| link.has_struck() && cluster.sql(&held) != "0");
        place.ok("push --worker w --type t --lock-timeout 10m");
        assert_eq!(place.json("claim --worker w --next --lock-timeout 10m")["event"]["id"], 2);
        assert_eq!(cluster.sql(&held), "0");
    });
}
