//! Workers' cursors, and `watch`, which moves one.

use serde::{Deserialize, Serialize};

use crate::error::{Flow, Halt, conflict, quoted};
use crate::filter::{Criteria, Matcher};
use crate::output::{Shortfall, list_event};
use crate::reader::{Reader, past_the_end};
use crate::store::{Txn, decode, encode, next_generation};
use crate::task::{Access, Context};
use crate::wit::log::WatchRequest;
use crate::wit::{Query, Start, StoreError, Value};
use crate::{json, limits, timer};

/// What is stored beside a cursor that was watched.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Watched {
    /// Tells the newest watch from older ones.
    generation: u64,
    /// Counts `set-cursor`, which may put a cursor where it already stood.
    moves: u64,
    filter: Criteria,
}

pub(crate) fn record_key(worker: &str) -> String {
    format!("watch/{worker}")
}

/// The filter with which each of these workers last watched.
pub(crate) fn filters_of(txn: &Txn, workers: &[&str]) -> Flow<Vec<Criteria>> {
    let keys: Vec<_> = workers.iter().map(|worker| record_key(worker)).collect();
    let watched = txn.load_all::<Watched>(&keys)?;
    Ok(watched.into_iter().map(|it| it.unwrap_or_default().filter).collect())
}

async fn answer(cx: &Context, worker: &str, position: u64) -> Flow<()> {
    #[derive(Serialize)]
    struct Line<'a> {
        worker_id: &'a str,
        since: u64,
    }
    cx.answer(position, Value::Cursor, |&since| json::line(&Line { worker_id: worker, since }))
        .await
}

pub async fn get(cx: &Context, worker: String) -> Flow<()> {
    limits::name("worker", worker.as_bytes())?;
    let position = cx.transact(Access::Read, |txn| txn.cursor(&worker)).await?;
    answer(cx, &worker, position.unwrap_or(0)).await
}

pub async fn set(cx: &Context, worker: String, position: u64) -> Flow<()> {
    limits::name("worker", worker.as_bytes())?;
    limits::position("the cursor", position)?;
    let key = record_key(&worker);
    let end = cx
        .transact(Access::Create, |txn| {
            if let Some(watched) = txn.load::<Watched>(&key)? {
                txn.save(&key, &Watched { moves: watched.moves + 1, ..watched });
            }
            txn.put_cursor(&worker, position);
            txn.wake();
            Ok(txn.read(&Query::bounds())?.end)
        })
        .await?;
    if position > end {
        cx.warn(past_the_end(position, end)).await;
    }
    answer(cx, &worker, position).await
}

/// "Now" is the moment of the call, however long plugins take to load or a lock takes to win.
pub(crate) async fn pinned(cx: &Context, start: Start) -> Flow<Start> {
    match start {
        Start::Now => Ok(Start::After(cx.read(&Query::bounds()).await?.end)),
        start => Ok(start),
    }
}

/// Where a consumer with no saved position begins.
pub(crate) fn starting_position(txn: &Txn, start: Start) -> Flow<u64> {
    match start {
        Start::Beginning => Ok(txn.read(&Query::bounds())?.pruned),
        Start::Now => Ok(txn.read(&Query::bounds())?.end),
        Start::After(position) => limits::position("the start", position),
    }
}

pub async fn watch(cx: &Context, request: WatchRequest) -> Flow<()> {
    let WatchRequest { worker, filter, start, stop } = request;
    limits::name("worker", worker.as_bytes())?;
    let mut left = limits::stop_rule(&stop)?;
    cx.follow(stop.idle_timeout_ms);
    let criteria = Criteria::new(&filter)?;
    let start = pinned(cx, start).await?;
    let matcher = Matcher::load(cx, criteria, filter.skip_plugin_errors).await?;
    let mut watch = Watch::take_over(cx, worker, &matcher, start).await?;
    timer::fire_due(cx).await?;
    let mut idle_at_us = cx.after_maybe(stop.idle_timeout_ms);
    loop {
        let mut looked = false;
        while let Some(events) = watch.reader.next(left).await? {
            if let Err(Shortfall { count, halt }) = cx.send_events(&events, list_event).await {
                let last_whole = count.checked_sub(1).and_then(|index| events.id_at(index));
                watch.save_at_exit(last_whole.unwrap_or(watch.saved)).await?;
                return Err(halt);
            }
            if !events.is_empty() {
                left -= events.len() as u64;
                idle_at_us = cx.after_maybe(stop.idle_timeout_ms);
            }
            if let Err(halt) = cx.check() {
                watch.save_at_exit(watch.reader.position).await?;
                return Err(halt);
            }
            if watch.reader.position > watch.saved {
                watch.sync().await?;
                looked = true;
            }
        }
        if left == 0 {
            return Ok(());
        }
        // Other programs move cursors without touching the guarded record.
        if (watch.reader.stale || !looked) && watch.sync().await? {
            continue;
        }
        if cx.now_us() >= idle_at_us {
            return Ok(());
        }
        timer::await_commit(cx, idle_at_us).await?;
        watch.reader.new_round();
    }
}

