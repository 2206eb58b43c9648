//! Statements that have no parameters.

use rusqlite::Connection;

pub fn run(connection: &Connection, sql: &str) -> rusqlite::Result<()> {
    connection.prepare_cached(sql)?.raw_execute().map(drop)
}

pub fn pragma(connection: &Connection, name: &str) -> rusqlite::Result<i64> {
    connection.prepare_cached(&format!("PRAGMA {name}"))?.query_row([], |row| row.get(0))
}

pub fn size(connection: &Connection) -> rusqlite::Result<u64> {
    Ok((pragma(connection, "page_count")? * pragma(connection, "page_size")?) as u64)
}
