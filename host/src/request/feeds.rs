//! Acknowledged feeds.

use clap::Args;
use serde::Deserialize;
use wasmtime::Result;

use super::values::{duration, number, start, start_from_json};
use super::{Filter, Request, Task};
use crate::engine::Context;
use crate::wit::feeds::{self, Delivery, FollowRequest};
use crate::wit::{Settings, Start, World};

#[derive(Args, Clone, Debug, Default, Deserialize)]
#[group(skip)]
#[serde(default, rename_all = "kebab-case")]
pub struct Feed {
    /// Use this independent feed of the project. Only a named feed takes filters
    #[arg(long, value_name = "NAME")]
    pub consumer: Option<String>,
    /// Replace the filters stored with the consumer
    #[arg(long)]
    pub force: bool,
    #[command(flatten)]
    #[serde(flatten)]
    pub filter: Filter,
}

impl Feed {
    fn into_wit(self) -> feeds::Feed {
        feeds::Feed { filter: self.filter.into_wit(), consumer: self.consumer, force: self.force }
    }
}

// Follows a feed, or without `follow` peeks at it.
#[derive(Args, Clone, Debug, Default, Deserialize)]
#[group(skip)]
#[serde(default, rename_all = "kebab-case")]
pub struct ReadFeed {
    /// Deliver batches until stopped. Only `evq ack` consumes them
    #[arg(long, group = "mode")]
    pub follow: bool,
    /// Without --follow: wait this long for an event after --cursor, and consume nothing
    #[arg(long = "timeout", visible_alias = "wait", value_name = "DURATION", value_parser = duration)]
    #[arg(group = "mode")]
    pub timeout_ms: Option<u64>,
    /// Where --timeout reads from; not the durable cursor [default: 0]
    #[arg(long)]
    pub cursor: Option<String>,
    /// The most events in a batch [default: 1000]
    #[arg(long, value_name = "N", value_parser = number)]
    pub max_batch: Option<u64>,
    /// End the follower after this long
    #[arg(long = "max-lifetime", value_name = "DURATION", value_parser = duration)]
    pub max_lifetime_ms: Option<u64>,
    /// When an unacked batch comes again [default: 90s]
    #[arg(long = "visibility-timeout", value_name = "DURATION", value_parser = duration)]
    pub visibility_timeout_ms: Option<u64>,
    /// Print a notice after this much silence; 0 is off [default: 60s; off on shelbi's log]
    #[arg(long = "heartbeat", value_name = "DURATION", value_parser = duration)]
    pub heartbeat_ms: Option<u64>,
    /// Where a named consumer that is new begins: beginning, now or an id [default: beginning]
    #[arg(long, value_name = "WHERE", value_parser = start, requires = "follow")]
    #[serde(deserialize_with = "start_from_json")]
    pub start: Option<Start>,
    #[arg(skip)]
    pub ack_command: Vec<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pub feed: Feed,
}

impl Request for ReadFeed {
    fn start(self, world: &World, cx: &mut Context, settings: Settings) -> Result<Task> {
        let feeds = world.feeds(cx)?;
        let feed = self.feed.into_wit();
        if !self.follow {
            let cursor = self.cursor.as_deref();
            let timeout_ms = self.timeout_ms.unwrap_or(0);
            let task = feeds.call_peek(cx, settings, &feed, cursor, self.max_batch, timeout_ms);
            return task.map(Task::of_function);
        }
        let request = FollowRequest {
            feed,
            delivery: Delivery { max_batch: self.max_batch, ack_command: self.ack_command },
            visibility_timeout_ms: self.visibility_timeout_ms,
            heartbeat_ms: self.heartbeat_ms,
            max_lifetime_ms: self.max_lifetime_ms,
        };
        let Some(start) = self.start else {
            return feeds.call_follow(cx, settings, &request).map(Task::of_function);
        };
        let follow = world.requests(cx)?.follow();
        let request = follow.call_constructor(&mut *cx, &request)?;
        follow.call_begin_at(&mut *cx, request, start)?;
        Ok(Task::of_resource(request, follow.call_start(cx, request, settings)?))
    }
}

#[derive(Args, Clone, Debug, Default, Deserialize)]
#[group(skip)]
#[serde(default, rename_all = "kebab-case")]
pub struct Take {
    /// If the feed is empty, wait this long for an event
    #[arg(long = "timeout", visible_alias = "wait", value_name = "DURATION", value_parser = duration)]
    #[arg(default_value = "0")]
    pub timeout_ms: u64,
    /// The most events in a new batch [default: 1000]
    #[arg(long, value_name = "N", value_parser = number)]
    pub max_batch: Option<u64>,
    /// Where a named consumer that is new begins: beginning, now or an id [default: beginning]
    #[arg(long, value_name = "WHERE", value_parser = start)]
    #[serde(deserialize_with = "start_from_json")]
    pub start: Option<Start>,
    #[arg(skip)]
    pub ack_command: Vec<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pub feed: Feed,
}

impl Request for Take {
    fn start(self, world: &World, cx: &mut Context, settings: Settings) -> Result<Task> {
        let feed = self.feed.into_wit();
        let delivery = Delivery { max_batch: self.max_batch, ack_command: self.ack_command };
        let Some(start) = self.start else {
            let task = world.feeds(cx)?.call_take(cx, settings, &feed, &delivery, self.timeout_ms);
            return task.map(Task::of_function);
        };
        let take = world.requests(cx)?.take();
        let request = take.call_constructor(&mut *cx, &feed, &delivery, self.timeout_ms)?;
        take.call_begin_at(&mut *cx, request, start)?;
        Ok(Task::of_resource(request, take.call_start(cx, request, settings)?))
    }
}

#[derive(Args, Clone, Debug, Default, Deserialize)]
#[group(skip)]
#[serde(default, rename_all = "kebab-case")]
pub struct Ack {
    /// A batch's delivery_id. With an event's cursor as its end, it acks up to that event
    pub delivery_id: String,
    /// Fail unless the id is of this consumer
    #[arg(long, value_name = "NAME")]
    pub consumer: Option<String>,
    #[arg(skip)]
    pub project: Option<String>,
}

impl Request for Ack {
    fn start(self, world: &World, cx: &mut Context, settings: Settings) -> Result<Task> {
        let project = self.project.as_deref();
        let consumer = self.consumer.as_deref();
        let task = world.feeds(cx)?.call_ack(cx, settings, &self.delivery_id, project, consumer);
        task.map(Task::of_function)
    }
}

#[derive(Args, Clone, Debug, Default, Deserialize)]
#[group(skip)]
#[serde(default, rename_all = "kebab-case")]
pub struct Drain {
    /// Read from here instead of from the feed's cursor; 0 is all that is kept
    #[arg(long)]
    pub cursor: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pub feed: Feed,
}

impl Request for Drain {
    fn start(self, world: &World, cx: &mut Context, settings: Settings) -> Result<Task> {
        let feed = self.feed.into_wit();
        let task = world.feeds(cx)?.call_drain(cx, settings, &feed, self.cursor.as_deref());
        task.map(Task::of_function)
    }
}