/// A running watch's hold on its cursor.
struct Watch<'a> {
    cx: &'a Context,
    worker: String,
    key: String,
    state: Watched,
    /// The cursor as last stored or seen.
    saved: u64,
    reader: Reader<'a>,
}

impl<'a> Watch<'a> {
    async fn take_over(
        cx: &'a Context,
        worker: String,
        matcher: &'a Matcher,
        start: Start,
    ) -> Flow<Self> {
        let key = record_key(&worker);
        let (earlier, state, saved, end) = cx
            .transact(Access::Create, |txn| {
                let earlier = txn.load::<Watched>(&key)?;
                let generation = next_generation(earlier.as_ref().map_or(0, |w| w.generation), txn);
                let state = Watched { generation, moves: 0, filter: matcher.criteria.clone() };
                let saved =
                    txn.cursor(&worker)?.map_or_else(|| starting_position(txn, start), Ok)?;
                txn.put_cursor(&worker, saved);
                txn.save(&key, &state);
                txn.wake();
                Ok((earlier, state, saved, txn.read(&Query::bounds())?.end))
            })
            .await?;
        if let Some(earlier) = earlier.filter(|earlier| earlier.filter != state.filter) {
            cx.warn(format!(
                "worker {} last watched with {}; events passed over then will not come again",
                quoted(&worker),
                earlier.filter.describe()
            ))
            .await;
        }
        if saved > end {
            cx.warn(past_the_end(saved, end)).await;
        }
        let mut reader = Reader::new(cx, matcher, saved);
        (reader.saved, reader.guard) = (true, Some((key.clone(), encode(&state))));
        Ok(Watch { cx, worker, key, state, saved, reader })
    }

    /// Saves the reader's position, unless someone moved the cursor or the store had a setback: then
    /// the reader goes to the stored cursor. Returns whether it did.
    async fn sync(&mut self) -> Flow<bool> {
        let position = self.reader.position;
        let access = if position > self.saved { Access::Advance } else { Access::Read };
        let moved = self
            .cx
            .transact(access, |txn| {
                let text = txn.get_record(&self.key)?;
                let state =
                    text.as_ref().map(|text| decode::<Watched>(&self.key, text)).transpose()?;
                let ours = state.filter(|state| state.generation == self.state.generation);
                let Some(((state, text), stored)) = ours.zip(text).zip(txn.cursor(&self.worker)?)
                else {
                    return Err(conflict(
                        format!(
                            "worker {} was forgotten, or a newer watch took its name",
                            quoted(&self.worker)
                        ),
                        "give each watch its own --worker",
                    ));
                };
                let was_moved = state.moves != self.state.moves || stored != self.saved;
                if was_moved || self.reader.stale || self.reader.met_setback() {
                    return Ok(Some((state, text, stored)));
                }
                if position > stored {
                    txn.put_cursor(&self.worker, position);
                }
                Ok(None)
            })
            .await?;
        let Some((state, text, stored)) = moved else {
            self.saved = position;
            return Ok(false);
        };
        (self.state, self.saved) = (state, stored);
        self.reader.guard = Some((self.key.clone(), text));
        self.reader.seek(stored);
        Ok(true)
    }

    /// Saves a position on the way out. A lock does not hold that up: the events merely repeat.
    async fn save_at_exit(&mut self, position: u64) -> Flow<()> {
        if position <= self.saved {
            return Ok(());
        }
        self.cx.begin_exit();
        self.reader.position = position;
        match self.sync().await {
            Ok(_) | Err(Halt::Store(StoreError::Busy)) => Ok(()),
            Err(halt) => Err(halt),
        }
    }
}
