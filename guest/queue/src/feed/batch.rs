//! Where a batch begins and ends, and how it is delivered again.

use super::render::{send_batch, send_peeked};
use super::session::{Role, Session, given_cursor, name_of, select};
use super::state::StoredBatch;
use super::{DeliveryId, FeedState};
use crate::error::Flow;
use crate::filter::Matcher;
use crate::limits::{self, BATCH_BYTES};
use crate::reader::{Reader, gap_message};
use crate::store::Txn;
use crate::task::{Access, Context};
use crate::timer;
use crate::wit::feeds::{Delivery, Feed};
use crate::wit::{Batch, ErrorKind, Page, Start};

/// What a feed has for its consumer.
pub enum Offer {
    Batch(Batch),
    /// The batch in flight is not due again.
    InFlight,
    Nothing,
    Lost(Loss),
}

/// Events that were deleted before they were acked.
#[derive(Clone, Copy)]
pub struct Loss {
    from: u64,
    pruned: u64,
}

impl Loss {
    pub fn message(self) -> String {
        let Loss { from, pruned } = self;
        match from < pruned {
            true => gap_message(from, pruned),
            false => format!(
                "events of the batch after {from} were deleted; the rest come as a new batch"
            ),
        }
    }
}

pub fn batch_limit(max_batch: Option<u64>) -> Flow<u64> {
    let most = max_batch.unwrap_or(limits::BATCH_EVENTS);
    limits::within("the batch size", most, 1, limits::BATCH_EVENTS_MAX)
}

impl Session<'_> {
    /// Stores and returns the batch to deliver now. `recent` is the range of one that is not yet
    /// due again.
    pub async fn offer(&self, most: u64, recent: Option<(u64, u64)>) -> Flow<Offer> {
        loop {
            let state = self.cx.transact(Access::Read, |txn| self.load(txn)).await?;
            let offer = match state.in_flight() {
                Some(batch) if recent == Some((batch.from, batch.through)) => Some(Offer::InFlight),
                Some(batch) => self.offer_again(batch).await?,
                None => self.offer_new(state.cursor, most).await?,
            };
            match offer {
                Some(offer) => return Ok(offer),
                // Another process changed the feed meanwhile, or the store had a setback.
                None => self.cx.yield_now().await?,
            }
        }
    }

    async fn offer_new(&self, from: u64, most: u64) -> Flow<Option<Offer>> {
        let mut reader = self.reader(from);
        reader.stop_at_gap = true;
        let (events, through, more) = gather(&mut reader, most).await?;
        let (pruned, end) = (reader.pruned, reader.end);
        if from < pruned {
            return self.offer_loss(from, pruned).await;
        }
        let unmoved = |state: &FeedState| {
            state.cursor == from && state.in_flight().is_none() && !reader.met_setback()
        };
        if from > end {
            self.restart(from, end).await?;
            return Ok(None);
        }
        if events.is_empty() {
            // Events that are not the feed's need no ack.
            let pass = |state: &mut FeedState, _: &mut Txn| {
                let ours = unmoved(state);
                state.advance(through);
                ours
            };
            let settled = through == from || self.update(Access::Advance, pass).await?;
            return Ok(settled.then_some(Offer::Nothing));
        }
        let batch = StoredBatch::new(from, through, events.rows().map(|row| row.id));
        let stored = self.update(Access::Update, |state, _| {
            let ours = unmoved(state);
            (state.batch, state.delivered) = (Some(batch.clone()), state.delivered.max(through));
            ours
        });
        Ok(stored.await?.then(|| self.delivery(&batch, events, more)))
    }

    async fn offer_again(&self, batch: &StoredBatch) -> Flow<Option<Offer>> {
        let ids = batch.ids();
        let (events, pruned) = fetch(self.cx, &ids).await?;
        if events.len() < ids.len() {
            return self.offer_loss(batch.from, pruned).await;
        }
        let more = self.reader(batch.through).has_more().await?;
        let mut batch = batch.clone();
        let counted = self.update(Access::Update, |state, _| {
            let Some(stored) = state.in_flight().filter(|stored| stored.same_events(&batch)) else {
                return false;
            };
            batch.attempt = stored.attempt.saturating_add(1);
            state.batch = Some(batch.clone());
            true
        });
        Ok(counted.await?.then(|| self.delivery(&batch, events, more)))
    }

    /// The loss at `from`, unless the cursor has left it since: then those events were consumed.
    async fn offer_loss(&self, from: u64, pruned: u64) -> Flow<Option<Offer>> {
        let state = self.cx.transact(Access::Read, |txn| self.load(txn)).await?;
        Ok((state.cursor == from).then_some(Offer::Lost(Loss { from, pruned })))
    }

    /// Moves the cursor past what is no longer kept, and gives up the batch in flight. Call it once
    /// the loss has been told, so that a crash repeats the news and never drops it.
    pub async fn resynchronize(&self, Loss { from, pruned }: Loss) -> Flow<()> {
        let moved = self.update(Access::Update, |state, txn| {
            txn.wake();
            let ours = state.cursor == from;
            state.advance(pruned);
            state.batch = None;
            ours
        });
        moved.await.map(drop)
    }

    fn delivery(&self, batch: &StoredBatch, events: Page, more: bool) -> Offer {
        let id = DeliveryId { feed: self.name.clone(), from: batch.from, through: batch.through };
        Offer::Batch(Batch {
            delivery_id: Some(id.to_string()),
            attempt: batch.attempt,
            ..self.unstored(batch.from, batch.through, events, more)
        })
    }

    fn unstored(&self, after: u64, through: u64, events: Page, more: bool) -> Batch {
        let project = self.name.project.clone();
        Batch { delivery_id: None, project, after, through, attempt: 0, more, events }
    }
}

