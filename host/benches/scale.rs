//! Ten million events beside one million.

use crate::data::{self, MILLION};
use crate::report::{self, Goal::AtMost};
use crate::timing::{in_turns, memory, seconds};

const COUNTS: [u64; 2] = [10 * MILLION, MILLION];

pub fn run() {
    compare("`push --stdin`", |count| {
        data::empty_queue(&format!("scale{count}.db"));
        format!("evq push --stdin --db scale{count}.db <{}", data::ndjson(count))
    });
    compare("`list`", |count| format!("evq list --limit 0 --db scale{count}.db"));
}

fn compare(work: &str, prepare: fn(u64) -> String) {
    let each_million =
        in_turns(3, |side, _| seconds(&prepare(COUNTS[side])) / (COUNTS[side] / MILLION) as f64);
    report::times(
        &format!("{work} of 10M, time for each million"),
        "1M",
        each_million,
        AtMost(1.2),
    );
    report::sizes(
        &format!("{work} of 10M, memory"),
        "1M",
        COUNTS.map(|count| memory(&prepare(count))),
        AtMost(1.2),
    );
}
