//! The JavaScript package beside the command line.

use crate::REPOSITORY;
use crate::data::{self, MILLION};
use crate::report::{self, Goal, Goal::AtMost};
use crate::timing::{LONG_RUNS, in_turns, output, race, seconds};

pub fn run() {
    let script = |name| format!("node `{REPOSITORY}/host/js/bench/{name}.mjs`");
    let replays = |queue| {
        [script("replay"), "evq list --limit 0 --db".into(), script("rows")]
            .map(|line| format!("{line} {queue}"))
    };
    let [node, cli, bare] = replays(data::queue(1000)).map(|line| output(&line));
    assert!(node == cli && node == bare);
    let [node, cli, bare] =
        race(LONG_RUNS, replays(data::queue(MILLION)).each_ref().map(String::as_str));
    report::times("Node, replay of 1M events", "`list`", [node, cli], AtMost(3.0));
    report::times("Node, replay of 1M events", "better-sqlite3 alone", [node, bare], AtMost(1.1));

    // V8 spends the first few thousand jobs on compiling, which the longer run spreads out.
    for (work, mode, jobs, batch, goal) in [
        ("`claimNext` and `done`", "evq", 10_000, 1, Goal::AtLeast(0.5)),
        ("`claimNext` and `done`, 100,000 times", "evq", 100_000, 1, Goal::None),
        ("`work`, one at a time", "evq-work", 10_000, 1, Goal::AtLeast(0.5)),
        ("claim and finish in batches of 128", "evq", 10_000, 128, Goal::AtLeast(2.0)),
    ] {
        let rates = in_turns(LONG_RUNS, |side, run| {
            let peer = [mode, "plainjob"][side];
            let file = format!("{mode}-{side}-{jobs}-{batch}-{run}.db");
            let arguments = format!("{file} {jobs} {batch} `{}`", data::payload(1));
            output(&format!("{} {peer} {arguments}", script("claims"))).trim().parse().unwrap()
        });
        let work = format!("Node, {work}, no sync");
        report::rates(&work, "plainjob, singly", rates, goal);
    }

    let loads = [script("load"), "evq push --stdin --db".into()];
    let times = in_turns(LONG_RUNS, |side, _| {
        data::empty_queue("bulk.db");
        let took = seconds(&format!("{} bulk.db <{}", loads[side], data::ndjson(MILLION)));
        assert_eq!(data::last_id("bulk.db"), MILLION);
        took
    });
    report::times("Node, load of 1M events", "`push --stdin`", times, AtMost(3.0));
}
