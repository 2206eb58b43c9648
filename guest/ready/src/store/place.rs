//! Where the store is, and its transactions.
//!
//! A file is open only for the length of a transaction, during this process's turn. In between it is
//! an ordinary file of evq's that anyone may use.

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags};

use super::layout::{self, Layout};
use super::turns::{Turn, Turns};
use super::{Stored, failed};
use crate::wit::StoreError;

const MEMORY: &str = ":memory:";

pub struct Place {
    path: PathBuf,
    /// None for a store in memory.
    turns: Option<Turns>,
    /// Before `turn`, so that it closes first.
    connection: Option<Connection>,
    turn: Option<Turn>,
}

fn explain(path: &Path, error: impl Display) -> StoreError {
    let remedy = "give a file of evq's, or a new path, in a folder that the runtime has preopened";
    failed(format!("cannot use {}: {error}", path.display()), remedy)
}

impl Place {
    pub fn new(path: Option<String>) -> Self {
        // With `./` before it, no name has a special meaning to SQLite.
        let path = path.map(|path| Path::new(".").join(path));
        let turns = path.as_deref().map(Turns::on);
        Place { path: path.unwrap_or(MEMORY.into()), turns, connection: None, turn: None }
    }

    pub fn is_in_transaction(&self) -> bool {
        self.connection.as_ref().is_some_and(|connection| !connection.is_autocommit())
    }

    pub fn with<T>(&self, body: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Stored<T> {
        let connection = self.connection.as_ref().expect("a transaction has begun");
        body(connection).map_err(|error| explain(&self.path, error))
    }

    fn take_turn(&mut self) -> Stored<()> {
        let Some(turns) = &mut self.turns else { return Ok(()) };
        if !turns.folder.exists() {
            // If this fails and no other process has made it either, the next call says why.
            let _ = fs::create_dir(&turns.folder);
        }
        let turn = turns.try_take().map_err(|error| explain(&self.path, error))?;
        let mut shared_memory = self.path.clone().into_os_string();
        shared_memory.push("-shm");
        // Programs with locks of their own have that file for as long as they have the database open.
        self.turn =
            Some(turn.filter(|_| !Path::new(&shared_memory).exists()).ok_or(StoreError::Busy)?);
        Ok(())
    }

    fn connect(&self) -> rusqlite::Result<Connection> {
        let connection =
            Connection::open_with_flags_and_vfs(&self.path, OpenFlags::default(), "unix-none")?;
        // In this mode SQLite keeps the WAL's index in its own memory, as WASI has none to share.
        connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
        // Nothing is written before the commit, which first checks that the turn still holds.
        connection.execute_batch("PRAGMA cache_spill = OFF; PRAGMA temp_store = MEMORY")?;
        Ok(connection)
    }

    pub fn begin(&mut self) -> Stored<()> {
        if self.connection.is_none() {
            let is_first = self.turns.as_ref().is_some_and(|turns| !turns.folder.exists());
            self.take_turn()?;
            self.open().inspect_err(|_| self.give_up(is_first))?;
        }
        self.with(|connection| connection.execute_batch("BEGIN"))
    }

    fn open(&mut self) -> Stored<()> {
        self.connection = Some(self.connect().map_err(|error| explain(&self.path, error))?);
        self.make_ready()
    }

    /// Lets go of a file that cannot be used. After a first try it leaves nothing beside that file.
    fn give_up(&mut self, is_first: bool) {
        self.connection = None;
        self.turn = None;
        if let Some(turns) = self.turns.as_ref().filter(|_| is_first) {
            // These fail if another process is using the folder, which is then right to stay.
            let _ = fs::remove_dir(turns.folder.join("turn"));
            let _ = fs::remove_dir(&turns.folder);
        }
    }

    /// Refuses a file that is no queue, and gives a new one its tables.
    fn make_ready(&self) -> Stored<()> {
        let found = self.with(|connection| layout::identify(connection, &self.path))??;
        found.check_writable(&self.path)?;
        if found == Layout::Foreign {
            return Err(self.with(|connection| layout::not_a_queue(connection, &self.path))?);
        }
        self.with(|connection| {
            if found == Layout::Empty {
                connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL")?;
            }
            connection.pragma_update(None, "journal_mode", "WAL")?;
            let upgrade = connection.unchecked_transaction()?;
            layout::upgrade(connection, found)?;
            upgrade.commit()
        })
    }

    pub fn commit(&mut self) -> Stored<()> {
        self.check_turn()?;
        self.with(|connection| connection.execute_batch("COMMIT"))?;
        self.end();
        Ok(())
    }

    /// Fails if this process stood still for so long that another has taken it for dead.
    fn check_turn(&mut self) -> Stored<()> {
        if self.turn.as_ref().is_none_or(|turn| turn.entry.exists()) {
            return Ok(());
        }
        // Closing would write what it remembers of the WAL over what others have done since.
        std::mem::forget(self.connection.take());
        Err(StoreError::Busy)
    }

    /// Ends any open transaction without a commit, and lets go of a file.
    pub fn end(&mut self) {
        if self.check_turn().is_ok() && self.is_in_transaction() {
            // SQLite ends the transaction even when it reports a failure here.
            let _ = self.with(|connection| connection.execute_batch("ROLLBACK"));
        }
        if self.turns.is_some() {
            self.connection = None;
            self.turn = None;
        }
    }
}
