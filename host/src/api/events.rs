//! Events as the library returns them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::Queue;
use super::stopper::Caller;
use crate::driver::Run;
use crate::error::Result;
use crate::lines::{self, Details};
use crate::page::{DEFAULT_PROJECT, DETAILS, NO_WORKER, Row};
use crate::request::Request;
use crate::wit::{Output, Report, Shortfall, Value};

/// An event in the log.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// Rises in commit order, and is never used twice.
    pub id: u64,
    /// When it was stored.
    pub time: SystemTime,
    /// Such as `task.created`.
    pub event_type: String,
    /// Who pushed it. Only other tools' events can lack a worker.
    pub worker: Option<String>,
    /// Compact JSON text, token for token as it was pushed.
    pub payload: String,
    /// `default` unless one was given.
    pub project: String,
    /// The job that it belongs to.
    pub job: Option<u64>,
    /// The lane in which it runs.
    pub lane: Option<String>,
    /// From 0 to 9.
    pub priority: u8,
    /// The event that led to it.
    pub cause: Option<u64>,
}

impl Event {
    pub(super) fn from_line(line: lines::Event) -> Self {
        let time = UNIX_EPOCH.checked_add(Duration::from_secs(line.timestamp.max(0) as u64));
        Event {
            id: line.id,
            time: time.unwrap_or(UNIX_EPOCH),
            event_type: line.event_type,
            worker: line.worker_id,
            payload: lines::json_text(line.payload.as_deref()).into(),
            project: line.project.unwrap_or(DEFAULT_PROJECT.into()),
            job: line.job_id,
            lane: line.evq.lane,
            priority: line.evq.priority,
            cause: line.evq.cause,
        }
    }

    pub(crate) fn from_row(row: Row) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let time = UNIX_EPOCH.checked_add(Duration::new(row.seconds.max(0) as u64, row.nanos));
        let details = (row.flags & DETAILS != 0).then(|| serde_json::from_slice(row.key).ok());
        let Details { lane, priority, cause } = details.flatten().unwrap_or_default();
        Event {
            lane,
            priority,
            cause,
            id: row.id,
            time: time.unwrap_or(UNIX_EPOCH),
            event_type: text(row.event_type),
            worker: (row.flags & NO_WORKER == 0).then(|| text(row.worker)),
            payload: text(row.payload),
            project: text(row.project_name()),
            job: (row.job != 0).then_some(row.job),
        }
    }
}

/// Some events, and where the next read is to begin.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EventPage {
    /// In order, and perhaps none.
    pub events: Vec<Event>,
    /// The id after which to go on. It is also past the events that the filter rejected.
    pub cursor: u64,
}

/// Events as they are read. Reading begins with the first call to `next`, and ends after an error.
///
/// Under [`Queue::watch`] an event counts as handled once the next is asked for. So if the loop
/// breaks or panics, the event in hand comes again; [`finish`](Self::finish) counts it too.
#[must_use]
pub struct Events<'q> {
    run: Run<'q>,
    caller: Caller,
    /// The rest of the current page, and how many events it had.
    page: Option<(std::vec::IntoIter<Event>, usize)>,
}

impl Events<'_> {
    /// Stops reading, and counts every event yielded so far as handled.
    pub fn finish(mut self) -> Result<()> {
        self.stop(0)
    }

    fn stop(&mut self, unhandled: usize) -> Result<()> {
        let Some((rest, count)) = self.page.take() else { return Ok(()) };
        let count = (count - rest.len()).saturating_sub(unhandled) as u64;
        self.run.report(Report::CutShort(Shortfall { count, failure: None }));
        self.run.next_value(&mut self.caller).map(drop)
    }
}

impl Iterator for Events<'_> {
    type Item = Result<Event>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some((rest, _)) = &mut self.page {
                if let Some(event) = rest.next() {
                    return Some(Ok(event));
                }
                self.page = None;
                self.run.report(Report::Delivered);
            }
            let events = match self.run.next_value(&mut self.caller).transpose()? {
                Ok(Value::Events(page)) => page.rows().map(Event::from_row).collect(),
                Ok(_) => Vec::new(),
                Err(error) => return Some(Err(error)),
            };
            let count = events.len();
            self.page = Some((events.into_iter(), count));
        }
    }

    /// The lower bound is how many events come with no further read or wait.
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.page.as_ref().map_or(0, |(rest, _)| rest.len()), None)
    }
}

impl Drop for Events<'_> {
    fn drop(&mut self) {
        // If the cursor cannot be saved, events come again and none is lost.
        let _ = self.stop(1);
    }
}

impl Queue {
    pub(super) fn events(&mut self, request: impl Request) -> Result<Events<'_>> {
        Ok(Events {
            caller: self.caller.clone(),
            run: self.start(Output::Typed, request)?,
            page: None,
        })
    }
}
