//! Opens connections, each with the settings that all of them need.

use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{Connection, OpenFlags, Result};

use super::error::explain;
use super::side_files::{FileId, SideFiles};
use crate::store::{Stored, failed};

fn connect(name: &Path, flags: OpenFlags) -> Result<Connection> {
    let connection = Connection::open_with_flags(name, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    // The component does the waiting.
    connection.busy_timeout(Duration::ZERO)?;
    connection.set_prepared_statement_cache_capacity(64);
    // On macOS a plain fsync stops at the disk's cache; elsewhere these change nothing. Readers
    // need them too, because the last connection to close makes a checkpoint.
    connection.execute_batch("PRAGMA fullfsync = 1; PRAGMA checkpoint_fullfsync = 1")?;
    Ok(connection)
}

/// SQLite opens the file for reading only if this user may not write to it.
pub fn existing(path: &Path) -> Result<Connection> {
    connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)
}

/// A connection that takes no locks, makes no side files and never notices a change.
pub fn immutable(path: &Path) -> Result<Connection> {
    let path = percent_encode(path.as_os_str().as_bytes(), NON_ALPHANUMERIC);
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    connect(format!("file:{path}?immutable=1").as_ref(), flags)
}

/// The first connection to a path, and which file it found. Returns `None` if the file is missing
/// and not to be created.
pub fn first(path: &Path, create: bool) -> Stored<Option<(Connection, FileId)>> {
    let unusable =
        |cause: &str, remedy| failed(format!("cannot open {}: {cause}", path.display()), remedy);
    let before = match path.metadata() {
        Ok(file) if file.is_file() => Some(file),
        Ok(_) => {
            return Err(unusable(
                "it is not a file",
                "name a file; shelbi's folder goes with --root",
            ));
        }
        Err(error) if error.kind() != ErrorKind::NotFound => {
            return Err(unusable(&error.to_string(), "check the path"));
        }
        Err(_) if !create => return Ok(None),
        Err(_) if !path.parent().is_some_and(Path::exists) => {
            return Err(unusable(
                "its folder does not exist",
                "create the folder, or check the path",
            ));
        }
        Err(_) => None,
    };
    if create && before.as_ref().is_none_or(|file| file.len() == 0) {
        SideFiles::of(path).remove_stale();
    }
    let connection = match before {
        Some(_) => existing(path),
        None => connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE),
    };
    let connection = connection.map_err(|error| explain(path, error))?;
    let file = before
        .map_or_else(|| path.metadata(), Ok)
        .map_err(|error| unusable(&error.to_string(), "check the path"))?;
    Ok(Some((connection, FileId::of(&file))))
}

#[cfg(test)]
mod tests {
    use super::super::sql::pragma;

    #[test]
    fn a_connection_that_only_reads_syncs_fully_too() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let connection = super::existing(file.path()).unwrap();
        assert_eq!(pragma(&connection, "fullfsync"), Ok(1));
        assert_eq!(pragma(&connection, "checkpoint_fullfsync"), Ok(1));
    }
}
