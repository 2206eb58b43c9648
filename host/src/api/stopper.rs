//! Ends a queue's waiting from another thread.

use std::io::{PipeReader, PipeWriter, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};

use super::options::{Options, Warn};
use crate::driver::TaskIo;
use crate::error::{Error, Result};
use crate::wit::Report;

/// A signal that comes just before a sleep does not end it, so a call also asks this often.
const ASK_EVERY: Duration = Duration::from_millis(200);

/// Stops a [`Queue`](crate::Queue) from reading and waiting, for good. See [`Queue::stopper`](crate::Queue::stopper).
#[derive(Clone, Debug)]
pub struct Stopper(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    stopped: AtomicBool,
    pipe: (PipeReader, PipeWriter),
}

pub(super) fn no_pipe(cause: std::io::Error) -> Error {
    Error::storage(format!("cannot make a pipe: {cause}"), "close some files")
}

impl Stopper {
    pub(super) fn new() -> Result<Self> {
        let pipe = std::io::pipe().map_err(no_pipe)?;
        Ok(Stopper(Arc::new(Shared { stopped: AtomicBool::new(false), pipe })))
    }

    /// Ends the current wait and all later ones.
    pub fn stop(&self) {
        if !self.0.stopped.swap(true, Ordering::SeqCst) {
            // An empty pipe whose other end is held here takes one byte without fail.
            let _ = (&self.0.pipe.1).write(b"!");
        }
    }
}

/// The caller's part in a task that the library runs.
#[derive(Clone)]
pub(super) struct Caller {
    pub stopper: Option<Stopper>,
    on_warning: Option<Warn>,
    interrupted: Option<fn() -> bool>,
    /// When to ask `interrupted` next, once the task has begun.
    ask_at: Option<Instant>,
}

impl Caller {
    pub fn new(Options { on_warning, interrupted, .. }: Options) -> Self {
        Caller { stopper: None, on_warning, interrupted, ask_at: None }
    }

    fn is_interrupted(&mut self, woken: bool) -> bool {
        let Some(interrupted) = self.interrupted else { return false };
        let now = Instant::now();
        if !woken && now < *self.ask_at.get_or_insert(now + ASK_EVERY) {
            return false;
        }
        self.ask_at = Some(now + ASK_EVERY);
        interrupted()
    }

    /// For a task that must run to its end even if the queue was stopped.
    pub fn without_stopper(&self) -> Self {
        Caller { stopper: None, on_warning: self.on_warning.clone(), ..*self }
    }
}

impl TaskIo for Caller {
    fn warn(&mut self, message: &str) {
        self.on_warning.iter().for_each(|receive| receive(message));
    }

    fn news(&mut self, woken: bool, reports: &mut Vec<Report>) {
        let stopper = self.stopper.take_if(|stopper| stopper.0.stopped.load(Ordering::SeqCst));
        if stopper.is_some() || self.is_interrupted(woken) {
            reports.push(Report::Signal("stop".into()));
        }
    }

    fn news_due_in(&self) -> Option<Duration> {
        self.interrupted.map(|_| ASK_EVERY)
    }

    fn watched(&self) -> Vec<PollFd<'_>> {
        self.stopper.iter().map(|stopper| PollFd::new(&stopper.0.pipe.0, PollFlags::IN)).collect()
    }
}
