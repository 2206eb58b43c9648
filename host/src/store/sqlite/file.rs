//! One connection to a file, and its transactions.
//!
//! Only SQLite may open the file and its `-shm`: closing any other descriptor of them would drop
//! this process's locks.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, MAIN_DB, ffi};

use super::connect;
use super::error::{HOW_TO_RESTORE, explain};
use super::layout::{self, Layout};
use super::new_wal::Wal;
use super::shared;
use super::side_files::{FileId, OpenSideFiles, SideFiles};
use super::sql::{pragma, run};
use super::turns::{Turn, Turns};
use crate::store::{Stored, failed, failure};
use crate::wit::StoreError;

/// A WAL that one large transaction blew up is cut back to this.
const WAL_KEPT_BYTES: i64 = 16 << 20;
/// A checkpoint costs two syncs even where commits cost none, so it comes only as the WAL nears that.
const CHECKPOINT_PAGES: i64 = 4000;
/// Small commits fill the WAL after a thousand or so. Written back meanwhile, it syncs quickly then.
const COMMITS_FOR_EACH_WRITEBACK: u64 = 128;
/// How long the last checkpoint into a file that has lost its name waits for other processes.
const LAST_CHECKPOINT_PATIENCE: Duration = Duration::from_millis(500);

pub struct File {
    pub connection: Connection,
    path: PathBuf,
    /// The file that was opened. `None` once `path` was found to name no file, or another.
    identity: Option<FileId>,
    side_files: SideFiles,
    pub wal: Wal,
    /// Whether the connection writes through a WAL. SQLite may have to keep a rollback journal.
    pub writes_wal: bool,
    /// Known once the connection has read in WAL mode.
    open_side_files: Option<OpenSideFiles>,
    /// As last committed, once known.
    pub layout: Option<Layout>,
    /// Held from the opening until the first transaction has made the `-shm`.
    turn: Option<Turn>,
    /// Whether the connection is set up for writing, and if so whether its commits sync.
    durable: Option<bool>,
    unsynced_commits: u64,
    /// The connection's `data_version` at the last `has_same_version`.
    last_version: Option<i64>,
    query_only: bool,
    /// Whether this user may only read the file.
    read_only: bool,
    /// Set by `init`. A file with no queue then gets one, and keeps its header. Otherwise an empty
    /// file becomes evq's own, and a foreign one is refused.
    pub shares: bool,
    /// When the file was last written, if it is being read without locks.
    immutable_since: Option<SystemTime>,
}

impl File {
    /// None if the file is missing and not to be created.
    pub fn open(path: &Path, create: bool, turns: &mut Option<Turns>) -> Stored<Option<Self>> {
        let side_files = SideFiles::of(path);
        let turn = match turns.get_or_insert_with(|| Turns::on(&side_files.database)).try_take() {
            Ok(turn) => Some(turn.ok_or(StoreError::Busy)?),
            // The ready component does not use this file, or this user may only read.
            Err(_) => None,
        };
        let Some((connection, identity)) = connect::first(path, create)? else { return Ok(None) };
        Ok(Some(File {
            read_only: connection.is_readonly(MAIN_DB).map_err(|error| explain(path, error))?,
            connection,
            path: path.into(),
            identity: Some(identity),
            wal: if side_files.has_wal() { Wal::Used } else { Wal::Absent },
            writes_wal: false,
            side_files,
            open_side_files: None,
            layout: None,
            turn,
            durable: None,
            unsynced_commits: 0,
            last_version: None,
            query_only: false,
            shares: false,
            immutable_since: None,
        }))
    }

    pub fn explain(&self, error: rusqlite::Error) -> StoreError {
        explain(&self.path, error)
    }

    fn has_its_name(&self) -> bool {
        self.identity.is_some() && FileId::at(&self.path) == self.identity
    }

    /// SQLite would go on with a file that nobody else can see any more.
    pub fn check_identity(&mut self) -> Stored<()> {
        if self.has_its_name() {
            return Ok(());
        }
        self.abandon();
        Err(self.replaced(""))
    }

    fn replaced(&self, suffix: &str) -> StoreError {
        failed(
            format!("{}{suffix} was deleted or replaced while in use", self.path.display()),
            &format!("stop all processes that use it before you start again; {HOW_TO_RESTORE}"),
        )
    }

