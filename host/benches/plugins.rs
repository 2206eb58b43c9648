//! A plugin beside no plugin, and beside `jq`.

use crate::data::{self, MILLION};
use crate::report::{self, Goal::AtMost};
use crate::timing::{LONG_RUNS, SHORT_RUNS, output, race};

pub fn run() {
    let plugin =
        format!("{}/wasm32-unknown-unknown/release/payload_field.wasm", crate::target_folder());
    let filter = format!("--filter `{plugin}=level=3`");
    let plain = format!("evq list --limit 0 --db {}", data::queue(MILLION));
    let filtered = format!("{plain} {filter}");
    let piped = format!("sh -c `{plain} | jq -c 'select(.payload.level == 3)'`");
    assert_eq!(output(&filtered), output(&piped));
    let by_type =
        format!("{plain} --filter `{}=task.*`", plugin.replace("payload_field", "type_regex"));
    let [by_type, filtered, plain, piped] = race(LONG_RUNS, [&by_type, &filtered, &plain, &piped]);
    report::times(
        "`list`, 1M events through `type-regex`",
        "no plugin",
        [by_type, plain],
        AtMost(1.5),
    );
    let work = "`list`, 1M events through `payload-field`";
    report::times(work, "no plugin", [filtered, plain], AtMost(2.5));
    report::times(work, "`list` piped into `jq -c 'select(…)'`", [filtered, piped], AtMost(0.2));

    let plain = format!("evq list --limit 5 --db {}", data::queue(1000));
    let times = race(SHORT_RUNS, [&format!("{plain} {filter}"), &plain]);
    report::times("`list --limit 5`, plugin cached", "no plugin", times, AtMost(1.5));
}
