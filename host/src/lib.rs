//! An event queue for workers and AI agents that needs no daemon.
//!
//! A [`Queue`] is a SQLite file or a PostgreSQL schema, shared with any number of other processes
//! and with the `evq` command. Its rules run in an embedded WebAssembly component.
//!
//! ```
//! use evq::{NewEvent, Next, Queue};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("events.db");
//! let mut queue = Queue::open(&path)?;
//! queue.push(NewEvent::new("task.created", "planner").payload(r#"{"title":"Ship it"}"#))?;
//!
//! let lease = queue.claim_next("coder", &Next::new())?.expect("one event is free");
//! assert_eq!(lease.event.payload, r#"{"title":"Ship it"}"#);
//! queue.done(lease.ticket())?;
//! assert!(queue.claim_next("coder", &Next::new())?.is_none());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![warn(missing_docs)]

mod api;
mod cache_folder;
mod cli;
#[cfg(test)]
mod conformance;
mod driver;
mod ending;
mod engine;
mod error;
mod lines;
#[path = "../../wit/page.rs"]
mod page;
mod plugin;
mod request;
mod store;
mod wake;
mod wit;

pub use api::{
    Acked, Attempt, Batch, Batches, Budget, Cancel, Cancelled, Claim, ClaimState, Claims, Consumer,
    ConsumerKind, Copied, Durability, Event, EventPage, Events, Failure, Feed, Filter, Finished,
    Forget, HeldLease, Holder, InGroup, Lease, Ledger, List, Load, Loaded, NewEvent, Next, Options,
    Outcome, PastAttempt, Problem, Prune, Pruned, Pushed, Queue, Repeat, Selection, Start, Status,
    Stopper, Story, Tail, Ticket, Timer, Wait, Watch, Why, Work,
};
#[doc(hidden)]
pub use cli::run as run_cli;
pub use error::{Error, ErrorKind, Result};
use wit::Page;

/// Compiles the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../docs/embedding.md")]
struct Manual;