    /// Leaves a file that has lost its name. SQLite would leave the WAL where it is, so that a
    /// moved file would lack its last commits, and the next file of that name would get them.
    fn abandon(&mut self) {
        self.identity = None;
        let Some(open) = self.open_side_files.take() else { return };
        self.roll_back();
        // If another process is in the way, this is no error: that one makes its own checkpoint
        // through the files that it has open. After a real failure the WAL has the only copy.
        let checkpoint = self
            .connection
            .busy_timeout(LAST_CHECKPOINT_PATIENCE)
            .and_then(|()| pragma(&self.connection, "wal_checkpoint(TRUNCATE)"));
        if checkpoint.is_ok() {
            self.side_files.remove_open(open);
        }
    }

    fn use_connection(&mut self, connection: Connection, immutable_since: Option<SystemTime>) {
        self.connection = connection;
        self.immutable_since = immutable_since;
        self.open_side_files = None;
        self.durable = None;
        self.last_version = None;
        self.query_only = false;
    }

    /// An immutable connection serves one transaction, as it would never see a change.
    fn replace_immutable_connection(&mut self) -> rusqlite::Result<()> {
        if self.immutable_since.is_some() {
            self.use_connection(connect::existing(&self.path)?, None);
        }
        Ok(())
    }

    pub fn begin_read(&mut self) -> Stored<Layout> {
        let result = self.begin_read_with_or_without_locks();
        self.check_undisturbed()?;
        result.map_err(|error| self.explain(error))?
    }

