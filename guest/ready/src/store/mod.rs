//! evq's SQLite store, in memory or in a file. The statements are the native host's own code.

#![allow(dead_code, reason = "the shared modules also serve commands that only the host has")]

/// As in the native host. A macro's paths are relative to the file that uses it.
macro_rules! statement {
    ($name:literal) => {
        include_str!(concat!("../../../schema/sqlite/", $name, ".sql"))
    };
}

#[path = "../../../../host/src/store/sqlite/append.rs"]
mod append;
#[path = "../../../../host/src/store/sqlite/changes.rs"]
mod changes;
#[path = "../../../../host/src/store/sqlite/columns.rs"]
mod columns;
#[path = "../../../../host/src/store/common.rs"]
mod common;
#[path = "../../../../host/src/store/sqlite/layout.rs"]
mod layout;
mod place;
#[path = "../../../../host/src/store/sqlite/read.rs"]
mod read;
#[path = "../../../../host/src/store/sqlite/shared.rs"]
mod shared;
#[path = "../../../../host/src/store/sqlite/sql.rs"]
mod sql;
#[path = "../../../../host/src/store/sqlite/state.rs"]
mod state;
#[path = "../../../../host/src/store/sqlite/turns.rs"]
mod turns;

use std::cell::RefCell;

pub use evq_guest::store::Stored;
use evq_guest::store::{Conventions, Store};
use rusqlite::Connection;

pub use common::*;

use crate::wit::{
    Change, Cursor, Entry, Intent, Lease, Mark, Page, Pushed, Query, Read, Rows, Scan,
};
use layout::Layout::Evq;
use place::Place;

pub struct Sqlite(RefCell<Place>);

impl Sqlite {
    pub fn new(path: Option<String>) -> Self {
        Sqlite(RefCell::new(Place::new(path)))
    }

    /// Runs statements in the open transaction, or else in one of their own.
    fn with<T>(&self, body: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Stored<T> {
        let mut place = self.0.borrow_mut();
        if place.is_in_transaction() {
            return place.with(body);
        }
        let result = place.begin().and_then(|()| place.with(body));
        let result = result.and_then(|value| place.commit().map(|()| value));
        place.end();
        result
    }
}

fn scan(connection: &Connection, query: &Query) -> rusqlite::Result<Scan> {
    let (end, pruned) = read::bounds(connection, Evq)?;
    let mut scan = empty_scan(query, end, pruned);
    read::events(connection, Evq, query, &mut scan)?;
    if let Some(key) = &query.record_key {
        scan.record_value = state::record(connection, key)?;
    }
    Ok(scan)
}

fn read_one(connection: &Connection, read: &Read) -> rusqlite::Result<Rows> {
    Ok(match read {
        Read::Log(query) => Rows::Scan(scan(connection, query)?),
        Read::Events(query) => Rows::Events(read::by_ids(connection, Evq, query)?),
        Read::Value(key) => Rows::Value(state::record(connection, key)?),
        Read::Cursors(query) => {
            let least = state::least_after(query.after.as_deref());
            Rows::Cursors(state::cursors(connection, Evq, &least, query.limit)?)
        }
        Read::Marks(events) => Rows::Marks(state::on_events(events, |after, through| {
            state::marks(connection, Evq, after, through, u32::MAX)
        })?),
        Read::Leases(query) => Rows::Leases(state::on_events(&query.events, |after, through| {
            state::leases(connection, &query.group, after, through, u32::MAX)
        })?),
        Read::Unfinished(query) => {
            let after = (query.after_due_at_ms, query.after_event);
            Rows::Leases(state::unfinished(connection, &query.group, after, query.limit)?)
        }
        Read::Keys(keys) => {
            let ids = keys
                .iter()
                .map(|it| append::find_key(connection, it.project.as_bytes(), it.key.as_bytes()));
            Rows::Ids(ids.collect::<Result<_, _>>()?)
        }
        Read::Records(query) => {
            let least = state::least_after(query.after.as_deref());
            Rows::Records(state::records(connection, &query.prefix, &least, query.limit)?)
        }
    })
}

impl Conventions for Sqlite {}

impl Store for Sqlite {
    fn begin(&self, _: Intent) -> Stored<u64> {
        self.0.borrow_mut().begin().map(|()| wall_clock_ms())
    }

    fn commit(&self, changes: &[Change], _: bool) -> Stored<()> {
        self.with(|connection| changes::apply(connection, changes))?;
        self.0.borrow_mut().commit()
    }

    fn rollback(&self) {
        self.0.borrow_mut().end();
    }

    fn read(&self, query: &Query) -> Stored<Scan> {
        self.with(|connection| scan(connection, query))
    }

    fn append(&self, events: &Page, _: bool) -> Stored<Vec<Pushed>> {
        self.with(|connection| append::append(connection, events, wall_clock_ms()))
    }

    fn cursors(&self, worker: Option<&str>) -> Stored<Vec<Cursor>> {
        self.with(|connection| state::cursors_of(connection, Evq, worker))
    }

    fn marks(&self, after: u64, through: u64, limit: u32) -> Stored<Vec<Mark>> {
        self.with(|connection| state::marks(connection, Evq, after, through, limit))
    }

    fn leases(&self, group: &str, after: u64, through: u64, limit: u32) -> Stored<Vec<Lease>> {
        self.with(|connection| state::leases(connection, group, after, through, limit))
    }

    fn unfinished(&self, group: &str, after: (u64, u64), limit: u32) -> Stored<Vec<Lease>> {
        self.with(|connection| state::unfinished(connection, group, after, limit))
    }

    fn get_record(&self, key: &str) -> Stored<Option<String>> {
        self.with(|connection| state::record(connection, key))
    }

    fn records(&self, prefix: &str) -> Stored<Vec<Entry>> {
        self.with(|connection| state::records(connection, prefix, "", u32::MAX))
    }

    fn size(&self) -> Stored<u64> {
        self.with(sql::size)
    }

    fn vacuum(&self) -> Stored<()> {
        Err(failed("the ready component does not vacuum", "use `evq prune --vacuum`"))
    }

    fn read_all(&self, reads: &[Read]) -> Stored<Vec<Rows>> {
        self.with(|connection| reads.iter().map(|read| read_one(connection, read)).collect())
    }

    fn raise_format(&self, format: u32) -> Stored<()> {
        self.with(|connection| changes::raise_format(connection, format))
    }
}
