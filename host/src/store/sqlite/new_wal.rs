//! Tells the first commit to a new WAL, which can do without one of its syncs.
//!
//! SQLite syncs a WAL's header before it writes any frame, so that after a power cut an old header
//! cannot vouch for old frames that were half overwritten. A WAL that has just been created has no
//! old frames, and the commit's own sync covers the header too. A lone command creates one each time.

use rusqlite::Connection;

use super::sql::pragma;

/// What a connection knows of the WAL's past.
#[derive(Clone, Copy, PartialEq)]
pub enum Wal {
    /// There was none when the connection was opened, and it has not read yet.
    Absent,
    /// Nobody has committed since it was absent. Another's commit would change this number.
    New {
        data_version: i64,
    },
    Used,
}

impl Wal {
    /// To be called in the connection's first transaction, and in each that writes.
    pub fn observe(&mut self, connection: &Connection) -> rusqlite::Result<()> {
        if *self != Wal::Used {
            let now = Wal::New { data_version: pragma(connection, "data_version")? };
            *self = if *self == Wal::Absent || *self == now { now } else { Wal::Used };
        }
        Ok(())
    }

    /// Notes a commit, and returns whether it is the first that the WAL has ever had.
    pub fn is_first_commit(&mut self) -> bool {
        matches!(std::mem::replace(self, Wal::Used), Wal::New { .. })
    }
}
