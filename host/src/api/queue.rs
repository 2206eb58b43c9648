//! An open queue, and how its operations run.

use std::ffi::OsStr;

use serde::de::DeserializeOwned;

use super::stopper::{Caller, Stopper};
use super::{Durability, Options};
use crate::driver::{self, Run, TaskIo};
use crate::engine::Instance;
use crate::error::{Error, Result};
use crate::lines;
use crate::request::Request;
use crate::store::Location;
use crate::wit::{Output, Report, Settings, Sleep, Value};

/// One connection to a queue. It can move between threads; open one for each that uses it.
///
/// Every call blocks until its result is committed. Reading a queue that does not exist finds
/// nothing, and the first write creates it.
pub struct Queue {
    instance: Instance,
    pub(super) location: Location,
    pub(super) settings: Settings,
    pub(super) caller: Caller,
}

impl Queue {
    /// Opens the SQLite file at a path, or the PostgreSQL store at a `postgres://` URL.
    /// The store itself is first touched, and so first found faulty, by the first operation.
    pub fn open(location: impl AsRef<OsStr>) -> Result<Self> {
        Self::open_with(location, Options::new())
    }

    /// Like [`open`](Self::open), with options.
    pub fn open_with(location: impl AsRef<OsStr>, options: Options) -> Result<Self> {
        let location = Location::database(location.as_ref())?;
        if let (Some(warning), Some(receive)) = (location.warning(), &options.on_warning) {
            receive(&warning);
        }
        let instance = Instance::new(location.backend())?.with_details();
        Ok(Self::with_instance(instance, location, options))
    }

    pub(crate) fn at(location: Location, options: Options) -> Result<Self> {
        Ok(Self::with_instance(Instance::new(location.backend())?, location, options))
    }

    pub(crate) fn with_instance(
        mut instance: Instance,
        location: Location,
        options: Options,
    ) -> Self {
        let settings = Settings {
            source: instance.backend().source(),
            output: Output::Typed,
            durable: options.durability == Durability::Full,
            lock_timeout_ms: options.lock_timeout_ms,
            poll_ms: options.poll_ms,
        };
        let caller = Caller::new(options);
        Queue { instance, location, settings, caller }
    }

    /// A handle with which another thread can end this queue's reading and waiting. Once it is used,
    /// iterators end, [`claim_next`](Self::claim_next), [`take`](Self::take) and their like do not
    /// wait, and [`work`](Self::work) returns as soon as its running handlers have.
    /// Writes still work, so that work in hand can be finished.
    pub fn stopper(&mut self) -> Result<Stopper> {
        let stopper = self.caller.stopper.take().map_or_else(Stopper::new, Ok)?;
        Ok(self.caller.stopper.insert(stopper).clone())
    }

    pub(crate) fn start(&mut self, output: Output, request: impl Request) -> Result<Run<'_>> {
        Run::start(&mut self.instance, request, Settings { output, ..self.settings })
    }

    /// Sleeps with no task, until a time, a commit or a report.
    pub(crate) fn sleep(&mut self, sleep: Sleep, io: &mut dyn TaskIo, reports: &mut Vec<Report>) {
        driver::sleep(&mut self.instance, sleep, io, reports);
    }

    /// Runs a request whose result is JSON lines, a page at a time. It ends after an error.
    pub(super) fn lines<T: DeserializeOwned + Send, R: Request>(
        &mut self,
        request: R,
        mut caller: Caller,
    ) -> Result<impl Iterator<Item = Result<T>> + Send + use<'_, T, R>> {
        let mut run = self.start(Output::Json, request)?;
        let pages = std::iter::from_fn(move || {
            let page = match run.next_lines(&mut caller).transpose()? {
                Ok(bytes) => String::from_utf8_lossy(&bytes).lines().map(lines::parse).collect(),
                Err(error) if error.is_verdict() => Vec::new(),
                Err(error) => vec![Err(error)],
            };
            run.report(Report::Delivered);
            Some(page)
        });
        Ok(pages.flatten())
    }

    /// Runs a request that has one JSON line.
    pub(super) fn line<T: DeserializeOwned + Send>(&mut self, request: impl Request) -> Result<T> {
        self.lines(request, self.caller.without_stopper())?.next().ok_or_else(Error::no_result)?
    }

    /// Runs a request that may wait, and returns its value unless it was stopped first.
    pub(super) fn wait_for(&mut self, request: impl Request) -> Result<Option<Value>> {
        let mut caller = self.caller.clone();
        self.start(Output::Typed, request)?.next_value(&mut caller)
    }

    /// Runs a request that has one value. That comes when all is committed, so there is no need to
    /// step further.
    pub(super) fn ask(&mut self, request: impl Request) -> Result<Value> {
        let mut caller = self.caller.without_stopper();
        self.start(Output::Typed, request)?.next_value(&mut caller)?.ok_or_else(Error::no_result)
    }
}

impl std::fmt::Debug for Queue {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_struct("Queue").finish_non_exhaustive()
    }
}
