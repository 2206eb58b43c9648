//! The store as the rules see it, and a transaction on it.

mod conventions;
mod fetched;
pub mod pieces;
mod portable;
mod recall;
mod records;
mod txn;
mod writes;

use serde::{Serialize, de::DeserializeOwned};

pub use conventions::Conventions;
pub use recall::Recalling;
pub use records::{number_in, numbered};
pub use txn::{Scope, Txn};

use crate::error::{Flow, quoted, storage};
use crate::limits::{PAGE_BYTES, POSITION_MAX};
use crate::wit::{
    Begun, Change, Cursor, Entry, Hint, Intent, Lease, Mark, Page, Pushed, Query, Read, Rows, Scan,
    StoreError,
};

pub type Stored<T> = Result<T, StoreError>;

/// The `store` interface of the WIT, which documents each function.
pub trait Store: Conventions {
    fn begin(&self, intent: Intent) -> Stored<u64>;
    fn commit(&self, changes: &[Change], wake: bool) -> Stored<()>;
    fn rollback(&self);
    fn read(&self, query: &Query) -> Stored<Scan>;
    fn append(&self, events: &Page, durable: bool) -> Stored<Vec<Pushed>>;
    fn cursors(&self, worker: Option<&str>) -> Stored<Vec<Cursor>>;
    fn marks(&self, after: u64, through: u64, limit: u32) -> Stored<Vec<Mark>>;
    fn leases(&self, group: &str, after: u64, through: u64, limit: u32) -> Stored<Vec<Lease>>;
    fn unfinished(&self, group: &str, after: (u64, u64), limit: u32) -> Stored<Vec<Lease>>;
    fn get_record(&self, key: &str) -> Stored<Option<String>>;
    fn records(&self, prefix: &str) -> Stored<Vec<Entry>>;
    fn size(&self) -> Stored<u64>;
    fn vacuum(&self) -> Stored<()>;

    /// `transactions.begin`. By default it locks the whole store.
    fn begin_with(&self, intent: Intent, _group: Option<&str>, reads: &[Read]) -> Stored<Begun> {
        let now_ms = self.begin(intent)?;
        Ok(Begun { now_ms, rows: self.read_all(reads)?, alone: true, undisturbed: false })
    }

    /// `transactions.confirm`. By default nobody sees a commit before it is synced.
    fn confirm(&self) -> Stored<()> {
        self.rollback();
        Ok(())
    }

    /// `transactions.read-all`. By default each read is made of the functions above.
    fn read_all(&self, reads: &[Read]) -> Stored<Vec<Rows>> {
        reads.iter().map(|read| portable::read(self, read)).collect()
    }

    /// `transactions.setbacks`. By default the store loses no commit that a running task has seen.
    fn setbacks(&self) -> u32 {
        0
    }

    /// `transactions.raise-format`. By default the store has no format to raise.
    fn raise_format(&self, _format: u32) -> Stored<()> {
        Ok(())
    }
}

impl Query {
    /// The first `max_events` events after a position, with no hint.
    pub fn after(after: u64, max_events: u32) -> Self {
        Query {
            after,
            through: POSITION_MAX,
            backward: false,
            max_events,
            max_bytes: PAGE_BYTES,
            hint: Hint { types: vec![], type_prefixes: vec![], project: None, job: None },
            record_key: None,
        }
    }

    /// Only where the log ends and how far it was pruned.
    pub fn bounds() -> Self {
        Self::after(0, 0)
    }
}

pub fn encode(state: &impl Serialize) -> String {
    serde_json::to_string(state).expect("saved state is plain data")
}

/// How a fenced value begins. It is an array of this text and the real value.
const FENCE: &str = r#"["this queue has lanes, which need a newer evq","#;

/// Like `encode`, in a form that the first release fails to read. Unlike a higher format, that also
/// stops its processes that are already running.
pub fn encode_fenced(state: &impl Serialize) -> String {
    format!("{FENCE}{}]", encode(state))
}

pub fn decode<T: DeserializeOwned>(key: &str, value: &str) -> Flow<T> {
    let value = value.strip_prefix(FENCE).and_then(|rest| rest.strip_suffix(']')).unwrap_or(value);
    serde_json::from_str(value).map_err(|error| {
        storage(
            format!("the saved state {} is damaged: {error}", quoted(key)),
            "drop that consumer with `evq forget`, or restore a backup",
        )
    })
}

/// The generation that follows `previous`. Taking the clock into account keeps it from repeating
/// after its consumer was forgotten.
pub fn next_generation(previous: u64, txn: &Txn) -> u64 {
    (previous + 1).max(txn.now_ms)
}
