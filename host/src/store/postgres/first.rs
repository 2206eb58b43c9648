//! Reads the first wanted event and the bounds of the log, as one row. The server sets that up far
//! more quickly than the read of a page, and most claims want no more.

use super::read;
use super::row::Row;
use super::statement::Statement;
use crate::store::{Stored, empty_scan, fill_scan};
use crate::wit::{Page, Query, Scan};

// The event's columns come first, then these, and then any that the caller has added.
const END_AT: usize = 10;
const PRUNED_AT: usize = 11;
const IDENTITY_AT: usize = 12;
const RECORD_AT: usize = 13;
pub const ADDED_AT: usize = 14;

pub fn suits(query: &Query) -> bool {
    query.max_events == 1 && !query.backward
}

/// Gives its SQL to a statement that began as `read::limits`.
///
/// The search for the log's end begins at `known_end`, which spares the server the rest of an index
/// page. If the row has a lower end than that, the log has shrunk and the row is worthless.
/// With `position`, that expression takes the place of the query's `after`, and the added columns
/// can refer to it by that name.
pub fn select(
    limits: Statement,
    query: &Query,
    known_end: u64,
    position: Option<&str>,
    added: &[String],
) -> Statement {
    let limits = limits.numbers([known_end]);
    let end = format!(
        "greatest(given, (SELECT id FROM @events WHERE id >= {} ORDER BY id DESC LIMIT 1))",
        limits.latest()
    );
    let (log, after) = match position {
        None => ("@evq_log".into(), "$2"),
        Some(position) => (
            format!("(SELECT given, pruned, tableoid, {position} AS after FROM @evq_log OFFSET 0)"),
            "after",
        ),
    };
    let (statement, wanted) = read::wanted(limits, query, after);
    let record = if query.record_key.is_some() { read::record("$1") } else { "NULL".into() };
    let added = String::from_iter(added.iter().flat_map(|column| [", ", column]));
    let sql = format!(
        "SELECT event.*, {end}, pruned, log.tableoid, {record}{added} FROM {log} AS log \
         LEFT JOIN LATERAL (SELECT * FROM @events WHERE {wanted} ORDER BY id LIMIT 1) AS event ON true"
    );
    Statement { sql, ..statement }
}

/// The bounds in the row, as the result of a query that finds nothing.
pub fn bounds(query: &Query, row: &Row) -> Stored<Scan> {
    Ok(empty_scan(query, row.number(END_AT)?, row.number(PRUNED_AT)?))
}

/// Like `read::scan`.
pub fn scan(
    query: &Query,
    rows: &[Row],
    keys: bool,
    identity: &mut Option<String>,
) -> Stored<Scan> {
    let Some(row) = rows.first() else { return Ok(empty_scan(query, 0, 0)) };
    *identity = Some(row.get::<u32>(IDENTITY_AT)?.to_string());
    let mut scan = bounds(query, row)?;
    scan.record_value = row.get(RECORD_AT)?;
    let mut page = Page::empty();
    if row.bytes(0).is_some() {
        page.push(&read::event(row, keys)?);
    }
    fill_scan(&mut scan, query, page);
    Ok(scan)
}
