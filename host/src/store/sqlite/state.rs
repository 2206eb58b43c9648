//! Reads the small tables: cursors, marks, leases and records.

use rusqlite::{Connection, OptionalExtension, Params, Result, Row, params};

use super::layout::Layout;
use super::read::{bytes, integer};
use crate::store::{signed, state_named, unsigned};
use crate::wit::{Cursor, Entry, Lease, Mark};

fn text(row: &Row, index: usize) -> Result<String> {
    let bytes = bytes(row.get_ref(index)?);
    // The strict check is many times quicker, which shows on a group's record.
    Ok(str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes).into(), String::from))
}

fn number(row: &Row, index: usize) -> Result<u64> {
    Ok(unsigned(integer(row.get_ref(index)?)))
}

/// The first `limit` rows. A bound `LIMIT` would have the statement compiled anew for each call.
fn rows<T>(
    connection: &Connection,
    sql: &str,
    parameters: impl Params,
    limit: u32,
    convert: fn(&Row) -> Result<T>,
) -> Result<Vec<T>> {
    connection.prepare_cached(sql)?.query_map(parameters, convert)?.take(limit as usize).collect()
}

/// The rows on some ascending events, by one read of `range` for each run of neighbours.
pub fn on_events<T>(events: &[u64], range: impl Fn(u64, u64) -> Result<Vec<T>>) -> Result<Vec<T>> {
    let mut rows = Vec::new();
    for (after, through) in runs(events) {
        rows.append(&mut range(after, through)?);
    }
    Ok(rows)
}

/// For each run of consecutive ids, the id before it and its last.
pub fn runs(ids: &[u64]) -> impl Iterator<Item = (u64, u64)> {
    let runs = ids.chunk_by(|earlier, later| earlier.checked_add(1) == Some(*later));
    runs.map(|run| (run[0].saturating_sub(1), run[run.len() - 1]))
}

/// The cursors of the workers whose names are `least` or sort after it.
pub fn cursors(
    connection: &Connection,
    layout: Layout,
    least: &str,
    limit: u32,
) -> Result<Vec<Cursor>> {
    let sql = match layout {
        Layout::BusytownPi => statement!("cursors-busytown-pi"),
        _ => statement!("cursors"),
    };
    rows(connection, sql, [least], limit, |row| {
        Ok(Cursor { worker: text(row, 0)?, position: number(row, 1)? })
    })
}

/// One worker's cursor, or with none, all.
pub fn cursors_of(
    connection: &Connection,
    layout: Layout,
    worker: Option<&str>,
) -> Result<Vec<Cursor>> {
    let limit = if worker.is_some() { 1 } else { u32::MAX };
    let mut found = cursors(connection, layout, worker.unwrap_or_default(), limit)?;
    found.retain(|cursor| worker.is_none_or(|name| name == cursor.worker));
    Ok(found)
}

pub fn marks(
    connection: &Connection,
    layout: Layout,
    after: u64,
    through: u64,
    limit: u32,
) -> Result<Vec<Mark>> {
    let sql = match layout {
        Layout::BusytownPi => statement!("marks-busytown-pi"),
        _ => statement!("marks"),
    };
    rows(connection, sql, [signed(after), signed(through)], limit, |row| {
        Ok(Mark { event: number(row, 0)?, worker: text(row, 1)?, claimed_at: number(row, 2)? })
    })
}

fn lease(row: &Row) -> Result<Lease> {
    Ok(Lease {
        group: text(row, 0)?,
        event: number(row, 1)?,
        state: state_named(&String::from_utf8_lossy(bytes(row.get_ref(2)?))),
        worker: text(row, 3)?,
        token: number(row, 4)?,
        attempt: row.get(5)?,
        max_attempts: row.get(6)?,
        backoff_ms: number(row, 7)?,
        lease_ms: number(row, 8)?,
        claimed_at_ms: number(row, 9)?,
        changed_at_ms: number(row, 10)?,
        due_at_ms: number(row, 11)?,
        error: row.get(12)?,
    })
}

pub fn leases(
    connection: &Connection,
    group: &str,
    after: u64,
    through: u64,
    limit: u32,
) -> Result<Vec<Lease>> {
    let parameters = params![group, signed(after), signed(through)];
    rows(connection, statement!("leases"), parameters, limit, lease)
}

pub fn unfinished(
    connection: &Connection,
    group: &str,
    after: (u64, u64),
    limit: u32,
) -> Result<Vec<Lease>> {
    let parameters = params![group, signed(after.0), signed(after.1)];
    rows(connection, statement!("unfinished"), parameters, limit, lease)
}

pub fn groups(connection: &Connection) -> Result<Vec<String>> {
    let mut next = connection.prepare_cached(statement!("next-group"))?;
    let mut groups: Vec<String> = Vec::new();
    while let Some(group) =
        next.query_row([groups.last().map_or("", String::as_str)], |row| row.get(0))?
    {
        groups.push(group);
    }
    Ok(groups)
}

pub fn record(connection: &Connection, key: &str) -> Result<Option<String>> {
    connection.prepare_cached(statement!("record"))?.query_row([key], |row| text(row, 0)).optional()
}

/// The records under a prefix whose keys are `least` or sort after it.
pub fn records(
    connection: &Connection,
    prefix: &str,
    least: &str,
    limit: u32,
) -> Result<Vec<Entry>> {
    rows(connection, statement!("records"), [least.max(prefix), prefix], limit, |row| {
        Ok(Entry { key: text(row, 0)?, value: text(row, 1)? })
    })
}

/// The least text that sorts after another, or with none, the least of all.
pub fn least_after(text: Option<&str>) -> String {
    text.map_or_else(String::new, |text| format!("{text}\0"))
}
