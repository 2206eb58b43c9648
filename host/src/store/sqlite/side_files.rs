//! The files that SQLite keeps beside a database: `-wal`, `-shm` and `-journal`.
//!
//! SQLite pairs them with the database by name alone, so a WAL that outlives its database is
//! replayed into whichever file takes that name next. Nothing here opens the `-shm`, which has locks.

use std::fs::{self, File, Metadata, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{Access, access};
#[cfg(target_os = "linux")]
use rustix::fs::{AtFlags, CWD, StatxFlags, makedev, statx};

/// evq holds a folder's lock for a few system calls. Whoever holds it for longer is another
/// program, such as `flock(1)`, and is not waited for.
const FOLDER_LOCK_PATIENCE: Duration = Duration::from_secs(2);
/// Linux follows no more symbolic links than this in one path.
const LINKS_AT_MOST: usize = 40;

/// Tells a file from another that later has its name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    pub fn of(file: &Metadata) -> Self {
        FileId { device: file.dev(), inode: file.ino() }
    }

    pub fn at(path: &Path) -> Option<Self> {
        // Once Linux was asked for a file's times, the next write must journal an exact new one.
        #[cfg(target_os = "linux")]
        if let Ok(file) = statx(CWD, path, AtFlags::empty(), StatxFlags::INO) {
            let device = makedev(file.stx_dev_major, file.stx_dev_minor);
            return Some(FileId { device, inode: file.stx_ino });
        }
        path.metadata().ok().as_ref().map(Self::of)
    }
}

/// The side files that one connection has open.
#[derive(Clone, Copy)]
pub struct OpenSideFiles {
    wal: FileId,
    shm: FileId,
}

pub struct SideFiles {
    pub database: PathBuf,
    wal: PathBuf,
    shm: PathBuf,
    journal: PathBuf,
}

impl SideFiles {
    /// Follows symbolic links as SQLite does, even to a database that does not exist yet.
    pub fn of(path: &Path) -> Self {
        let mut database = path.to_owned();
        for _ in 0..LINKS_AT_MOST {
            let Ok(target) = database.read_link() else { break };
            database.pop();
            database.push(target);
        }
        let beside = |suffix| {
            let mut name = database.clone().into_os_string();
            name.push(suffix);
            PathBuf::from(name)
        };
        SideFiles {
            wal: beside("-wal"),
            shm: beside("-shm"),
            journal: beside("-journal"),
            database,
        }
    }

    /// Whether the database file may lack commits, or hold half of one. An empty WAL with no
    /// `-shm` does not count: its maker has not begun to write.
    pub fn may_hold_changes(&self) -> bool {
        self.wal.metadata().is_ok_and(|wal| wal.len() > 0 || self.shm.exists())
            || self.journal.metadata().is_ok_and(|journal| journal.len() > 0)
    }

    /// The side files that lie beside a missing or empty database.
    pub fn stale(&self) -> Vec<&Path> {
        let all = [&self.wal, &self.shm, &self.journal];
        all.into_iter().map(PathBuf::as_path).filter(|side| self.is_stale(side)).collect()
    }

    /// The order matters. A database is written before its WAL is made, so a side file that was
    /// seen before the database was found missing cannot belong to a new one.
    fn is_stale(&self, side: &Path) -> bool {
        side.exists() && !self.database.metadata().is_ok_and(|database| database.len() > 0)
    }

    /// Makes room for a new database, which would otherwise share the `-shm` with any process
    /// that still has the old database open. SQLite itself discards a stale `-journal`.
    pub fn remove_stale(&self) {
        for side in [&self.wal, &self.shm] {
            if self.is_stale(side) {
                self.remove_if(side, || self.is_stale(side));
            }
        }
    }

    /// The side files of the moment, if the database is in WAL mode and in use.
    pub fn current(&self) -> Option<OpenSideFiles> {
        Some(OpenSideFiles { wal: FileId::at(&self.wal)?, shm: FileId::at(&self.shm)? })
    }

    /// Has another thread start to write the WAL's changed pages to the disk. It promises nothing.
    pub fn write_back_wal(&self) {
        #[cfg(target_os = "linux")]
        if let Ok(wal) = File::open(&self.wal) {
            use std::os::fd::AsRawFd;
            // SAFETY: the descriptor is open, as the closure owns its file.
            let start = move || unsafe {
                libc::sync_file_range(wal.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE)
            };
            let _ = std::thread::Builder::new().spawn(start);
        }
    }

    pub fn has_wal(&self) -> bool {
        self.wal.exists()
    }

    pub fn still_has_wal(&self, open: OpenSideFiles) -> bool {
        FileId::at(&self.wal) == Some(open.wal)
    }

    pub fn still_has_shm(&self, open: OpenSideFiles) -> bool {
        FileId::at(&self.shm) == Some(open.shm)
    }

    /// Removes those of `open` that still have their names. They must still be open, or their
    /// inodes may have gone to new files.
    pub fn remove_open(&self, open: OpenSideFiles) {
        self.remove_if(&self.wal, || self.still_has_wal(open));
        self.remove_if(&self.shm, || self.still_has_shm(open));
    }

    /// Whether this user, who may only read the database, made side files that its writers
    /// cannot use.
    pub fn has_strays(&self) -> bool {
        self.is_stray(&self.wal) || self.is_stray(&self.shm)
    }

    pub fn remove_strays(&self) {
        for side in [&self.wal, &self.shm] {
            self.remove_if(side, || self.is_stray(side));
        }
    }

    fn is_stray(&self, side: &Path) -> bool {
        let (Ok(file), Ok(database)) = (side.metadata(), self.database.metadata()) else {
            return false;
        };
        let user = rustix::process::geteuid().as_raw();
        let group_may_write = file.gid() == database.gid() && file.mode() & 0o020 != 0;
        let holds_commits = side == self.wal && file.len() > 0;
        file.uid() == user && database.uid() != user && !group_may_write && !holds_commits
    }

    /// The side files that deny this user an access which the database allows.
    pub fn forbidden(&self) -> Vec<&Path> {
        let denies = |side: &&Path| {
            [Access::READ_OK, Access::WRITE_OK].into_iter().any(|wanted| {
                access(&self.database, wanted).is_ok()
                    && access(*side, wanted) == Err(rustix::io::Errno::ACCESS)
            })
        };
        let all = [&self.wal, &self.shm, &self.journal];
        all.into_iter().map(PathBuf::as_path).filter(denies).collect()
    }

    /// Tests and removes under the folder's lock, so that no other evq can put a new file in the
    /// place of `side` between the two.
    fn remove_if(&self, side: &Path, condition: impl FnOnce() -> bool) {
        let _lock = self.lock_folder();
        if condition() {
            // A file that stays is reported by whoever it then hinders.
            let _ = fs::remove_file(side);
        }
    }

    fn lock_folder(&self) -> Option<File> {
        let folder = File::open(self.database.parent()?).ok()?;
        let started = Instant::now();
        while matches!(folder.try_lock(), Err(TryLockError::WouldBlock))
            && started.elapsed() < FOLDER_LOCK_PATIENCE
        {
            std::thread::sleep(Duration::from_millis(1));
        }
        Some(folder)
    }
}

/// Names files in a message.
pub fn listed(files: &[&Path]) -> String {
    files.iter().map(|file| file.display().to_string()).collect::<Vec<_>>().join(" and ")
}
