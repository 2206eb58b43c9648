//! The doorbell of a SQLite file.
//!
//! A writer rings after its commit by writing to `<file>-bell`, which exists only while someone
//! listens. Other programs ring nothing. Their writes to `-wal` are noticed too, but before the
//! commit is visible, so every change is followed by more looks at growing intervals.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::{Bell, FileWatch, Wait};

const FIRST_LOOK: Duration = Duration::from_micros(400);
/// Longer than a commit takes on a busy disk. After that, the poll finds it.
const LAST_LOOK: Duration = Duration::from_secs(4);

pub struct Doorbell {
    database: PathBuf,
    bell: PathBuf,
    files: FileWatch,
    /// The bell, under a shared lock that tells leaving listeners to keep it.
    held: Option<File>,
    listening: bool,
    /// When to look again, and the interval that led there.
    next_look: Option<(Instant, Duration)>,
}

fn beside(database: &Path, suffix: &str) -> PathBuf {
    let mut path = database.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

impl Doorbell {
    /// `database` is the file's real path, as SQLite names its side files after that.
    pub fn new(database: &Path) -> Self {
        Doorbell {
            database: database.into(),
            bell: beside(database, "-bell"),
            files: FileWatch::default(),
            held: None,
            listening: false,
            next_look: None,
        }
    }

    pub fn wal(&self) -> PathBuf {
        beside(&self.database, "-wal")
    }

    pub fn ring(&self) {
        // A ring that fails costs a listener time and no more.
        let _ =
            File::options().write(true).open(&self.bell).and_then(|bell| bell.write_at(b"!", 0));
    }

    /// Puts the bell up if the database is there and the bell is not.
    fn hang(&mut self) {
        let hanging = self
            .held
            .as_ref()
            .is_some_and(|bell| bell.metadata().is_ok_and(|bell| bell.nlink() > 0));
        if !hanging && self.database.exists() {
            let bell = File::options().append(true).create(true).open(&self.bell);
            self.held = bell.ok().filter(|bell| bell.try_lock_shared().is_ok());
        }
    }

    fn look_again_in(&mut self, interval: Duration) {
        self.next_look = (interval <= LAST_LOOK).then(|| (Instant::now() + interval, interval));
    }
}

impl Bell for Doorbell {
    fn listen(&mut self) -> Wait<'_> {
        self.hang();
        if !std::mem::replace(&mut self.listening, true) {
            [self.wal(), self.bell.clone(), self.database.clone()]
                .iter()
                .for_each(|path| self.files.add(path));
            // Another program may be in the middle of a commit right now.
            self.look_again_in(FIRST_LOOK);
        }
        let look = self.next_look.map(|(at, _)| at.saturating_duration_since(Instant::now()));
        match self.files.listen() {
            Wait::On { fd, within } => {
                Wait::On { fd, within: within.into_iter().chain(look).min() }
            }
            Wait::Not => Wait::Not,
        }
    }

    fn rang(&mut self, readable: bool) -> bool {
        if self.files.rang(readable) {
            self.look_again_in(FIRST_LOOK);
        } else if let Some((_, interval)) = self.next_look.filter(|(at, _)| *at <= Instant::now()) {
            self.look_again_in(interval * 2);
        } else {
            return false;
        }
        true
    }
}

impl Drop for Doorbell {
    fn drop(&mut self) {
        if self.held.take().is_some_and(|bell| bell.unlock().is_ok() && bell.try_lock().is_ok()) {
            // A listener that came meanwhile sees it go and hangs a new one.
            let _ = fs::remove_file(&self.bell);
        }
    }
}
