//! Tests of the real binary, each in a fresh folder. Those marked `ignore` need more than Rust.

mod agents;
mod application;
mod batches;
mod busytown;
mod causes;
mod components;
mod delivery;
mod feeds;
mod format_check;
mod handlers;
mod idle;
mod input;
mod inside_handler;
mod ledger;
mod library;
mod manual;
mod outcomes;
mod plugins;
mod postgres;
#[path = "../fixtures/release-1/api.rs"]
mod released_api;
mod scheduling;
mod shelbi;
mod side_files;
mod silence;
mod soak;
mod spoolctl;
mod sqlite;
mod support;
mod terminal;
mod upkeep;
mod usage;
mod waking;
mod work;
