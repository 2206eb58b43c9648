//! Tells whose file a database is, by its content.

use std::path::Path;

use rusqlite::{Connection, Result};

use super::sql::pragma;
use super::{shared, state};
use crate::store::{FORMATS, Stored, failed, failure, too_new};
use crate::wit::StoreError;

const APPLICATION_ID: i64 = i32::from_be_bytes(*b"evq!") as i64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    /// No tables yet.
    Empty,
    Busytown,
    /// The same tables as busytown's under other names, from its successor.
    BusytownPi,
    Evq,
    Spoolctl,
    /// Another program's database, with no queue in it.
    Foreign,
}

impl Layout {
    pub fn has_events(self) -> bool {
        self != Layout::Empty
    }

    /// Whether it has cursors and claims.
    pub fn has_workers(self) -> bool {
        matches!(self, Layout::Busytown | Layout::BusytownPi | Layout::Evq)
    }

    pub fn is_evq(self) -> bool {
        self == Layout::Evq
    }

    /// Whether no write by evq turns it into another layout.
    pub fn is_final(self) -> bool {
        !matches!(self, Layout::Empty | Layout::Busytown | Layout::Foreign)
    }

    /// Refuses a file that evq only reads.
    pub fn check_writable(self, path: &Path) -> Stored<()> {
        let (owner, remedy) = match self {
            Layout::Spoolctl => (
                "spoolctl",
                "use `evq events`, `list`, `tail` or `status` on it, and another --db for the rest",
            ),
            Layout::BusytownPi => (
                "busytown-pi",
                "bring it over with `evq --db FILE copy --to NEW`, and write to the copy",
            ),
            Layout::Empty | Layout::Busytown | Layout::Evq | Layout::Foreign => return Ok(()),
        };
        let message = format!("{} is {owner}'s file, which evq only reads", path.display());
        Err(StoreError::ReadOnly(failure(message, remedy)))
    }
}

/// Refuses a file of evq's in a newer format. The number is in the header, and in a record too,
/// because an SQL dump leaves the header out and an application's file has its own. Format 1 needs
/// no record.
pub fn check_format(connection: &Connection, path: &Path) -> Result<Stored<()>> {
    let in_header = pragma(connection, "user_version")?;
    if in_header > *FORMATS.end() && !shared::is_shared(connection)? {
        return Ok(Err(too_new(path.display(), in_header)));
    }
    Ok(match state::record(connection, "format")? {
        Some(format) if !format.parse().is_ok_and(|number| FORMATS.contains(&number)) => {
            Err(too_new(path.display(), format))
        }
        _ => Ok(()),
    })
}

/// The format of a file of evq's that `check_format` has passed.
pub fn format(connection: &Connection) -> Result<u32> {
    let in_record = state::record(connection, "format")?.and_then(|text| text.parse().ok());
    let in_header = match shared::is_shared(connection)? {
        true => 0,
        false => pragma(connection, "user_version")? as u32,
    };
    Ok(in_record.unwrap_or(1).max(in_header))
}

pub fn identify(connection: &Connection, path: &Path) -> Result<Stored<Layout>> {
    let application = pragma(connection, "application_id")?;
    if shared::is_shared(connection)? {
        return Ok(check_format(connection, path)?.map(|()| Layout::Evq));
    }
    if application == APPLICATION_ID {
        return Ok(match pragma(connection, "user_version")? {
            format if FORMATS.contains(&format) => {
                check_format(connection, path)?.map(|()| Layout::Evq)
            }
            format => Err(too_new(path.display(), format)),
        });
    }
    let tables = tables(connection)?;
    let has = |table: &str, columns: &str| {
        tables.iter().any(|name| name == table)
            && connection.prepare(&format!("SELECT {columns} FROM {table}")).is_ok()
    };
    // This comes first, as a newer format may have changed the tables that are looked for below.
    if has("evq_records", "key, value")
        && let Err(error) = check_format(connection, path)?
    {
        return Ok(Err(error));
    }
    Ok(Ok(if application != 0 {
        Layout::Foreign
    } else if tables.is_empty() {
        Layout::Empty
    } else if has("job_events", "id, job_id, at, event, worker_id, detail") {
        Layout::Spoolctl
    } else if has("events", "id, timestamp, type, agent_id, payload")
        && has("agent_cursors", "agent_id, since")
        && has("claims", "event_id, agent_id, claimed_at")
        && has("sqlite_sequence", "seq")
    {
        Layout::BusytownPi
    } else if !(has("events", "id, timestamp, type, worker_id, payload")
        && has("worker_cursors", "worker_id, since, timestamp")
        && has("claims", "event_id, worker_id, claimed_at")
        && has("sqlite_sequence", "seq"))
    {
        Layout::Foreign
    } else if has("evq_log", "pruned") {
        // Restored from an SQL dump, which leaves out the marks in the header.
        Layout::Evq
    } else {
        Layout::Busytown
    }))
}

fn tables(connection: &Connection) -> Result<Vec<String>> {
    let sql = "SELECT name FROM sqlite_schema WHERE type IN ('table', 'view')";
    connection.prepare(sql)?.query_map([], |row| row.get(0))?.collect()
}

/// The error for a file whose layout is `Foreign`.
pub fn not_a_queue(connection: &Connection, path: &Path) -> Result<StoreError> {
    let tables = tables(connection)?;
    let tables = tables[..tables.len().min(8)].join(", ");
    Ok(failed(
        format!(
            "{} is not a queue: it is another program's database (tables: {tables})",
            path.display()
        ),
        "give --db a file of evq, busytown or spoolctl, or a new path; `evq init` adds a queue to this one",
    ))
}

/// Makes a file evq's own, in the open transaction.
pub fn upgrade(connection: &Connection, from: Layout) -> Result<()> {
    if from == Layout::Evq {
        return Ok(());
    }
    add_tables(connection, from)?;
    connection.execute_batch(include_str!("../../../schema/sqlite-header.sql"))
}

pub fn add_tables(connection: &Connection, from: Layout) -> Result<()> {
    if from == Layout::Empty {
        connection.execute_batch(include_str!("../../../schema/sqlite-0.sql"))?;
    }
    connection.execute_batch(include_str!("../../../schema/sqlite-1.sql"))
}
