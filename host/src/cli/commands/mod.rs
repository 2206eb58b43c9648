//! Each command's examples, the flags that it has beside those of its request, and how it runs.

pub mod claims;
pub mod extracts;
pub mod feeds;
pub mod filter;
pub mod ledger;
pub mod outcomes;
pub mod settle;
pub mod timers;
pub mod upkeep;
pub mod workers;
