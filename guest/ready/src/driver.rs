//! Steps a command to its end.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use evq_guest::error::Flow;
use evq_guest::task::{Context, Memory, Task};
use evq_guest::wit::{Output, PluginFailure, Report, Settings, Source, Step, Value};

use crate::api::Error;
use crate::store::Sqlite;

/// Long enough to outwait the turn of a process that was killed.
const LOCK_TIMEOUT_MS: u64 = 10_000;
/// WASI cannot watch a file, so a wait looks this often for what other processes have pushed.
const POLL_MS: u64 = 250;
const WARNINGS_KEPT: usize = 100;

pub struct Driver {
    store: Rc<Sqlite>,
    memory: Rc<Memory>,
    started: Instant,
    warnings: RefCell<VecDeque<String>>,
}

impl Driver {
    pub fn new(path: Option<String>) -> Self {
        let store = Rc::new(Sqlite::new(path));
        Driver {
            store,
            memory: Rc::default(),
            started: Instant::now(),
            warnings: RefCell::default(),
        }
    }

    pub fn values(
        &self,
        command: impl AsyncFnOnce(&Context) -> Flow<()> + 'static,
    ) -> Result<Vec<Value>, Error> {
        Ok(self.run(Output::Typed, command)?.0)
    }

    pub fn line(
        &self,
        command: impl AsyncFnOnce(&Context) -> Flow<()> + 'static,
    ) -> Result<String, Error> {
        let (_, written) = self.run(Output::Json, command)?;
        Ok(String::from_utf8_lossy(&written).trim_end().into())
    }

    pub fn take_warnings(&self) -> Vec<String> {
        self.warnings.take().into()
    }

    /// Returns all the values and all the bytes that the command hands over.
    pub fn run(
        &self,
        output: Output,
        command: impl AsyncFnOnce(&Context) -> Flow<()> + 'static,
    ) -> Result<(Vec<Value>, Vec<u8>), Error> {
        let settings = Settings {
            source: Source::Store,
            output,
            durable: true,
            lock_timeout_ms: Some(LOCK_TIMEOUT_MS),
            poll_ms: Some(POLL_MS),
        };
        let task = Task::new(self.store.clone(), self.memory.clone(), settings, command);
        let mut values = Vec::new();
        let mut written = Vec::new();
        let mut report = None;
        loop {
            let now = self.started.elapsed();
            match task.step(now.as_micros() as u64, report.take().into_iter().collect()) {
                Step::Value(value) => {
                    values.push(value);
                    report = Some(Report::Delivered);
                }
                Step::Write(bytes) => {
                    written.extend(bytes);
                    report = Some(Report::Delivered);
                }
                Step::Warn(message) => self.warn(message),
                Step::Sleep(sleep) => {
                    let until = Duration::from_micros(sleep.until_us);
                    std::thread::sleep(until.saturating_sub(self.started.elapsed()));
                }
                // The command may have stored a feed with a plugin.
                Step::LoadPlugins(mut plugins) => {
                    let plugin = plugins.swap_remove(0).name;
                    let message = "the ready component runs no plugins".into();
                    report = Some(Report::PluginsLoaded(Err(PluginFailure { plugin, message })));
                }
                Step::End(None) => return Ok((values, written)),
                Step::End(Some(error)) => return Err(error.into()),
                step => unreachable!("no command here asks for {step:?}"),
            }
        }
    }

    fn warn(&self, message: String) {
        let mut warnings = self.warnings.borrow_mut();
        if warnings.len() == WARNINGS_KEPT {
            warnings.pop_front();
        }
        warnings.push_back(message);
    }
}
