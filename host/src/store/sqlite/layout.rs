//! Tells whose file a database is, by its content.

use std::path::Path;

use rusqlite::{Connection, Result};

use super::file::pragma;
use crate::store::{Stored, failed, too_new};

const APPLICATION_ID: i64 = i32::from_be_bytes(*b"evq!") as i64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    /// No tables yet.
    Empty,
    Busytown,
    Evq,
    Spoolctl,
}

impl Layout {
    pub fn has_events(self) -> bool {
        self != Layout::Empty
    }

    /// Whether it has cursors and claims.
    pub fn has_workers(self) -> bool {
        matches!(self, Layout::Busytown | Layout::Evq)
    }

    pub fn is_evq(self) -> bool {
        self == Layout::Evq
    }
}

pub fn identify(connection: &Connection, path: &Path) -> Result<Stored<Layout>> {
    let application = pragma(connection, "application_id")?;
    if application == APPLICATION_ID {
        return Ok(match pragma(connection, "user_version")? {
            1 => Ok(Layout::Evq),
            format => Err(too_new(path.display(), format)),
        });
    }
    let mut names =
        connection.prepare("SELECT name FROM sqlite_schema WHERE type IN ('table', 'view')")?;
    let tables: Vec<String> = names.query_map([], |row| row.get(0))?.collect::<Result<_>>()?;
    let has = |table: &str, columns: &str| {
        tables.iter().any(|name| name == table)
            && connection.prepare(&format!("SELECT {columns} FROM {table}")).is_ok()
    };
    Ok(Ok(if application != 0 {
        return Ok(Err(foreign(path, &tables)));
    } else if tables.is_empty() {
        Layout::Empty
    } else if has("job_events", "id, job_id, at, event, worker_id, detail") {
        Layout::Spoolctl
    } else if !(has("events", "id, timestamp, type, worker_id, payload")
        && has("worker_cursors", "worker_id, since, timestamp")
        && has("claims", "event_id, worker_id, claimed_at")
        && has("sqlite_sequence", "seq"))
    {
        return Ok(Err(foreign(path, &tables)));
    } else if has("evq_log", "pruned") {
        // Restored from an SQL dump, which leaves out the marks in the header.
        Layout::Evq
    } else {
        Layout::Busytown
    }))
}

fn foreign(path: &Path, tables: &[String]) -> crate::wit::StoreError {
    let tables = tables[..tables.len().min(8)].join(", ");
    failed(
        format!(
            "{} is not a queue: it is another program's database (tables: {tables})",
            path.display()
        ),
        "give --db a file of evq, busytown or spoolctl, or a new path",
    )
}

pub fn upgrade(connection: &Connection, from: Layout) -> Result<()> {
    if from == Layout::Empty {
        connection.execute_batch(include_str!("../../../schema/sqlite-0.sql"))?;
    }
    if from != Layout::Evq {
        connection.execute_batch(include_str!("../../../schema/sqlite-1.sql"))?;
    }
    Ok(())
}
