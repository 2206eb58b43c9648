//! The JavaScript package beside the command line.

use crate::REPOSITORY;
use crate::data::{self, MILLION};
use crate::report::{self, Goal::AtMost};
use crate::timing::{LONG_RUNS, in_turns, output, race, seconds};

pub fn run() {
    let script = |name| format!("node `{REPOSITORY}/host/js/bench/{name}.mjs`");
    let replays = |queue| {
        [format!("{} {queue}", script("replay")), format!("evq list --limit 0 --db {queue}")]
    };
    let [node, cli] = replays(data::queue(1000));
    assert_eq!(output(&node), output(&cli));
    let [node, cli] = replays(data::queue(MILLION));
    report::times(
        "Node, replay of 1M events",
        "`list`",
        race(LONG_RUNS, [&node, &cli]),
        AtMost(3.0),
    );

    let loads = [script("load"), "evq push --stdin --db".into()];
    let times = in_turns(LONG_RUNS, |side, _| {
        data::empty_queue("bulk.db");
        let took = seconds(&format!("{} bulk.db <{}", loads[side], data::ndjson(MILLION)));
        assert_eq!(data::last_id("bulk.db"), MILLION);
        took
    });
    report::times("Node, load of 1M events", "`push --stdin`", times, AtMost(3.0));
}
