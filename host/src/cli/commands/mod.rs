//! Each command's flags, and the call of the component that they make.

pub mod claims;
pub mod feeds;
pub mod filter;
pub mod ledger;
pub mod upkeep;
pub mod workers;
