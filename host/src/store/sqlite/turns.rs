//! Takes turns on a file with the ready component, which runs on WASI and so has no file locks.
//!
//! The folder `FILE-wasi` says that the component uses the file. The turn is the folder `turn` in
//! there, and is taken while it holds an entry. A rename onto a folder works only if that is empty,
//! so one process wins. The component keeps its turn for a whole transaction, and runs none while
//! the file's `-shm` exists. The native host keeps its turn only until SQLite has made that.

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// No transaction takes this long, so whoever keeps a turn for longer was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(5);

pub struct Turns {
    pub folder: PathBuf,
    /// The entry of the process that was last in the way, and since when it has been.
    in_the_way: Option<(PathBuf, Instant)>,
}

/// Ends when it is dropped.
pub struct Turn {
    pub entry: PathBuf,
}

impl Turns {
    pub fn on(database: &Path) -> Self {
        let mut folder = database.as_os_str().to_owned();
        folder.push("-wasi");
        Turns { folder: folder.into(), in_the_way: None }
    }

    /// None if another process has the turn. It fails if the folder is missing or cannot be written.
    pub fn try_take(&mut self) -> io::Result<Option<Turn>> {
        let name = format!("{:016x}", RandomState::new().hash_one(0));
        let own = self.folder.join(&name);
        let turn = self.folder.join("turn");
        fs::create_dir(&own)?;
        let taken = fs::create_dir(own.join(&name)).and_then(|()| fs::rename(&own, &turn));
        let Err(error) = taken else { return Ok(Some(Turn { entry: turn.join(name) })) };
        let _ = fs::remove_dir(own.join(&name));
        fs::remove_dir(&own)?;
        if !says_taken(&error) {
            return Err(error);
        }
        // Reading the folder fails if the turn ends meanwhile.
        let holder = fs::read_dir(&turn).ok().and_then(|mut all| Some(all.next()?.ok()?.path()));
        match &self.in_the_way {
            Some((known, since)) if Some(known) == holder.as_ref() => {
                if since.elapsed() >= ABANDONED_AFTER {
                    // By its own name, so that this cannot end the turn of anyone who came later.
                    let _ = fs::remove_dir(known);
                }
            }
            _ => self.in_the_way = holder.map(|entry| (entry, Instant::now())),
        }
        Ok(None)
    }
}

fn says_taken(error: &io::Error) -> bool {
    // Rust gives this error of WASI no kind.
    const NOT_EMPTY_ON_WASI: i32 = 55;
    matches!(error.kind(), ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists)
        || cfg!(target_os = "wasi") && error.raw_os_error() == Some(NOT_EMPTY_ON_WASI)
}

impl Drop for Turn {
    fn drop(&mut self) {
        // If this fails, the next process waits until the turn counts as abandoned.
        let _ = fs::remove_dir(&self.entry);
    }
}
