//! Everyone with a saved position: how far they are, and forgetting them.

use crate::claim::{Group, Unfinished, standing};
use crate::error::Flow;
use crate::feed::{FeedName, all_feeds};
use crate::filter::Criteria;
use crate::limits;
use crate::store::Txn;
use crate::task::{Access, Context};
use crate::wit::upkeep::ConsumerName;
use crate::wit::{Change, ClaimState, Consumer, ConsumerKind, Filter, Value};

pub fn kind_name(kind: ConsumerKind) -> &'static str {
    match kind {
        ConsumerKind::Worker => "worker",
        ConsumerKind::Feed => "feed",
        ConsumerKind::Group => "group",
    }
}

/// Every consumer, each with the position up to which it needs nothing more.
pub fn survey(txn: &Txn, end: u64) -> Flow<Vec<(Consumer, u64)>> {
    let at = |kind, name, position: u64| {
        let lag = end.saturating_sub(position);
        Consumer { kind, name, position, lag, held: 0, waiting: 0, dead: 0, attempt: 0 }
    };
    let mut consumers = Vec::new();
    for cursor in txn.cursors(None)? {
        consumers.push((at(ConsumerKind::Worker, cursor.worker, cursor.position), cursor.position));
    }
    for (name, state) in all_feeds(txn)? {
        let mut feed = at(ConsumerKind::Feed, name.to_string(), state.cursor);
        if let Some(batch) = state.in_flight() {
            (feed.held, feed.attempt) = (batch.ids().len() as u64, batch.attempt);
        }
        consumers.push((feed, state.cursor));
    }
    for group in Group::all(txn)? {
        let position = group.positions.iter().map(|at| at.position).min().unwrap_or(end);
        let (mut leases, mut finished) = (Unfinished::new(&group.name), position);
        let mut group = at(ConsumerKind::Group, group.name, position);
        while let Some(lease) = leases.next(txn)? {
            finished = finished.min(lease.event.saturating_sub(1));
            *match standing(&lease, txn.now_ms) {
                ClaimState::Held => &mut group.held,
                ClaimState::Dead => &mut group.dead,
                _ => &mut group.waiting,
            } += 1;
        }
        consumers.push((group, finished));
    }
    Ok(consumers)
}

pub async fn forget(cx: &Context, consumer: ConsumerName) -> Flow<()> {
    let (kind, name, key) = match &consumer {
        ConsumerName::Worker(worker) => {
            limits::name("worker", worker.as_bytes())?;
            (ConsumerKind::Worker, worker.clone(), crate::cursor::record_key(worker))
        }
        ConsumerName::Feed(feed) => {
            let feed = FeedName::new(&feed.project, feed.consumer.as_deref())?;
            if let Some(log) = cx.store.text_log() {
                cx.retry(|| log.attend(&feed)).await?;
            }
            (ConsumerKind::Feed, feed.to_string(), feed.key())
        }
        ConsumerName::Group(group) => {
            limits::name("group", group.as_bytes())?;
            (ConsumerKind::Group, group.clone(), Group::key(group))
        }
        ConsumerName::GroupFilter((group, filter)) => {
            return forget_filter(cx, group, filter).await;
        }
    };
    let erase = |txn: &mut Txn| {
        let known = txn.get_record(&key)?.is_some()
            || kind == ConsumerKind::Worker && txn.cursor(&name)?.is_some();
        if !known {
            return Ok(false);
        }
        txn.change(Change::DeleteRecord(key.clone()));
        match kind {
            ConsumerKind::Worker => txn.change(Change::DeleteCursor(name.clone())),
            ConsumerKind::Group => erase_leases(txn, &name)?,
            ConsumerKind::Feed => {}
        }
        txn.wake();
        Ok(true)
    };
    answer(cx, kind, &name, cx.transact(Access::Update, erase).await?).await
}

async fn forget_filter(cx: &Context, name: &str, filter: &Filter) -> Flow<()> {
    limits::name("group", name.as_bytes())?;
    let criteria = Criteria::new(filter)?;
    let forgotten = Group::update(cx, name, Access::Update, |_, group| {
        let count = group.positions.len();
        group.positions.retain(|at| at.filter != criteria);
        group.changed = group.positions.len() < count;
        Ok(group.changed)
    });
    answer(cx, ConsumerKind::Group, name, forgotten.await?).await
}

async fn answer(cx: &Context, kind: ConsumerKind, name: &str, forgotten: bool) -> Flow<()> {
    cx.answer(forgotten, Value::Forgotten, |line, &forgotten| {
        line.text("kind", kind_name(kind));
        line.text("name", name);
        line.flag("forgotten", forgotten);
    })
    .await
}

/// In the default group, done events stay claimed; the marks of unfinished ones must not.
fn erase_leases(txn: &mut Txn, group: &str) -> Flow<()> {
    if group == crate::claim::DEFAULT_GROUP {
        let mut leases = Unfinished::new(group);
        while let Some(lease) = leases.next(txn)? {
            if lease.state != ClaimState::Free {
                txn.change(Change::DeleteMark(lease.event));
            }
        }
    }
    txn.change(Change::DeleteLeases(group.into()));
    Ok(())
}
