//! Storage for the component. Nothing here decides a queue rule.

mod common;
pub mod copy;
mod folder;
mod init;
mod location;
mod postgres;
mod sqlite;

use std::time::{Duration, Instant};

pub use common::*;
pub use folder::Folder;
pub use init::init;
pub use location::Location;

use crate::error::{Error, Result};
use crate::wake::Bell;
use crate::wit::{
    Begun, Change, Cursor, Entry, Intent, Lease, Mark, Page, Pushed, Query, Read, Rows, Scan,
    StoreError,
};

pub type Stored<T> = Result<T, StoreError>;

/// The WIT's interfaces `store` and `transactions`, which document most of these, and what `copy`
/// and `init` need.
pub trait Store: Send {
    fn begin(&mut self, intent: Intent) -> Stored<u64>;
    fn commit(&mut self, changes: &[Change], wake: bool) -> Stored<()>;
    fn rollback(&mut self);
    fn read(&mut self, query: &Query) -> Stored<Scan>;
    fn append(&mut self, events: &Page, durable: bool) -> Stored<Vec<Pushed>>;
    fn cursors(&mut self, worker: Option<&str>) -> Stored<Vec<Cursor>>;
    fn marks(&mut self, after: u64, through: u64, limit: u32) -> Stored<Vec<Mark>>;
    fn leases(&mut self, group: &str, after: u64, through: u64, limit: u32) -> Stored<Vec<Lease>>;
    fn unfinished(&mut self, group: &str, after: (u64, u64), limit: u32) -> Stored<Vec<Lease>>;
    fn get_record(&mut self, key: &str) -> Stored<Option<String>>;
    fn records(&mut self, prefix: &str) -> Stored<Vec<Entry>>;
    fn size(&mut self) -> Stored<u64>;
    fn vacuum(&mut self) -> Stored<()>;

    /// One lock for all groups is right too.
    fn begin_with(
        &mut self,
        intent: Intent,
        _group: Option<&str>,
        reads: &[Read],
    ) -> Stored<Begun> {
        let now_ms = self.begin(intent)?;
        let rows = self.read_all(reads).inspect_err(|_| self.rollback())?;
        let undisturbed = intent.write && self.is_undisturbed();
        Ok(Begun { now_ms, rows, alone: true, undisturbed })
    }
    /// In a write: whether nobody else has written since this was last asked. False is always right.
    fn is_undisturbed(&mut self) -> bool {
        false
    }
    /// For a store that shows no commit before it is synced.
    fn confirm(&mut self) -> Stored<()> {
        self.rollback();
        Ok(())
    }
    fn read_all(&mut self, reads: &[Read]) -> Stored<Vec<Rows>>;
    /// A file loses commits only together with all who have read them.
    fn setbacks(&mut self) -> u32 {
        0
    }
    fn raise_format(&mut self, format: u32) -> Stored<()>;

    fn bell(&mut self) -> &mut dyn Bell;
    /// Comes before each step of a task. `has_woken` says that a sleep has just ended with no other news.
    fn before_step(&mut self, _has_woken: bool) {}
    /// A remark for a person, such as that the store is missing or was created.
    fn take_note(&mut self) -> Option<String>;

    /// Makes changes in the open transaction.
    fn apply(&mut self, changes: &[Change]) -> Stored<()>;
    /// The store's format, in the open transaction.
    fn format(&mut self) -> Stored<u32>;
    /// The groups that have leases.
    fn groups(&mut self) -> Stored<Vec<String>>;
    /// Like `read` with no hint, in a transaction, but with the events' keys.
    fn export(&mut self, query: &Query) -> Stored<Page>;
    /// Says what the store holds beyond what a copy takes.
    fn left_out_of_export(&mut self) -> Stored<Vec<String>> {
        Ok(Vec::new())
    }
    /// Adds exported events as they are, in the open transaction.
    fn import(&mut self, events: &Page) -> Stored<()>;
    /// Sets the last id given out, in the open transaction.
    fn set_end(&mut self, end: u64) -> Stored<()>;
    /// Adds and commits whatever an application needs to push here. Returns whether any was missing.
    fn init(&mut self) -> Stored<bool>;
}

/// Repeats an operation while the store is locked, for the few that the component does not run.
fn patiently<T>(
    store: &mut (dyn Store + 'static),
    patience: Duration,
    mut operation: impl FnMut(&mut (dyn Store + 'static)) -> Stored<T>,
) -> Result<T> {
    let started = Instant::now();
    loop {
        match operation(store) {
            Err(StoreError::Busy) if started.elapsed() < patience => {
                store.rollback();
                std::thread::sleep(Duration::from_millis(2));
            }
            result => return result.map_err(Error::from_store),
        }
    }
}
