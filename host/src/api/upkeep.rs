//! Setting a queue up, keeping it small, and copying it.

use std::ffi::OsStr;
use std::time::Duration;

use super::{ConsumerKind, DEFAULT_LOCK_TIMEOUT, Filter, Queue};
use crate::driver::TaskIo;
use crate::error::{Error, Result};
use crate::request;
use crate::request::values::millis;
use crate::store::{self, Location, copy};
use crate::wit::{Value, values};

/// What [`Queue::prune`] deletes.
#[derive(Clone, Debug)]
#[must_use]
pub struct Prune(request::Prune);

impl Prune {
    /// The events that are older than this.
    pub fn older_than(age: Duration) -> Self {
        Prune(request::Prune { within_ms: Some(millis(age)), ..Default::default() })
    }

    /// All but the newest so many events.
    pub fn keep(count: u64) -> Self {
        Prune(request::Prune { last: Some(count), ..Default::default() })
    }

    /// Only says what would go.
    pub fn dry_run(mut self) -> Self {
        self.0.dry_run = true;
        self
    }

    /// Also deletes what a worker, feed or group has not finished.
    pub fn force(mut self) -> Self {
        self.0.force = true;
        self
    }

    /// Rewrites the store afterwards, to give its free space back.
    pub fn vacuum(mut self) -> Self {
        self.0.vacuum = true;
        self
    }
}

/// The result of a prune.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pruned {
    /// How many events were deleted, or would be.
    pub events: u64,
    /// The id through which events are now pruned, or would be.
    pub through: u64,
    /// Who kept more from being deleted.
    pub held_by: Vec<Holder>,
}

/// A consumer that still needs an event which was to be pruned.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Holder {
    /// Whether it is a worker, a feed or a group.
    pub kind: ConsumerKind,
    /// As in [`Consumer::name`](crate::Consumer::name).
    pub name: String,
    /// The id through which it has finished.
    pub position: u64,
}

/// What [`Queue::forget`] drops.
#[derive(Clone, Debug)]
#[must_use]
pub struct Forget(request::Forget);

impl Forget {
    /// A worker's cursor.
    pub fn worker(worker: impl Into<String>) -> Self {
        Forget(request::Forget { worker: Some(worker.into()), ..Default::default() })
    }

    /// A project's feed: that of a consumer, or the unnamed one.
    pub fn feed(project: impl Into<String>, consumer: Option<&str>) -> Self {
        let filter = Filter::new().project(project).0;
        Forget(request::Forget {
            consumer: consumer.map(String::from),
            filter,
            ..Default::default()
        })
    }

    /// A group's positions and leases. A named group would then run its done events again.
    pub fn group(group: impl Into<String>) -> Self {
        Forget(request::Forget { group: Some(group.into()), ..Default::default() })
    }

    /// Only a group's position for exactly this filter. Its leases stay.
    pub fn group_filter(group: impl Into<String>, filter: Filter) -> Self {
        // An empty filter would name the whole group. `*` is the same filter, and is not empty.
        let filter = if filter.0.is_empty() { filter.event_type("*") } else { filter };
        Forget(request::Forget { filter: filter.0, ..Self::group(group).0 })
    }
}

/// The result of a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Copied {
    /// How many events were copied.
    pub events: u64,
    /// The last id that had been given out.
    pub through: u64,
}

impl Queue {
    /// Deletes events from the start of the log, for all projects. It stops before the first that
    /// a worker, feed or group has not finished.
    pub fn prune(&mut self, prune: &Prune) -> Result<Pruned> {
        let Value::Pruned(pruned) = self.ask(prune.0.clone())? else {
            return Err(Error::no_result());
        };
        let holder = |values::Holder { kind, name, position }| Holder {
            kind: ConsumerKind::from_wit(kind),
            name,
            position,
        };
        let held_by = pruned.held_by.into_iter().map(holder).collect();
        Ok(Pruned { events: pruned.events, through: pruned.through, held_by })
    }

    /// Drops what is saved of an abandoned consumer, and returns whether there was anything.
    pub fn forget(&mut self, consumer: &Forget) -> Result<bool> {
        let Value::Forgotten(found) = self.ask(consumer.0.clone())? else {
            return Err(Error::no_result());
        };
        Ok(found)
    }

    /// Copies the whole queue, from one snapshot, into the new or empty store at a path or URL.
    pub fn copy_to(&mut self, location: impl AsRef<OsStr>) -> Result<Copied> {
        let to = Location::database(location.as_ref())?;
        let copied = copy::copy(&self.location, &to, self.patience(), &mut |_, _| Ok(()))?;
        for note in &copied.notes {
            self.caller.warn(note.strip_prefix("warning: ").unwrap_or(note));
        }
        Ok(Copied { events: copied.events, through: copied.end })
    }

    /// Adds the queue to an application's database, so that the application can push in its own
    /// transactions. Returns false if all was there already.
    pub fn init(&mut self) -> Result<bool> {
        store::init(&self.location, self.patience())
    }

    fn patience(&self) -> Duration {
        self.settings.lock_timeout_ms.map_or(DEFAULT_LOCK_TIMEOUT, Duration::from_millis)
    }
}
