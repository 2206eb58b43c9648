//! Lets the child of a fork use evq, with connections of its own.
//!
//! What the child inherits is the parent's. It is never used there, and never closed either: that
//! would end the parent's sessions, or write to files without holding their locks.

use std::ffi::c_int;
use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

use pyo3::prelude::*;
use rusqlite::ffi;

use crate::{error, interrupt, locks};

/// How many forks lie between the process that imported evq and this one.
static GENERATION: AtomicU64 = AtomicU64::new(0);
/// How many threads are inside the library.
static INSIDE: AtomicU64 = AtomicU64::new(0);
/// Whether one was as this process was forked. A lock that it held would never be free again.
static FORKED_MID_CALL: AtomicBool = AtomicBool::new(false);

/// A thread of the library reads ahead between calls, and may hold one of these. They are in the
/// order in which SQLite nests them.
const SQLITE_MUTEXES: [c_int; 7] = [
    ffi::SQLITE_MUTEX_STATIC_OPEN,
    ffi::SQLITE_MUTEX_STATIC_MAIN,
    ffi::SQLITE_MUTEX_STATIC_VFS1,
    ffi::SQLITE_MUTEX_STATIC_PRNG,
    ffi::SQLITE_MUTEX_STATIC_LRU,
    ffi::SQLITE_MUTEX_STATIC_PMEM,
    ffi::SQLITE_MUTEX_STATIC_MEM,
];

pub fn generation() -> u64 {
    GENERATION.load(SeqCst)
}

/// SQLite must be initialized.
pub fn install() -> io::Result<()> {
    // SAFETY: Python never unloads an extension, so the three functions stay where they are.
    match unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) } {
        0 => Ok(()),
        code => Err(io::Error::from_raw_os_error(code)),
    }
}

extern "C" fn before() {
    for kind in SQLITE_MUTEXES {
        // SAFETY: these mutexes are static, and nothing forks from inside SQLite.
        unsafe { ffi::sqlite3_mutex_enter(ffi::sqlite3_mutex_alloc(kind)) };
    }
    locks::before_fork();
}

fn free_sqlite_mutexes() {
    for kind in SQLITE_MUTEXES {
        // SAFETY: this thread took each in `before`.
        unsafe { ffi::sqlite3_mutex_leave(ffi::sqlite3_mutex_alloc(kind)) };
    }
}

extern "C" fn in_parent() {
    locks::after_fork_in_parent();
    free_sqlite_mutexes();
}

extern "C" fn in_child() {
    GENERATION.fetch_add(1, SeqCst);
    FORKED_MID_CALL.fetch_or(INSIDE.load(SeqCst) > 0, SeqCst);
    locks::after_fork_in_child();
    free_sqlite_mutexes();
}

/// Counts a thread as inside the library while it lives.
pub struct Inside(());

impl Inside {
    pub fn enter(py: Python) -> PyResult<Self> {
        if FORKED_MID_CALL.load(SeqCst) {
            return Err(error::exception(
                py,
                "RefusedError",
                "this process was forked while a call of evq was running in its parent",
                "fork before such calls begin, or start processes with multiprocessing's \"spawn\"",
            ));
        }
        INSIDE.fetch_add(1, SeqCst);
        Ok(Inside(()))
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        INSIDE.fetch_sub(1, SeqCst);
    }
}

/// Something of the library's that belongs to the process which made it.
pub struct Owned<T: Send> {
    /// None only while it is dropped.
    value: Option<T>,
    generation: u64,
}

impl<T: Send> Owned<T> {
    pub fn new(value: T) -> Self {
        Owned { value: Some(value), generation: generation() }
    }

    /// None in the child of a fork.
    pub fn get(&mut self) -> Option<&mut T> {
        self.value.as_mut().filter(|_| self.generation == generation())
    }

    pub fn into_inner(mut self) -> Option<T> {
        self.get()?;
        self.value.take()
    }
}

impl<T: Send> Drop for Owned<T> {
    fn drop(&mut self) {
        let Some(value) = self.value.take() else { return };
        if self.generation != generation() {
            return std::mem::forget(value);
        }
        // Closing may write, and so wait for another thread's transaction.
        Python::attach(|py| {
            let closed = interrupt::without_gil(py, || {
                drop(value);
                Ok(())
            });
            closed.unwrap_or_else(|error| error.write_unraisable(py, None));
        });
    }
}
