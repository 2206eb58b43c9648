//! Runs evq beside its peers and prints the ratios. `host/benches/run` builds and starts it.

mod backlog;
mod batches;
#[allow(dead_code, reason = "shared with the tests, which use the rest")]
#[path = "../../tests/e2e/support/cluster.rs"]
mod cluster;
mod data;
mod feeds;
mod idle;
mod latency;
mod leases;
mod ledger;
#[allow(dead_code, reason = "shared with the tests, which use the rest")]
#[path = "../../tests/e2e/support/link.rs"]
mod link;
mod log;
mod node;
mod outcomes;
mod plugins;
mod postgres;
mod postgres_claims;
mod python;
mod report;
mod scale;
mod scheduling;
mod timing;
mod waking;

const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

const SUITES: [(&str, fn()); 15] = [
    ("log", log::run),
    ("waking", waking::run),
    ("ledger", ledger::run),
    ("feeds", feeds::run),
    ("leases", leases::run),
    ("batches", batches::run),
    ("idle", idle::run),
    ("scheduling", scheduling::run),
    ("outcomes", outcomes::run),
    ("plugins", plugins::run),
    ("node", node::run),
    ("python", python::run),
    ("postgres", postgres::run),
    ("postgres-claims", postgres_claims::run),
    ("scale", scale::run),
];

fn target_folder() -> String {
    std::env::var("EVQ_BENCH_TARGET").expect("start the benchmark with host/benches/run")
}

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    if let [role, url] = &wanted[..]
        && url.starts_with("postgres://")
    {
        return postgres::bare_peer(role, url);
    }
    let names = SUITES.map(|suite| suite.0);
    assert!(wanted.iter().all(|name| names.contains(&&**name)), "the suites are {names:?}");

    // Not the system's temporary folder, which may be in memory.
    let scratch = tempfile::tempdir_in(target_folder()).unwrap();
    std::env::set_current_dir(scratch.path()).unwrap();
    report::head();
    for (name, run) in SUITES {
        if wanted.is_empty() || wanted.iter().any(|one| one == name) {
            run();
        }
    }
}
