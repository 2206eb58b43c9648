//! The one loop that steps every task.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};

use crate::engine::{Context, Instance};
use crate::error::{Error, Result};
use crate::plugin::Plugins;
use crate::request::{Printed, Request, Task, Work};
use crate::wake::Wait;
use crate::wit::{
    Claim, Handler, HandlerOutcome, Page, Report, Settings, Shortfall, Sleep, Step, Stop, Value,
    World,
};

/// Some systems refuse a time-out of years, so a long sleep is taken in parts.
const LONGEST_POLL: Duration = Duration::from_secs(3600);

/// Microseconds on the monotonic clock that tasks see.
pub fn now_us() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_micros() as u64
}

/// A handler to start, with the lease that it runs under.
pub struct Assignment {
    pub handler: Handler,
    pub claim: Claim,
    /// A page of one event.
    pub event: Page,
}

/// A task's input, output, signals and handlers: those of the process for the command line, and
/// those of the caller for the library.
pub trait TaskIo {
    /// Refuses to let a task take a step, as when what it writes would be lost.
    fn check_ready(&mut self) -> Result<()> {
        Ok(())
    }

    fn warn(&mut self, message: &str);

    /// Adds what happened unasked, such as signals. `woken` says that a watched descriptor is ready.
    fn news(&mut self, woken: bool, reports: &mut Vec<Report>);

    /// The descriptors that end a sleep.
    fn watched(&self) -> Vec<PollFd<'_>>;

    /// How soon `news` must be called even if no descriptor is ready.
    fn news_due_in(&self) -> Option<Duration> {
        None
    }

    /// Shows a store's remark, such as that it created a file.
    fn note(&mut self, _message: &str) {}

    fn write(&mut self, _bytes: &[u8]) -> Report {
        Report::CutShort(Shortfall { count: 0, failure: Some("there is no output".into()) })
    }

    fn read_input(&mut self) -> Report {
        Report::InputEnded(None)
    }

    fn start(&mut self, _assignment: Assignment) -> anyhow::Result<()> {
        anyhow::bail!("there is no command to run")
    }

    fn stop(&mut self, _stop: Stop) {}

    /// What the handlers have printed whose ends `news` has reported.
    fn take_printed(&mut self) -> Vec<Printed> {
        Vec::new()
    }
}

enum Written {
    Value(Value),
    Lines(Vec<u8>),
}

/// A task being driven.
pub struct Run<'a> {
    instance: &'a mut Instance,
    settings: Settings,
    /// None once it has ended.
    task: Option<Task>,
    reports: Vec<Report>,
    plugins: Plugins,
}

impl<'a> Run<'a> {
    pub fn start(
        instance: &'a mut Instance,
        request: impl Request,
        settings: Settings,
    ) -> Result<Self> {
        let task = Some(instance.call(|world, cx| request.start(world, cx, settings))?);
        Ok(Run { instance, settings, task, reports: Vec::new(), plugins: Plugins::default() })
    }

