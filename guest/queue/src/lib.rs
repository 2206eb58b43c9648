//! The rules of the evq queue, as specified by `wit/queue`.
//!
//! Each command is an `async fn` over a [`task::Context`]. Every `.await` is a step that the host
//! carries out, and a transaction is a plain closure, so none can outlast a step.
//! The crate also compiles natively, for its tests, the simulation and fuzzing, and for WASI, as part
//! of the ready component. It then has no imports and exports of its own.

pub mod cancel;
pub mod claim;
pub mod cursor;
pub mod error;
pub mod feed;
pub mod forget;
pub mod input;
pub mod json;
pub mod ledger;
pub mod limits;
pub mod list;
#[path = "../../../wit/page.rs"]
pub mod page;
pub mod prune;
pub mod push;
pub mod retry;
pub mod shelbi;
pub mod show;
pub mod status;
pub mod store;
pub mod task;
pub mod timer;
pub mod wait;

mod about;
mod cause;
#[cfg(target_os = "unknown")]
mod compare;
mod consumer;
mod details;
#[cfg(target_os = "unknown")]
mod exports;
mod features;
mod filter;
#[cfg(target_os = "unknown")]
mod imports;
mod output;
mod reader;
#[cfg(target_os = "unknown")]
mod requests;
mod selection;

mod bindings {
    wit_bindgen::generate!({
        path: ["../../wit/queue", "../../wit/requests", "../../wit/store"],
        world: "evq:store/full",
        generate_all,
        // The exports are then promised only where `export!` is used.
        pub_export_macro: true,
        additional_derives: [PartialEq],
    });
}

/// The types of the WIT, under one name.
pub mod wit {
    pub use crate::bindings::evq::queue::folder::FileInfo;
    pub use crate::bindings::evq::queue::store::{
        Change, Cursor, Entry, Failure, Hint, Intent, Lease, Mark, Query, Scan, StoreError,
    };
    pub use crate::bindings::evq::queue::types::*;
    pub use crate::bindings::evq::queue::values::{
        Acked, Batch, Claim, ClaimOutcome, Consumer, ConsumerKind, Holder, Notice, NoticeKind,
        Pruned, Status, Value,
    };
    pub use crate::bindings::evq::store::transactions::{
        Begun, CursorsQuery, EventKey, EventsQuery, LeasesQuery, Read, RecordsQuery, Rows,
        UnfinishedQuery,
    };
    pub use crate::bindings::exports::evq::queue::tasks::{
        Handler, HandlerOutcome, PluginFailure, Report, Shortfall, Sleep, Step, Stop, Verdicts,
    };
    pub use crate::bindings::exports::evq::queue::{claims, feeds, ledger, log, upkeep};
    pub use crate::bindings::exports::evq::requests::requests;
}

use wit::Page;
