//! Tests of the real binary, each in a fresh folder. Those marked `ignore` need more than Rust.

mod busytown;
mod delivery;
mod feeds;
mod input;
mod ledger;
mod library;
mod manual;
mod plugins;
mod postgres;
mod shelbi;
mod soak;
mod spoolctl;
mod sqlite;
mod support;
mod upkeep;
mod usage;
mod waking;
mod work;
