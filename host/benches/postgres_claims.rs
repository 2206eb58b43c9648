//! Claims on PostgreSQL beside graphile-worker, on one server with no TLS. Every commit is synced.

use std::time::{Duration, Instant};

use evq::{Next, Queue, Work};

use crate::cluster::Cluster;
use crate::link::Link;
use crate::report::{self, Goal};
use crate::timing::{in_turns, output, seconds};
use crate::{REPOSITORY, data, target_folder};

const BATCH: u32 = 500;
const BATCHED_EVENTS: u64 = 100_000;
const SINGLE_EVENTS: u64 = 6000;
/// The peer's rate and the time of a sync both drift, so a row with a goal takes many turns.
const TURNS: usize = 9;

pub fn run() {
    let cluster = Cluster::start();
    let url = format!("{}?sslmode=disable", cluster.url);
    let ours = |url: &str, events, connections, way: Way| {
        refill(&cluster, events);
        let rate = finish_all(url, events, connections, way);
        let done = cluster.sql("SELECT count(*) FROM evq.leases WHERE state = 'done'");
        assert_eq!(done, events.to_string());
        rate
    };
    let theirs = |url: &str, events: u64, workers: u32, local_queue: u32| {
        empty(&cluster);
        let peers = format!("{}/peers", target_folder());
        let script = format!("`{peers}/node/bin/node` `{REPOSITORY}/host/js/bench/graphile.mjs`");
        let arguments = format!("{url} {events} {workers} {local_queue} `{}`", data::payload(1));
        output(&format!("{script} `{peers}` {arguments}")).trim().parse::<f64>().unwrap()
    };

    let slow = Link::to(&cluster, Duration::from_millis(1));
    let peer = "graphile-worker: a local queue of 500, batched completion";
    for (url, remark, turns, goal) in
        [(&url, "", TURNS, Goal::AtLeast(0.8)), (&slow.url, ", 1 ms away", 3, Goal::None)]
    {
        // The peer gets the better of two settings.
        let [one, two, few, many] = in_turns(turns, |side, _| match side {
            0 | 1 => ours(url, BATCHED_EVENTS, [1, 2][side], |queue, _| by_calls(queue, BATCH)),
            _ => theirs(url, BATCHED_EVENTS, [8, 24][side - 2], BATCH),
        });
        let work = format!("PostgreSQL, claim and finish in batches of 500{remark}");
        report::rates(&format!("{work}, from 2 connections"), peer, [two, few.max(many)], goal);
        report::rates(&format!("{work}, from 1"), peer, [one, few.max(many)], Goal::None);
    }

    let [eight, peer, one, calls] = in_turns(TURNS, |side, _| match side {
        0 => ours(&url, SINGLE_EVENTS, 8, by_handler),
        1 => theirs(&url, SINGLE_EVENTS, 8, 0),
        2 => ours(&url, SINGLE_EVENTS, 1, by_handler),
        _ => ours(&url, SINGLE_EVENTS, 8, |queue, _| by_calls(queue, 1)),
    });
    let work = "PostgreSQL, `Queue::work`, one at a time from 8 connections";
    let peer_name = "graphile-worker with 8 workers";
    report::rates(work, peer_name, [eight, peer], Goal::AtLeast(0.6));
    report::rates(work, "from 1 connection", [eight, one], Goal::AtLeast(1.0));
    let work = "PostgreSQL, `claim_next` and `done` from 8 connections";
    report::rates(work, peer_name, [calls, peer], Goal::None);
    round_trips(&cluster);
}

fn empty(cluster: &Cluster) {
    cluster.sql("DROP SCHEMA IF EXISTS evq, graphile_worker CASCADE");
    cluster.sql("CHECKPOINT");
}

fn refill(cluster: &Cluster, events: u64) {
    empty(cluster);
    seconds(&format!("evq push --stdin --db {} <{}", cluster.url, data::ndjson(events)));
    cluster.sql("VACUUM ANALYZE evq.events");
}

/// How a connection works, given its share of the events.
type Way = fn(&mut Queue, u64);

/// Like the peer, this calls a function for each event.
fn by_handler(queue: &mut Queue, share: u64) {
    queue.work("worker", &Work::new().max_events(share), |_| Ok(())).unwrap();
}

fn by_calls(queue: &mut Queue, batch: u32) {
    while let leases = queue.claim_batch("worker", &Next::new(), batch).unwrap()
        && !leases.is_empty()
    {
        queue.done_all(leases.iter().map(|lease| lease.ticket())).unwrap();
    }
}

/// The events finished each second by connections that share one group.
fn finish_all(url: &str, events: u64, connections: u64, way: Way) -> f64 {
    let mut queues = Vec::from_iter((0..connections).map(|_| Queue::open(url).unwrap()));
    // The peer's time does not count connecting either.
    queues.iter_mut().for_each(|queue| assert!(queue.check_claim(1).unwrap().is_none()));
    let started = Instant::now();
    std::thread::scope(|scope| {
        for queue in &mut queues {
            scope.spawn(move || way(queue, events / connections));
        }
    });
    events as f64 / started.elapsed().as_secs_f64()
}

fn round_trips(cluster: &Cluster) {
    refill(cluster, 1000);
    let link = Link::to(cluster, Duration::from_millis(1));
    let mut queue = Queue::open(&link.url).unwrap();
    let [claim, done] = in_turns(101, |side, _| {
        let before = link.round_trips();
        let lease = queue.claim_next("worker", &Next::new()).unwrap().unwrap();
        let claimed = link.round_trips();
        queue.done(lease.ticket()).unwrap();
        [claimed - before, link.round_trips() - claimed][side] as f64
    });
    for (work, trips, budget) in [("a claim", claim, 3.0), ("`done`", done, 2.0)] {
        let work = format!("PostgreSQL, round trips for {work}");
        report::counts(&work, "the budget", [trips, budget], Goal::AtMost(1.0));
    }
}
