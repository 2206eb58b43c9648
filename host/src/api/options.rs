//! What several operations take.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crate::request::values::millis;
use crate::{request, wit};

pub(crate) const DEFAULT_LOCK_TIMEOUT: Duration = Duration::from_secs(30);

/// When a commit counts as done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Durability {
    /// Once it would survive a power cut.
    #[default]
    Full,
    /// Once it would survive a crash of the process. A power cut may lose the last events and use
    /// their ids again.
    Normal,
}

pub(super) type Warn = Arc<dyn Fn(&str) + Send + Sync>;

/// How to open a [`Queue`](crate::Queue).
#[derive(Clone, Default)]
#[must_use]
pub struct Options {
    pub(super) durability: Durability,
    pub(super) lock_timeout_ms: Option<u64>,
    pub(super) poll_ms: Option<u64>,
    pub(super) on_warning: Option<Warn>,
    pub(super) interrupted: Option<fn() -> bool>,
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Default [`Durability::Full`].
    pub fn durability(self, durability: Durability) -> Self {
        Options { durability, ..self }
    }

    /// How long to wait for another writer before failing as busy. Default 30 s.
    pub fn lock_timeout(self, timeout: Duration) -> Self {
        Options { lock_timeout_ms: Some(millis(timeout)), ..self }
    }

    /// How often a waiting call looks even though no commit was announced. Default 3 s.
    pub fn poll(self, interval: Duration) -> Self {
        Options { poll_ms: Some(millis(interval)), ..self }
    }

    /// Receives warnings, such as that events were pruned unread. By default they are dropped.
    pub fn on_warning(self, receive: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Options { on_warning: Some(Arc::new(receive)), ..self }
    }

    /// For the Python package. A call that lasts asks this after each signal and a few times a
    /// second, and ends as if it were stopped once the answer is yes.
    #[doc(hidden)]
    pub fn interrupted_when(self, interrupted: fn() -> bool) -> Self {
        Options { interrupted: Some(interrupted), ..self }
    }
}

/// Which events a read sees. An event must pass every part.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Filter(pub(super) request::Filter);

impl Filter {
    /// Passes every event.
    pub fn new() -> Self {
        Self::default()
    }

    /// Passes this type, or with `prefix.*` all under it. Repeat for any of several.
    pub fn event_type(mut self, pattern: impl Into<String>) -> Self {
        self.0.types.push(pattern.into());
        self
    }

    /// Rejects this worker's events.
    pub fn omit_worker(mut self, worker: impl Into<String>) -> Self {
        self.0.omit_workers.push(worker.into());
        self
    }

    /// Passes this worker's events. Repeat for any of several.
    pub fn only_worker(mut self, worker: impl Into<String>) -> Self {
        self.0.from_workers.push(worker.into());
        self
    }

    /// Passes this job's events.
    pub fn job(mut self, job: u64) -> Self {
        self.0.job = Some(job);
        self
    }

    /// Passes this project's events. For a feed, this names its project.
    pub fn project(mut self, project: impl Into<String>) -> Self {
        self.0.project = Some(project.into());
        self
    }

    /// Passes the payloads that meet a condition, as with `--where`: `branch=main`, `user.level>=3`,
    /// or a bare path. Repeat for all of several.
    pub fn condition(mut self, condition: impl Into<String>) -> Self {
        self.0.conditions.push(condition.into());
        self
    }

    /// Passes what a sandboxed plugin accepts.
    pub fn plugin(mut self, file: impl AsRef<Path>, config: impl Into<String>) -> Self {
        self.0.plugins.push(request::Plugin::new(file.as_ref(), config.into()));
        self
    }

    /// Passes over an event on which a plugin fails, with a warning, instead of failing.
    pub fn skip_plugin_errors(mut self) -> Self {
        self.0.skip_plugin_errors = Some(true);
        self
    }
}

/// Where a consumer with no saved position begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// At the oldest kept event.
    Beginning,
    /// After the newest event.
    Now,
    /// After this id.
    After(u64),
}

impl Start {
    pub(crate) fn to_wit(self) -> wit::Start {
        match self {
            Start::Beginning => wit::Start::Beginning,
            Start::Now => wit::Start::Now,
            Start::After(position) => wit::Start::After(position),
        }
    }
}
