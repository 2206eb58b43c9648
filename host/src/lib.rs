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
mod cli;
#[cfg(test)]
mod conformance;
mod driver;
mod engine;
mod error;
#[path = "../../wit/page.rs"]
mod page;
mod plugin;
mod store;
mod wake;
mod wit;

pub use api::{
    Acked, Batch, Claim, ClaimState, Durability, Event, Events, Feed, Filter, Lease, List,
    NewEvent, Next, Options, Pushed, Queue, Start, Stopper, Ticket, Watch,
};
#[doc(hidden)]
pub use cli::run as run_cli;
pub use error::{Error, ErrorKind, Result};
use wit::Page;

/// Compiles the manual's example.
#[cfg(doctest)]
#[doc = include_str!("../../docs/embedding.md")]
struct Manual;
