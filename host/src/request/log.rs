//! Reading the log.

use clap::Args;
use serde::Deserialize;
use wasmtime::Result;

use super::values::{duration, number, start, start_from_json};
use super::{Filter, Request, StopRule, Task};
use crate::engine::Context;
use crate::wit::{Settings, Start, World, log};

#[derive(Args, Clone, Debug, Default, Deserialize)]
#[group(skip)]
#[serde(default, rename_all = "kebab-case")]
pub struct List {
    /// Only events with greater ids
    #[arg(long = "since", value_name = "ID", value_parser = number, default_value = "0")]
    pub after: u64,
    /// At most so many; 0 is all [default: 100]
    #[arg(long, value_name = "N", value_parser = number)]
    pub limit: Option<u64>,
    /// The last so many matches, in place of --limit
    #[arg(long = "tail", value_name = "N", value_parser = number)]
    pub last: Option<u64>,
    /// If nothing matches yet, wait this long for it
    #[arg(long = "wait", alias = "timeout", value_name = "DURATION", value_parser = duration)]
    pub wait_ms: Option<u64>,
    #[command(flatten)]
    #[serde(flatten)]
    pub filter: Filter,
}

impl Request for List {
    fn start(self, world: &World, cx: &mut Context, settings: Settings) -> Result<Task> {
        let request = log::ListRequest {
            filter: self.filter.into_wit(),
            after: self.after,
            limit: self.limit,
            last: self.last,
            wait_ms: self.wait_ms.unwrap_or(0),
        };
        world.log(cx)?.call_list(cx, settings, &request).map(Task::of_function)
    }
}

#[derive(Args, Clone, Debug, Default, Deserialize)]
#[group(skip)]
#[serde(default, rename_all = "kebab-case")]
pub struct Tail {
    /// Start with the last so many events [default: 20]
    #[arg(long = "lines", short = 'n', value_name = "N", value_parser = number)]
    pub last: Option<u64>,
    /// Start with the events of this much past time, in place of --lines
    #[arg(long = "since", value_name = "DURATION", value_parser = duration)]
    pub within_ms: Option<u64>,
    /// Go on showing events as they come
    #[arg(long, short)]
    pub follow: bool,
    #[arg(skip)]
    pub envelopes: bool,
    #[command(flatten)]
    #[serde(flatten)]
    pub filter: Filter,
}

impl Tail {
    fn into_wit(self) -> log::TailRequest {
        let Tail { last, within_ms, follow, filter, .. } = self;
        log::TailRequest { filter: filter.into_wit(), last, within_ms, follow }
    }
}

impl Request for Tail {
    fn start(self, world: &World, cx: &mut Context, settings: Settings) -> Result<Task> {
        let tail = world.requests(cx)?.tail();
        let envelopes = self.envelopes;
        let request = tail.call_constructor(&mut *cx, &self.into_wit())?;
        if envelopes {
            tail.call_envelopes(&mut *cx, request)?;
        }
        Ok(Task::of_resource(request, tail.call_start(cx, request, settings)?))
    }
}

#[cfg(test)]
impl Request for super::Released<Tail> {
    fn start(self, world: &World, cx: &mut Context, settings: Settings) -> Result<Task> {
        world.log(cx)?.call_tail(cx, settings, &self.0.into_wit()).map(Task::of_function)
    }
}

#[derive(Args, Clone, Debug, Default, Deserialize)]
#[group(skip)]
#[serde(default, rename_all = "kebab-case")]
pub struct Watch {
    /// Names the cursor, and filters nothing
    #[arg(long)]
    pub worker: String,
    /// Where a new worker begins: beginning, now or an id [env: EVQ_START] [default: beginning]
    #[arg(long, value_name = "WHERE", value_parser = start)]
    #[serde(deserialize_with = "start_from_json")]
    pub start: Option<Start>,
    #[command(flatten)]
    #[serde(flatten)]
    pub stop: StopRule,
    #[command(flatten)]
    #[serde(flatten)]
    pub filter: Filter,
}

impl Request for Watch {
    fn start(self, world: &World, cx: &mut Context, settings: Settings) -> Result<Task> {
        let request = log::WatchRequest {
            worker: self.worker,
            filter: self.filter.into_wit(),
            start: self.start.unwrap_or(Start::Beginning),
            stop: self.stop.into_wit(),
        };
        world.log(cx)?.call_watch(cx, settings, &request).map(Task::of_function)
    }
}

#[derive(Args, Clone, Debug, Default, Deserialize)]
#[group(skip)]
#[serde(default, rename_all = "kebab-case")]
pub struct GetCursor {
    /// Whose cursor
    #[arg(long)]
    pub worker: String,
}

impl Request for GetCursor {
    fn start(self, world: &World, cx: &mut Context, settings: Settings) -> Result<Task> {
        world.log(cx)?.call_get_cursor(cx, settings, &self.worker).map(Task::of_function)
    }
}

#[derive(Args, Clone, Debug, Default, Deserialize)]
#[group(skip)]
#[serde(default, rename_all = "kebab-case")]
pub struct SetCursor {
    /// Whose cursor
    #[arg(long)]
    pub worker: String,
    /// The worker next sees the events with greater ids
    #[arg(long = "set", value_name = "ID", value_parser = number)]
    pub position: u64,
}

impl Request for SetCursor {
    fn start(self, world: &World, cx: &mut Context, settings: Settings) -> Result<Task> {
        let task = world.log(cx)?.call_set_cursor(cx, settings, &self.worker, self.position);
        task.map(Task::of_function)
    }
}
