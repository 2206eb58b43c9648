//! Shared work: claims, leases and the worker pool.

mod commands;
mod group;
mod lease;
mod listing;
mod next;
mod work;

pub use commands::{check, claim, done, fail, release, renew};
pub(crate) use group::{DEFAULT_GROUP, Group, Unfinished};
pub(crate) use lease::standing;
pub use listing::list;
pub use next::claim_next;
pub use work::work;
