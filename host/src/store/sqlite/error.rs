//! SQLite's errors, with their remedies.

use std::path::Path;

use rusqlite::ErrorCode;

use crate::store::failure;
use crate::wit::StoreError;

pub fn explain(path: &Path, error: rusqlite::Error) -> StoreError {
    let (cause, remedy) = match error.sqlite_error_code() {
        Some(
            ErrorCode::DatabaseBusy
            | ErrorCode::DatabaseLocked
            | ErrorCode::FileLockingProtocolFailed,
        ) => {
            return StoreError::Busy;
        }
        Some(ErrorCode::NotADatabase) => {
            ("is not a queue", "give --db a file of evq, busytown or spoolctl, or a new path")
        }
        Some(ErrorCode::DatabaseCorrupt) => {
            ("is damaged", "restore a backup, or try `sqlite3 FILE .recover`")
        }
        Some(ErrorCode::DiskFull) => ("cannot grow", "free some space on its disk and try again"),
        Some(ErrorCode::SystemIoFailure) => {
            ("could not be read or written", "check that its disk is sound and not full")
        }
        Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => {
            ("cannot be opened for this", "check the permissions of the file and its folder")
        }
        _ => ("failed", "check it with `sqlite3 FILE 'PRAGMA integrity_check'`"),
    };
    StoreError::Sqlite(failure(format!("{} {cause}: {error}", path.display()), remedy))
}
