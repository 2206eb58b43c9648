//! A queue inside an application's database, whose header and other tables are not evq's to change.

use std::path::Path;

use rusqlite::{Connection, Result};

use super::layout::{self, Layout};
use crate::store::{Stored, failure};
use crate::wit::StoreError;

/// Holds for the name of anything that a queue has, or may have in a later format.
const IS_OUR_NAME: &str =
    "(lower(name) IN ('events', 'worker_cursors', 'claims') OR lower(name) GLOB 'evq_*')";

pub fn is_shared(connection: &Connection) -> Result<bool> {
    connection.table_exists(None, c"evq_shared")
}

fn names(connection: &Connection, condition: &str) -> Result<Vec<String>> {
    let sql = format!("SELECT name FROM sqlite_schema WHERE {condition} ORDER BY name");
    connection.prepare(&sql)?.query_map([], |row| row.get(0))?.collect()
}

/// The tables that are neither the queue's nor SQLite's own.
pub fn other_tables(connection: &Connection) -> Result<Vec<String>> {
    names(connection, &format!("type = 'table' AND NOT {IS_OUR_NAME} AND name NOT GLOB 'sqlite_*'"))
}

/// Refuses a database that cannot take a queue.
pub fn check_room(connection: &Connection, path: &Path) -> Result<Stored<()>> {
    let refusal = |cause: String, remedy| {
        let message = format!("{} cannot take a queue: {cause}", path.display());
        Err(StoreError::ReadOnly(failure(message, remedy)))
    };
    let encoding: String = connection.pragma_query_value(None, "encoding", |row| row.get(0))?;
    let taken = names(connection, IS_OUR_NAME)?;
    Ok(if encoding != "UTF-8" {
        refusal(format!("its text is {encoding}, not UTF-8"), "give the queue a file of its own")
    } else if !taken.is_empty() {
        refusal(
            format!("it already has {}", taken.join(", ")),
            "evq needs the names events, worker_cursors, claims and evq_*; nothing was changed",
        )
    } else {
        Ok(())
    })
}

/// Adds the queue's tables in the open transaction, and leaves the header alone.
pub fn add_queue(connection: &Connection) -> Result<()> {
    layout::add_tables(connection, Layout::Empty)?;
    connection.execute_batch(include_str!("../../../schema/sqlite-shared.sql"))
}
