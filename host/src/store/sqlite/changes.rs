//! Makes the changes of a commit.

use rusqlite::{CachedStatement, Connection, Result, ToSql, params};

use super::{layout, shared, state};
use crate::store::{signed, state_name, wall_clock_ms};
use crate::wit::{Change, Lease};

/// Runs statements, and keeps the last at hand: a batch repeats one many times over.
struct Runner<'a> {
    connection: &'a Connection,
    last: Option<(&'static str, CachedStatement<'a>)>,
}

impl Runner<'_> {
    fn run(&mut self, sql: &'static str, parameters: &[&dyn ToSql]) -> Result<()> {
        let (_, statement) = match &mut self.last {
            Some(last) if last.0 == sql => last,
            other => other.insert((sql, self.connection.prepare_cached(sql)?)),
        };
        statement.execute(parameters).map(drop)
    }

    fn apply(&mut self, change: &Change) -> Result<()> {
        match change {
            Change::PutCursor(cursor) => self.run(
                statement!("put-cursor"),
                params![cursor.worker, signed(cursor.position), signed(wall_clock_ms() / 1000)],
            ),
            Change::DeleteCursor(worker) => self.run(statement!("delete-cursor"), params![worker]),
            Change::PutMark(mark) => self.run(
                statement!("put-mark"),
                params![signed(mark.event), mark.worker, signed(mark.claimed_at)],
            ),
            Change::DeleteMark(event) => {
                self.run(statement!("delete-mark"), params![signed(*event)])
            }
            Change::PutLease(lease) => self.put_lease(lease),
            Change::DeleteLease((group, event)) => {
                self.run(statement!("delete-lease"), params![group, signed(*event)])
            }
            Change::DeleteLeases(group) => self.run(statement!("delete-leases"), params![group]),
            Change::PutRecord(entry) => {
                self.run(statement!("put-record"), params![entry.key, entry.value])
            }
            Change::DeleteRecord(key) => self.run(statement!("delete-record"), params![key]),
            Change::Prune(through) => self.prune(signed(*through)),
        }
    }

    fn put_lease(&mut self, lease: &Lease) -> Result<()> {
        self.run(
            statement!("put-lease"),
            params![
                lease.group,
                signed(lease.event),
                state_name(lease.state),
                lease.worker,
                signed(lease.token),
                lease.attempt,
                lease.max_attempts,
                signed(lease.backoff_ms),
                signed(lease.lease_ms),
                signed(lease.claimed_at_ms),
                signed(lease.changed_at_ms),
                signed(lease.due_at_ms),
                lease.error,
            ],
        )
    }

    fn prune(&mut self, through: i64) -> Result<()> {
        self.run(statement!("prune-events"), params![through])?;
        self.run(statement!("prune-marks"), params![through])?;
        for group in state::groups(self.connection)? {
            self.run(statement!("prune-leases"), params![group, through])?;
        }
        self.run(statement!("prune-log"), params![through])?;
        // Frees one page for each row that it returns.
        self.connection.pragma_query(None, "incremental_vacuum", |_| Ok(()))
    }
}

pub fn apply(connection: &Connection, changes: &[Change]) -> Result<()> {
    let mut runner = Runner { connection, last: None };
    changes.iter().try_for_each(|change| runner.apply(change))
}

/// Writes the format to a record, which an SQL dump keeps, and to the header if that is evq's.
pub fn raise_format(connection: &Connection, format: u32) -> Result<()> {
    if layout::format(connection)? >= format {
        return Ok(());
    }
    if !shared::is_shared(connection)? {
        connection.pragma_update(None, "user_version", format)?;
    }
    connection.execute(statement!("put-record"), params!["format", format.to_string()]).map(drop)
}
