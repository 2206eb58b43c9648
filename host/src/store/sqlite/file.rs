//! One connection to a file, and its transactions.
//!
//! Only SQLite may open the file and its `-shm`: closing any other descriptor of them would drop
//! this process's locks.

use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::error::explain;
use super::layout::{self, Layout};
use crate::store::{Stored, failed};
use crate::wake::Doorbell;
use crate::wit::StoreError;

/// A WAL that one large transaction blew up is cut back to this.
const WAL_KEPT_BYTES: i64 = 16 << 20;
/// A checkpoint costs two syncs even where commits cost none, so it comes only as the WAL nears that.
const CHECKPOINT_PAGES: i64 = 4000;

pub struct File {
    pub connection: Connection,
    path: PathBuf,
    /// Device and inode at the time of opening.
    identity: (u64, u64),
    /// As last committed, once known.
    pub layout: Option<Layout>,
    /// Whether the connection is set up for writing, and if so whether its commits sync.
    durable: Option<bool>,
    query_only: bool,
    /// When the file was last written, if it is being read without locks.
    immutable_since: Option<SystemTime>,
}

pub fn run(connection: &Connection, sql: &str) -> rusqlite::Result<()> {
    connection.prepare_cached(sql)?.raw_execute().map(drop)
}

pub fn pragma(connection: &Connection, name: &str) -> rusqlite::Result<i64> {
    connection.query_row(&format!("PRAGMA {name}"), [], |row| row.get(0))
}

fn connect(name: &Path, flags: OpenFlags) -> rusqlite::Result<Connection> {
    let connection = Connection::open_with_flags(name, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    // The component does the waiting.
    connection.busy_timeout(Duration::ZERO)?;
    connection.set_prepared_statement_cache_capacity(48);
    Ok(connection)
}

impl File {
    /// None if the file is missing and not to be created.
    pub fn open(path: &Path, create: bool) -> Stored<Option<Self>> {
        let unusable = |cause: String, remedy| {
            failed(format!("cannot open {}: {cause}", path.display()), remedy)
        };
        let mut flags = OpenFlags::SQLITE_OPEN_READ_WRITE;
        let before = match path.metadata() {
            Ok(file) if file.is_file() => Some(file),
            Ok(_) => {
                return Err(unusable(
                    "it is not a file".into(),
                    "name a file; shelbi's folder goes with --root",
                ));
            }
            Err(error) if error.kind() != ErrorKind::NotFound => {
                return Err(unusable(error.to_string(), "check the path"));
            }
            Err(_) if !create => return Ok(None),
            Err(_) if !path.parent().is_some_and(Path::exists) => {
                return Err(unusable(
                    "its folder does not exist".into(),
                    "create the folder, or check the path",
                ));
            }
            Err(_) => {
                flags |= OpenFlags::SQLITE_OPEN_CREATE;
                None
            }
        };
        let connection = connect(path, flags).map_err(|error| explain(path, error))?;
        let file = before
            .map_or_else(|| path.metadata(), Ok)
            .map_err(|error| unusable(error.to_string(), "check the path"))?;
        Ok(Some(File {
            connection,
            path: path.into(),
            identity: (file.dev(), file.ino()),
            layout: None,
            durable: None,
            query_only: false,
            immutable_since: None,
        }))
    }

    pub fn explain(&self, error: rusqlite::Error) -> StoreError {
        explain(&self.path, error)
    }

    /// SQLite would go on with a file that nobody else can see any more.
    pub fn check_identity(&self) -> Stored<()> {
        if self.path.metadata().is_ok_and(|file| (file.dev(), file.ino()) == self.identity) {
            return Ok(());
        }
        let message = format!("{} was deleted or replaced while in use", self.path.display());
        Err(failed(message, "start again to use the file that is there now"))
    }

    pub fn begin_read(&mut self, doorbell: &Doorbell) -> Stored<Layout> {
        match self.try_begin_read() {
            // A read-only folder has no room for the side files. With no WAL, all is in the file.
            Err(error)
                if matches!(
                    error.sqlite_error_code(),
                    Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly)
                ) && !doorbell.wal().exists() =>
            {
                let path = percent_encode(self.path.as_os_str().as_bytes(), NON_ALPHANUMERIC);
                let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
                self.immutable_since = self.modified();
                self.connection = connect(format!("file:{path}?immutable=1").as_ref(), flags)
                    .map_err(|e| self.explain(e))?;
                self.try_begin_read()
            }
            result => result,
        }
        .map_err(|error| self.explain(error))?
    }

    fn try_begin_read(&mut self) -> rusqlite::Result<Stored<Layout>> {
        if self.durable.is_none() && !self.query_only {
            self.connection.execute_batch("PRAGMA query_only = 1")?;
            self.query_only = true;
        }
        run(&self.connection, "BEGIN")?;
        self.identify()
    }

    fn identify(&mut self) -> rusqlite::Result<Stored<Layout>> {
        Ok(match self.layout {
            Some(settled @ (Layout::Evq | Layout::Spoolctl)) => Ok(settled),
            _ => layout::identify(&self.connection, &self.path)?
                .inspect(|&found| self.layout = Some(found)),
        })
    }

    /// Takes the write lock and brings the file to evq's format, as part of the transaction.
    /// Answers the layout that it had.
    pub fn begin_write(&mut self, durable: bool) -> Stored<Layout> {
        self.try_begin_write(durable).map_err(|error| self.explain(error))?
    }

    fn try_begin_write(&mut self, durable: bool) -> rusqlite::Result<Stored<Layout>> {
        let connection = &self.connection;
        if self.durable.is_none() {
            connection.execute_batch("PRAGMA query_only = 0")?;
            self.query_only = false;
            if self.layout == Some(Layout::Empty) {
                connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL")?;
            }
            connection.pragma_update(None, "journal_mode", "WAL")?;
            connection.pragma_update(None, "journal_size_limit", WAL_KEPT_BYTES)?;
            connection.pragma_update(None, "wal_autocheckpoint", CHECKPOINT_PAGES)?;
            if cfg!(target_os = "macos") {
                connection.execute_batch("PRAGMA fullfsync = 1")?;
            }
        }
        if self.durable != Some(durable) {
            connection.execute_batch(if durable {
                "PRAGMA synchronous = FULL"
            } else {
                "PRAGMA synchronous = NORMAL"
            })?;
            self.durable = Some(durable);
        }
        run(connection, "BEGIN IMMEDIATE")?;
        let found = self.identify()?;
        if let Ok(found) = found {
            layout::upgrade(&self.connection, found)?;
        }
        Ok(found)
    }

    /// Ends any open transaction without a commit.
    pub fn end(&self) {
        if !self.connection.is_autocommit() {
            // SQLite ends the transaction even when it reports a failure here.
            let _ = run(&self.connection, "ROLLBACK");
        }
    }

    pub fn vacuum(&self) -> Stored<()> {
        let sql = "PRAGMA auto_vacuum = INCREMENTAL; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)";
        sql.split("; ")
            .try_for_each(|sql| self.connection.prepare(sql)?.raw_query().next().map(drop))
            .map_err(|error| self.explain(error))
    }

    fn modified(&self) -> Option<SystemTime> {
        self.path.metadata().and_then(|file| file.modified()).ok()
    }

    pub fn is_immutable(&self) -> bool {
        self.immutable_since.is_some()
    }

    /// Whether someone who may write to the folder did so during a read without locks.
    pub fn was_disturbed(&self, doorbell: &Doorbell) -> bool {
        self.is_immutable() && (doorbell.wal().exists() || self.modified() != self.immutable_since)
    }
}
