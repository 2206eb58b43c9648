//! Waking a sleeping task when another process commits.

mod doorbell;
mod files;
#[cfg(target_os = "linux")]
mod inotify;

use std::os::fd::BorrowedFd;
use std::time::Duration;

pub use doorbell::Doorbell;
pub use files::FileWatch;

/// How to wait for a bell.
pub enum Wait<'a> {
    /// Look at the store now: it rang already, or was not being listened for.
    Not,
    /// Until `fd` is readable or `within` has passed; then ask `Bell::rang`.
    On { fd: Option<BorrowedFd<'a>>, within: Option<Duration> },
}

/// A store's word that something may have been committed.
pub trait Bell {
    fn listen(&mut self) -> Wait<'_>;

    /// Whether the store is worth another look. `readable` is about the descriptor of `listen`.
    fn rang(&mut self, readable: bool) -> bool;
}