/// The next batch's events, the cursor after them, and whether more wait behind.
async fn gather(reader: &mut Reader<'_>, most: u64) -> Flow<(Page, u64, bool)> {
    let mut batch = Page::empty();
    let more = 'full: loop {
        let events = match reader.next(most - batch.len() as u64).await {
            Ok(Some(events)) => events,
            Ok(None) => break batch.len() as u64 == most && reader.has_more().await?,
            // The events before a failing one are delivered first.
            Err(halt) if halt.is(ErrorKind::Filter) && !batch.is_empty() => break true,
            Err(halt) => return Err(halt),
        };
        for row in events.rows() {
            if !batch.is_empty() && batch.text.len() + row.payload.len() > BATCH_BYTES {
                break 'full true;
            }
            batch.push(&row);
        }
    };
    let through = batch.last_id().filter(|_| more).unwrap_or(reader.position);
    Ok((batch, through, more))
}

/// Those of the events with these ids that are still kept, unjudged, and the prune mark.
async fn fetch(cx: &Context, ids: &[u64]) -> Flow<(Page, u64)> {
    let (matcher, mut found) = (Matcher::default(), Page::empty());
    let mut reader = Reader::new(cx, &matcher, 0);
    reader.quiet = true;
    let mut rest = ids;
    while let (Some(&next), Some(&last)) = (rest.first(), rest.last()) {
        // Far-apart events are read one by one, not with all that lies between them.
        let near = rest.iter().zip(&rest[1..]).take_while(|(a, b)| *b - *a <= 256).count();
        reader.seek(next.saturating_sub(1));
        reader.goal = Some(rest.get(near).copied().unwrap_or(last));
        while let Some(events) = reader.next(u64::MAX).await? {
            events
                .rows()
                .filter(|row| ids.binary_search(&row.id).is_ok())
                .for_each(|row| found.push(&row));
        }
        rest = &rest[near + 1..];
    }
    Ok((found, reader.pruned))
}

/// The `take` request of the WIT.
#[derive(Clone)]
pub struct Take {
    pub feed: Feed,
    pub delivery: Delivery,
    pub timeout_ms: u64,
    pub start: Option<Start>,
}

/// `feeds.take`.
pub async fn take(cx: &Context, feed: Feed, delivery: Delivery, timeout_ms: u64) -> Flow<()> {
    Take { feed, delivery, timeout_ms, start: None }.run(cx).await
}

impl Take {
    pub async fn run(self, cx: &Context) -> Flow<()> {
        let Take { feed, delivery, timeout_ms, start } = self;
        let (most, deadline_us) = (batch_limit(delivery.max_batch)?, cx.after_ms(timeout_ms));
        select(cx, &name_of(&feed)?).await?;
        let session = Session::open_at(cx, &feed, Role::Consumer, start).await?;
        timer::fire_due(cx).await?;
        let batch = loop {
            match session.offer(most, None).await? {
                Offer::Batch(batch) => break batch,
                Offer::Lost(loss) => {
                    cx.warn(loss.message()).await;
                    session.resynchronize(loss).await?;
                }
                _ if cx.now_us() >= deadline_us => {
                    break session.unstored(0, 0, Page::empty(), false);
                }
                _ => timer::await_commit(cx, deadline_us).await?,
            }
        };
        send_batch(cx, batch, &delivery.ack_command).await
    }
}

pub async fn peek(
    cx: &Context,
    feed: Feed,
    cursor: Option<String>,
    max_batch: Option<u64>,
    timeout_ms: u64,
) -> Flow<()> {
    let (most, deadline_us) = (batch_limit(max_batch)?, cx.after_ms(timeout_ms));
    select(cx, &name_of(&feed)?).await?;
    let after = given_cursor(cx, cursor.as_deref()).await?.unwrap_or(0);
    let session = Session::open(cx, &feed, Role::Onlooker).await?;
    let mut reader = session.reader(after);
    let batch = loop {
        let (events, through, more) = gather(&mut reader, most).await?;
        if !events.is_empty() || cx.now_us() >= deadline_us {
            break session.unstored(after, through, events, more);
        }
        cx.await_commit(deadline_us).await?;
        reader.new_round();
    };
    send_peeked(cx, batch).await
}
