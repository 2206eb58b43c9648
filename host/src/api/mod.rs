//! The library's public face.

mod claims;
mod events;
mod feeds;
mod options;
mod queue;
mod stopper;

pub use claims::{Claim, ClaimState, Lease, Next, Ticket};
pub use events::{Event, Events, List, NewEvent, Pushed, Watch};
pub use feeds::{Acked, Batch, Feed};
pub use options::{Durability, Filter, Options, Start};
pub(crate) use queue::Command;
pub use queue::Queue;
pub use stopper::Stopper;

/// Whole milliseconds, rounded up so that a short time does not become none.
pub(crate) fn millis(duration: std::time::Duration) -> u64 {
    u64::try_from(duration.as_nanos().div_ceil(1_000_000)).unwrap_or(u64::MAX)
}
