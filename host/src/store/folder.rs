//! Files and locks under one folder: the `folder` interface of the WIT.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use crate::wake::{Bell, FileWatch};
use crate::wit::folder::FileInfo;

/// Files further down than this (a project's tasks) are many, and their changes are no news.
const WATCHED_DEPTH: usize = 3;

pub struct Folder {
    root: PathBuf,
    locks: Vec<(String, File)>,
    /// A task wakes when a file that it has looked at changes.
    looked_at: FileWatch,
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        result => result.map(Some),
    }
}

fn make_parent(path: &Path) -> io::Result<&Path> {
    let parent = path.parent().ok_or(ErrorKind::InvalidInput)?;
    fs::create_dir_all(parent)?;
    Ok(parent)
}

impl Folder {
    pub fn new(root: &Path) -> Self {
        Folder { root: root.into(), locks: Vec::new(), looked_at: FileWatch::default() }
    }

    pub fn bell(&mut self) -> &mut dyn Bell {
        &mut self.looked_at
    }

    fn at<T>(
        &self,
        relative: &str,
        verb: &str,
        action: impl FnOnce(&Path) -> io::Result<T>,
    ) -> Result<T, String> {
        let path = self.root.join(relative);
        if !Path::new(relative).components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(format!("{relative} lies outside {}", self.root.display()));
        }
        action(&path).map_err(|error| format!("cannot {verb} {}: {error}", path.display()))
    }

    fn watch(&mut self, relative: &str) {
        if relative.split('/').count() <= WATCHED_DEPTH {
            self.looked_at.add(&self.root.join(relative));
        }
    }

    pub fn stat(&mut self, path: &str) -> Result<Option<FileInfo>, String> {
        let file = self.at(path, "examine", |path| unless_missing(path.metadata()))?;
        if !path.contains('/') {
            self.watch(path);
        }
        Ok(file.map(|file| FileInfo { device: file.dev(), inode: file.ino(), length: file.len() }))
    }

    pub fn read_at(
        &mut self,
        path: &str,
        offset: u64,
        length: u32,
    ) -> Result<Option<Vec<u8>>, String> {
        self.watch(path);
        self.at(path, "read", |path| {
            let Some(mut file) = unless_missing(File::open(path))? else { return Ok(None) };
            let there = file.metadata()?.len().saturating_sub(offset).min(length.into());
            let mut bytes = Vec::with_capacity(there as usize);
            file.seek(SeekFrom::Start(offset))?;
            file.take(there).read_to_end(&mut bytes)?;
            Ok(Some(bytes))
        })
    }

    pub fn names(&self, path: &str) -> Result<Vec<String>, String> {
        self.at(path, "list", |path| {
            let entries = unless_missing(fs::read_dir(path))?.into_iter().flatten();
            entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
        })
    }

    pub fn replace(&self, path: &str, content: &[u8], durable: bool) -> Result<(), String> {
        self.at(path, "write", |path| {
            let parent = make_parent(path)?;
            // Callers hold a lock for the file, so one name serves, and a crash leaves no litter
            // beyond the next write.
            let temporary = path.with_added_extension("evq-new");
            let mut file = File::create(&temporary)?;
            file.write_all(content)?;
            if durable {
                file.sync_all()?;
            }
            fs::rename(&temporary, path)?;
            if durable { File::open(parent)?.sync_all() } else { Ok(()) }
        })
    }

    pub fn remove(&self, path: &str) -> Result<(), String> {
        self.at(path, "remove", |path| unless_missing(fs::remove_file(path)).map(drop))
    }

    pub fn try_lock(&mut self, path: &str, exclusive: bool) -> Result<bool, String> {
        let locked = self.at(path, "lock", |path| {
            let file = match unless_missing(File::open(path))? {
                Some(file) => file,
                None if exclusive => make_parent(path)
                    .and_then(|_| File::options().append(true).create(true).open(path))?,
                None => return Ok(Some(None)),
            };
            match if exclusive { file.try_lock() } else { file.try_lock_shared() } {
                Ok(()) => Ok(Some(Some(file))),
                Err(TryLockError::WouldBlock) => Ok(None),
                Err(TryLockError::Error(error)) => Err(error),
            }
        })?;
        let Some(file) = locked else { return Ok(false) };
        self.locks.extend(file.map(|file| (path.to_owned(), file)));
        Ok(true)
    }

    pub fn unlock(&mut self, path: &str) {
        self.locks.retain(|(held, _)| held != path);
    }

    pub fn unlock_all(&mut self) {
        self.locks.clear();
    }
}
