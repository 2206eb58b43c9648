//! The connections behind one `evq.Queue`. Each call or stream borrows one, so threads can share it.
//!
//! The mutexes here are held only with the GIL and never over a call of Python or of the library.
//! So a signal handler or the child of a fork finds them free.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use evq::{Durability, Options, Queue, Stopper};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arguments::{Arguments, Span};
use crate::fork::{self, Owned};
use crate::interrupt::{interrupted, raise_later, without_gil};
use crate::stream::Stream;
use crate::{commands, error};

/// After a burst of threads, no more connections than this stay open.
const IDLE_AT_MOST: usize = 16;

struct Pool {
    location: PathBuf,
    options: Options,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    idle: Vec<Owned<Queue>>,
    busy: Vec<Busy>,
    last_loan: u64,
    stopped: bool,
    closed: bool,
}

/// A connection that is lent out.
struct Busy {
    loan: u64,
    /// The flag of the scope that has borrowed it, by which that scope finds its loans.
    scope: Arc<AtomicBool>,
    stopper: Stopper,
    generation: u64,
    may_wait: bool,
    stopped: bool,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Busy {
    fn stop(&mut self) {
        // The pipe of an inherited stopper leads to the parent.
        if self.generation == fork::generation() {
            self.stopped = true;
            self.stopper.stop();
        }
    }
}

/// Counts a connection as busy while it lives.
pub struct Loan {
    pool: Arc<Pool>,
    number: u64,
}

impl Loan {
    /// Keeps the connection for a later call, unless it was stopped, which is for good.
    pub fn give_back(self, queue: Owned<Queue>) {
        let mut state = locked(&self.pool.state);
        let is_usable = state.busy.iter().any(|busy| busy.loan == self.number && !busy.stopped);
        if is_usable && !state.closed && state.idle.len() < IDLE_AT_MOST {
            state.idle.push(queue);
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        locked(&self.pool.state).busy.retain(|busy| busy.loan != self.number);
    }
}

/// A way to use a pool, whose waits can be stopped apart from those of its other scopes.
#[pyclass(frozen, module = "evq._native")]
pub struct Scope {
    pool: Arc<Pool>,
    stopped: Arc<AtomicBool>,
}

impl Scope {
    fn take_idle(&self, py: Python) -> PyResult<Option<Queue>> {
        if locked(&self.pool.state).closed {
            return Err(error::exception(
                py,
                "InvalidError",
                "the queue is closed",
                "open it again",
            ));
        }
        let mut idle = std::iter::from_fn(|| locked(&self.pool.state).idle.pop());
        Ok(idle.find_map(Owned::into_inner))
    }

    pub fn borrow(&self, py: Python, may_wait: bool) -> PyResult<(Queue, Loan)> {
        let Pool { location, options, .. } = &*self.pool;
        let mut queue = match self.take_idle(py)? {
            Some(queue) => queue,
            None => without_gil(py, || Queue::open_with(location, options.clone()))?,
        };
        let stopper = queue.stopper().map_err(|error| error::from_library(py, &error))?;
        let mut state = locked(&self.pool.state);
        state.last_loan += 1;
        let loan = state.last_loan;
        let scope = self.stopped.clone();
        let mut busy =
            Busy { loan, scope, stopper, generation: fork::generation(), may_wait, stopped: false };
        if state.stopped && may_wait || self.stopped.load(SeqCst) {
            busy.stop();
        }
        state.busy.push(busy);
        Ok((queue, Loan { pool: self.pool.clone(), number: loan }))
    }
}

fn log_warning(message: &str) {
    // That is about the command's handlers, which are processes. A thread cannot be stopped.
    if message.ends_with("a second signal stops them") {
        return;
    }
    Python::try_attach(|py| {
        let logger = py.import("logging").and_then(|it| it.call_method1("getLogger", ("evq",)));
        let logged = logger.and_then(|logger| logger.call_method1("warning", ("%s", message)));
        // This may be Ctrl-C, which Python raises in whatever code it runs next.
        logged.map_or_else(raise_later, drop);
    });
}

#[pymethods]
impl Scope {
    #[new]
    fn new(location: PathBuf, settings: Bound<PyDict>) -> PyResult<Self> {
        let py = settings.py();
        let settings = Arguments::new("open", settings);
        let mut options = Options::new().on_warning(log_warning).interrupted_when(interrupted);
        if settings.choice("sync", &["full", "normal"])? == Some("normal") {
            options = options.durability(Durability::Normal);
        }
        options = settings.set(options, "lock_timeout", |it, Span(time)| it.lock_timeout(time))?;
        options = settings.set(options, "poll", |it, Span(time)| it.poll(time))?;
        let first = without_gil(py, || Queue::open_with(&location, options.clone()))?;
        let state = Mutex::new(State { idle: vec![Owned::new(first)], ..State::default() });
        // Later connections must find the same file, whatever the current folder is by then.
        let is_url = location.to_string_lossy().contains("://");
        let location = if is_url { location } else { std::path::absolute(location)? };
        Ok(Scope { pool: Arc::new(Pool { location, options, state }), stopped: Arc::default() })
    }

    pub fn another(&self) -> Self {
        Scope { pool: self.pool.clone(), stopped: Arc::default() }
    }

    fn call<'py>(&self, name: &str, given: Bound<'py, PyDict>) -> PyResult<Bound<'py, PyAny>> {
        let arguments = Arguments::new(name, given);
        let (mut queue, loan) = self.borrow(arguments.py(), arguments.may_wait())?;
        let result = commands::run(&mut queue, &arguments);
        loan.give_back(Owned::new(queue));
        result
    }

    fn stream(&self, name: &str, given: Bound<PyDict>) -> PyResult<Stream> {
        Stream::start(self.another(), &Arguments::new(name, given))
    }

    /// Ends the waits of this scope, now and later.
    pub fn stop(&self) {
        self.stopped.store(true, SeqCst);
        let mut state = locked(&self.pool.state);
        state
            .busy
            .iter_mut()
            .filter(|it| Arc::ptr_eq(&it.scope, &self.stopped))
            .for_each(Busy::stop);
    }

    /// Ends the waits of all scopes, now and later. Other reads go on, or they would seem to find nothing.
    fn stop_all(&self) {
        let mut state = locked(&self.pool.state);
        state.stopped = true;
        state.busy.iter_mut().filter(|it| it.may_wait).for_each(Busy::stop);
    }

    fn close(&self) {
        self.stop_all();
        locked(&self.pool.state).closed = true;
        let idle = std::mem::take(&mut locked(&self.pool.state).idle);
        drop(idle);
    }
}
