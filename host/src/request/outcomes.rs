//! What became of events, and putting it right.

use clap::Args;
use serde::Deserialize;
use wasmtime::Result;

use super::values::{duration, number};
use super::{Filter, Request, Task};
use crate::engine::Context;
use crate::wit::requests::{self, Subject};
use crate::wit::{Settings, World};

#[derive(Args, Clone, Debug, Default, Deserialize)]
#[group(skip)]
#[serde(default, rename_all = "kebab-case")]
pub struct Show {
    /// The event's id
    #[arg(value_name = "ID", value_parser = number, required_unless_present = "timer")]
    pub event: Option<u64>,
    /// A timer instead, or the event that it has become
    #[arg(long, value_name = "N", value_parser = number, conflicts_with = "event")]
    pub timer: Option<u64>,
}

impl Request for Show {
    fn start(self, world: &World, cx: &mut Context, settings: Settings) -> Result<Task> {
        let subject = self.timer.map_or(Subject::Event(self.event.unwrap_or(0)), Subject::Timer);
        let show = world.requests(cx)?.show();
        let request = show.call_constructor(&mut *cx, subject)?;
        Ok(Task::of_resource(request, show.call_start(cx, request, settings)?))
    }
}

#[derive(Args, Clone, Debug, Default, Deserialize)]
#[group(skip)]
#[serde(default, rename_all = "kebab-case")]
pub struct Wait {
    /// The events' ids
    #[arg(value_name = "ID", value_parser = number, required_unless_present = "timers")]
    pub events: Vec<u64>,
    /// The event of this timer; for one that repeats, of its next firing. May repeat
    #[arg(long = "timer", value_name = "N", value_parser = number)]
    pub timers: Vec<u64>,
    /// Only for this group [default: each that has claimed or matches the event]
    #[arg(long)]
    pub group: Option<String>,
    /// Also for all that the events lead to
    #[arg(long)]
    pub tree: bool,
    /// Give up after this long, and print what is left as pending
    #[arg(long = "timeout", visible_alias = "wait", value_name = "DURATION", value_parser = duration)]
    pub timeout_ms: Option<u64>,
}

impl Request for Wait {
    fn start(self, world: &World, cx: &mut Context, settings: Settings) -> Result<Task> {
        let events = self.events.into_iter().map(Subject::Event);
        let subjects: Vec<_> = events.chain(self.timers.into_iter().map(Subject::Timer)).collect();
        let wait = world.requests(cx)?.wait();
        let request = wait.call_constructor(&mut *cx, &subjects)?;
        if let Some(group) = &self.group {
            wait.call_group(&mut *cx, request, group)?;
        }
        if self.tree {
            wait.call_tree(&mut *cx, request)?;
        }
        if let Some(ms) = self.timeout_ms {
            wait.call_timeout_ms(&mut *cx, request, ms)?;
        }
        Ok(Task::of_resource(request, wait.call_start(cx, request, settings)?))
    }
}

// The events that `cancel` and `retry` act on.
#[derive(Args, Clone, Debug, Default, Deserialize)]
#[group(skip)]
#[serde(default, rename_all = "kebab-case")]
pub struct Selection {
    /// The events' ids
    #[arg(value_name = "ID", value_parser = number, required_unless_present = "dead")]
    pub events: Vec<u64>,
    /// All dead events instead, each in the groups where it is dead
    #[arg(long, conflicts_with = "events")]
    pub dead: bool,
    /// Only in this group [default: in all]
    #[arg(long)]
    pub group: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pub filter: Filter,
}

impl Selection {
    fn to_wit(&self) -> requests::Selection {
        match self.dead {
            true => requests::Selection::Dead,
            false => requests::Selection::Events(self.events.clone()),
        }
    }
}

#[derive(Args, Clone, Debug, Default, Deserialize)]
#[group(skip)]
#[serde(default, rename_all = "kebab-case")]
pub struct Cancel {
    /// Also all that the events have led to, or will
    #[arg(long)]
    pub tree: bool,
    /// Why, for `evq show` and `evq wait` to tell
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub reason: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pub selection: Selection,
}

impl Request for Cancel {
    fn start(self, world: &World, cx: &mut Context, settings: Settings) -> Result<Task> {
        let cancel = world.requests(cx)?.cancel();
        let which = self.selection.to_wit();
        let request =
            cancel.call_constructor(&mut *cx, &which, &self.selection.filter.into_wit())?;
        if let Some(group) = &self.selection.group {
            cancel.call_group(&mut *cx, request, group)?;
        }
        if self.tree {
            cancel.call_tree(&mut *cx, request)?;
        }
        if let Some(text) = &self.reason {
            cancel.call_reason(&mut *cx, request, text)?;
        }
        Ok(Task::of_resource(request, cancel.call_start(cx, request, settings)?))
    }
}

#[derive(Args, Clone, Debug, Default, Deserialize)]
#[group(skip)]
pub struct Retry {
    #[command(flatten)]
    #[serde(flatten)]
    pub selection: Selection,
}

impl Request for Retry {
    fn start(self, world: &World, cx: &mut Context, settings: Settings) -> Result<Task> {
        let retry = world.requests(cx)?.retry();
        let which = self.selection.to_wit();
        let request =
            retry.call_constructor(&mut *cx, &which, &self.selection.filter.into_wit())?;
        if let Some(group) = &self.selection.group {
            retry.call_group(&mut *cx, request, group)?;
        }
        Ok(Task::of_resource(request, retry.call_start(cx, request, settings)?))
    }
}
