//! One call of a tool, which ends in time and when it is cancelled.

use std::time::{Duration, Instant};

use rmcp::model::RequestId;
use rustix::event::PollFd;

use super::session::Session;
use crate::driver::TaskIo;
use crate::error::{Error, Result};
use crate::request::Request;
use crate::wit::Report;

/// How soon a waiting call notices that it must stop.
const ASK_EVERY: Duration = Duration::from_millis(200);

pub struct Call<'a> {
    pub session: &'a Session,
    pub request: RequestId,
    pub io: Io<'a>,
}

impl Call<'_> {
    /// Returns the request's JSON lines.
    pub fn run(&mut self, request: impl Request) -> Result<String> {
        let lines = self.session.run(request, &mut self.io)?;
        if lines.is_empty() && self.io.stopped {
            return Err(Error::storage(
                "the call was stopped before the queue answered",
                "try again",
            ));
        }
        Ok(lines)
    }
}

pub struct Io<'a> {
    /// Warnings and notes, a line each.
    pub remarks: String,
    deadline: Instant,
    must_stop: &'a dyn Fn() -> bool,
    stopped: bool,
}

impl<'a> Io<'a> {
    pub fn new(time_limit: Duration, must_stop: &'a dyn Fn() -> bool) -> Self {
        Io {
            remarks: String::new(),
            deadline: Instant::now() + time_limit,
            must_stop,
            stopped: false,
        }
    }
}

impl TaskIo for Io<'_> {
    fn warn(&mut self, message: &str) {
        self.remarks += &format!("warning: {message}\n");
    }

    fn note(&mut self, message: &str) {
        self.remarks += &format!("note: {message}\n");
    }

    fn news(&mut self, _woken: bool, reports: &mut Vec<Report>) {
        if Instant::now() >= self.deadline || (self.must_stop)() {
            self.stopped = true;
            reports.push(Report::Signal("stop".into()));
        }
    }

    fn news_due_in(&self) -> Option<Duration> {
        Some(ASK_EVERY)
    }

    fn watched(&self) -> Vec<PollFd<'_>> {
        Vec::new()
    }
}
