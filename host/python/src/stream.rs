//! The calls that return iterators. Each keeps a connection until it ends.

use std::sync::{Mutex, MutexGuard};

use evq::{Batches, Claim, Events, Queue, Timer};
use pyo3::prelude::*;
use self_cell::{MutBorrow, self_cell};

use crate::arguments::Arguments;
use crate::fork::Owned;
use crate::interrupt::without_gil;
use crate::pool::{Loan, Scope};
use crate::results::ToPython;
use crate::{builders, error};

type Items<'q, T> = Box<dyn Iterator<Item = evq::Result<T>> + Send + 'q>;

enum Source<'q> {
    Events(Events<'q>),
    Batches(Batches<'q>),
    Claims(Items<'q, Claim>),
    Timers(Items<'q, Timer>),
    /// In the place of one that was finished.
    Ended,
}

self_cell! {
    /// An iterator together with the connection that it borrows.
    struct Reading {
        owner: MutBorrow<Queue>,
        #[not_covariant]
        dependent: Source,
    }
}

type Start = Box<dyn for<'q> FnOnce(&'q mut Queue) -> evq::Result<Source<'q>> + Send>;

fn start_of(given: &Arguments) -> PyResult<Start> {
    Ok(match given.command {
        "list" => {
            let list = builders::list(given)?;
            Box::new(move |queue| queue.list(&list).map(Source::Events))
        }
        "tail" => {
            let tail = builders::tail(given)?;
            Box::new(move |queue| queue.tail(&tail).map(Source::Events))
        }
        "follow" => {
            let watch = builders::watch(given)?;
            Box::new(move |queue| queue.follow(&watch).map(Source::Events))
        }
        "watch" => {
            let worker: String = given.need("worker")?;
            let watch = builders::watch(given)?;
            Box::new(move |queue| queue.watch(&worker, &watch).map(Source::Events))
        }
        "drain" => {
            let since = given.get("since")?;
            let feed = builders::feed(given)?;
            Box::new(move |queue| queue.drain(&feed, since).map(Source::Events))
        }
        "follow_feed" => {
            let feed = builders::feed(given)?;
            Box::new(move |queue| queue.follow_feed(&feed).map(Source::Batches))
        }
        "claims" => {
            let claims = builders::claims(given)?;
            Box::new(move |queue| Ok(Source::Claims(Box::new(queue.claims(&claims)?))))
        }
        "timers" => Box::new(|queue| Ok(Source::Timers(Box::new(queue.timers()?)))),
        unknown => return Err(given.invalid(&format!("there is no stream {unknown}"))),
    })
}

fn next_of<'py, T: ToPython + Send>(
    py: Python<'py>,
    items: &mut (impl Iterator<Item = evq::Result<T>> + Send),
) -> PyResult<Option<Bound<'py, PyAny>>> {
    // Getting the GIL back can take milliseconds, so it is kept for what is at hand.
    let item = match items.size_hint() {
        (0, _) => without_gil(py, || items.next().transpose())?,
        _ => items.next().transpose().map_err(|error| error::from_library(py, &error))?,
    };
    item.map(|item| item.to_python(py)).transpose()
}

type Open = Option<(Owned<Reading>, Loan)>;

#[pyclass(frozen, module = "evq._native")]
pub struct Stream {
    scope: Scope,
    /// None once it has ended.
    open: Mutex<Open>,
}

impl Stream {
    pub fn start(scope: Scope, given: &Arguments) -> PyResult<Self> {
        let may_wait = given.may_wait();
        let start = start_of(given)?;
        given.check_all_read()?;
        let (queue, loan) = scope.borrow(given.py(), may_wait)?;
        let begin = || Reading::try_new(MutBorrow::new(queue), |queue| start(queue.borrow_mut()));
        let reading = Owned::new(without_gil(given.py(), begin)?);
        Ok(Stream { scope, open: Mutex::new(Some((reading, loan))) })
    }

    fn open(&self, py: Python) -> PyResult<MutexGuard<'_, Open>> {
        self.open.try_lock().map_err(|_| {
            let remedy = "read it from one thread, and end it from others with stop()";
            error::exception(py, "InvalidError", "the stream is being read already", remedy)
        })
    }
}

#[pymethods]
impl Stream {
    /// The next item, or None at the end.
    fn next<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let mut open = self.open(py)?;
        let Some((reading, _)) = &mut *open else { return Ok(None) };
        let Some(reading) = reading.get() else {
            let message = "the stream began before this process was forked";
            return Err(error::exception(py, "RefusedError", message, "begin another here"));
        };
        let item = reading.with_dependent_mut(|_, source| match source {
            Source::Events(events) => next_of(py, events),
            Source::Batches(batches) => next_of(py, batches),
            Source::Claims(claims) => next_of(py, claims),
            Source::Timers(timers) => next_of(py, timers),
            Source::Ended => Ok(None),
        });
        drop(open);
        if !matches!(item, Ok(Some(_))) {
            self.close(py, false)?;
        }
        item
    }

    /// Whether `next` would return at once.
    fn has_next(&self, py: Python) -> PyResult<bool> {
        let at_hand = |_: &_, source: &Source| match source {
            Source::Events(events) => events.size_hint().0,
            Source::Claims(claims) => claims.size_hint().0,
            Source::Timers(timers) => timers.size_hint().0,
            Source::Batches(_) | Source::Ended => 0,
        };
        let mut open = self.open(py)?;
        let reading = open.as_mut().and_then(|(reading, _)| reading.get());
        Ok(reading
            .is_some_and(|reading| reading.with_dependent(|queue, it| at_hand(queue, it)) > 0))
    }

    fn stop(&self) {
        self.scope.stop();
    }

    /// `finish` counts the last event that was returned as handled.
    fn close(&self, py: Python, finish: bool) -> PyResult<()> {
        let Some((reading, loan)) = self.open(py)?.take() else { return Ok(()) };
        let Some(mut reading) = reading.into_inner() else { return Ok(()) };
        let queue = without_gil(py, || {
            reading.with_dependent_mut(|_, source| {
                match std::mem::replace(source, Source::Ended) {
                    Source::Events(events) if finish => events.finish(),
                    _ => Ok(()),
                }
            })?;
            Ok(reading.into_owner().into_inner())
        })?;
        loan.give_back(Owned::new(queue));
        Ok(())
    }
}
