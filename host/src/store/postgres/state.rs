//! The small tables: cursors, marks, leases and records.

use super::row::Row;
use super::statement::Statement;
use crate::store::{Stored, state_named};
use crate::wit::{Cursor, Entry, Lease, Mark};

const LEASE_COLUMNS: &str = "group_name, event_id, state, worker_id, token, attempt, max_attempts, \
    backoff_ms, lease_ms, claimed_at_ms, changed_at_ms, due_at_ms, error";

pub fn cursor(row: &Row) -> Stored<Cursor> {
    Ok(Cursor { worker: row.get(0)?, position: row.number(1)? })
}

pub fn mark(row: &Row) -> Stored<Mark> {
    Ok(Mark { event: row.number(0)?, worker: row.get(1)?, claimed_at: row.number(2)? })
}

pub fn entry(row: &Row) -> Stored<Entry> {
    Ok(Entry { key: row.get(0)?, value: row.get(1)? })
}

pub fn lease(row: &Row) -> Stored<Lease> {
    Ok(Lease {
        group: row.get(0)?,
        event: row.number(1)?,
        state: state_named(row.get(2)?),
        worker: row.get(3)?,
        token: row.number(4)?,
        attempt: row.number(5)? as u32,
        max_attempts: row.number(6)? as u32,
        backoff_ms: row.number(7)?,
        lease_ms: row.number(8)?,
        claimed_at_ms: row.number(9)?,
        changed_at_ms: row.number(10)?,
        due_at_ms: row.number(11)?,
        error: row.get(12)?,
    })
}

/// A group's leases. `rest` goes on from `WHERE group_name = $1 AND`.
pub fn select_leases(group: &str, rest: &str) -> Statement {
    Statement::new(format!("SELECT {LEASE_COLUMNS} FROM @leases WHERE group_name = $1 AND {rest}"))
        .text(group)
}

pub fn select_unfinished(group: &str, after: (u64, u64), limit: u32) -> Statement {
    let rest = "state <> 'done' AND (due_at_ms, event_id) > ($2, $3) ORDER BY due_at_ms, event_id LIMIT $4";
    select_leases(group, rest).numbers([after.0, after.1, limit.into()])
}

/// The leases on some ascending events. With `= ANY` the server could read the whole group.
pub fn select_leases_on(group: &str, events: &[u64]) -> Statement {
    if let [event] = *events {
        return select_leases(group, "event_id = $2").numbers([event]);
    }
    if let [first, .., last] = *events
        && last - first + 1 == events.len() as u64
    {
        return select_leases(group, "event_id BETWEEN $2 AND $3 ORDER BY event_id")
            .numbers([first, last]);
    }
    let mut statement = select_leases(group, "event_id = wanted LIMIT 1");
    statement.sql =
        format!("SELECT lease.* FROM unnest($2) AS wanted, LATERAL ({}) AS lease", statement.sql);
    statement.number_list(events.iter().copied())
}

/// Defines `names`: each group that has leases, found by one seek, and then a null.
pub const GROUPS: &str = "WITH RECURSIVE names (name) AS (\
    SELECT (SELECT group_name FROM @leases ORDER BY 1 LIMIT 1) UNION ALL \
    SELECT (SELECT group_name FROM @leases WHERE group_name > name ORDER BY 1 LIMIT 1) \
    FROM names WHERE name IS NOT NULL)";
