//! Calls the library without the GIL, in a way that Ctrl-C can end.

use std::cell::Cell;

use pyo3::prelude::*;

use crate::{error, fork};

thread_local! {
    /// What Python code raised while the library was calling it on this thread.
    static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// Has the call that is running on this thread end with an exception.
pub fn raise_later(exception: PyErr) {
    let first = RAISED.take().unwrap_or(exception);
    RAISED.set(Some(first));
}

/// Runs Python's signal handlers, and returns whether they or other code have raised an exception.
pub fn interrupted() -> bool {
    if let Some(exception) = RAISED.take() {
        raise_later(exception);
        return true;
    }
    // They run only on the main thread. Others must not wait for the GIL here, or a handler that
    // keeps it would keep a pool from renewing its leases.
    // SAFETY: these two take no argument and cannot fail.
    let is_main_thread = unsafe { libc::gettid() == libc::getpid() };
    // As Python exits, it may drop a stream that still has its cursor to save.
    let checked = is_main_thread.then(|| Python::try_attach(|py| py.check_signals())).flatten();
    checked.is_some_and(|checked| checked.map_err(raise_later).is_err())
}

/// Runs Python code from inside the library. If Python is exiting, this thread stays here.
pub fn with_gil<T>(body: impl FnOnce(Python) -> T) -> T {
    Python::try_attach(body).unwrap_or_else(|| {
        loop {
            std::thread::park();
        }
    })
}

/// Every use of the library goes through here, even dropping a connection.
pub fn without_gil<T: Send>(
    py: Python,
    call: impl FnOnce() -> evq::Result<T> + Send,
) -> PyResult<T> {
    let inside = fork::Inside::enter(py)?;
    let result = py.detach(call);
    drop(inside);
    match RAISED.take() {
        Some(exception) => Err(exception),
        None => result.map_err(|error| error::from_library(py, &error)),
    }
}