    fn begin_read_with_or_without_locks(&mut self) -> rusqlite::Result<Stored<Layout>> {
        // Side files made by someone who may only read would lock the file's writers out.
        if self.read_only && !self.side_files.may_hold_changes() {
            return self.begin_immutable_read();
        }
        self.replace_immutable_connection()?;
        match self.try_begin_read() {
            // A read-only folder has no room for the side files.
            Err(error)
                if matches!(
                    error.sqlite_error_code(),
                    Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly)
                ) && !self.side_files.may_hold_changes() =>
            {
                self.begin_immutable_read()
            }
            result => result,
        }
    }

    fn begin_immutable_read(&mut self) -> rusqlite::Result<Stored<Layout>> {
        let modified = self.modified();
        self.use_connection(connect::immutable(&self.path)?, Some(modified));
        self.try_begin_read()
    }

    fn try_begin_read(&mut self) -> rusqlite::Result<Stored<Layout>> {
        if self.durable.is_none() && !self.query_only {
            self.connection.execute_batch("PRAGMA query_only = 1")?;
            self.query_only = true;
        }
        run(&self.connection, "BEGIN")?;
        match self.layout {
            Some(layout) if layout.is_final() => Ok(Ok(layout)),
            _ => self.identify(),
        }
    }

    fn identify(&mut self) -> rusqlite::Result<Stored<Layout>> {
        let found = match self.layout {
            // A newer evq may have raised the format since the last transaction.
            Some(Layout::Evq) => {
                layout::check_format(&self.connection, &self.path)?.map(|()| Layout::Evq)
            }
            _ => layout::identify(&self.connection, &self.path)?,
        };
        let found = match found {
            Ok(Layout::Empty | Layout::Foreign) if self.shares => {
                shared::check_room(&self.connection, &self.path)?.map(|()| Layout::Foreign)
            }
            Ok(Layout::Foreign) => Err(layout::not_a_queue(&self.connection, &self.path)?),
            found => found,
        };
        self.wal.observe(&self.connection)?;
        if self.open_side_files.is_none() && self.immutable_since.is_none() {
            // The connection has just read, so any side files are open. They are the ones at these
            // paths only if the database has kept its name until now.
            self.open_side_files = self.side_files.current().filter(|_| self.has_its_name());
        }
        if self.open_side_files.is_some() {
            self.turn = None;
        }
        Ok(found.inspect(|&found| self.layout = Some(found)))
    }

    /// Takes the write lock and brings the file to evq's format, as part of the transaction.
    /// Returns the layout that it had.
    pub fn begin_write(&mut self, durable: bool) -> Stored<Layout> {
        // Nobody else would see a commit to a WAL that has lost its name, as it has if the file
        // was moved away, abandoned by another process, and moved back.
        if self.open_side_files.is_some_and(|open| !self.side_files.still_has_wal(open)) {
            return Err(self.replaced("-wal"));
        }
        // Others would lock and read a new `-shm`, so each side would overwrite the other's commits.
        if self.open_side_files.is_some_and(|open| !self.side_files.still_has_shm(open)) {
            return Err(self.replaced("-shm"));
        }
        self.try_begin_write(durable).map_err(|error| self.explain(error))?
    }

    fn try_begin_write(&mut self, durable: bool) -> rusqlite::Result<Stored<Layout>> {
        if self.read_only {
            // SQLite would say the same, but only after it had made side files.
            let cause = Some("attempt to write a readonly database".into());
            return Err(rusqlite::Error::SqliteFailure(
                ffi::Error::new(ffi::SQLITE_READONLY),
                cause,
            ));
        }
        self.replace_immutable_connection()?;
        let connection = &self.connection;
        if self.durable.is_none() {
            connection.execute_batch("PRAGMA query_only = 0")?;
            self.query_only = false;
            if self.layout == Some(Layout::Empty) {
                connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL")?;
            }
            let is_wal = |row: &rusqlite::Row| Ok(row.get::<_, String>(0)? == "wal");
            let asked = connection.pragma_update_and_check(None, "journal_mode", "WAL", is_wal);
            self.writes_wal = asked?;
            connection.pragma_update(None, "journal_size_limit", WAL_KEPT_BYTES)?;
            connection.pragma_update(None, "wal_autocheckpoint", CHECKPOINT_PAGES)?;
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
        match found {
            Ok(Layout::Foreign) => shared::add_queue(&self.connection)?,
            Ok(found) => layout::upgrade(&self.connection, found)?,
            Err(_) => {}
        }
        Ok(found)
    }

    pub fn note_commit(&mut self) {
        self.layout = Some(Layout::Evq);
        if self.durable == Some(false) {
            self.unsynced_commits += 1;
            if self.unsynced_commits.is_multiple_of(COMMITS_FOR_EACH_WRITEBACK) {
                self.side_files.write_back_wal();
            }
        }
    }

    /// A number that changes with each commit by another connection. None where it cannot be had,
    /// or would not tell all.
    pub fn version(&self) -> Option<i64> {
        let ordinary = self.open_side_files.is_some() && !self.read_only && self.has_its_name();
        ordinary.then(|| pragma(&self.connection, "data_version").ok())?
    }

    /// In a write: whether no other connection has committed since this was last asked.
    pub fn has_same_version(&mut self) -> bool {
        let version = pragma(&self.connection, "data_version").ok();
        std::mem::replace(&mut self.last_version, version).is_some_and(|last| Some(last) == version)
    }

    /// Ends any open transaction without a commit.
    pub fn end(&mut self) {
        self.roll_back();
        // If the last writer left just as this reader came, SQLite made side files after all.
        if self.read_only
            && self.side_files.has_strays()
            && let Ok(unused) = connect::immutable(&self.path)
        {
            self.use_connection(unused, Some(self.modified()));
            self.side_files.remove_strays();
        }
    }

    fn roll_back(&self) {
        if !self.connection.is_autocommit() {
            // SQLite ends the transaction even when it reports a failure here.
            let _ = run(&self.connection, "ROLLBACK");
        }
    }

    pub fn vacuum(&self) -> Stored<()> {
        // `VACUUM` may give new rowids to the rows of the application's tables.
        if shared::is_shared(&self.connection).map_err(|error| self.explain(error))? {
            let message =
                format!("{} is an application's, and was not rewritten", self.path.display());
            let remedy =
                "the events are pruned; run VACUUM on it yourself if the application allows that";
            return Err(StoreError::ReadOnly(failure(message, remedy)));
        }
        let sql = "PRAGMA auto_vacuum = INCREMENTAL; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)";
        sql.split("; ")
            .try_for_each(|sql| self.connection.prepare(sql)?.raw_query().next().map(drop))
            .map_err(|error| self.explain(error))
    }

    fn modified(&self) -> SystemTime {
        self.path.metadata().and_then(|file| file.modified()).unwrap_or(SystemTime::UNIX_EPOCH)
    }

    /// Fails as busy if a writer came during a read without locks, which may then have seen half
    /// of a checkpoint.
    pub fn check_undisturbed(&self) -> Stored<()> {
        match self.immutable_since {
            Some(since) if self.side_files.may_hold_changes() || self.modified() != since => {
                Err(StoreError::Busy)
            }
            _ => Ok(()),
        }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        self.end();
        let Some(open) = self.open_side_files else { return };
        if !self.has_its_name() {
            self.abandon();
        } else if !self.side_files.still_has_shm(open) && self.side_files.still_has_wal(open) {
            // A checkpoint would save only the commits in the old `-shm`, and then delete the WAL.
            let _ = self.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
        }
    }
}
