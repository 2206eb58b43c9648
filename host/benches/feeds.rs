//! Feeds beside plain reads.

use std::time::Instant;

use evq::{Durability, Options, Queue};
use serde_json::Value;

use crate::data::{self, MILLION};
use crate::latency::{Piped, WAKE_UPS, settle};
use crate::report::{self, Goal::AtMost};
use crate::timing::{LONG_RUNS, in_turns, race};

pub fn run() {
    let queue = data::copy_of_queue(MILLION, "drained.db");
    drain("`drain`, 1M events", &format!("--db {queue}"));

    std::fs::create_dir_all("shelbi/projects/shop").unwrap();
    data::file("shelbi/events.log".into(), MILLION, |n| {
        format!(
            "2030-05-06T07:08:09+00:00 project=shop task=t{n:07} workspace=w1 todo -> doing reason=picked-up-now"
        )
    });
    drain("`drain`, 1M lines of shelbi's log", "--root shelbi -p shop");
    release();
}

fn drain(work: &str, store: &str) {
    let (drain, list) =
        (format!("evq drain --cursor 0 {store}"), format!("evq list --limit 0 {store}"));
    report::times(work, "`list`, the same store", race(LONG_RUNS, [&drain, &list]), AtMost(1.5));
    report::memory(work, &drain);
}

/// Both writes come from the library, so that neither side pays for starting a process.
fn release() {
    let open =
        |name: &str| Queue::open_with(name, Options::new().durability(Durability::Normal)).unwrap();
    data::empty_queue("pushed.db");
    let (mut acked, mut pushed) =
        (open(&data::copy_of_queue(10_000, "acked.db")), open("pushed.db"));
    let mut follower = Piped::start("evq next --follow --max-batch 1 --sync normal --db acked.db");
    let mut watch = Piped::start("evq watch --worker reader --db pushed.db");
    let mut batch = follower.line_with("delivery_id");
    let times = in_turns(WAKE_UPS, |side, n| {
        let delivered: Value = batch.parse().unwrap();
        let event = evq::NewEvent::new("t", "w").payload(data::payload(n as u64));
        settle();
        let started = Instant::now();
        if side == 0 {
            acked.ack(delivered["delivery_id"].as_str().unwrap()).unwrap();
            batch = follower.line_with("delivery_id");
        } else {
            pushed.push(event).unwrap();
            watch.line_with("quick brown");
        }
        started.elapsed().as_secs_f64()
    });
    report::times("Ack to the next batch, no sync", "push to `watch`", times, AtMost(1.0));
}
