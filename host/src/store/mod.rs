//! Storage for the component. Nothing here decides a queue rule.

pub mod copy;
mod folder;
mod init;
mod location;
mod postgres;
mod sqlite;

use std::ops::RangeInclusive;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

pub use folder::Folder;
pub use init::init;
pub use location::Location;

use crate::error::{Error, Result};
use crate::wake::Bell;
use crate::wit::{
    Begun, Change, ClaimState, Cursor, Entry, Failure, Hint, Intent, Lease, Mark, Page, Pushed,
    Query, Read, Rows, Scan, StoreError,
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
        Ok(Begun { now_ms, rows, alone: true })
    }
    /// For a store that shows no commit before it is synced.
    fn confirm(&mut self) -> Stored<()> {
        self.rollback();
        Ok(())
    }
    fn read_all(&mut self, reads: &[Read]) -> Stored<Vec<Rows>>;
    fn raise_format(&mut self, format: u32) -> Stored<()>;

    fn bell(&mut self) -> &mut dyn Bell;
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

pub fn failure(message: impl Into<String>, remedy: &str) -> Failure {
    Failure { message: message.into(), remedy: remedy.into() }
}

pub fn failed(message: impl Into<String>, remedy: &str) -> StoreError {
    StoreError::Failed(failure(message, remedy))
}

/// The formats that this release reads and writes. They have the same tables: 2 only tells the first
/// release that the queue has lanes.
const FORMATS: RangeInclusive<i64> = 1..=2;

/// The error for a store in a format that this release does not know.
fn too_new(store: impl std::fmt::Display, format: impl std::fmt::Display) -> StoreError {
    failed(
        format!("{store} has format {format}, and this evq knows none above {}", FORMATS.end()),
        "upgrade evq; nothing was changed",
    )
}

pub fn wall_clock_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_millis() as u64)
}

const STATES: [(ClaimState, &str); 5] = [
    (ClaimState::Held, "held"),
    (ClaimState::Waiting, "waiting"),
    (ClaimState::Free, "free"),
    (ClaimState::Done, "done"),
    (ClaimState::Dead, "dead"),
];

pub fn state_name(state: ClaimState) -> &'static str {
    STATES.iter().find(|(known, _)| *known == state).map_or("", |(_, name)| name)
}

/// A state that someone wrote by hand reads as dead: it is shown, and never run or pruned.
pub fn state_named(name: &str) -> ClaimState {
    STATES.iter().find(|(_, known)| *known == name).map_or(ClaimState::Dead, |(state, _)| *state)
}

/// The component keeps its numbers below 2^63.
fn signed(number: u64) -> i64 {
    number.min(i64::MAX as u64) as i64
}

fn unsigned(number: i64) -> u64 {
    number.max(0) as u64
}

impl Scan {
    /// The result of a query that finds nothing.
    fn nothing(query: &Query, end: u64, pruned: u64) -> Self {
        let reached = if query.backward { query.after } else { query.through.min(end) };
        Scan { events: Page::empty(), reached, end, pruned, record_value: None }
    }

    /// Takes events in the order in which the query walks. If they fill it, the scan ends there.
    fn fill(&mut self, query: &Query, events: Page) {
        if let Some(last) = events.last_id().filter(|_| query.is_filled_by(&events)) {
            self.reached = if query.backward { last - 1 } else { last };
        }
        self.events = match query.backward {
            true => events.rows().collect::<Vec<_>>().into_iter().rev().collect(),
            false => events,
        };
    }
}

impl Query {
    /// Forward to the end of the log, with no hint.
    fn after(after: u64, max_events: u32, max_bytes: u32) -> Self {
        let hint = Hint { types: Vec::new(), type_prefixes: Vec::new(), project: None, job: None };
        let through = i64::MAX as u64;
        Query { after, through, backward: false, max_events, max_bytes, hint, record_key: None }
    }

    fn is_filled_by(&self, events: &Page) -> bool {
        events.len() >= self.max_events as usize || events.text.len() >= self.max_bytes as usize
    }
}