    /// Starts another task on the same store, while this one rests between two steps.
    pub fn start_another(&mut self, request: impl Request) -> Result<Run<'_>> {
        Run::start(self.instance, request, self.settings)
    }

    /// Calls the task's request between two steps, as with `Work::starting`.
    pub fn details<T>(
        &mut self,
        read: impl FnOnce(&World, &mut Context, Task) -> wasmtime::Result<T>,
    ) -> Result<T> {
        let task = self.task.ok_or_else(Error::no_result)?;
        self.instance.call(|world, cx| read(world, cx, task)).inspect_err(|_| self.task = None)
    }

    /// Tells the task something at its next step.
    pub fn report(&mut self, report: Report) {
        self.reports.push(report);
    }

    /// Steps the task to its next value, which the caller must `report` on, or to its end.
    pub fn next_value(&mut self, io: &mut dyn TaskIo) -> Result<Option<Value>> {
        io.check_ready()?;
        loop {
            match self.next_output(io)? {
                Some(Written::Lines(bytes)) => self.reports.push(io.write(&bytes)),
                Some(Written::Value(value)) => return Ok(Some(value)),
                None => return Ok(None),
            }
        }
    }

    /// Like `next_value`, for a request whose only result is JSON lines.
    pub fn next_lines(&mut self, io: &mut dyn TaskIo) -> Result<Option<Vec<u8>>> {
        match self.next_output(io)? {
            Some(Written::Lines(bytes)) => Ok(Some(bytes)),
            Some(Written::Value(_)) => Err(Error::no_result()),
            None => Ok(None),
        }
    }

    fn next_output(&mut self, io: &mut dyn TaskIo) -> Result<Option<Written>> {
        let mut has_woken = false;
        while let Some(task) = self.task {
            self.instance.backend().before_step(has_woken && self.reports.is_empty());
            io.news(false, &mut self.reports);
            for printed in io.take_printed() {
                self.details(|world, cx, task| Work::tell(world, cx, task, &printed))?;
            }
            let step = self
                .instance
                .step(task.handle, now_us(), &self.reports)
                .inspect_err(|_| self.task = None)?;
            self.reports.clear();
            if let Some(note) = self.instance.backend().take_note() {
                io.note(&note);
            }
            has_woken = matches!(step, Step::Sleep(Sleep { on_commit: true, .. }));
            match step {
                Step::Value(value) => return Ok(Some(Written::Value(value))),
                Step::Write(bytes) => return Ok(Some(Written::Lines(bytes))),
                Step::Warn(message) => io.warn(&message),
                Step::Sleep(until) => sleep(self.instance, until, io, &mut self.reports),
                Step::ReadInput => self.reports.push(io.read_input()),
                Step::LoadPlugins(plugins) => {
                    let loaded = self.plugins.load(&plugins, &mut |message| io.note(message));
                    self.reports.push(Report::PluginsLoaded(loaded));
                }
                Step::Judge(events) => {
                    self.reports.push(Report::Verdicts(self.plugins.judge(&events)))
                }
                Step::Start(handler) => {
                    let token = handler.token;
                    let (claim, event) = self.details(Work::starting)?;
                    if let Err(cause) = io.start(Assignment { handler, claim, event }) {
                        let outcome = HandlerOutcome::NotStarted(format!("{cause:#}"));
                        self.reports.push(Report::HandlerEnded((token, outcome)));
                    }
                }
                Step::Stop(stop) => io.stop(stop),
                Step::End(ending) => {
                    self.finish();
                    return ending.map_or(Ok(None), |error| Err(Error(error)));
                }
            }
        }
        Ok(None)
    }

    fn finish(&mut self) {
        if let Some(task) = self.task.take() {
            task.free(self.instance);
        }
    }
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        self.finish();
    }
}

/// Returns at the time, at a commit if that is asked for, or once there is something to report.
pub fn sleep(
    instance: &mut Instance,
    Sleep { until_us, on_commit }: Sleep,
    io: &mut dyn TaskIo,
    reports: &mut Vec<Report>,
) {
    while reports.is_empty() {
        let Some(left_us) = until_us.checked_sub(now_us()) else { return };
        let mut bell = instance.backend().bell().filter(|_| on_commit);
        let (bell_fd, within) = match bell.as_mut().map(|bell| bell.listen()) {
            Some(Wait::Not) => return,
            Some(Wait::On { fd, within }) => (fd, within),
            None => (None, None),
        };
        let news_due_in = io.news_due_in();
        let timeout = [Some(Duration::from_micros(left_us)), within, news_due_in]
            .into_iter()
            .flatten()
            .fold(LONGEST_POLL, Duration::min);
        let mut fds = io.watched();
        let own = fds.len();
        fds.extend(bell_fd.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)));
        let interrupted =
            rustix::event::poll(&mut fds, Timespec::try_from(timeout).ok().as_ref()).is_err();
        let ready = |fds: &[PollFd]| fds.iter().any(|fd| !fd.revents().is_empty());
        let woken = interrupted || ready(&fds[..own]);
        let readable = ready(&fds[own..]);
        if woken || news_due_in.is_some() {
            io.news(woken, reports);
        }
        if bell.is_some_and(|bell| bell.rang(readable)) {
            return;
        }
    }
}
