//! The promises of acknowledged feeds.

use std::collections::BTreeMap;

use evq_guest::wit::{Acked, Batch, Notice, NoticeKind};
use serde::Deserialize;

use super::Actor;
use super::log::Log;
use crate::cast::Feed;
use crate::command::Command;
use crate::report::{Case, met};

/// The fields of a feed's record that the model reads. No table of the store shows them.
#[derive(Clone, Copy, Default, Deserialize)]
struct Record {
    cursor: u64,
    generation: u64,
}

#[derive(Default)]
struct State {
    record: Record,
    /// The newest follower.
    follower: usize,
    /// The end and attempt of the batch last offered at the cursor.
    in_flight: Option<(u64, u32)>,
    /// The furthest end of a batch that reached an output.
    received_through: u64,
}

#[derive(Default)]
pub struct Feeds {
    feeds: BTreeMap<Feed, State>,
    /// The range of each batch that reached an output.
    pub receipts: Vec<(Feed, u64, u64)>,
}

fn feed_of(actor: &Actor) -> Feed {
    match actor.command {
        Command::Take { feed, .. }
        | Command::Follow { feed, .. }
        | Command::Ack { feed, .. }
        | Command::Drain { feed, .. } => feed,
        _ => panic!("{:?} may not change a feed", actor.command),
    }
}

impl Feeds {
    /// Judges a stored record, and answers whether it may go unsynced.
    pub fn recorded(&mut self, actor: &Actor, key: &str, value: &str, log: &Log) -> bool {
        let feed = feed_of(actor);
        assert_eq!(key.strip_prefix("feed/"), Some(feed.name), "another feed was changed");
        let record: Record = serde_json::from_str(value).expect("a feed's record is JSON");
        let state = self.feeds.entry(feed).or_default();
        let before = std::mem::replace(&mut state.record, record);
        if record.generation != before.generation {
            state.follower = actor.id;
        }
        let (name, from, to) = (feed.name, before.cursor, record.cursor);
        check!("no rewind", to >= from, "the feed {name} went from {from} to {to}");
        check!("no event skipped", to <= log.end(), "the feed {name} went past the log to {to}");
        for id in log.kept(from, to).filter(|at| feed.accepts(&at.event)).map(|at| at.id) {
            let consumed = match actor.command {
                Command::Ack { from, through, .. } => {
                    from < id && id <= through.min(state.received_through)
                }
                Command::Drain { from, .. } => {
                    let asked = id <= from.unwrap_or(0) || actor.received.contains(&id);
                    asked && actor.drained_to == Some(to)
                }
                _ => false,
            };
            check!("no event skipped", consumed, "the feed {name} passed {id}");
        }
        if to > from {
            state.in_flight = None;
        }
        let drain = matches!(actor.command, Command::Drain { .. });
        if drain && to > from {
            met(Case::Drain);
        }
        to > from || drain
    }

    pub fn offered(&mut self, actor: &Actor, batch: &Batch, log: &Log) {
        log.check_contents(&batch.events);
        let (from, through, attempt) = (batch.after, batch.through, batch.attempt);
        let ids: Vec<_> = batch.events.rows().map(|row| row.id).collect();
        let due = |feed: Feed| {
            log.between(from, through).filter(move |at| feed.accepts(&at.event)).map(|at| at.id)
        };
        let (feed, most) = match actor.command {
            Command::Peek { feed, .. } => {
                let seen = due(feed).filter(|id| *id > log.pruned || ids.contains(id));
                return check!("batch contents", seen.eq(ids.iter().copied()), "a peek at {ids:?}");
            }
            Command::Take { .. } if batch.delivery_id.is_none() && ids.is_empty() => return,
            Command::Take { feed, most, .. } | Command::Follow { feed, most, .. } => (feed, most),
            _ => panic!("{:?} offers no batches", actor.command),
        };
        met(Case::Batch);
        let (id, state) = (feed.delivery_id(from, through), self.feeds.entry(feed).or_default());
        check!("stable delivery", batch.delivery_id.as_ref() == Some(&id), "the id is not {id}");
        let cursor = state.record.cursor;
        check!("batch contents", from == cursor, "{id} does not begin at the cursor {cursor}");
        let exact = !ids.is_empty() && due(feed).eq(ids.iter().copied());
        check!("batch contents", exact, "{id} holds {ids:?}");
        check!("batch contents", attempt > 1 || ids.len() as u64 <= most, "{id} is too large");
        if let Some(earlier) = state.in_flight.replace((through, attempt)) {
            met(Case::Redelivery);
            let same = through == earlier.0 && attempt > earlier.1;
            check!("stable delivery", same, "{id}, attempt {attempt}, came after {earlier:?}");
        }
        let superseded =
            matches!(actor.command, Command::Follow { .. }) && state.follower != actor.id;
        check!("one reader", !superseded, "an older follower delivered {id}");
    }

    pub fn received(&mut self, actor: &Actor, batch: &Batch) {
        if batch.delivery_id.is_some() {
            let feed = feed_of(actor);
            let state = self.feeds.entry(feed).or_default();
            state.received_through = state.received_through.max(batch.through);
            self.receipts.push((feed, batch.after, batch.through));
        }
    }

    pub fn check_acked(&self, actor: &Actor, acked: &Acked) {
        met(Case::Ack);
        let cursor = self.feeds[&feed_of(actor)].record.cursor;
        let stored = matches!(actor.command, Command::Ack { through, .. } if through <= cursor);
        check!("true answer", stored && acked.cursor == cursor, "{acked:?} at the cursor {cursor}");
    }

    pub fn check_notice(&self, actor: &Actor, notice: &Notice, log: &Log) {
        let state = self.feeds.get(&feed_of(actor));
        let true_now = match notice.kind {
            NoticeKind::Superseded => {
                met(Case::FollowerSuperseded);
                state.is_some_and(|state| state.follower != actor.id)
            }
            NoticeKind::Resynchronized => {
                met(Case::Resynchronized);
                state.is_some_and(|state| state.record.cursor < log.pruned)
            }
            _ => return,
        };
        check!("true answer", true_now, "{notice:?}");
    }

    /// A feed whose cursor has not passed an event.
    pub fn needs(&self, id: u64) -> Option<&'static str> {
        self.feeds.iter().find_map(|(feed, state)| (state.record.cursor < id).then_some(feed.name))
    }

    pub fn check_drained(&self, feed: Feed, log: &Log) {
        let cursor = self.feeds[&feed].record.cursor;
        check!("drained", cursor == log.end(), "the feed {} stopped at {cursor}", feed.name);
    }
}
