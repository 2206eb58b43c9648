//! Reading the log as a ledger.

use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

use clap::Args;
use serde::Deserialize;
use wasmtime::Result;

use super::values::{duration, number};
use super::{Filter, Request, StopRule, Task};
use crate::engine::Context;
use crate::wit::ledger::{FollowRequest, PageRequest, Stamp, UsageFault};
use crate::wit::{Error, Settings, World};

/// Identifies a request that begins now. `now_us` is the clock that its task will see.
pub fn stamp(now_us: u64) -> Stamp {
    Stamp {
        tool_version: env!("CARGO_PKG_VERSION").into(),
        request_id: format!("req_{:012x}", RandomState::new().hash_one(()) >> 16),
        time: humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
        started_us: now_us,
    }
}

// Reads one page, or with `follow` a stream.
#[derive(Args, Clone, Debug, Default, Deserialize, PartialEq)]
#[group(skip)]
#[serde(default, rename_all = "kebab-case")]
pub struct Ledger {
    /// Only events with greater ids [default: 0; with --follow, the current end]
    #[arg(long = "since-id", visible_alias = "since-cursor", value_name = "ID", value_parser = number)]
    pub after: Option<u64>,
    /// At most so many; 0 is all [default: 1000]
    #[arg(long, value_name = "N", value_parser = number)]
    pub limit: Option<u64>,
    /// If nothing matches yet, wait for it
    #[arg(skip)]
    pub wait: bool,
    /// How long a bare --wait waits [default: 30]
    #[arg(long = "wait-timeout", value_name = "DURATION", value_parser = duration)]
    pub wait_timeout_ms: Option<u64>,
    /// Print events as they come
    #[arg(long)]
    pub follow: bool,
    /// Shown only in a page's JSON envelope, so typed output needs none.
    #[arg(skip)]
    #[serde(skip)]
    pub stamp: Option<Stamp>,
    #[command(flatten)]
    #[serde(flatten)]
    pub stop: StopRule,
    #[command(flatten)]
    #[serde(flatten)]
    pub filter: Filter,
}

impl Request for Ledger {
    fn start(self, world: &World, cx: &mut Context, settings: Settings) -> Result<Task> {
        let ledger = world.ledger(cx)?;
        let filter = self.filter.into_wit();
        if self.follow {
            let request = FollowRequest { filter, after: self.after, stop: self.stop.into_wit() };
            return ledger.call_follow(cx, settings, &request).map(Task::of_function);
        }
        let request = PageRequest {
            filter,
            after: self.after.unwrap_or(0),
            limit: self.limit,
            wait: self.wait,
            wait_timeout_ms: self.wait_timeout_ms,
            stamp: self.stamp.unwrap_or_else(|| stamp(0)),
        };
        ledger.call_read_page(cx, settings, &request).map(Task::of_function)
    }
}

/// The envelope that stands for a page which could not be read. It needs no task and no store.
pub struct ErrorEnvelope<'a> {
    pub stamp: &'a Stamp,
    pub error: &'a Error,
    pub usage: Option<UsageFault>,
    pub did_you_mean: Option<&'a str>,
}

impl ErrorEnvelope<'_> {
    pub fn line(self, world: &World, cx: &mut Context, now_us: u64) -> Result<Vec<u8>> {
        let envelope = world.requests(cx)?.error_envelope();
        let request = envelope.call_constructor(&mut *cx, self.stamp, self.error, self.usage)?;
        if let Some(flag) = self.did_you_mean {
            envelope.call_did_you_mean(&mut *cx, request, flag)?;
        }
        let line = envelope.call_line(&mut *cx, request, now_us)?;
        request.resource_drop(cx)?;
        Ok(line)
    }
}
