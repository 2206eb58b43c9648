//! The Python package beside honker's, with no sync on either side.

use crate::report::{self, Goal};
use crate::timing::{LONG_RUNS, in_turns, output, race};
use crate::{REPOSITORY, data};

const PROCESS_RUNS: usize = 101;

pub fn run() {
    for (work, name, events) in [
        ("single pushes", "push", 10_000),
        ("claim and finish singly", "single", 10_000),
        ("claim and finish in batches of 128", "batch", 32_000),
        ("replay as objects, each payload parsed", "replay", 200_000),
    ] {
        let rates = in_turns(LONG_RUNS, |side, run| {
            let package = ["evq", "honker"][side];
            let script = format!("python3 `{REPOSITORY}/host/benches/python_rates.py`");
            let file = format!("{package}-{name}-{run}.db");
            let line = format!("{script} {package} {name} {file} {events} `{}`", data::payload(1));
            output(&line).trim().parse().unwrap()
        });
        report::rates(&format!("Python, {work}, no sync"), "honker", rates, Goal::AtLeast(1.0));
    }
    let ours = "import evq; evq.open('one.db', sync='normal').push('task', {'n': 1}, worker='w')";
    let theirs = "import honker; honker.open('other.db').queue('tasks').enqueue({'n': 1})";
    let lines = [ours, theirs].map(|code| format!("python3 -c `{code}`"));
    let times = race(PROCESS_RUNS, [&lines[0], &lines[1]]);
    let work = "Python, import, open and one push, whole process";
    report::times(work, "honker", times, Goal::AtMost(1.0));
}
