//! `evq events` beside spoolctl, on a file that spoolctl wrote.

use std::time::UNIX_EPOCH;

use serde_json::Value;

use crate::data::{self, MILLION};
use crate::latency::Piped;
use crate::report::{self, Goal::AtMost};
use crate::timing::{command, median, output, race};

pub fn run() {
    const JOBS: usize = 41;
    let add = "spoolctl add --db spool.db -- true";
    output(add);
    let mut follower = Piped::start("evq events --json --follow --since-id 0 --db spool.db");
    follower.line_with("\"at\"");
    // `at` is spoolctl's clock before it commits, so the delay includes its sync.
    let delays = (0..JOBS).map(|_| {
        let mut writer = command(add).stdout(std::process::Stdio::null()).spawn().unwrap();
        let event = follower.line_with("\"at\"");
        let now = UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
        assert!(writer.wait().unwrap().success());
        now - event.parse::<Value>().unwrap()["at"].as_f64().unwrap()
    });
    let times = [median(delays.collect()), 0.5];
    report::times(
        "spoolctl's write to `events --follow`",
        "spoolctl's poll interval",
        times,
        AtMost(0.02),
    );
    drop(follower);

    output("spoolctl work --drain --db spool.db");
    let pages = ["evq events --json --db spool.db", "spoolctl events --json --db spool.db"];
    let [ours, theirs] = pages.map(|line| output(line).parse::<Value>().unwrap()["data"].take());
    assert_eq!(ours, theirs);
    let work = format!("`events --json`, {} events", ours["count"]);
    report::times(&work, "spoolctl, the same file", race(41, pages), AtMost(0.066));

    let all = format!("evq events --json --limit 0 --db {}", data::queue(MILLION));
    report::memory("`events --json`, 1M events", &all);
}
