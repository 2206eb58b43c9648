//! Linux's notification of changes to a set of paths.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::io::{Errno, Result};

/// Watches each file for writes, and its folder only for names that come and go, so that writes to
/// other files there wake nobody.
pub struct Inotify(OwnedFd);

impl Inotify {
    pub fn new(paths: &[PathBuf]) -> Result<Self> {
        let inotify = Inotify(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?);
        inotify.watch(paths)?;
        Ok(inotify)
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }

    fn watch(&self, paths: &[PathBuf]) -> Result<()> {
        let names =
            WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::MOVE_SELF;
        for path in paths {
            inotify::add_watch(
                &self.0,
                path.parent().ok_or(Errno::NOENT)?,
                names | WatchFlags::MASK_ADD,
            )?;
            match inotify::add_watch(&self.0, path, WatchFlags::MODIFY | WatchFlags::MASK_ADD) {
                Ok(_) | Err(Errno::NOENT) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Takes the waiting events, and answers whether any concerns `paths`.
    pub fn changed(&self, paths: &[PathBuf]) -> Result<bool> {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(&self.0, &mut buffer);
        let (mut changed, mut replaced) = (false, false);
        loop {
            let event = match events.next() {
                Err(Errno::AGAIN | Errno::INTR) => break,
                event => event?,
            };
            let named = |name: &[u8]| {
                paths.iter().any(|path| path.file_name().is_some_and(|own| own.as_bytes() == name))
            };
            if event.file_name().is_none_or(|name| named(name.to_bytes())) {
                changed = true;
                replaced |= event.events() != inotify::ReadFlags::MODIFY;
            }
            if events.is_buffer_empty() {
                break;
            }
        }
        if replaced {
            self.watch(paths)?;
        }
        Ok(changed)
    }
}
